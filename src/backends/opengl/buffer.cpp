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

Buffer::Buffer(Context& context, std::size_t bytes, Storage storage, bool mapped)
    : hal::Buffer(bytes) {
  const GLuint name = object_.emplace(context, create_buffer, destroy_buffer).name();
  context.call([&](const Api& gl) {
    constexpr GLenum kTarget = GL_COPY_WRITE_BUFFER;
    const auto size = static_cast<GLsizeiptr>(bytes);
    gl.glBindBuffer(kTarget, name);
    if (storage.hint != 0) {
      gl.glBufferData(kTarget, size, nullptr, storage.hint);
    } else {
      gl.glBufferStorage(kTarget, size, nullptr, storage.flags);
    }
    gl.check("allocating a buffer");
    if (!mapped) return;
    const GLbitfield access = storage.flags & ~GLbitfield{GL_CLIENT_STORAGE_BIT};
    set_mapping(gl.glMapBufferRange(kTarget, 0, size, access));
    gl.check("mapping a buffer");
  });
}

Buffer::Buffer(std::size_t bytes) : hal::Buffer(bytes), host_(allocate_host(bytes)) {
  set_mapping(host_.get());
}

GLuint Buffer::name_of(const hal::Buffer* buffer) {
  if (buffer == nullptr) return 0;
  const std::optional<Object>& object = static_cast<const Buffer*>(buffer)->object_;
  return object ? object->name() : 0;
}

}  // namespace sporkle::opengl
