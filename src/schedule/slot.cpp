#include "schedule/slot.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "device/host_buffer.hpp"

namespace sporkle::schedule {
namespace {

using hal::Queue;

constexpr Queue kInOrder[] = {Queue::upload, Queue::compute, Queue::download};

std::size_t index_of(Queue queue) {
  return static_cast<std::size_t>(queue);
}

}  // namespace

void Slot::load(const std::shared_ptr<const Routine>& routine) {
  if (routine == routine_ && !views_are_stale_) return;
  if (routine != routine_) {
    plain_stages_ = {};
    timed_stages_ = {};
    routine_ = nullptr;
    views_are_stale_ = true;
    make_room(*routine);
    if (!routine->on_host) record(*routine);
    routine_ = routine;
  }
  views_.clear();
  for (const Routine::Port& port : routine->ports) {
    views_.emplace_back(berths_.at(port.operand).mapped->mapping(), port.dtype, port.shape);
  }
  views_are_stale_ = false;
}

void Slot::shorten(std::int64_t count) {
  for (ArrayView& view : views_) {
    if (view.shape().front() == count) continue;
    views_are_stale_ = true;
    Shape shape = view.shape();
    shape.front() = count;
    view = ArrayView(view.data(), view.dtype(), shape);
  }
}

void Slot::make_room(const Routine& routine) {
  const bool on_host = routine.on_host != nullptr;
  if (std::exchange(is_on_host_, on_host) != on_host) berths_.clear();
  const bool is_staged = !on_host && !runtime_.capabilities().unified_memory;

  operands_ = routine.resident;
  for (const Routine::Port& port : routine.ports) {
    berths_.resize(std::max(berths_.size(), port.operand + 1));
    operands_.resize(std::max(operands_.size(), port.operand + 1));
  }
  for (const Routine::Port& port : routine.ports) {
    Berth& berth = berths_.at(port.operand);
    const std::size_t bytes = port.bytes();
    if (!berth.mapped || berth.mapped->size() < bytes) {
      berth.mapped = nullptr;
      berth.mapped = on_host ? std::make_unique<hal::HostBuffer>(bytes)
                             : runtime_.allocate_mapped(bytes, port.direction, "a stream's slot");
      // A short batch leaves part of it unfilled, and page faults would spoil the first timing.
      std::memset(berth.mapped->mapping(), 0, berth.mapped->size());
      berth.mapped->flush(berth.mapped->size());
    }
    if (is_staged && (!berth.on_device || berth.on_device->size() < bytes)) {
      berth.on_device = runtime_.allocate(bytes, "a stream's slot");
      pool_fence_ = runtime_.timeline().last_submitted();
    }
    operands_.at(port.operand) = is_staged ? berth.on_device.get() : berth.mapped.get();
  }
}

void Slot::make_room(const hal::FaultRecord& faults) {
  if (zeros_ && zeros_->size() >= faults.bytes()) return;
  faults_ = runtime_.allocate_mapped(faults.bytes(), hal::Memory::download, "a stream's slot");
  zeros_ = runtime_.allocate_mapped(faults.bytes(), hal::Memory::upload, "a stream's slot");
  std::memset(zeros_->mapping(), 0, zeros_->size());
}

void Slot::record(const Routine& routine) {
  std::array lists{runtime_.command_list(), runtime_.command_list(), runtime_.command_list()};
  hal::CommandList& computing = lists[index_of(Queue::compute)];
  const hal::FaultRecord* const faults = routine.faults.get();
  if (faults != nullptr) {
    make_room(*faults);
    computing.add(hal::Copy{zeros_.get(), 0, faults->buffer.get(), 0, faults->bytes()});
  }
  routine.plan->record(computing, operands_);
  if (faults != nullptr)
    computing.add(hal::Copy{faults->buffer.get(), 0, faults_.get(), 0, faults->bytes()});
  for (const Routine::Port& port : routine.ports) {
    const auto& [mapped, on_device] = berths_.at(port.operand);
    if (!on_device) continue;
    if (port.direction == hal::Memory::upload) {
      lists[index_of(Queue::upload)].add(
          hal::Copy{mapped.get(), 0, on_device.get(), 0, port.bytes()});
    } else {
      lists[index_of(Queue::download)].add(
          hal::Copy{on_device.get(), 0, mapped.get(), 0, port.bytes()});
    }
  }
  for (const Queue queue : kInOrder) {
    const hal::CommandList& commands = lists[index_of(queue)];
    if (commands.submissions().empty()) continue;
    plain_stages_[index_of(queue)] = runtime_.record(commands, hal::Timing::off, queue);
    if (runtime_.capabilities().has_timestamps)
      timed_stages_[index_of(queue)] = runtime_.record(commands, hal::Timing::on, queue);
  }
}

void Slot::submit() {
  hal::Dependency after{Queue::compute, pool_fence_};
  for (const Queue queue : kInOrder) {
    if (const auto& stage = stages()[index_of(queue)]) after = {queue, stage->submit(after)};
  }
}

void Slot::start(hal::Timing timing) noexcept {
  is_timed_ = timing == hal::Timing::on && runtime_.capabilities().has_timestamps;
  error = nullptr;
  is_refused = false;
  times.stages = {};
  times.submit.start = clock_.seconds();
  try {
    if (!computes_on_host()) submit();
  } catch (...) {
    error = std::current_exception();
  }
  times.submit.end = clock_.seconds();
}

void Slot::read_faults() noexcept try {
  if (const auto& faults = routine_->faults) {
    faults_->invalidate(faults->bytes());
    faults->raise({reinterpret_cast<const std::uint32_t*>(faults_->mapping()), faults->words});
  }
} catch (...) {
  error = std::current_exception();
  is_refused = true;
}

void Slot::finish() noexcept {
  const double begun = clock_.seconds();
  try {
    if (is_on_host_) {
      routine_->on_host(operands_);
    } else if (runtime_.capabilities().is_host) {
      submit();
    }
    // Each in turn, since a queue that only waits for another would seem to have hung.
    runtime_.timeline().wait(std::exchange(pool_fence_, 0));
    for (const Queue queue : kInOrder) {
      if (const auto& stage = stages()[index_of(queue)]) stage->wait();
    }
    for (const Routine::Port& port : routine_->ports) {
      if (port.direction == hal::Memory::download)
        berths_.at(port.operand).mapped->invalidate(port.bytes());
    }
    times.finished = clock_.seconds();
    if (!error) read_faults();

    if (error || is_on_host_ || !runtime_.capabilities().has_timestamps) {
      times.stages[index_of(Queue::compute)] = {begun, times.finished};
      return;
    }
    for (std::size_t queue = 0; is_timed_ && queue < hal::kQueues; ++queue) {
      if (stages()[queue]) times.stages[queue] = stages()[queue]->interval();
    }
  } catch (...) {
    if (!error) error = std::current_exception();
  }
}

}  // namespace sporkle::schedule
