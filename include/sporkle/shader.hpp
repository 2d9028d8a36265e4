#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/tensor.hpp"

namespace sporkle {

/// A GLSL compute shader, as it stands, on Vulkan or OpenGL. It takes only storage buffers, at the
/// bindings 0 to 7. Nothing checks what it does with them. A handle, and thread-safe.
class SPORKLE_API Shader {
 public:
  Shader(const Device& device, const std::filesystem::path& path);

  /// Each tensor is bound at its place in the list. May return before the shader has run.
  void run(const std::array<std::int64_t, 3>& groups, const std::vector<Tensor>& tensors) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace sporkle
