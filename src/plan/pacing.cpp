#include "plan/pacing.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/math.hpp"

namespace sporkle::plan {
namespace {

// How many times slower than predicted a program is taken to be, until it has been observed. A
// short observation is mostly the cost of a launch, and holds only for so many times its work.
constexpr double kDoubt = 8;

bool is_known(const BoundStep& step, const hal::Capabilities& device) {
  if (step.predicted_seconds <= 0) return true;  // A user's whole shader, which cannot be cut.
  const hal::Observation seen = step.launch.program->observed;
  return seen.predicted_seconds > 0 && (step.predicted_seconds <= seen.predicted_seconds * kDoubt ||
                                        seen.seconds * kDoubt >= device.max_submission_seconds);
}

double expected_seconds(const BoundStep& step, const hal::Runtime& runtime) {
  if (!is_paced(runtime)) return step.predicted_seconds;
  const hal::Capabilities& device = runtime.capabilities();
  const hal::Observation seen = step.launch.program->observed;
  const double ratio = seen.predicted_seconds > 0 ? seen.seconds / seen.predicted_seconds : 0;
  const double doubt = (step.is_guess ? kDoubt * kDoubt : kDoubt) * device.machine.slowdown;
  return step.predicted_seconds * (is_known(step, device) ? ratio : std::max(ratio, doubt));
}

// The most that fit in one submission, if `groups` take `seconds`. They are whole waves, since
// with fewer than one for each core a launch would be no shorter.
std::int64_t groups_in_time(std::int64_t groups, double seconds, const hal::Capabilities& device) {
  constexpr double kMost = 0x1p40;
  const double fitting =
      std::min(as_double(groups) * device.max_submission_seconds / seconds, kMost);
  const std::int64_t cores = device.machine.cores;
  return std::max<std::int64_t>(static_cast<std::int64_t>(fitting) / cores, 1) * cores;
}

// Calls `take` with launches of at most `most` workgroups that cover those of `whole`.
template <class Take>
void cut(hal::Launch whole, std::int64_t most, const Take& take) {
  const std::int64_t end = whole.first_group + whole.groups;
  for (; whole.first_group < end; whole.first_group += whole.groups) {
    whole.groups = std::min(most, end - whole.first_group);
    take(whole);
  }
}

/// Takes one step of an unknown program in slices, each sized by the time of the one before.
class Slicer {
 public:
  Slicer(const BoundStep& step, const hal::Runtime& runtime)
      : step_(step), device_(runtime.capabilities()), slice_(step.launch) {
    const std::int64_t cores = device_.machine.cores;
    // A guess may be cheap at first and dear later, so its slices stay small.
    constexpr std::int64_t kFewestSlices = 16;
    most_ = step.is_guess ? std::max(step.launch.groups / kFewestSlices, kGrowth * cores)
                          : step.launch.groups;
    resize(step.is_guess
               ? cores
               : groups_in_time(step.launch.groups, expected_seconds(step, runtime), device_));
  }

  /// It has no workgroups once the step is done.
  [[nodiscard]] const hal::Launch& slice() const { return slice_; }

  void advance(double seconds) {
    const bool is_first = slice_.first_group == 0;
    const Tally took{slice_.groups, seconds};
    if (is_first) {
      first_ = took;
    } else {
      later_ = {later_.groups + took.groups, later_.seconds + seconds};
      if (is_telling(took) && took.each() > dearest_.each()) dearest_ = took;
    }
    slice_.first_group += slice_.groups;
    resize(std::min(groups_in_time(took.groups, seconds, device_), took.groups * kGrowth));
    if (slice_.groups == 0) remember();
  }

 private:
  static constexpr std::int64_t kGrowth = 4;

  struct Tally {
    std::int64_t groups = 0;
    double seconds = 0;

    [[nodiscard]] double each() const { return groups > 0 ? seconds / as_double(groups) : 0; }
  };

  void resize(std::int64_t groups) {
    slice_.groups = std::min({groups, most_, step_.launch.groups - slice_.first_group});
  }

  // Whether a slice is too large for its time to be mostly another program's turn on the device.
  [[nodiscard]] bool is_telling(const Tally& slice) const {
    constexpr std::int64_t kShare = 64;
    return slice.groups * kShare >= step_.launch.groups &&
           slice.seconds * kGrowth >= device_.max_submission_seconds;
  }

