// Persistent threads for loops whose iterations are independent.
//
// Each thread starts on its own contiguous share of the tasks, so that a repeated loop finds its
// data in the same core's cache, and then takes from the others, so that a slow core holds up
// nobody.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/host_memory.hpp"
#include "core/pinned.hpp"

namespace sporkle {

class ThreadPool : Pinned {
 public:
  /// `thread` is below size(), and no two running tasks have the same one.
  using Body = std::function<void(std::int64_t task, int thread)>;

  /// The caller of run() counts as one of the threads. The others start on first use.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  [[nodiscard]] int size() const { return static_cast<int>(shares_.size()); }

  /// Runs tasks 0 to count - 1, until one throws or the caller is interrupted. Callers take turns,
  /// so a task must not call it.
  void run(std::int64_t count, const Body& body);
  /// The same, but on the caller's thread alone rather than wait for a turn. `thread` then means
  /// nothing.
  void run_without_waiting(std::int64_t count, const Body& body);

 private:
  struct alignas(kHostAlignment) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
    // While the share's thread is in a loop. One count for all would be contended.
    std::atomic<int> is_working = 0;
  };

  void run_in_turn(std::int64_t count, const Body& body);
  void start_workers();
  void await_workers();
  void abandon();
  void serve(int thread);
  void work(int thread);

  std::mutex turn_;
  std::vector<Share> shares_;
  const Body* body_ = nullptr;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::atomic<bool> is_awaited_ = false;
  std::mutex idle_mutex_;
  std::condition_variable went_idle_;

  // Odd while a loop is open to workers. A worker that wakes late finds it closed, so run() never
  // waits for one that had no part in the loop.
  alignas(kHostAlignment) std::atomic<std::uint32_t> epoch_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace sporkle
