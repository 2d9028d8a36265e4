#include "core/thread_pool.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "core/spin.hpp"
#include "sporkle/interrupt.hpp"

namespace sporkle {
namespace {

constexpr double kSpinSeconds = 200e-6;

void run_alone(std::int64_t count, const ThreadPool::Body& body) {
  for (std::int64_t task = 0; task < count; ++task) {
    if (task > 0) poll_for_interrupt();
    body(task, 0);
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(static_cast<std::size_t>(threads)) {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  epoch_ += 2;
  epoch_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::start_workers() {
  try {
    while (workers_.size() + 1 < shares_.size()) {
      workers_.emplace_back(&ThreadPool::serve, this, static_cast<int>(workers_.size() + 1));
    }
  } catch (const std::system_error& error) {
    fail<DeviceError>("cannot start {} threads ({}); set SPORKLE_THREADS to fewer", size(),
                      error.what());
  }
}

void ThreadPool::run(std::int64_t count, const Body& body) {
  const std::scoped_lock turn(turn_);
  run_in_turn(count, body);
}

void ThreadPool::run_without_waiting(std::int64_t count, const Body& body) {
  if (const std::unique_lock turn(turn_, std::try_to_lock); turn) {
    run_in_turn(count, body);
    return;
  }
  run_alone(count, body);
}

void ThreadPool::run_in_turn(std::int64_t count, const Body& body) {
  if (count <= 1 || size() == 1) {
    run_alone(count, body);
    return;
  }
  start_workers();

  std::int64_t assigned = 0;
  for (std::int64_t thread = 0; Share& share : shares_) {
    share.next.store(assigned, std::memory_order_relaxed);
    assigned += (count / size()) + (thread++ < count % size() ? 1 : 0);
    share.end = assigned;
  }
  body_ = &body;
  ++epoch_;
  epoch_.notify_all();
  work(0);
  ++epoch_;
  await_workers();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

// A worker's task may never end, so the caller can still be interrupted here.
void ThreadPool::await_workers() {
  const auto are_idle = [this] {
    return std::ranges::all_of(shares_, [](const Share& share) { return share.is_working == 0; });
  };
  if (spin_until(are_idle, kSpinSeconds)) return;
  std::unique_lock lock(idle_mutex_);
  is_awaited_ = true;
  while (!went_idle_.wait_for(lock, kInterruptPeriod, are_idle)) {
    try {
      poll_for_interrupt();
    } catch (...) {
      abandon();
    }
  }
  is_awaited_ = false;
}

// Ends the loop with the exception that is being handled, unless it has one.
void ThreadPool::abandon() {
  const std::scoped_lock lock(error_mutex_);
  if (!error_) error_ = std::current_exception();
  for (Share& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
}

void ThreadPool::serve(int thread) {
  std::atomic<int>& is_working = shares_[static_cast<std::size_t>(thread)].is_working;
  const InterruptScope abandoned([this] {
    if (const std::scoped_lock lock(error_mutex_); error_) std::rethrow_exception(error_);
  });
  for (std::uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return epoch_ != seen; }, kSpinSeconds)) epoch_.wait(seen);
    seen = epoch_;
    if (seen % 2 == 0) continue;
    is_working = 1;
    if (epoch_ == seen) work(thread);
    is_working = 0;
    if (!is_awaited_) continue;
    const std::scoped_lock lock(idle_mutex_);
    went_idle_.notify_one();
  }
}

void ThreadPool::work(int thread) {
  try {
    for (int i = 0; i < size(); ++i) {
      Share& share = shares_[static_cast<std::size_t>((thread + i) % size())];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const std::int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) (*body_)(task, thread);
        if (thread == 0) poll_for_interrupt();
      }
    }
  } catch (...) {
    abandon();
  }
}

}  // namespace sporkle
