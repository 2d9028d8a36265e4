#include "backends/opengl/device.hpp"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "backends/opengl/context.hpp"
#include "backends/opengl/memory.hpp"
#include "backends/opengl/program.hpp"
#include "backends/opengl/recording.hpp"
#include "core/error.hpp"
#include "os/cpu.hpp"

namespace sporkle::opengl {
namespace {

// A context has one queue, whose timeline is a list of sync objects, one per submission. Only the
// context's thread touches it, and those that are left go with the context.
class Device final : public hal::Device {
 public:
  explicit Device(Physical physical)
      : physical_(std::move(physical)),
        context_(physical_.api, physical_.handle, physical_.patience_seconds) {
    pending_.reserve(256);
    // Some drivers compile one program at a time until they are asked for threads.
    if (physical_.compiles_in_background) {
      context_.call([](const Api& gl) {
        gl.glMaxShaderCompilerThreadsARB(static_cast<GLuint>(os::usable_cpus()));
      });
    }
  }

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory) override {
    return allocator_.allocate(bytes, memory);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    return std::make_unique<Program>(context_, physical_, std::get<hal::GlslSource>(source));
  }

  std::unique_ptr<hal::Recording> record(hal::Queue /*queue*/,
                                         std::span<const hal::Command> commands,
                                         hal::Timing timing) override {
    return std::make_unique<Recording>(context_, commands, timing, physical_.clock_bits);
  }

  hal::Fence submit(hal::Recording& recording, hal::Dependency /*after*/) override {
    hal::Fence fence = 0;
    context_.call([&](const Api& gl) {
      auto& commands = static_cast<Recording&>(recording);
      if (commands.waits()) {  // One at a time, so that progress renews the patience.
        for (GLsync sync : pending_) context_.await(sync);
      }
      commands.issue(gl);
      gl.check("running commands");
      pending_.push_back(context_.insert_sync());
      fence = completed_ + pending_.size();
      retire(gl);  // Or a caller who never waits would pile up sync objects.
    });
    return fence;
  }

  hal::Fence completed(hal::Queue /*queue*/) override {
    hal::Fence fence = 0;
    context_.call([&](const Api& gl) {
      if (pending_.empty()) context_.check_not_reset();
      retire(gl);
      fence = completed_;
    });
    return fence;
  }

  // A wait inside the driver would keep the context from other threads, and may spin. So this
  // sleeps between polls, for a small part of the time that it has waited.
  void wait(hal::Queue queue, hal::Fence fence, std::chrono::nanoseconds timeout) override {
    using std::chrono_literals::operator""us;
    const auto start = std::chrono::steady_clock::now();
    while (completed(queue) < fence) {
      const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
      if (waited >= timeout) return;
      std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 32, 10us, 4000us));
    }
  }

  hal::Residency* residency() override { return &allocator_; }

 private:
  // Drops the submissions that have finished.
  void retire(const Api& gl) {
    while (!pending_.empty() && context_.has_passed(pending_.front())) {
      gl.glDeleteSync(pending_.front());
      pending_.erase(pending_.begin());
      ++completed_;
    }
  }

  Physical physical_;
  Context context_;
  Allocator allocator_{context_, physical_};
  std::vector<GLsync> pending_;  // A deque would allocate as it moves along.
  hal::Fence completed_ = 0;
};

}  // namespace

std::unique_ptr<hal::Device> open_device(const Physical& physical) {
  return std::make_unique<Device>(physical);
}

}  // namespace sporkle::opengl
