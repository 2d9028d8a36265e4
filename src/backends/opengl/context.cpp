#include "backends/opengl/context.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/scope_exit.hpp"

namespace sporkle::opengl {

Context::Context(std::shared_ptr<const Api> api, EGLDeviceEXT device, double patience_seconds)
    : api_(std::move(api)), patience_seconds_(patience_seconds) {
  worker_.call([&] { create(device); });
}

// The display stays initialised. The process has one per device, so terminating it would also end
// the contexts that the application has there.
Context::~Context() {
  call([&](const Api& egl) {
    egl.eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    egl.eglDestroyContext(display_, context_);
    egl.eglReleaseThread();
  });
}

void Context::check_not_reset() {
  was_reset_ =
      was_reset_ || (reports_resets_ && api_->glGetGraphicsResetStatusARB() != GL_NO_ERROR);
  if (was_reset_) fail<DeviceError>("the GPU was reset, and its OpenGL context was lost");
}

GLsync Context::insert_sync() {
  GLsync sync = api_->glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
  if (sync == nullptr) {
    check_not_reset();
    fail<DeviceError>("OpenGL cannot create a sync object");
  }
  api_->glFlush();
  return sync;
}

bool Context::has_passed(GLsync sync, double wait_seconds) {
  const GLenum status = api_->glClientWaitSync(sync, 0, static_cast<GLuint64>(wait_seconds * 1e9));
  if (status == GL_TIMEOUT_EXPIRED) return false;
  check_not_reset();
  if (status == GL_WAIT_FAILED)
    fail<DeviceError>("OpenGL error {:#06x} while waiting", api_->glGetError());
  return true;
}

void Context::await(GLsync sync) {
  if (!has_passed(sync, patience_seconds_))
    fail<DeviceError>("OpenGL has finished no work for {} s; its driver may have hung",
                      patience_seconds_);
}

void Context::finish() {
  GLsync sync = insert_sync();
  const ScopeExit release([&] { api_->glDeleteSync(sync); });
  await(sync);
}

void Context::create(EGLDeviceEXT device) {
  const Api& egl = *api_;
  display_ = egl.eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, device, nullptr);
  if (display_ == EGL_NO_DISPLAY || egl.eglInitialize(display_, nullptr, nullptr) != EGL_TRUE) {
    fail<DeviceError>("EGL cannot start it (error {:#06x}); may this user open /dev/dri?",
                      egl.eglGetError());
  }

  constexpr EGLint kConfig[] = {EGL_SURFACE_TYPE, 0, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_NONE};
  // clang-format off
  constexpr EGLint kAttributes[] = {
      EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_KHR, EGL_LOSE_CONTEXT_ON_RESET_KHR,
      EGL_CONTEXT_MAJOR_VERSION, 4,
      EGL_CONTEXT_MINOR_VERSION, 3,
      EGL_CONTEXT_OPENGL_PROFILE_MASK, EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT,
      EGL_NONE};
  // clang-format on
  EGLConfig config = EGL_NO_CONFIG_KHR;
  EGLint configs = 0;
  egl.eglChooseConfig(display_, kConfig, &config, 1, &configs);
  if (egl.eglBindAPI(EGL_OPENGL_API) == EGL_TRUE) {
    context_ = egl.eglCreateContext(display_, config, EGL_NO_CONTEXT, kAttributes);
    reports_resets_ = context_ != EGL_NO_CONTEXT;
    if (!reports_resets_) {
      context_ = egl.eglCreateContext(display_, config, EGL_NO_CONTEXT, kAttributes + 2);
    }
  }
  if (context_ == EGL_NO_CONTEXT) {
    fail<DeviceError>("it has no OpenGL 4.3 (EGL error {:#06x})", egl.eglGetError());
  }
  if (egl.eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_) != EGL_TRUE) {
    const EGLint error = egl.eglGetError();
    egl.eglDestroyContext(display_, context_);
    fail<DeviceError>("it cannot work without a window (EGL error {:#06x})", error);
  }
}

}  // namespace sporkle::opengl
