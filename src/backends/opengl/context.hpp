// An OpenGL context that lives on a thread of its own.
//
// A context is current on one thread, and a thread has one current context. Borrowing the caller's
// thread would mean swapping its context out and back, which flushes its work, and fails outright
// if that context came from GLX. So no caller's thread ever makes a GL call.
#pragma once

#include <memory>

#include "backends/opengl/api.hpp"
#include "backends/opengl/worker.hpp"
#include "core/pinned.hpp"
#include "device/capabilities.hpp"

namespace sporkle::opengl {

class Context : Pinned {
 public:
  /// Throws DeviceError with the reason if the device has no OpenGL 4.3.
  Context(std::shared_ptr<const Api> api, EGLDeviceEXT device,
          double patience_seconds = hal::kPatienceSeconds);
  ~Context();

  /// Runs `job(api)` with the context current, and waits for it.
  template <class Job>
  void call(const Job& job) {
    worker_.call([&] { job(*api_); });
  }

  /// Within a call. After a reset, every sync object passes although its work was lost.
  void check_not_reset();

  /// Within a call, as are the next three. The caller deletes it.
  GLsync insert_sync();
  bool has_passed(GLsync sync, double wait_seconds = 0);
  /// Throws DeviceError when its patience runs out.
  void await(GLsync sync);
  /// In place of glFinish, and before any call that would wait for the GPU without a limit.
  void finish();

 private:
  void create(EGLDeviceEXT device);

  std::shared_ptr<const Api> api_;
  double patience_seconds_;
  EGLDisplay display_ = EGL_NO_DISPLAY;
  EGLContext context_ = EGL_NO_CONTEXT;
  bool reports_resets_ = false;
  bool was_reset_ = false;
  Worker worker_;
};

/// Owns the name of a GL object. It may be destroyed on any thread.
class Object : Pinned {
 public:
  using Create = GLuint (*)(const Api&);
  using Destroy = void (*)(const Api&, GLuint);

  Object(Context& context, Create create, Destroy destroy) : context_(context), destroy_(destroy) {
    context_.call([&](const Api& gl) { name_ = create(gl); });
  }
  ~Object() {
    context_.call([&](const Api& gl) { destroy_(gl, name_); });
  }

  [[nodiscard]] GLuint name() const { return name_; }

 private:
  Context& context_;
  Destroy destroy_;
  GLuint name_ = 0;
};

}  // namespace sporkle::opengl
