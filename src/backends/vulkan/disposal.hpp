#pragma once

#include <functional>
#include <mutex>
#include <new>
#include <vector>

#include "core/pinned.hpp"

namespace sporkle::vulkan {

/// Destroys a device's objects, but not while work that was given up on may still use them: a GPU
/// that was only slow would then write to memory that has another owner.
class Disposal : Pinned {
 public:
  /// Keeps objects from now on, until `is_over` says so. It replaces an earlier condition.
  void postpone(std::function<bool()> is_over) noexcept;

  template <class Destroy>
  void dispose(const Destroy& destroy) noexcept {
    if (catch_up()) {
      destroy();
      return;
    }
    const std::scoped_lock lock(mutex_);
    try {
      kept_.emplace_back(destroy);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a leak is the lesser evil.
    }
  }

  /// Destroys what it has kept. False if it must still wait.
  bool catch_up() noexcept;

 private:
  std::mutex mutex_;
  std::function<bool()> is_over_;
  std::vector<std::function<void()>> kept_;
};

}  // namespace sporkle::vulkan
