# ggml's Vulkan backend comes with llama.cpp, in the builds that are named for the CPU.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
