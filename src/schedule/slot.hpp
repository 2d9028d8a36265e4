// Carries one batch at a time through a device: mapped memory for each port, and the recorded
// commands that upload it, compute and download.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>

#include "core/pinned.hpp"
#include "core/stopwatch.hpp"
#include "device/runtime.hpp"
#include "schedule/routine.hpp"

namespace sporkle::schedule {

struct BatchTimes {
  // By the juggler's clock.
  hal::Interval fill;
  hal::Interval submit;
  double finished = 0;
  hal::Interval read;

  /// By the device's clock, and by hal::Queue. Those that were not used, or not timed, are empty.
  std::array<std::optional<hal::Interval>, hal::kQueues> stages;
};

/// Not thread-safe: its state says whose it is.
class Slot : Pinned {
 public:
  /// A slot goes round these, or back from filling to free.
  enum class State : std::uint8_t {
    free,       ///< Nobody's.
    filling,    ///< The producer's.
    in_flight,  ///< The device's.
    ready,      ///< The consumer's.
  };

  Slot(hal::Runtime& runtime, std::size_t lane_number, const Stopwatch& clock)
      : lane(lane_number), runtime_(runtime), clock_(clock) {}

  /// Allocates and records only if the routine is not the one that it had.
  void load(const std::shared_ptr<const Routine>& routine);
  /// Narrows every port's view to the first `count` along its first axis. All are still computed.
  void shorten(std::int64_t count);

  [[nodiscard]] const Routine& routine() const { return *routine_; }
  [[nodiscard]] bool computes_on_host() const {
    return is_on_host_ || runtime_.capabilities().is_host;
  }
  [[nodiscard]] const std::string& device_id() const { return runtime_.info().id; }
  /// By its place among the routine's ports.
  [[nodiscard]] const ArrayView& view(std::size_t port) const { return views_.at(port); }
  [[nodiscard]] void* data(std::size_t port) const { return const_cast<void*>(view(port).data()); }

  /// These two keep any failure in `error`. The first only queues work, and leaves what would block
  /// to the second, which returns when the batch is done.
  void start(hal::Timing timing) noexcept;
  void finish() noexcept;

  const std::size_t lane;
  State state = State::free;
  std::optional<std::int64_t> batch;  ///< From its submission on.
  BatchTimes times;
  std::exception_ptr error;
  bool is_refused = false;  ///< The error is in the batch itself, so the device may go on.

 private:
  struct Berth {
    std::unique_ptr<hal::Buffer> mapped;
    hal::Lease on_device;  ///< Null if kernels use the mapped buffer.
  };

  using Stages = std::array<std::unique_ptr<hal::Replay>, hal::kQueues>;  // By hal::Queue.

  [[nodiscard]] const Stages& stages() const { return is_timed_ ? timed_stages_ : plain_stages_; }
  void make_room(const Routine& routine);
  void make_room(const hal::FaultRecord& faults);
  void record(const Routine& routine);
  void submit();
  void read_faults() noexcept;

  hal::Runtime& runtime_;
  const Stopwatch& clock_;
  std::shared_ptr<const Routine> routine_;
  std::vector<Berth> berths_;            // By operand.
  std::unique_ptr<hal::Buffer> faults_;  // The copy of the routine's record.
  std::unique_ptr<hal::Buffer> zeros_;   // What clears that record.
  bool is_on_host_ = false;
  hal::Fence pool_fence_ = 0;  // Until then, the leases' last owners may still be using them.
  plan::Operands operands_{};
  std::vector<ArrayView> views_;
  bool views_are_stale_ = false;
  bool is_timed_ = false;
  // These come last, since they wait for the device before the buffers go.
  Stages plain_stages_;
  Stages timed_stages_;
};

}  // namespace sporkle::schedule
