#include "core/process.hpp"

#include <atomic>

#include "core/error.hpp"
#include "os/process.hpp"

namespace sporkle {
namespace {

std::atomic<std::uint32_t> forks = 0;

// Asking for the process's id is a system call, and too slow for every launch.
[[maybe_unused]] const bool is_counting = []() noexcept {
  os::after_fork_in_child([] { ++forks; });
  return true;
}();

}  // namespace

std::uint32_t Birthplace::forks_so_far() noexcept {
  return forks.load(std::memory_order_relaxed);
}

void Birthplace::refuse(std::string_view what) {
  fail<ForkedError>(
      "{} before this process was forked, and cannot be used in it; spawn the process instead of "
      "forking it",
      what);
}

}  // namespace sporkle
