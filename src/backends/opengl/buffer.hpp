#pragma once

#include <optional>

#include "backends/opengl/context.hpp"
#include "core/host_memory.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

/// Without persistent mapping, a staging buffer is plain host memory and has no GL name.
class Buffer final : public hal::Buffer {
 public:
  Buffer(Context& context, std::size_t bytes, hal::Memory memory, bool persistent_mapping);

  /// Zero for plain host memory, and for null.
  static GLuint name_of(const hal::Buffer* buffer);

 private:
  std::optional<Object> object_;
  HostMemory host_;
};

}  // namespace sporkle::opengl
