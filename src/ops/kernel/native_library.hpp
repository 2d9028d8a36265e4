// Generated C, compiled by the system's compiler, kept in the cache, and loaded.
#pragma once

#include <memory>
#include <string>

#include "core/pinned.hpp"
#include "device/capabilities.hpp"
#include "device/disk_cache.hpp"

namespace sporkle::kernel {

class NativeLibrary : Pinned {
 public:
  /// Throws DeviceError if it is not in the cache, and there is no compiler that works.
  NativeLibrary(const std::string& code, const hal::Capabilities& device, hal::DiskCache& cache);

  [[nodiscard]] void* symbol(const std::string& name) const;

 private:
  std::shared_ptr<void> library_;
};

}  // namespace sporkle::kernel
