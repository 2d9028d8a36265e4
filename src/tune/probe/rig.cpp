#include "tune/probe/rig.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/stopwatch.hpp"
#include "tune/measure.hpp"

namespace sporkle::probing {

hal::Lease Rig::allocate_words(std::int64_t words) const {
  return runtime().allocate(byte_count({words}, DType::uint32), "the probe");
}

hal::Lease Rig::upload(const ArrayView& values) const {
  hal::Lease buffer = runtime().allocate(byte_count(values.shape(), values.dtype()), "the probe");
  runtime().write(*buffer, values, values.dtype());
  return buffer;
}

std::unique_ptr<plan::Plan> Rig::plan(const Experiment& experiment, std::int64_t groups) const {
  const plan::Step step{.source = experiment.source,
                        .bindings = {0, 1, 2},
                        .groups = groups,
                        .predicted_seconds = as_double(groups) * experiment.bytes_per_group /
                                             device().machine.memory_bytes_per_second,
                        .parameters = experiment.parameters};
  return std::make_unique<plan::Plan>(runtime(), plan::Recipe{.run = {step}});
}

double Rig::time_once(const Experiment& experiment, std::int64_t groups, int launches) const {
  const auto launch = plan(experiment, groups);
  hal::CommandList commands = runtime().command_list();
  for (int count = 0; count < launches; ++count) launch->record(commands, experiment.buffers);
  auto left = commands.submissions();
  double total = 0;
  runtime().run_timed([&](double seconds) -> std::span<const hal::Command> {
    total += seconds;
    return left.empty() ? std::span<const hal::Command>()
                        : std::exchange(left, left.subspan(1)).front();
  });
  return total;
}

std::unique_ptr<hal::Replay> Rig::record(const plan::Plan& plan,
                                         const Experiment& experiment) const {
  hal::CommandList commands = runtime().command_list();
  plan.record(commands, experiment.buffers);
  return runtime().record(commands, hal::Timing::on);
}

std::int64_t Rig::groups_for(const Experiment& experiment, double seconds, std::int64_t least,
                             std::int64_t most) const {
  for (std::int64_t groups = least; groups < most; groups *= 2) {
    // Some drivers finish compiling at the first launch.
    if (time_once(experiment, groups) >= seconds && time_once(experiment, groups) >= seconds)
      return groups;
  }
  return most;
}

void Rig::keep_awake_with(const Experiment& experiment, std::int64_t groups) {
  reference_ = plan(experiment, groups);
  reference_buffers_ = experiment.buffers;
  tuning::Sampler sampler(runtime(), *reference_, reference_buffers_);
  sampler.warm_up();
  reference_seconds_ = sampler.next();
}

void Rig::wake() {
  constexpr double kSettled = 1.03;
  constexpr double kPatienceSeconds = 0.6;
  if (!reference_ || !tuning::has_own_clock(runtime().info().kind)) return;
  tuning::Sampler sampler(runtime(), *reference_, reference_buffers_);
  for (const Stopwatch clock; sampler.next() > reference_seconds_ * kSettled;) {
    // A device that has grown hot or busy will not come back, and is not waited for again.
    if (clock.seconds() > kPatienceSeconds) reference_seconds_ *= kSettled;
  }
}

double Rig::seconds(const Experiment& experiment, std::int64_t groups) {
  constexpr std::size_t kMostSamples = 9;
  constexpr std::size_t kFewestSamples = 3;
  constexpr double kLongEnoughSeconds = 0.05;
  const auto launch = plan(experiment, groups);
  std::vector<double> samples;
  checking(experiment, groups, [&] {
    wake();
    tuning::Sampler sampler(runtime(), *launch, experiment.buffers);
    const Stopwatch clock;
    while (samples.size() <
           (clock.seconds() < kLongEnoughSeconds ? kMostSamples : kFewestSamples)) {
      samples.push_back(sampler.next());
    }
  });
  const double median = tuning::quantile(samples, 0.5);
  return median > 0 ? median : time_once(experiment, groups);
}

void Rig::checking(const Experiment& experiment, std::int64_t groups,
                   const std::function<void()>& launch) const {
  constexpr std::uint32_t kNan = 0xFFFFFFFF;
  const Shape shape{groups * experiment.words_per_group};
  const hal::Buffer& buffer = *experiment.buffers.front();
  runtime().write(buffer, ArrayView(&kNan, DType::uint32, shape, {0}), DType::uint32);
  launch();
  Array output(shape, DType::uint32);
  runtime().read(buffer, output);
  require_right(experiment, output, groups);
}

void Rig::require_right(const Experiment& experiment, const Array& output,
                        std::int64_t groups) const {
  if (!experiment.is_right(output, groups)) {
    fail<DeviceError>("probe: {} gave a wrong result for {}, so its driver cannot be trusted",
                      runtime().info().id, experiment.name);
  }
}

}  // namespace sporkle::probing
