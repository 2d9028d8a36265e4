#include "device/replay.hpp"

namespace sporkle::hal {

void CommandList::add(const Command& command, double predicted_seconds) {
  if (submissions_.empty() || last_seconds_ + predicted_seconds > max_seconds_) {
    submissions_.emplace_back();
    last_seconds_ = 0;
  }
  submissions_.back().push_back(command);
  last_seconds_ += predicted_seconds;
}

Replay::Replay(Device& device, Timeline& timeline, const CommandList& commands, Timing timing)
    : timeline_(timeline) {
  for (const std::vector<Command>& submission : commands.submissions()) {
    recordings_.push_back(device.record(submission, timing));
  }
}

Fence Replay::submit() {
  for (const auto& recording : recordings_) last_ = timeline_.submit(*recording);
  return last_;
}

double Replay::elapsed_seconds() const {
  timeline_.wait(last_);
  double seconds = 0;
  for (const auto& recording : recordings_) seconds += recording->elapsed_seconds();
  return seconds;
}

}  // namespace sporkle::hal
