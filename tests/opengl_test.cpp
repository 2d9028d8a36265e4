#include <gtest/gtest.h>

#include "backends/opengl/api.hpp"
#include "backends/opengl/device.hpp"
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

// A real driver, some of whose functions a test replaces.
class OpenGlFault : public ::testing::Test {
 protected:
  static constexpr std::size_t kBytes = 256;

  static auto fails_with(const char* reason) {
    return ::testing::ThrowsMessage<DeviceError>(::testing::HasSubstr(reason));
  }

  // Without persistent mapping, a download is read back as it is submitted.
  void copy(hal::Queue direction, hal::Timing timing = hal::Timing::off) {
    const auto device = opengl::open_device(physical_);
    const auto tensor = device->allocate(kBytes, hal::Memory::device);
    const auto host = device->allocate(kBytes, hal::Memory::download);
    hal::Copy command{tensor.get(), 0, host.get(), 0, kBytes};
    if (direction == hal::Queue::upload) std::swap(command.source, command.destination);
    const auto recording = device->record(direction, std::array{hal::Command(command)}, timing);
    const hal::Fence fence = device->submit(*recording, {});
    device->wait(direction, fence, std::chrono::milliseconds(1));
    has_finished_ = device->completed(direction) >= fence;
  }

  template <GLenum kStatus>
  void make_waits_give() {
    gl_->glClientWaitSync = [](GLsync /*sync*/, GLbitfield /*flags*/, GLuint64 /*nanoseconds*/) {
      return kStatus;
    };
  }

  void report_a_reset() {
    gl_->glGetGraphicsResetStatusARB = [] { return GLenum{GL_UNKNOWN_CONTEXT_RESET}; };
  }

  const std::shared_ptr<opengl::Api> gl_ = std::make_shared<opengl::Api>();
  const std::string id_ = Device("opengl").info().id;
  opengl::Physical physical_{.api = gl_,
                             .handle = gl_->devices().at(std::stoul(id_.substr(id_.find(':') + 1))),
                             .cache = std::make_shared<hal::DiskCache>(),
                             .program_key = {}};
  bool has_finished_ = true;
};

TEST_F(OpenGlFault, NoCallBlocksOnAGpuThatHasHung) {
  make_waits_give<GL_TIMEOUT_EXPIRED>();
  copy(hal::Queue::upload);
  EXPECT_FALSE(has_finished_);
  EXPECT_THAT([&] { copy(hal::Queue::download); }, fails_with("may have hung"));
  EXPECT_THAT([&] { copy(hal::Queue::upload, hal::Timing::on); }, fails_with("may have hung"));
}

TEST_F(OpenGlFault, AWaitThatFailsIsAnError) {
  make_waits_give<GL_WAIT_FAILED>();
  EXPECT_THAT([&] { copy(hal::Queue::upload); }, fails_with("while waiting"));
}

TEST_F(OpenGlFault, WorkThatAResetEndedIsNoResult) {
  make_waits_give<GL_ALREADY_SIGNALED>();
  report_a_reset();
  for (const hal::Queue direction : {hal::Queue::upload, hal::Queue::download})
    EXPECT_THAT([&] { copy(direction); }, fails_with("the GPU was reset"));
}

// A lost context answers no query.
TEST_F(OpenGlFault, AResetDuringACompilationIsReported) {
  hal::GlslSource source =
      hal::GlslSource::own("empty", "#version 430\nlayout(local_size_x = 1) in;\nvoid main() {}\n");
  source.is_whole = true;
  gl_->glGetProgramiv = [](GLuint /*program*/, GLenum /*name*/, GLint* /*value*/) {};
  report_a_reset();

  for (const bool in_background : {false, true}) {
    physical_.compiles_in_background = in_background;
    opengl::Context context(gl_, physical_.handle);
    EXPECT_THAT([&] { opengl::Program(context, physical_, source); },
                fails_with("the GPU was reset"));
  }
}

}  // namespace
}  // namespace sporkle::testing
