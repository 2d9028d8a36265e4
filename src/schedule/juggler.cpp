#include "schedule/juggler.hpp"

#include <algorithm>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/host_memory.hpp"
#include "core/interrupt.hpp"
#include "core/scope_exit.hpp"
#include "core/spin.hpp"
#include "sporkle/interrupt.hpp"

namespace sporkle::schedule {
namespace {

using State = Slot::State;

constexpr std::int64_t kBatchesPerTiming = 8;

std::size_t bytes_of(const Routine& routine) {
  std::size_t bytes = 0;
  for (const Routine::Port& port : routine.ports) bytes += port.bytes();
  return bytes;
}

std::uint64_t budget_for_slots(hal::Runtime& runtime) {
  std::uint64_t on_device =
      runtime.info().memory_bytes > 0 ? runtime.info().memory_bytes : 1024 * kMiB;
  if (hal::Residency* const residency = runtime.residency())
    on_device = residency->free_bytes().value_or(on_device);
  return std::min(physical_memory_bytes() / 16, on_device / 4);
}

double guess_seconds(const hal::Capabilities& device, const Routine& routine) {
  constexpr double kBusBytesPerSecond = 25e9;
  constexpr double kSubmitSeconds = 20e-6;
  const double compute = routine.plan ? routine.plan->predicted_seconds() * device.machine.slowdown
                                      : routine.flops / device.machine.sustained_flops();
  if (device.is_host) return compute;
  const double copies =
      device.unified_memory ? 0 : static_cast<double>(bytes_of(routine)) / kBusBytesPerSecond;
  return std::max({compute, copies, kSubmitSeconds});
}

std::optional<Balancer::Cost> cost_of(const BatchTimes& times, const hal::Capabilities& device) {
  if (std::ranges::none_of(times.stages, [](const auto& stage) { return stage.has_value(); }))
    return std::nullopt;
  double slowest = 0;
  double all = 0;
  for (const std::optional<hal::Interval>& stage : times.stages) {
    const double seconds = stage ? stage->seconds() : 0;
    slowest = std::max(slowest, seconds);
    all += seconds;
  }
  const double submitting = times.submit.seconds();
  return Balancer::Cost{std::max(device.copy_queues ? slowest : all, submitting), all + submitting};
}

}  // namespace

template <class Predicate>
Slot* Juggler::find_slot(Predicate matches) {
  for (Lane& lane : lanes_) {
    if (const auto found = std::ranges::find_if(lane.slots, matches); found != lane.slots.end())
      return &*found;
  }
  return nullptr;
}

template <class Predicate>
void Juggler::await(Lock& lock, Predicate holds) {
  constexpr double kSpinSeconds = 50e-6;
  while (!holds()) {
    const std::uint32_t seen = changes_;
    lock.unlock();
    const auto has_changed = [&] { return changes_ != seen; };
    const bool is_prompt = spin_until(has_changed, kSpinSeconds);
    poll_for_interrupt();
    lock.lock();
    if (!is_prompt) changed_.wait_for(lock, kInterruptPeriod, has_changed);
  }
}

void Juggler::announce(Lock& lock) {
  ++changes_;
  lock.unlock();
  changed_.notify_all();
}

Juggler::~Juggler() {
  Lock lock(mutex_);
  is_closing_ = true;
  announce(lock);
  for (Lane& lane : lanes_) lane.thread.join();
}

void Juggler::add_lane(hal::Runtime& runtime, const Routine& typical) {
  const std::uint64_t budget = budget_for_slots(runtime);
  const Lock lock(mutex_);
  Lane& lane = lanes_.emplace_back(runtime, budget);
  const ScopeExit forget_if_unserved([&] {
    if (!lane.thread.joinable()) lanes_.pop_back();
  });
  balancer_.reserve(lanes_.size());
  try {
    lane.thread = std::thread(&Juggler::serve, this, std::ref(lane));
  } catch (const std::system_error& error) {
    fail<DeviceError>("cannot start a thread for {}: {}", runtime.info().id, error.what());
  }
  balancer_.add_lane(runtime.capabilities().is_host, guess_seconds(runtime.capabilities(), typical),
                     typical.flops);
}

void Juggler::serve(Lane& lane) {
  const auto oldest_first = [](const Slot& slot) {
    return std::pair(slot.state != State::in_flight, slot.batch);
  };
  while (true) {
    Lock lock(mutex_);
    await(lock, [&] {
      return is_closing_ || std::ranges::count(lane.slots, State::in_flight, &Slot::state) > 0;
    });
    if (is_closing_) return;
    Slot& slot = *std::ranges::min_element(lane.slots, {}, oldest_first);
    lock.unlock();
    {
      // A kernel on the host might never end.
      const InterruptScope closing([this] {
        if (const Lock own(mutex_); is_closing_) throw std::runtime_error("the stream is closing");
      });
      slot.finish();
    }
    lock.lock();
    balancer_.saw_finish(slot.lane, slot.routine().flops,
                         cost_of(slot.times, lane.runtime.capabilities()));
    if (slot.error && !slot.is_refused) {
      balancer_.saw_failure(slot.lane);
      last_failure_ = slot.error;
    }
    slot.state = State::ready;
    announce(lock);
  }
}

std::int64_t Juggler::depth_of(std::size_t lane) const {
  if (depth_ > 0) return depth_;
  const Lane& own = lanes_[lane];
  const auto affordable =
      static_cast<std::int64_t>(own.budget_bytes / std::max<std::size_t>(own.slot_bytes, 1));
  return std::clamp<std::int64_t>(affordable, 2, balancer_.slots_needed(lane));
}

bool Juggler::find_room() {
  // With no lane yet the first is sure to have room. Once stopped, acquire() will say why.
  if (lanes_.empty()) return true;
  if (offered_lane_) return true;
  if (is_cancelled_ || balancer_.have_all_failed()) return delivered_ == submitted_;
  const std::optional<std::size_t> lane = balancer_.choose();
  const auto is_busy = [](const Slot& slot) { return slot.state != State::free; };
  if (lane && std::ranges::count_if(lanes_[*lane].slots, is_busy) < depth_of(*lane))
    offered_lane_ = lane;
  return offered_lane_.has_value();
}

bool Juggler::has_room() {
  const Lock lock(mutex_);
  return find_room() || delivered_ == submitted_;
}

void Juggler::require_not_cancelled() const {
  if (is_cancelled_) fail<CancelledError>("the stream was cancelled");
}

Slot& Juggler::acquire(const Repertoire& repertoire) {
  Lock lock(mutex_);
  require_not_cancelled();
  find_room();
  const std::optional<std::size_t> number = std::exchange(offered_lane_, std::nullopt);
  if (!number) {
    if (balancer_.have_all_failed()) std::rethrow_exception(last_failure_);
    if (delivered_ == submitted_ && !is_producing_)
      fail("the stream has no room: its slots are all held; drop a Result, or submit a Slot");
    fail("the stream has no room; {}", is_producing_
                                           ? "a producer submits one batch in each call"
                                           : "take results and drop them, until has_room()");
  }
  Lane& lane = lanes_[*number];
  const auto idle = std::ranges::find(lane.slots, State::free, &Slot::state);
  Slot& slot =
      idle != lane.slots.end() ? *idle : lane.slots.emplace_back(lane.runtime, *number, clock_);
  slot.state = State::filling;
  lock.unlock();

  try {
    slot.load(repertoire(*number));
  } catch (...) {
    release(slot);
    throw;
  }
  slot.times.fill.start = clock_.seconds();
  return slot;
}

void Juggler::retire(std::size_t lane) {
  const Lock lock(mutex_);
  balancer_.saw_failure(lane);
  offered_lane_ = 0;
}

std::int64_t Juggler::submit(Slot& slot) {
  slot.times.fill.end = clock_.seconds();
  Lock lock(mutex_);
  require_not_cancelled();
  const std::int64_t batch = submitted_++;
  slot.batch = batch;
  Lane& lane = lanes_[slot.lane];
  const bool is_timed =
      times_all_ || lane.batches < kBatchesPerTiming || lane.batches % kBatchesPerTiming == 0;
  ++lane.batches;
  lane.slot_bytes = std::max(lane.slot_bytes, bytes_of(slot.routine()));
  balancer_.saw_submission(slot.lane, slot.routine().flops, slot.times.fill.seconds());
  lock.unlock();
  slot.start(is_timed ? hal::Timing::on : hal::Timing::off);
  lock.lock();
  slot.state = State::in_flight;
  announce(lock);
  return batch;
}

Slot* Juggler::next() {
  Lock lock(mutex_);
  await(lock, [&] {
    return delivered_ == submitted_ || find_slot([&](const Slot& slot) {
                                         return slot.batch == delivered_;
                                       })->state == State::ready;
  });
  if (delivered_ == submitted_) {
    require_not_cancelled();
    return nullptr;
  }
  Slot* const slot = find_slot([&](const Slot& each) { return each.batch == delivered_; });
  ++delivered_;
  slot->times.read.start = clock_.seconds();
  return slot;
}

void Juggler::release(Slot& slot) noexcept {
  Lock lock(mutex_);
  if (slot.state == State::ready) balancer_.saw_reading(clock_.seconds() - slot.times.read.start);
  slot.state = State::free;
  slot.batch = std::nullopt;
  announce(lock);
}

void Juggler::cancel() {
  Lock lock(mutex_);
  is_cancelled_ = true;
  announce(lock);
}

void Juggler::begin_production() {
  const Lock lock(mutex_);
  const auto is_held = [&](const Slot& slot) {
    return slot.state == State::filling || (slot.batch && *slot.batch < delivered_);
  };
  if (is_producing_ || find_slot(is_held) != nullptr) {
    fail("a stream cannot begin to run while it is running, or a slot or a result of it is held");
  }
  is_producing_ = true;
}

void Juggler::end_production() {
  Lock lock(mutex_);
  is_producing_ = false;
  announce(lock);
}

bool Juggler::wait_for_room() {
  Lock lock(mutex_);
  // With no batch about, only the producer can be holding the slots, and acquire() will say so.
  const auto has_batch = [](const Slot& slot) { return slot.batch.has_value(); };
  await(lock, [&] {
    return !is_producing_ || is_cancelled_ || find_room() || find_slot(has_batch) == nullptr;
  });
  return is_producing_ && !is_cancelled_;
}

bool Juggler::wait_for_batch() {
  Lock lock(mutex_);
  await(lock, [&] { return delivered_ < submitted_ || !is_producing_; });
  return delivered_ < submitted_;
}

std::int64_t Juggler::submitted() {
  const Lock lock(mutex_);
  return submitted_;
}

Juggler::Share Juggler::share(std::size_t lane) {
  const Lock lock(mutex_);
  return {lanes_.at(lane).batches, static_cast<int>(lanes_.at(lane).slots.size())};
}

}  // namespace sporkle::schedule
