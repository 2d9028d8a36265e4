#include "device/replay.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/stopwatch.hpp"

namespace sporkle::hal {

void CommandList::add(const Command& command, double predicted_seconds) {
  constexpr std::size_t kGrowth = 2;
  const bool is_full = !submissions_.empty() && submissions_.back().size() == most_commands_;
  if (is_full) most_commands_ *= kGrowth;
  if (submissions_.empty() || is_full || last_seconds_ + predicted_seconds > max_seconds_) {
    submissions_.emplace_back().reserve(most_commands_);
    last_seconds_ = 0;
  }
  submissions_.back().push_back(command);
  last_seconds_ += predicted_seconds;
}

void CommandList::keep(std::shared_ptr<const void> memory) {
  if (kept_.empty() || kept_.back() != memory) kept_.push_back(std::move(memory));
}

Replay::Replay(Device& device, Timeline& timeline, const CommandList& commands, Timing timing)
    : Replay(timeline, commands) {
  for (const std::vector<Command>& submission : commands.submissions()) {
    recordings_.push_back(device.record(timeline.queue(), submission, timing));
  }
}

std::unique_ptr<Replay> Replay::start(Timeline& timeline, const CommandList& commands,
                                      const Record& record) {
  std::unique_ptr<Replay> replay(new Replay(timeline, commands));
  const auto record_next = [&](std::size_t index) -> Recording& {
    return *replay->recordings_.emplace_back(record(commands.submissions()[index]));
  };
  timeline.submit(commands.submissions().size(), record_next, {}, replay->last_);
  return replay;
}

Fence Replay::run_timed(Timeline& timeline, const Next& next, const Record& record, Timing timing) {
  Replay replay(timeline, CommandList(0));
  Stopwatch clock;
  const auto record_next = [&]() -> Recording* {
    timeline.wait(timeline.last_submitted());
    double seconds = 0;
    if (!replay.recordings_.empty()) {
      // No launch is so short. A device's clock may be coarse, or stuck.
      constexpr double kLeastSeconds = 1e-7;
      const double by_device = timing == Timing::on ? replay.elapsed_seconds() : 0;
      seconds = by_device >= kLeastSeconds ? by_device : clock.seconds();
    }
    replay.recordings_.clear();
    const std::span<const Command> commands = next(seconds);
    if (commands.empty()) return nullptr;
    replay.recordings_.push_back(record(commands));
    clock = {};
    return replay.recordings_.back().get();
  };
  timeline.submit_while(record_next, replay.last_);
  return replay.last_;
}

Fence Replay::submit(Dependency after) {
  const auto recording = [this](std::size_t index) -> Recording& { return *recordings_[index]; };
  timeline_.submit(recordings_.size(), recording, after, last_);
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
