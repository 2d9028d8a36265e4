#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/pinned.hpp"
#include "device/device.hpp"
#include "device/timeline.hpp"

namespace sporkle::hal {

/// Commands, cut into submissions that are each short enough for the driver's watchdog.
class CommandList {
 public:
  explicit CommandList(double max_submission_seconds) : max_seconds_(max_submission_seconds) {}

  void add(const Command& command, double predicted_seconds = 0);
  /// Ends a submission after a few commands, and each next one after twice as many. The host
  /// can then record each while the device runs the one before.
  void start_early() { most_commands_ = kFirstCommands; }
  /// The list, and every Replay of it, will keep `memory` alive.
  void keep(std::shared_ptr<const void> memory);

  [[nodiscard]] std::span<const std::vector<Command>> submissions() const { return submissions_; }

 private:
  friend class Replay;

  static constexpr std::size_t kFirstCommands = 16;

  double max_seconds_;
  std::size_t most_commands_ = 0;  // In the latest submission. Zero is no limit.
  double last_seconds_ = 0;
  std::vector<std::vector<Command>> submissions_;
  std::vector<std::shared_ptr<const void>> kept_;
};

/// A command list that is recorded once and submitted many times. Destroying it waits for the
/// device to finish with it. Not thread-safe.
class Replay : Pinned {
 public:
  Replay(Device& device, Timeline& timeline, const CommandList& commands, Timing timing);
  /// Records each submission with `record` and submits it at once, before it records the next.
  using Record = std::function<std::unique_ptr<Recording>(std::span<const Command>)>;
  static std::unique_ptr<Replay> start(Timeline& timeline, const CommandList& commands,
                                       const Record& record);
  /// Gives the next submission's commands, or none, from the seconds that the last one took.
  using Next = std::function<std::span<const Command>(double seconds)>;
  /// Runs submissions one at a time, each to its end, with no other work between them. If `record`
  /// does not time them, the host does. Returns the last fence.
  static Fence run_timed(Timeline& timeline, const Next& next, const Record& record, Timing timing);
  ~Replay() { timeline_.drain(last_); }

  Fence submit(Dependency after = {});
  /// These two are for the last submission.
  [[nodiscard]] Fence fence() const { return last_; }
  void wait() const { timeline_.wait(last_); }

  /// With Timing::on, these wait for the last submission, and give its time by the device's clock.
  /// Only the first includes any gaps between its parts.
  [[nodiscard]] Interval interval() const;
  [[nodiscard]] double elapsed_seconds() const;

 private:
  Replay(Timeline& timeline, const CommandList& commands)
      : timeline_(timeline), kept_(commands.kept_) {}

  Timeline& timeline_;
  std::vector<std::shared_ptr<const void>> kept_;
  std::vector<std::unique_ptr<Recording>> recordings_;
  Fence last_ = 0;
};

}  // namespace sporkle::hal