  // Some drivers finish compiling at a program's first launch. So if that is all there is, and it
  // was surprisingly slow, it only marks the program as having run.
  void remember() const {
    const bool is_whole = later_.groups == 0;
    const double each = is_whole ? first_.each() : std::max(later_.each(), dearest_.each());
    const double seconds = std::max(each * as_double(step_.launch.groups), 1e-9);
    const hal::Program& program = *step_.launch.program;
    const bool is_suspect = is_whole && program.observed.load().seconds == 0 &&
                            seconds > step_.predicted_seconds * kDoubt * device_.machine.slowdown;
    program.observed = {
        .predicted_seconds = is_suspect ? 0 : static_cast<float>(step_.predicted_seconds),
        .seconds = static_cast<float>(seconds)};
  }

  const BoundStep& step_;
  const hal::Capabilities& device_;
  hal::Launch slice_;
  std::int64_t most_;
  Tally first_;
  Tally later_;
  Tally dearest_;
};

/// Gives the submissions of a run in turn. Steps of known programs go together, and untimed.
class Observer {
 public:
  Observer(std::span<const BoundStep> steps, const hal::Runtime& runtime)
      : steps_(steps), runtime_(runtime), known_(runtime.command_list()) {}

  std::span<const hal::Command> next(double seconds) {
    if (slicer_) slicer_->advance(seconds);
    if (slicer_ && slicer_->slice().groups == 0) slicer_.reset();
    if (!slicer_ && taken_ == known_.submissions().size()) plan_ahead();
    if (taken_ < known_.submissions().size()) return known_.submissions()[taken_++];

    commands_.clear();
    if (slicer_) {
      cut(slicer_->slice(), runtime_.capabilities().max_groups,
          [&](const hal::Launch& launch) { commands_.emplace_back(launch); });
    }
    return commands_;
  }

 private:
  void plan_ahead() {
    known_ = runtime_.command_list();
    taken_ = 0;
    for (; !steps_.empty(); steps_ = steps_.subspan(1)) {
      const BoundStep& step = steps_.front();
      if (step.launch.groups > 0 && !is_known(step, runtime_.capabilities())) break;
      add_launches(known_, step, runtime_);
    }
    if (steps_.empty() || !known_.submissions().empty()) return;
    slicer_.emplace(steps_.front(), runtime_);
    steps_ = steps_.subspan(1);
  }

  std::span<const BoundStep> steps_;
  const hal::Runtime& runtime_;
  hal::CommandList known_;
  std::size_t taken_ = 0;
  std::optional<Slicer> slicer_;
  std::vector<hal::Command> commands_;
};

}  // namespace

void add_launches(hal::CommandList& commands, const BoundStep& step, const hal::Runtime& runtime) {
  const hal::Capabilities& device = runtime.capabilities();
  const std::int64_t groups = step.launch.groups;
  const double seconds = expected_seconds(step, runtime);
  const std::int64_t most =
      seconds > device.max_submission_seconds ? groups_in_time(groups, seconds, device) : groups;
  cut(step.launch, std::min(most, device.max_groups), [&](const hal::Launch& launch) {
    commands.add(launch, seconds * as_double(launch.groups) / as_double(groups));
  });
}

bool is_paced(const hal::Runtime& runtime) {
  return std::isfinite(runtime.capabilities().max_submission_seconds) &&
         runtime.info().kind != DeviceKind::software && runtime.info().kind != DeviceKind::cpu;
}

bool needs_observing(std::span<const BoundStep> steps, const hal::Runtime& runtime) {
  if (!is_paced(runtime)) return false;
  double seconds = 0;
  for (const BoundStep& step : steps) {
    if (step.launch.groups == 0 || is_known(step, runtime.capabilities())) continue;
    if (step.is_guess) return true;
    seconds += expected_seconds(step, runtime);
  }
  return seconds > runtime.capabilities().max_submission_seconds;
}

hal::Fence run_observing(std::span<const BoundStep> steps, hal::Runtime& runtime) {
  Observer observer(steps, runtime);
  return runtime.run_timed([&](double seconds) { return observer.next(seconds); });
}

void distrust(std::span<BoundStep> steps) {
  for (BoundStep& step : steps) {
    step.is_guess = true;
    step.launch.program->observed = {.predicted_seconds = 0, .seconds = 1};
  }
}

void add_copy(hal::CommandList& commands, hal::Copy copy, const hal::Runtime& runtime) {
  // It takes 32 ms at 2 GB/s, and a fast card still gets enough to hide the cost of a command.
  constexpr std::size_t kMostBytes = 32 * kMiB;
  const double rate = runtime.capabilities().machine.memory_bytes_per_second / kDoubt;
  for (std::size_t left = copy.bytes; left > 0; left -= copy.bytes) {
    copy.bytes = std::min(left, kMostBytes);
    commands.add(copy, 2 * static_cast<double>(copy.bytes) / rate);
    copy.source_offset += copy.bytes;
    copy.destination_offset += copy.bytes;
  }
}

}  // namespace sporkle::plan
