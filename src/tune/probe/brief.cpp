#include "tune/probe/brief.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <future>

#include "core/error.hpp"
#include "core/random.hpp"
#include "tune/probe/arithmetic.hpp"
#include "tune/probe/kernels.hpp"
#include "tune/write_repeating.hpp"

namespace sporkle::probing {
namespace {

constexpr double kBriefSeconds = 1e-3;  // Long enough to be timed by the host.
constexpr int kRounds = 3;

/// An experiment at a size that fills the device, and the best that it has done. All that disturbs
/// a launch makes it longer.
class Contestant {
 public:
  // The device is full once a launch takes several times as long as a single workgroup.
  Contestant(const Rig& rig, Experiment experiment)
      : rig_(rig), experiment_(std::move(experiment)) {
    constexpr double kMostGrowth = 8;
    constexpr double kLongestSeconds = 16e-3;
    run();  // Some drivers finish compiling at the first launch.
    double seconds = run();
    const double goal = std::clamp(seconds * kMostGrowth, kBriefSeconds, kLongestSeconds);
    while (seconds < goal && groups_ < experiment_.most_groups) {
      const auto growth = static_cast<std::int64_t>(std::clamp(goal / seconds, 2.0, kMostGrowth));
      groups_ = std::min(groups_ * growth, experiment_.most_groups);
      best_ = 0;  // A smaller launch may have found its data in a cache.
      seconds = run();
    }
  }

  [[nodiscard]] const Experiment& experiment() const { return experiment_; }
  [[nodiscard]] double groups_per_second() const { return best_; }
  [[nodiscard]] double flops() const { return best_ * experiment_.flops_per_group; }

  /// Returns the seconds that it took.
  double run() {
    const double seconds = rig_.time_once(experiment_, groups_);
    best_ = std::max(best_, as_double(groups_) / seconds);
    return seconds;
  }

  void run_checked() {
    constexpr std::int64_t kCheckedGroups = 16;
    rig_.checking(experiment_, std::min(groups_, kCheckedGroups), [&] { run(); });
  }

 private:
  const Rig& rig_;
  Experiment experiment_;
  std::int64_t groups_ = 1;
  double best_ = 0;
};

// Between buffers that together outgrow the largest caches, where the device has the room.
Experiment brief_copy(const Rig& rig, std::size_t most_bytes) {
  constexpr std::size_t kGroupBytes = kCopyWords * sizeof(float);
  const std::uint64_t memory = rig.runtime().info().memory_bytes;
  const std::size_t bytes = std::max(
      kGroupBytes, std::bit_floor(std::min<std::size_t>({most_bytes, rig.device().max_buffer_bytes,
                                                         memory > 0 ? memory / 32 : most_bytes})));
  const auto block =
      std::make_shared<Array>(random_normal({kCopyWords}, DType::float32, 0, 1, rig.threads()));
  const auto is_right = [block](const Array& output, std::int64_t groups) {
    const auto* const last = output.values<std::uint32_t>().data() + ((groups - 1) * kCopyWords);
    return std::memcmp(last, static_cast<const void*>(block->data()), kGroupBytes) == 0;
  };
  const auto groups = static_cast<std::int64_t>(bytes / kGroupBytes);
  Experiment experiment{
      .name = "a copy",
      .source = copy_kernel(rig.device()),
      .buffers = {},
      .words_per_group = kCopyWords,
      .is_right = is_right,
      .most_groups = groups,
      .owned = {rig.allocate_words(groups * kCopyWords), rig.allocate_words(groups * kCopyWords)}};
  experiment.buffers = {experiment.owned.front().get(), experiment.owned.back().get()};
  tuning::write_repeating(rig.runtime(), *experiment.buffers.back(), *block, 0, bytes);
  return experiment;
}

// Chained, so that the host's clock will do, and less what as many launches of next to nothing
// take.
double one_core_flops(const Rig& rig, const Experiment& arithmetic, const Experiment& trifle) {
  constexpr double kMostLaunches = 64;
  const auto launches = static_cast<int>(
      std::clamp(4 * kBriefSeconds / rig.time_once(arithmetic, 1), 1.0, kMostLaunches));
  const auto least = [&](const Experiment& experiment) {
    return std::min(rig.time_once(experiment, 1, launches), rig.time_once(experiment, 1, launches));
  };
  const double seconds = least(arithmetic);
  return launches * arithmetic.flops_per_group / std::max(seconds - least(trifle), seconds / 2);
}

// An idle GPU raises its clock only under load. One that is near its typical peak has done so.
void warm_up(Contestant& lanes, const hal::Machine& machine) {
  constexpr double kMostSeconds = 0.1;
  constexpr double kNearPeak = 0.75;
  double seconds = 0;
  while (seconds < kMostSeconds) {
    if (!machine.cores_are_guessed && lanes.flops() > machine.peak_flops() * kNearPeak) return;
    seconds += std::max(lanes.run(), kBriefSeconds);
  }
}

// In turns with the lanes, so that a change of clock leaves their ratio alone.
double race_matrices(const Rig& rig, Contestant& lanes) {
  std::optional<Experiment> experiment = matrix_products(rig);
  if (!experiment) return 0;
  Contestant matrices(rig, *std::move(experiment));
  for (int round = 1; round < kRounds; ++round) {
    lanes.run();
    matrices.run();
  }
  matrices.run_checked();
  return matrices.flops();
}

}  // namespace

Rating measure_rating(const tuning::Workbench& bench) {
  const Rig rig(bench);
  const hal::Capabilities& device = rig.device();
  // What fails to compile here fails again where it is needed.
  std::vector<hal::Source> sources{copy_kernel(device), multiply_add_kernel(device)};
  if (device.matrix_units) sources.push_back(matrix_kernel(device));
  std::vector<std::future<void>> compiling;
  compiling.reserve(sources.size());
  for (const hal::Source& source : sources)
    compiling.push_back(std::async(std::launch::async, [&] { bench.runtime.compile(source); }));
  compiling.clear();

  Rating rating;
  {
    Contestant lanes(rig, multiply_adds(rig));
    warm_up(lanes, device.machine);
    try {
      rating.matrix_flops = race_matrices(rig, lanes);
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const DeviceError& error) {
      if (bench.runtime.loss()) throw;
      bench.warn(fmt::format("the matrix units of {} are not used: {}", bench.runtime.info().id,
                             error.what()));
    }
    lanes.run_checked();
    rating.flops = lanes.flops();

    // A GPU's caches go with its arithmetic: a byte for every 100,000 FLOP/s is ample.
    constexpr double kFlopsPerByte = 1e5;
    const double bytes = std::clamp<double>(rating.flops / kFlopsPerByte, 4 * kMiB, 128 * kMiB);
    Contestant copies(rig, brief_copy(rig, static_cast<std::size_t>(bytes)));
    copies.run();
    copies.run_checked();
    rating.bytes_per_second = copies.groups_per_second() * 2 * kCopyWords * sizeof(float);
    if (device.machine.cores_are_guessed)
      rating.cores = rating.flops / one_core_flops(rig, lanes.experiment(), copies.experiment());
  }
  bench.runtime.trim();
  return rating;
}

}  // namespace sporkle::probing
