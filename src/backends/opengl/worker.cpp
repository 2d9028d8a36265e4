#include "backends/opengl/worker.hpp"

#include <utility>

#include "core/spin.hpp"

namespace sporkle::opengl {
namespace {

void await(const std::atomic<int>& flag, int value) {
  constexpr double kSpinSeconds = 100e-6;
  if (!spin_until([&] { return flag == value; }, kSpinSeconds)) flag.wait(1 - value);
}

void announce(std::atomic<int>& flag, int value) {
  flag = value;
  flag.notify_all();
}

}  // namespace

Worker::~Worker() {
  job_ = nullptr;
  announce(busy_, 1);
  thread_.join();
}

void Worker::hand_over(const Function& job) {
  if (std::this_thread::get_id() == thread_.get_id()) {
    job();
    return;
  }
  const std::scoped_lock turn(turn_);
  job_ = &job;
  announce(busy_, 1);
  await(busy_, 0);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Worker::serve() {
  for (await(busy_, 1); job_ != nullptr; await(busy_, 1)) {
    try {
      (*job_)();
    } catch (...) {
      error_ = std::current_exception();
    }
    announce(busy_, 0);
  }
}

}  // namespace sporkle::opengl
