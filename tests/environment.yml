# Software GPUs for the tests, and Python for the tests of the command.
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
  - numpy=2
  - pillow=12
