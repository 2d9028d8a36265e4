#include "backends/opengl/buffer.hpp"

namespace sporkle::opengl {
namespace {

GLuint create_buffer(const Api& gl) {
  GLuint name = 0;
  gl.glGenBuffers(1, &name);
  return name;
}

void destroy_buffer(const Api& gl, GLuint name) {
  gl.glDeleteBuffers(1, &name);
}

}  // namespace

Buffer::Buffer(Context& context, std::size_t bytes, hal::Memory memory, bool persistent_mapping)
    : hal::Buffer(bytes) {
  if (memory != hal::Memory::device && !persistent_mapping) {
    host_ = allocate_host(bytes);
    set_mapping(host_.get());
    return;
  }
  const GLuint name = object_.emplace(context, create_buffer, destroy_buffer).name();
  context.call([&](const Api& gl) {
    constexpr GLenum kTarget = GL_COPY_WRITE_BUFFER;
    const auto size = static_cast<GLsizeiptr>(bytes);
    gl.glBindBuffer(kTarget, name);
    if (memory != hal::Memory::device) {
      const GLbitfield access =
          GL_MAP_PERSISTENT_BIT | GL_MAP_COHERENT_BIT |
          (memory == hal::Memory::upload ? GL_MAP_WRITE_BIT : GL_MAP_READ_BIT);
      gl.glBufferStorage(kTarget, size, nullptr, access | GL_CLIENT_STORAGE_BIT);
      gl.check("allocating a staging buffer");
      set_mapping(gl.glMapBufferRange(kTarget, 0, size, access));
    } else if (persistent_mapping) {
      // With no flags the host can never touch it, so the driver has no cause to move it off the
      // GPU.
      gl.glBufferStorage(kTarget, size, nullptr, 0);
    } else {
      gl.glBufferData(kTarget, size, nullptr, GL_STATIC_COPY);
    }
    gl.check("allocating a buffer");
  });
}

GLuint Buffer::name_of(const hal::Buffer* buffer) {
  if (buffer == nullptr) return 0;
  const std::optional<Object>& object = static_cast<const Buffer*>(buffer)->object_;
  return object ? object->name() : 0;
}

}  // namespace sporkle::opengl
