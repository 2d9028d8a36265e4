# The libraries that Sporkle is compared with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - onednn=3.13.*=omp*
