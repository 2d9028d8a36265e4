#pragma once

#include <memory>
#include <string>

#include "core/thread_pool.hpp"
#include "core/warn.hpp"
#include "device/disk_cache.hpp"
#include "device/runtime.hpp"

namespace sporkle::tuning {

/// A device, and what the context lends for measuring on it.
struct Workbench {
  hal::Runtime& runtime;
  std::shared_ptr<ThreadPool> threads;  ///< For compiling, random data and the reference.
  std::shared_ptr<hal::DiskCache> cache;
  Warn warn;

  /// The same for devices on which a measurement holds alike, whatever their numbers.
  [[nodiscard]] std::string device_key() const;
};

}  // namespace sporkle::tuning
