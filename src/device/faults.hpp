// Work that finds its input wrong cannot throw. It leaves a record in a buffer, which the host
// reads when it next waits for the device, so that submitting the work never waits.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "core/pinned.hpp"
#include "device/device.hpp"

namespace sporkle::hal {

class Runtime;

/// The first words of a buffer, which stay zero unless work fails.
struct FaultRecord {
  std::shared_ptr<const Buffer> buffer;
  std::size_t words;
  /// Throws the error that they tell of, if any. It must not keep the device open.
  std::function<void(std::span<const std::uint32_t>)> raise;

  [[nodiscard]] std::size_t bytes() const { return words * sizeof(std::uint32_t); }
};

/// Thread-safe.
class Faults : Pinned {
 public:
  explicit Faults(Runtime& runtime) : runtime_(runtime) {}

  /// Call it after submitting work that may write the record.
  void watch(const std::shared_ptr<const FaultRecord>& record);

  /// Waits for the watched work, if there is any. Throws the first fault since the last report, and
  /// forgets them all.
  void report();

  /// Waits for work that is not watched, and throws its fault. The record is then zero again.
  void require_none(const FaultRecord& record);

 private:
  void read_watched();

  Runtime& runtime_;
  std::atomic<bool> has_news_ = false;
  std::mutex mutex_;
  std::deque<std::shared_ptr<const FaultRecord>> watched_;
  std::exception_ptr first_;
};

}  // namespace sporkle::hal
