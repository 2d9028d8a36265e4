#include "tune/probe/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <thread>

#include "core/random.hpp"
#include "tune/probe/kernels.hpp"

namespace sporkle::probing {
namespace {

constexpr double kGroupFlops = 2.0 * kThreads * kChains * kSteps;
constexpr double kLaunchSeconds = 2e-3;  // Long enough for its start and its tail not to count.

// For an output that is `expected` over and over. The tolerance covers the rounding of a thousand
// steps, and not the loss of a few.
auto repeats(std::vector<double> expected) {
  double size = 0;
  for (const double value : expected) size = std::max(size, std::abs(value));
  return [expected = std::move(expected), size](const Array& output, std::int64_t /*groups*/) {
    for (std::size_t i = 0; const std::uint32_t word : output.values<std::uint32_t>()) {
      const double error = std::abs(std::bit_cast<float>(word) - expected[i++ % expected.size()]);
      if (std::isnan(error) || error > 3e-4 * size) return false;
    }
    return true;
  };
}

// Gives it its input, and an output for up to `groups`.
Experiment with_buffers(const Rig& rig, Experiment experiment, const Array& input,
                        std::int64_t groups) {
  const auto most_words = static_cast<std::int64_t>(rig.device().max_buffer_bytes / sizeof(float));
  experiment.most_groups = std::min(groups, most_words / experiment.words_per_group);
  experiment.owned = {rig.allocate_words(experiment.most_groups * experiment.words_per_group),
                      rig.upload(input)};
  experiment.buffers = {experiment.owned.front().get(), experiment.owned.back().get()};
  return experiment;
}

}  // namespace

Experiment multiply_adds(const Rig& rig) {
  constexpr std::int64_t kMostGroups = 16384;
  Array inputs = random_normal({3, kThreads}, DType::float32, 0, 1, rig.threads());
  const std::span<float> in = inputs.values<float>();
  std::vector<double> expected(kThreads);
  for (std::size_t t = 0; t < kThreads; ++t) {
    // A chain then forgets its start slowly, and its end depends on every step.
    const double a = in[kThreads + t] = 1 - ((1 + std::abs(in[kThreads + t])) / (2 * kSteps));
    const double b = in[(2 * kThreads) + t] /= kSteps;
    const double kept = std::pow(a, kSteps);
    expected[t] = kChains * ((kept * (in[t] + ((kChains - 1) / 2.0))) + (b * (1 - kept) / (1 - a)));
  }
  return with_buffers(rig,
                      {.name = "multiply-adds",
                       .source = multiply_add_kernel(rig.device()),
                       .buffers = {},
                       .words_per_group = kThreads,
                       .is_right = repeats(std::move(expected)),
                       .flops_per_group = kGroupFlops},
                      inputs, kMostGroups);
}

Arithmetic::Arithmetic(Rig& rig) : rig_(rig), experiment_(multiply_adds(rig)) {
  // The first choice is made on a low clock, where the same work takes longer.
  const std::int64_t cores = rig.device().machine.cores;
  groups_ = rig.groups_for(experiment_, kLaunchSeconds, cores, experiment_.most_groups);
  rig.keep_awake_with(experiment_, groups_);
  groups_ = rig.groups_for(experiment_, kLaunchSeconds, groups_, experiment_.most_groups);
}

double Arithmetic::peak_flops() {
  return kGroupFlops * static_cast<double>(groups_) / rig_.seconds(experiment_, groups_);
}

double Arithmetic::one_core_flops(double launch_seconds) {
  const double seconds = rig_.seconds(experiment_, 1);
  return kGroupFlops / std::max(seconds - launch_seconds, seconds / 2);
}

double Arithmetic::idle_flops() {
  constexpr int kTicks = 30;
  constexpr std::chrono::milliseconds kTick(100);
  const auto tick = rig_.plan(experiment_, 1);
  const auto burst = rig_.plan(experiment_, groups_);
  const auto timed = rig_.record(*burst, experiment_);

  rig_.checking(experiment_, groups_, [&] {
    for (int i = 0; i < kTicks; ++i) {
      std::this_thread::sleep_for(kTick);
      tick->submit(experiment_.buffers);
    }
    timed->submit();
  });
  return kGroupFlops * static_cast<double>(groups_) / timed->elapsed_seconds();
}

std::optional<Experiment> matrix_products(const Rig& rig) {
  constexpr std::int64_t kMostGroups = 4096;
  constexpr std::uint32_t kMostSteps = 256;
  const hal::Capabilities& device = rig.device();
  const auto& units = device.matrix_units ? device.matrix_units : device.slow_matrix_units;
  if (!units) return std::nullopt;
  const auto [rows, columns, depth] = units->shape;
  const std::int64_t subgroups = device.usual_threads() / units->subgroup_threads;

  const Array halves =
      random_normal({(rows + columns) * depth}, DType::float16, 0, 1, rig.threads());
  Experiment experiment = with_buffers(rig,
                                       {.name = "matrix products",
                                        .source = matrix_kernel(device),
                                        .buffers = {},
                                        .words_per_group = subgroups * rows * columns,
                                        .is_right = nullptr,
                                        .parameters = {1}},
                                       halves, kMostGroups);
  static_cast<void>(rig.time_once(experiment, 1));  // Some drivers finish compiling then.
  std::uint32_t& steps = experiment.parameters.front();
  while (steps < kMostSteps && rig.time_once(experiment, 1) < kLaunchSeconds / 2) steps *= 4;

  const Array floats(halves, DType::float32);
  const float* const left = floats.values<float>().data();
  const float* const right = left + (rows * depth);
  std::vector<double> expected;
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    double product = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      product += double{left[(i / columns * depth) + k]} * right[(k * columns) + (i % columns)];
    }
    expected.push_back(kMatrixSums * ((product * steps) + ((kMatrixSums - 1) / 2.0)));
  }
  experiment.is_right = repeats(std::move(expected));
  experiment.flops_per_group =
      2 * as_double(subgroups * kMatrixSums * steps * units->shape.products());
  return experiment;
}

double matrix_flops(Rig& rig) {
  const std::optional<Experiment> experiment = matrix_products(rig);
  if (!experiment) return 0;
  const std::int64_t groups = rig.groups_for(*experiment, kLaunchSeconds,
                                             rig.device().machine.cores, experiment->most_groups);
  return as_double(groups) * experiment->flops_per_group / rig.seconds(*experiment, groups);
}

}  // namespace sporkle::probing
