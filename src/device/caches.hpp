// Memory that is kept only for speed must never be why a call fails. Whoever keeps some registers
// a way to give it up, and the runtime uses them all before it reports that memory has run out.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "core/pinned.hpp"

namespace sporkle::hal {

/// The registry of one device's caches. Thread-safe.
class Caches : Pinned {
 public:
  /// Calls every Reclaimer's function.
  void release();

 private:
  friend class Reclaimer;

  struct Entry {
    std::mutex mutex;  ///< Held while `release` runs.
    std::function<void()> release;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::mutex mutex_;
  Entries entries_;
};

/// Registers a cache for as long as it lives, so it comes last among its owner's members.
///
/// `release` runs on the thread that ran out of memory, in the middle of its call. It must not
/// allocate from the device, destroy this object, or take a lock that any thread holds while it
/// allocates, compiles, records or submits.
class Reclaimer : Pinned {
 public:
  Reclaimer(Caches& caches, std::function<void()> release);
  /// Waits for `release`, if another thread is running it.
  ~Reclaimer();

 private:
  Caches& caches_;
  Caches::Entries::iterator entry_;
};

}  // namespace sporkle::hal
