#include "backends/opengl/program.hpp"

#include <chrono>
#include <cstring>
#include <string>
#include <thread>

#include "core/error.hpp"

namespace sporkle::opengl {
namespace {

constexpr auto kSection = hal::DiskCache::Section::programs;

std::string text_for(const Physical& physical, const hal::GlslSource& source) {
  return source.text("#version 430 core\n" + physical.arithmetic.definitions());
}

std::string key_of(const Physical& physical, const hal::GlslSource& source) {
  return physical.program_key + ' ' + hal::digest(text_for(physical, source));
}

std::string log_of(PFNGLGETSHADERINFOLOGPROC get_log, GLuint name) {
  std::string log(4 * kKiB, '\0');
  GLsizei length = 0;
  get_log(name, static_cast<GLsizei>(log.size()), &length, log.data());
  log.resize(static_cast<std::size_t>(length));
  return log;
}

GLint property(Context& context, GLuint program, GLenum name) {
  GLint value = 0;
  context.call([&](const Api& gl) {
    gl.glGetProgramiv(program, name, &value);
    if (value == 0) context.check_not_reset();  // A lost context leaves the value as it was.
  });
  return value;
}

// A stored binary begins with its format. A driver may refuse any binary.
bool load_binary(Context& context, GLuint program, const std::string& binary) {
  GLenum format = 0;
  if (binary.size() <= sizeof(format)) return false;
  std::memcpy(&format, binary.data(), sizeof(format));
  context.call([&](const Api& gl) {
    gl.glProgramBinary(program, format, binary.data() + sizeof(format),
                       static_cast<GLsizei>(binary.size() - sizeof(format)));
    gl.glGetError();  // An unknown format is only a miss.
  });
  return property(context, program, GL_LINK_STATUS) == GL_TRUE;
}

// Empty if the driver gives none.
std::string binary_of(Context& context, GLuint program) {
  const GLint length = property(context, program, GL_PROGRAM_BINARY_LENGTH);
  if (length <= 0) return {};
  GLenum format = 0;
  std::string binary(sizeof(format) + static_cast<std::size_t>(length), '\0');
  context.call([&](const Api& gl) {
    gl.glGetProgramBinary(program, length, nullptr, &format, binary.data() + sizeof(format));
    std::memcpy(binary.data(), &format, sizeof(format));
    if (gl.glGetError() != GL_NO_ERROR) binary.clear();
  });
  return binary;
}

void compile(Context& context, const Physical& physical, GLuint program,
             const hal::GlslSource& source) {
  const std::string text = text_for(physical, source);
  const Object shader(
      context, [](const Api& gl) { return gl.glCreateShader(GL_COMPUTE_SHADER); },
      [](const Api& gl, GLuint name) { gl.glDeleteShader(name); });
  context.call([&](const Api& gl) {
    const char* const characters = text.c_str();
    gl.glShaderSource(shader.name(), 1, &characters, nullptr);
    gl.glCompileShader(shader.name());
    gl.glAttachShader(program, shader.name());
    gl.glProgramParameteri(program, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
    gl.glLinkProgram(program);
    gl.check("compiling a kernel");
  });
  // Polling leaves the context free, so that other threads can start their compilations.
  while (physical.compiles_in_background &&
         property(context, program, GL_COMPLETION_STATUS_ARB) == GL_FALSE) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (property(context, program, GL_LINK_STATUS) == GL_TRUE) return;
  context.call([&](const Api& gl) {
    const std::string log =
        log_of(gl.glGetShaderInfoLog, shader.name()) + log_of(gl.glGetProgramInfoLog, program);
    if (source.is_whole) fail("the shader {} does not compile:\n{}", source.shader->name, log);
    fail<DeviceError>("the OpenGL driver cannot compile the kernel {}:\n{}", source.shader->name,
                      log);
  });
}

}  // namespace

bool Program::is_cached(const Physical& physical, const hal::GlslSource& source) {
  return physical.cache->load(kSection, key_of(physical, source)).has_value();
}

Program::Program(Context& context, const Physical& physical, const hal::GlslSource& source)
    : object_(
          context, [](const Api& gl) { return gl.glCreateProgram(); },
          [](const Api& gl, GLuint name) { gl.glDeleteProgram(name); }) {
  is_whole = source.is_whole;
  const std::string key = key_of(physical, source);
  if (load_binary(context, object_.name(), physical.cache->load(kSection, key).value_or("")))
    return;

  compile(context, physical, object_.name(), source);
  compiled_from_source = true;
  const std::string binary = binary_of(context, object_.name());
  if (!binary.empty()) physical.cache->store(kSection, key, binary);
}

}  // namespace sporkle::opengl
