#include "backends/opengl/device.hpp"

#include <deque>
#include <thread>
#include <utility>

#include "backends/opengl/context.hpp"
#include "backends/opengl/memory.hpp"
#include "backends/opengl/program.hpp"
#include "backends/opengl/recording.hpp"
#include "core/error.hpp"

namespace sporkle::opengl {
namespace {

// The timeline is a queue of sync objects, one per submission. Only the context's thread touches
// it, and those that are left go with the context.
class Device final : public hal::Device {
 public:
  explicit Device(Physical physical)
      : physical_(std::move(physical)), context_(physical_.api, physical_.handle) {}

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory) override {
    return allocator_.allocate(bytes, memory);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    return std::make_unique<Program>(context_, physical_, std::get<hal::GlslSource>(source));
  }

  std::unique_ptr<hal::Recording> record(std::span<const hal::Command> commands,
                                         hal::Timing timing) override {
    return std::make_unique<Recording>(context_, commands, timing);
  }

  hal::Fence submit(hal::Recording& recording) override {
    hal::Fence fence = 0;
    context_.call([&](const Api& gl) {
      static_cast<Recording&>(recording).issue(gl);
      gl.check("running commands");
      GLsync sync = gl.glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
      if (sync == nullptr) fail<DeviceError>("OpenGL cannot create a sync object");
      pending_.push_back(sync);
      gl.glFlush();
      fence = completed_ + pending_.size();
      retire(gl, {});  // Or a caller who never waits would pile up sync objects.
    });
    return fence;
  }

  hal::Fence completed() override { return poll({}); }

  void wait(hal::Fence fence, std::chrono::nanoseconds timeout) override {
    // In slices, so that other threads get their turn with the context.
    constexpr std::chrono::milliseconds kSlice(1);
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (poll(kSlice) < fence && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  }

  hal::Residency* residency() override { return &allocator_; }

 private:
  hal::Fence poll(std::chrono::nanoseconds timeout) {
    hal::Fence fence = 0;
    context_.call([&](const Api& gl) {
      retire(gl, timeout);
      fence = completed_;
    });
    return fence;
  }

  // Waits up to `timeout` for the oldest submission, and drops all that have finished.
  void retire(const Api& gl, std::chrono::nanoseconds timeout) {
    for (; !pending_.empty(); timeout = {}) {
      const GLenum status =
          gl.glClientWaitSync(pending_.front(), 0, static_cast<GLuint64>(timeout.count()));
      if (status == GL_TIMEOUT_EXPIRED) return;
      if (status == GL_WAIT_FAILED) {
        fail<DeviceError>("OpenGL error {:#06x} while waiting", gl.glGetError());
      }
      context_.check_not_reset();
      gl.glDeleteSync(pending_.front());
      pending_.pop_front();
      ++completed_;
    }
  }

  Physical physical_;
  Context context_;
  Allocator allocator_{context_, physical_};
  std::deque<GLsync> pending_;
  hal::Fence completed_ = 0;
};

}  // namespace

std::unique_ptr<hal::Device> open_device(const Physical& physical) {
  return std::make_unique<Device>(physical);
}

}  // namespace sporkle::opengl
