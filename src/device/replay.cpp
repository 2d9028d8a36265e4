#include "device/replay.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace sporkle::hal {

void CommandList::add(const Command& command, double predicted_seconds) {
  if (submissions_.empty() || last_seconds_ + predicted_seconds > max_seconds_) {
    submissions_.emplace_back();
    last_seconds_ = 0;
  }
  submissions_.back().push_back(command);
  last_seconds_ += predicted_seconds;
}

void CommandList::keep(std::shared_ptr<const void> memory) {
  if (kept_.empty() || kept_.back() != memory) kept_.push_back(std::move(memory));
}

Replay::Replay(Device& device, Timeline& timeline, const CommandList& commands, Timing timing)
    : timeline_(timeline), kept_(commands.kept_) {
  for (const std::vector<Command>& submission : commands.submissions()) {
    recordings_.push_back(device.record(timeline.queue(), submission, timing));
  }
}

Fence Replay::submit(Dependency after) {
  timeline_.submit(recordings_, after, last_);
  return last_;
}

Interval Replay::interval() const {
  wait();
  if (recordings_.empty()) return {};
  Interval whole = recordings_.front()->interval();
  for (const auto& recording : recordings_ | std::views::drop(1)) {
    const Interval next = recording->interval();
    // The clock may have wrapped between them.
    whole.end = std::max(next.end, whole.end + next.seconds());
  }
  return whole;
}

double Replay::elapsed_seconds() const {
  wait();
  double seconds = 0;
  for (const auto& recording : recordings_) seconds += recording->interval().seconds();
  return seconds;
}

}  // namespace sporkle::hal
