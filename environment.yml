# What `make` needs. Test drivers, linters and benchmark peers have environments of their own.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14.3
  - cmake=4.4
  - ninja=1.13
  - libhwy=1.4
  - shaderc=2026.3
  - libvulkan-headers=1.4.341
  - libegl-devel=1.7
  - libgl-devel=1.7
  - cli11=2.7
  - nlohmann_json=3.12
  - fmt=12.2
  - libpng=1.6
  - zlib=1.3
  - libjpeg-turbo=3.2
  - libexif=0.6
  - libwebp-base=1.6
  - libzip=1.12
  - xxhash=0.8
  - protobuf-c=1.5
  - libvulkan-loader=1.4
  - gtest=1.17
  - rapidcheck=2023.4.13
