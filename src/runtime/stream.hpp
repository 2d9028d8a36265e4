// What a Stream points to: a juggler, the devices of its lanes, and their routines.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/pinned.hpp"
#include "core/process.hpp"
#include "schedule/juggler.hpp"
#include "schedule/trace.hpp"
#include "sporkle/stream.hpp"

namespace sporkle::detail {

/// How an operator runs one shape on one device. The input's port comes first, then the outputs'.
struct StreamPlan {
  std::shared_ptr<const schedule::Routine> routine;
  std::function<Explanation()> explain;
  /// If there is one, it is asked for each batch, and says whether there is still no better plan.
  std::function<bool()> is_current{};
};

/// It keeps the operator alive, and is never called twice at once by a stream.
using StreamPlanner = std::function<StreamPlan(const Device&, const Shape&, DType)>;

/// Thread-safe.
class StreamState : Pinned {
 public:
  static constexpr std::size_t kInput = 0;
  static constexpr std::size_t kOutput = 1;

  /// What a host array becomes in a slot. It may refuse the array.
  using SlotDType = std::function<DType(const ArrayView& batch)>;
  /// Sees each finished batch before the consumer does, and may replace its outputs.
  using Review = std::function<void(const schedule::Slot&)>;

  StreamState(StreamPlanner planner, SlotDType slot_dtype, const Device& own,
              const StreamOptions& options, Review review = {});
  ~StreamState();

  [[nodiscard]] DType slot_dtype(const ArrayView& batch) const { return slot_dtype_(batch); }

  [[nodiscard]] schedule::Juggler& juggler() {
    birthplace_.require_here("this stream was made");
    return juggler_;
  }

  schedule::Slot& acquire(const Shape& shape, DType dtype);
  void release(schedule::Slot& slot) noexcept;

  void review(const schedule::Slot& slot) const {
    if (review_) review_(slot);
  }

  void fill(const schedule::Slot& slot, const ArrayView& values);
  void read(const ArrayView& output, void* destination);
  [[nodiscard]] Array array_like(const ArrayView& output) const;

  void finish_trace();
  [[nodiscard]] std::vector<StreamShare> shares();

 private:
  struct Lane {
    Device device;
    Explanation explanation;
  };
  struct Format {
    Shape shape;
    DType dtype;
    std::vector<std::optional<StreamPlan>> plans{};  // By lane.
  };

  Format& format_for(const Shape& shape, DType dtype);
  const StreamPlan& plan_for(Format& format, std::size_t lane);
  void admit(const Device& device, Format& format);
  void admit_devices(Format& format);
  void warn_of_staying(const Error& error) const;

  Birthplace birthplace_;
  StreamPlanner planner_;
  SlotDType slot_dtype_;
  Review review_;
  Device first_;                // Its context lends the threads and the memory for copies.
  std::deque<Device> waiting_;  // Named, and not yet in a lane.
  bool is_automatic_ = false;
  std::optional<Device> automatic_;  // Until its GPU has been weighed.
  double host_seconds_ = 0;          // Predicted, for the batches so far.

  std::mutex planning_;
  std::vector<Lane> lanes_;
  std::optional<Format> format_;
  bool last_was_far_shorter_ = false;

  std::mutex copying_;  // Two copies in turn, with all the threads, are quicker than two at once.
  std::optional<schedule::Trace> trace_;
  schedule::Juggler juggler_;  // Last, since its slots need the devices.
};

}  // namespace sporkle::detail
