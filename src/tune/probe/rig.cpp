#include "tune/probe/rig.hpp"

#include <algorithm>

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
  return std::make_unique<plan::Plan>(
      runtime(), plan::Recipe{.run = {{experiment.source, {0, 1, 2}, groups}}});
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
    const auto launch = plan(experiment, groups);
    const auto timed = record(*launch, experiment);
    timed->submit();  // Some drivers finish compiling at the first launch.
    static_cast<void>(timed->elapsed_seconds());
    timed->submit();
    if (timed->elapsed_seconds() >= seconds) return groups;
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
  return std::max(tuning::quantile(samples, 0.5), 1e-9);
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
