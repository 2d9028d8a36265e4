#include "ops/builtin/column_sums.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/math.hpp"
#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/column_sums.hpp"

namespace sporkle::builtin {
namespace {

constexpr std::int64_t kSummingThreads = hal::baseline::kThreads;
constexpr std::int64_t kLoadsInFlight = 8;

// Each thread loads its terms at once, so long as four quads lie side by side.
std::int64_t columns_for(std::int64_t length) {
  constexpr std::int64_t kFewestColumns = 4;
  const auto lanes = std::bit_ceil(static_cast<std::uint64_t>(ceil_div(length, kLoadsInFlight)));
  return std::max(kSummingThreads / static_cast<std::int64_t>(lanes), kFewestColumns);
}

}  // namespace

bool ColumnSumsKernel::suits(const Reduction& reduction, std::int64_t inner,
                             const hal::Capabilities& device, const Trials& trials) {
  constexpr std::int64_t kNarrowest = 16;
  constexpr std::int64_t kWidest = 1 << 13;  // Wider rows fill a device with a thread for each sum.
  return device.code == hal::Code::glsl && reduction.combining == Reduction::Combining::sum &&
         reduction.term == Reduction::Term::plain && inner % 4 == 0 && inner >= kNarrowest &&
         inner <= kWidest && !trials.failed.contains(&shaders::column_sums);
}

ColumnSumsKernel::ColumnSumsKernel(std::int64_t inner, std::int64_t length, DType input,
                                   DType output, const hal::Capabilities& device, Trials& trials)
    : device_(&device),
      columns_(columns_for(length)),
      element_bytes_(size_of(input)),
      source_{.shader = &shaders::column_sums,
              .constants = {{"SIZE_FREE", 1},
                            {"THREADS", kSummingThreads},
                            {"LANES", kSummingThreads / columns_},
                            {"INNER_QUADS", inner / 4},
                            {"HALF", linalg::flag(input == DType::float16)},
                            {"OUTPUT_HALF", linalg::flag(output == DType::float16)}}} {
  trials.add(source_, [=, kernel = *this] { return kernel.trial(inner, input, output); });
}

// Each thread loops twice, and the second time has only some of its terms.
Trial ColumnSumsKernel::trial(std::int64_t inner, DType input, DType output) const {
  const std::int64_t length = (kSummingThreads / columns_ * (kLoadsInFlight + 1)) + 1;
  const double divisor = std::floor(std::sqrt(as_double(length)));
  Trial trial{.step = bind({2, length, inner}, 1, divisor, {0}, {1}),
              .inputs = {},
              .output = output,
              .expected = Array({2, inner}, DType::float64)};
  trial.inputs.push_back(trial_values({2, length, inner}, input, 0));
  const std::span sums = trial.expected.values<double>();
  std::ranges::fill(sums, 0);
  const Array terms(trial.inputs[0], DType::float64);
  for (std::int64_t index = 0; const double term : terms.values<double>()) {
    sums[static_cast<std::size_t>((index / (length * inner) * inner) + (index % inner))] +=
        term / divisor;
    ++index;
  }
  return trial;
}

plan::Step ColumnSumsKernel::bind(const Middle& shape, std::int64_t parts, double divisor,
                                  Operand input, Operand output) const {
  const double terms = as_double(ceil_div(shape.length, parts));
  const double bytes = terms * as_double(4 * columns_) * static_cast<double>(element_bytes_);
  const std::int64_t groups = shape.outer * parts * ceil_div(shape.inner / 4, columns_);
  plan::Step step = plan::make_step(
      source_, {},
      {.groups = groups,
       .operations = 2 * bytes,
       .bytes = bytes,
       .round_trips = 2 + (terms * as_double(columns_) / (kSummingThreads * kLoadsInFlight)),
       .footprint = as_double(groups) * bytes,
       .threads = kSummingThreads,
       .registers_per_thread = 48,
       .shared_bytes = kSummingThreads * 4 * sizeof(float)},
      *device_);
  step.parameters = {static_cast<std::uint32_t>(shape.length), static_cast<std::uint32_t>(parts),
                     std::bit_cast<std::uint32_t>(static_cast<float>(divisor))};
  add_binding(step, input);
  add_binding(step, output);
  return step;
}

}  // namespace sporkle::builtin
