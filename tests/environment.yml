# Software GPUs for the tests, and what the bindings and their examples need.
# Mesa must stay out of the build environment: on the binary's library path it would replace the
# system's Mesa and, having no hardware drivers, hide the user's GPU.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mesa-lavapipe=26.2
  - mesa-llvmpipe=26.2
  - vulkan-validation-layers=1.4.341
  - python=3.12
  - pytest=9
  - pytest-xdist=3
  - numpy=2
  - pillow=12
  - leptonica=1.87
  - nanobind=2.12
  - hypothesis=6
  - distributed=2026.8
  - mpi4py=4.1
  - mpich=5
  - gfortran=15
  - pkg-config=0.29
  - clang=22.1
  - lld=22.1
  - rocr-runtime=6.3  # For its headers.
  - pip
  - pip:  # conda-forge's are older, and its ONNX Runtime brings CUDA.
      - onnx~=1.24.0
      - onnxruntime~=1.32.0
