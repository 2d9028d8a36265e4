#pragma once

#include <memory>
#include <set>
#include <string>

#include "core/thread_pool.hpp"
#include "core/warn.hpp"
#include "device/disk_cache.hpp"
#include "device/runtime.hpp"

namespace sporkle::tuning {

/// The same for devices on which a measurement holds alike, whatever their numbers. Stored results
/// are found by it, so neither its spelling nor that of a device's name and driver may change.
std::string device_key(const DeviceInfo& info, const std::set<hal::Feature>& disabled);

/// A device, and what the context lends for measuring on it.
struct Workbench {
  hal::Runtime& runtime;
  std::shared_ptr<ThreadPool> threads;  ///< For compiling, random data and the reference.
  std::shared_ptr<hal::DiskCache> cache;
  Warn warn;
  std::set<hal::Feature> disabled{};

  [[nodiscard]] std::string device_key() const {
    return tuning::device_key(runtime.info(), disabled);
  }
  /// The driver's complaint, or empty if it compiles. A failure that is the device's is thrown.
  [[nodiscard]] std::string refusal_to_compile(const hal::Source& source) const;
};

}  // namespace sporkle::tuning
