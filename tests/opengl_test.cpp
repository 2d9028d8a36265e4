#include <gtest/gtest.h>

#include "backends/opengl/api.hpp"
#include "backends/opengl/program.hpp"
#include "core/scope_exit.hpp"
#include "core/shared_library.hpp"
#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

TEST(OpenGl, LeavesTheCallersContextAsItWas) {
  const opengl::Api gl;
  const auto current_context =
      SharedLibrary("libEGL.so.1").function<PFNEGLGETCURRENTCONTEXTPROC>("eglGetCurrentContext");
  const std::string id = Device("opengl").info().id;
  EGLDisplay display = gl.eglGetPlatformDisplayEXT(
      EGL_PLATFORM_DEVICE_EXT, gl.devices().at(std::stoul(id.substr(id.find(':') + 1))), nullptr);
  ASSERT_TRUE(gl.eglInitialize(display, nullptr, nullptr));
  ASSERT_TRUE(gl.eglBindAPI(EGL_OPENGL_API));
  EGLContext context = gl.eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, nullptr);
  ASSERT_TRUE(gl.eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context));
  const ScopeExit release([&] {
    gl.eglReleaseThread();
    gl.eglDestroyContext(display, context);
  });
  GLuint buffer = 0;
  gl.glGenBuffers(1, &buffer);
  gl.glBindBuffer(GL_COPY_WRITE_BUFFER, buffer);

  EXPECT_THAT(floats(conv2d(Device(id), filled({1, 1, 2, 2}, 2), filled({1, 1, 2, 2}, 3))),
              ::testing::ElementsAre(24));

  EXPECT_EQ(current_context(), context);
  GLint64 bound = 0;
  gl.glGetInteger64v(GL_COPY_WRITE_BUFFER_BINDING, &bound);
  EXPECT_EQ(bound, buffer);
  EXPECT_EQ(gl.glGetError(), GLenum{GL_NO_ERROR});
  // This fails if closing the device terminated the display that both share.
  EXPECT_TRUE(gl.eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context));
}

// A lost context answers no query.
TEST(OpenGl, ReportsAResetDuringACompilation) {
  const auto gl = std::make_shared<opengl::Api>();
  const std::string id = Device("opengl").info().id;
  opengl::Physical physical{.api = gl,
                            .handle = gl->devices().at(std::stoul(id.substr(id.find(':') + 1))),
                            .cache = std::make_shared<hal::DiskCache>(),
                            .program_key = {}};
  hal::GlslSource source =
      hal::GlslSource::own("empty", "#version 430\nlayout(local_size_x = 1) in;\nvoid main() {}\n");
  source.is_whole = true;
  gl->glGetProgramiv = [](GLuint /*program*/, GLenum /*name*/, GLint* /*value*/) {};
  gl->glGetGraphicsResetStatusARB = [] { return GLenum{GL_UNKNOWN_CONTEXT_RESET}; };

  for (const bool in_background : {false, true}) {
    physical.compiles_in_background = in_background;
    opengl::Context context(gl, physical.handle);
    EXPECT_THAT([&] { opengl::Program(context, physical, source); },
                ::testing::ThrowsMessage<DeviceError>(::testing::HasSubstr("the GPU was reset")));
  }
}

}  // namespace
}  // namespace sporkle::testing
