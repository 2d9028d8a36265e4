#pragma once

#include <optional>

#include "backends/opengl/context.hpp"
#include "core/host_memory.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

/// How a buffer is asked for: by glBufferData with a hint, or else by glBufferStorage with flags.
struct Storage {
  GLenum hint = 0;
  GLbitfield flags = 0;

  bool operator==(const Storage&) const = default;
};

class Buffer final : public hal::Buffer {
 public:
  /// Leaves it bound to GL_COPY_WRITE_BUFFER.
  Buffer(Context& context, std::size_t bytes, Storage storage, bool mapped);
  /// Plain host memory with no GL name, for staging where nothing can stay mapped.
  explicit Buffer(std::size_t bytes);

  /// Zero for plain host memory, and for null.
  static GLuint name_of(const hal::Buffer* buffer);

 private:
  std::optional<Object> object_;
  HostMemory host_;
};

}  // namespace sporkle::opengl
