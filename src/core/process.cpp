#include "core/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "core/error.hpp"

namespace sporkle {
namespace {

std::atomic<std::uint32_t> forks = 0;

// getpid is a system call, and too slow for every launch.
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

void shield_exit_handlers_from_children() {
  static constexpr auto kLeave = [](int status, void* /*argument*/) {
    std::cout.flush();
    static_cast<void>(std::fflush(nullptr));
    _exit(status);
  };
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { on_exit(kLeave, nullptr); });
}

std::uint32_t Birthplace::forks_so_far() {
  return forks.load(std::memory_order_relaxed);
}

void Birthplace::refuse(std::string_view what) {
  fail<ForkedError>(
      "{} before this process was forked, and cannot be used in it; spawn the process instead of "
      "forking it",
      what);
}

}  // namespace sporkle
