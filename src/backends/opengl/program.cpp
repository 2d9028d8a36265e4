#include "backends/opengl/program.hpp"

#include <string>

#include "core/error.hpp"

namespace sporkle::opengl {
namespace {

std::string log_of(PFNGLGETSHADERINFOLOGPROC get_log, GLuint name) {
  std::string log(4 * kKiB, '\0');
  GLsizei length = 0;
  get_log(name, static_cast<GLsizei>(log.size()), &length, log.data());
  log.resize(static_cast<std::size_t>(length));
  return log;
}

}  // namespace

Program::Program(Context& context, const hal::GlslSource& source)
    : object_(
          context, [](const Api& gl) { return gl.glCreateProgram(); },
          [](const Api& gl, GLuint name) { gl.glDeleteProgram(name); }) {
  const std::string text = source.text("#version 430 core\n");
  const Object shader(
      context, [](const Api& gl) { return gl.glCreateShader(GL_COMPUTE_SHADER); },
      [](const Api& gl, GLuint name) { gl.glDeleteShader(name); });

  context.call([&](const Api& gl) {
    const char* const characters = text.c_str();
    gl.glShaderSource(shader.name(), 1, &characters, nullptr);
    gl.glCompileShader(shader.name());
    gl.glAttachShader(object_.name(), shader.name());
    gl.glLinkProgram(object_.name());
    gl.check("compiling a kernel");
    GLint linked = GL_FALSE;
    gl.glGetProgramiv(object_.name(), GL_LINK_STATUS, &linked);
    if (linked != GL_TRUE) {
      fail<DeviceError>("the OpenGL driver cannot compile the kernel {}:\n{}{}",
                        source.shader->name, log_of(gl.glGetShaderInfoLog, shader.name()),
                        log_of(gl.glGetProgramInfoLog, object_.name()));
    }
  });
}

}  // namespace sporkle::opengl
