#include "runtime/stream.hpp"

#include <algorithm>
#include <span>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "runtime/context.hpp"
#include "runtime/sequence.hpp"

namespace sporkle::detail {
namespace {

constexpr int kMostSlots = 64;
// With "auto", a GPU joins once the CPU has been given about half of a GPU's start-up to do.
constexpr double kWorthAGpuSeconds = 0.25;

int checked_depth(int depth) {
  if (depth < 0 || depth > kMostSlots) {
    fail("a stream's depth must be from 1 to {}, or 0 to leave it to Sporkle; got {}", kMostSlots,
         depth);
  }
  return depth;
}

Device first_device(const Device& own, const std::vector<Device>& named) {
  const Device& first = named.empty() ? own : named.front();
  return named.size() <= 1 ? Access::nearest(first) : Access::fixed(first);
}

}  // namespace

StreamState::StreamState(StreamPlanner planner, SlotDType slot_dtype, const Device& own,
                         const StreamOptions& options, Review review)
    : planner_(std::move(planner)),
      slot_dtype_(std::move(slot_dtype)),
      review_(std::move(review)),
      first_(first_device(own, options.devices)),
      waiting_{first_},
      juggler_(checked_depth(options.depth), !options.trace.empty()) {
  if (options.devices.size() <= 1) {
    const Device& only = options.devices.empty() ? own : options.devices.front();
    if (Access::automatic(only) != nullptr) automatic_ = only;
    is_automatic_ = automatic_.has_value();
  }
  for (std::size_t index = 1; index < options.devices.size(); ++index) {
    const Device device = Access::fixed(options.devices[index]);
    if (std::ranges::count(waiting_, device) > 0) {
      if (std::ranges::any_of(options.devices, Access::automatic))
        continue;  // It may be any of the others.
      fail("a stream takes each device once; got {} twice", device.info().id);
    }
    waiting_.push_back(device);
  }
  if (!options.trace.empty()) trace_.emplace(options.trace);
}

StreamState::~StreamState() {
  if (lanes_.empty()) return;  // Nothing ran, so an older trace stays.
  try {
    finish_trace();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a call of its own reports it.
  }
}

// A shorter batch runs on the plan of the longer one before it, so that the end of a stream
// compiles nothing. Only a second in a row that would waste most of that plan gets its own.
StreamState::Format& StreamState::format_for(const Shape& shape, DType dtype) {
  if (format_ && format_->dtype == dtype) {
    const Shape& planned = format_->shape;
    const auto is_batched = [](const std::optional<StreamPlan>& plan) {
      return plan && plan->routine->has_batch_axis;
    };
    const bool is_shorter = std::ranges::any_of(format_->plans, is_batched) &&
                            shape.size() == planned.size() && shape.front() >= 0 &&
                            shape.front() < planned.front() &&
                            std::equal(shape.begin() + 1, shape.end(), planned.begin() + 1);
    const bool is_far_shorter = is_shorter && shape.front() * 2 < planned.front();
    const bool is_wasteful = std::exchange(last_was_far_shorter_, is_far_shorter) && is_far_shorter;
    if (shape == planned || (is_shorter && !is_wasteful)) return *format_;
  }
  last_was_far_shorter_ = false;
  return format_.emplace(shape, dtype);
}

const StreamPlan& StreamState::plan_for(Format& format, std::size_t lane) {
  std::optional<StreamPlan>& plan = format.plans.at(lane);
  if (!plan || (plan->is_current && !plan->is_current()))
    plan = planner_(lanes_[lane].device, format.shape, format.dtype);
  return *plan;
}

void StreamState::admit(const Device& device, Format& format) {
  StreamPlan plan = planner_(device, format.shape, format.dtype);
  Lane lane{device, plan.explain()};
  lanes_.reserve(lanes_.size() + 1);
  format.plans.resize(lanes_.size() + 1);
  juggler_.add_lane(runtime_of(device), *plan.routine);
  lanes_.push_back(std::move(lane));
  format.plans.back() = std::move(plan);
  if (trace_) trace_->add_lane(device.info().id);
}

void StreamState::warn_of_staying(const Error& error) const {
  Access::state(first_).tuner.bench().warn(
      fmt::format("auto keeps this stream on the CPU: {}", error.what()));
}

void StreamState::admit_devices(Format& format) {
  for (; !waiting_.empty(); waiting_.pop_front()) admit(waiting_.front(), format);
  format.plans.resize(lanes_.size());
  if (!automatic_) return;

  if (const auto& plan = plan_for(format, 0).routine->plan)
    host_seconds_ += plan->predicted_seconds();
  if (host_seconds_ < kWorthAGpuSeconds) return;
  const Device automatic = engaged(automatic_);
  automatic_.reset();
  try {
    if (const Device home = Access::fixed(automatic); home != first_) admit(home, format);
  } catch (const Error& error) {
    warn_of_staying(error);
  }
}

schedule::Slot& StreamState::acquire(const Shape& shape, DType dtype) {
  refuse_while_recording("a stream");
  const std::scoped_lock lock(planning_);
  Format& format = format_for(shape, dtype);
  admit_devices(format);
  std::size_t chosen = 0;
  const auto repertoire = [&](std::size_t lane) {
    chosen = lane;
    return plan_for(format, lane).routine;
  };
  schedule::Slot& slot = [&]() -> schedule::Slot& {
    try {
      return juggler_.acquire(std::cref(repertoire));
    } catch (const Error& error) {
      if (!is_automatic_ || chosen == 0) throw;
      warn_of_staying(error);
      juggler_.retire(chosen);
      return juggler_.acquire(std::cref(repertoire));
    }
  }();
  if (shape != format.shape) slot.shorten(shape.front());
  return slot;
}

void StreamState::release(schedule::Slot& slot) noexcept {
  if (!birthplace_.is_here()) return;
  if (trace_ && slot.batch) trace_->add(slot, juggler_.clock().seconds());
  juggler_.release(slot);
}

void StreamState::fill(const schedule::Slot& slot, const ArrayView& values) {
  const std::scoped_lock lock(copying_);
  ThreadPool& threads = Access::state(first_).host_threads();
  const DType dtype = slot.view(kInput).dtype();
  if (slot.computes_on_host()) {
    copy_elements(values, 0, values.size(), slot.data(kInput), dtype, threads);
  } else {
    stream_elements(values, slot.data(kInput), dtype, threads);
  }
}

void StreamState::read(const ArrayView& output, void* destination) {
  ThreadPool& threads = Access::state(first_).host_threads();
  const std::scoped_lock lock(copying_);
  stream_elements(output, destination, output.dtype(), threads);
}

Array StreamState::array_like(const ArrayView& output) const {
  return Access::make(first_, output.shape(), output.dtype());
}

void StreamState::finish_trace() {
  birthplace_.require_here("this stream was made");
  if (trace_) trace_->close();
}

std::vector<StreamShare> StreamState::shares() {
  birthplace_.require_here("this stream was made");
  const std::scoped_lock lock(planning_);
  std::vector<StreamShare> shares;
  for (const Lane& lane : lanes_) {
    const schedule::Juggler::Share share = juggler_.share(shares.size());
    shares.push_back({share.batches, share.slots, lane.explanation});
  }
  return shares;
}

}  // namespace sporkle::detail
