#include "backends/opengl/api.hpp"

#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace sporkle::opengl {

Api::Api() {
  const SharedLibrary library("libEGL.so.1");
  const auto find = library.function<PFNEGLGETPROCADDRESSPROC>("eglGetProcAddress");
#define SPORKLE_OPENGL_LOAD(Type, name) name = reinterpret_cast<Type>(find(#name));
  SPORKLE_OPENGL_FUNCTIONS(SPORKLE_OPENGL_LOAD)
  if (eglQueryDevicesEXT == nullptr || eglGetPlatformDisplayEXT == nullptr) {
    fail<DeviceError>("no installed EGL driver can list devices (EGL_EXT_device_enumeration)");
  }
}

std::vector<EGLDeviceEXT> Api::devices() const {
  EGLint count = 0;
  if (eglQueryDevicesEXT(0, nullptr, &count) != EGL_TRUE || count <= 0) return {};
  std::vector<EGLDeviceEXT> devices(static_cast<std::size_t>(count));
  if (eglQueryDevicesEXT(count, devices.data(), &count) != EGL_TRUE) return {};
  devices.resize(static_cast<std::size_t>(count));
  return devices;
}

void Api::check(std::string_view action) const {
  const GLenum error = glGetError();
  if (error == GL_OUT_OF_MEMORY)
    fail<OutOfMemoryError>("OpenGL ran out of memory while {}", action);
  if (error != GL_NO_ERROR) fail<DeviceError>("OpenGL error {:#06x} while {}", error, action);
}

}  // namespace sporkle::opengl
