// Keeps several batches in the air, on one device or several, so that filling, uploading,
// computing, downloading and reading overlap; docs/streaming.md has the rules.
//
// Each device is a lane: some slots, and a thread that sees their batches through. Only the two
// wait_for functions ever wait for another caller. Thread-safe.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/pinned.hpp"
#include "core/stopwatch.hpp"
#include "schedule/balancer.hpp"
#include "schedule/slot.hpp"

namespace sporkle::schedule {

class Juggler : Pinned {
 public:
  /// The next batch's routine on a lane.
  using Repertoire = std::function<std::shared_ptr<const Routine>(std::size_t lane)>;

  struct Share {
    std::int64_t batches = 0;
    int slots = 0;
  };

  /// `depth` is the number of slots in a lane, or zero for as many as measurement calls for.
  /// A device's clock costs time to read, so only some batches are timed unless `times_all`.
  explicit Juggler(int depth, bool times_all = false) : depth_(depth), times_all_(times_all) {}
  ~Juggler();

  /// Lanes are numbered as they are added. The runtime outlives the juggler.
  void add_lane(hal::Runtime& runtime, const Routine& typical);

  /// If not, next() has a batch. If so, acquire() has a slot, or an error that no waiting would
  /// cure.
  bool has_room();
  /// A slot in the state `filling`, which goes to submit() or release().
  Slot& acquire(const Repertoire& repertoire);
  /// Returns the batch's number. If it throws, the slot is still the caller's.
  std::int64_t submit(Slot& slot);
  /// The lane gets no more batches, and the next goes to the first lane, whether it is full or not.
  void retire(std::size_t lane);

  /// Waits for the oldest batch, and gives its slot, which may hold an error, and goes to
  /// release(). Null if none is under way.
  Slot* next();
  void release(Slot& slot) noexcept;

  /// Batches that were submitted are still finished. Then next() throws CancelledError.
  void cancel();

  /// For a producer and a consumer on two threads. Between the first two calls, the others wait
  /// until they can return true. After them, they return false rather than wait.
  void begin_production();
  void end_production();
  bool wait_for_room();
  bool wait_for_batch();

  [[nodiscard]] std::int64_t submitted();
  [[nodiscard]] Share share(std::size_t lane);
  [[nodiscard]] const Stopwatch& clock() const { return clock_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Lane {
    hal::Runtime& runtime;
    std::uint64_t budget_bytes;  // For slots beyond two.
    std::deque<Slot> slots{};
    std::size_t slot_bytes = 0;
    std::int64_t batches = 0;
    std::thread thread{};
  };

  void serve(Lane& lane);
  bool find_room();
  [[nodiscard]] std::int64_t depth_of(std::size_t lane) const;
  void require_not_cancelled() const;

  template <class Predicate>
  Slot* find_slot(Predicate matches);
  template <class Predicate>
  void await(Lock& lock, Predicate holds);
  void announce(Lock& lock);

  int depth_;
  bool times_all_;
  Stopwatch clock_;

  std::mutex mutex_;
  std::atomic<std::uint32_t> changes_ = 0;
  std::condition_variable changed_;
  std::deque<Lane> lanes_;
  Balancer balancer_;
  std::optional<std::size_t> offered_lane_;  // The choice stands from has_room() to acquire().
  std::exception_ptr last_failure_;
  std::int64_t submitted_ = 0;
  std::int64_t delivered_ = 0;
  bool is_producing_ = false;
  bool is_cancelled_ = false;
  bool is_closing_ = false;
};

}  // namespace sporkle::schedule
