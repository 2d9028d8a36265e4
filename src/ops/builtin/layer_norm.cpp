#include "ops/builtin/layer_norm.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/math.hpp"
#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/layer_norm.hpp"

namespace sporkle::builtin {

std::optional<LayerNormKernel> LayerNormKernel::of(const RowFunction& function, std::int64_t length,
                                                   DType input, DType output,
                                                   const hal::Capabilities& device,
                                                   Trials& trials) {
  using enum RowFunction::Kind;
  constexpr std::int64_t kUsualQuads = 4;
  const std::int64_t subgroup = device.arithmetic.subgroup_threads;
  if (device.code != hal::Code::glsl || subgroup == 0 || length % 4 != 0 ||
      !(function.epsilon >= 0) || (function.kind != norm && function.kind != rms_norm) ||
      trials.failed.contains(&shaders::layer_norm))
    return std::nullopt;
  const auto lanes_for = [&](std::int64_t quads) {
    return static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>(ceil_div(length, 4 * quads))));
  };
  // A row within one subgroup needs no barrier, which is worth more quads where they fit.
  const std::int64_t most_quads = plan::has_few_registers(device.machine) ? kUsualQuads : 8;
  const std::int64_t lanes =
      std::max(std::min(lanes_for(kUsualQuads), subgroup), lanes_for(most_quads));
  const std::int64_t threads = std::max({lanes, subgroup, std::int64_t{hal::baseline::kThreads}});
  if (threads > device.max_threads) return std::nullopt;

  using linalg::flag;
  LayerNormKernel kernel;
  kernel.device_ = &device;
  kernel.source_ = {.shader = &shaders::layer_norm,
                    .constants = {{"SIZE_FREE", 1},
                                  {"THREADS", threads},
                                  {"LANES", lanes},
                                  {"QUADS", ceil_div(length, 4 * lanes)},
                                  {"LENGTH", length},
                                  {"HALF", flag(input == DType::float16)},
                                  {"OUTPUT_HALF", flag(output == DType::float16)},
                                  {"IS_CENTRED", flag(function.kind == norm)},
                                  {"FACTORS", flag(function.has_scale) + flag(function.has_bias)},
                                  {"EPSILON_BITS", std::bit_cast<std::int32_t>(function.epsilon)}},
                    .uses_subgroups = true};
  kernel.threads_ = threads;
  kernel.lanes_ = lanes;
  kernel.row_bytes_ = as_double(length) * static_cast<double>(size_of(input) + size_of(output));
  trials.add(kernel.source_, [=] { return kernel.trial(function, length, input, output); });
  return kernel;
}

// On two whole workgroups and one more row.
Trial LayerNormKernel::trial(const RowFunction& function, std::int64_t length, DType input,
                             DType output) const {
  const std::int64_t rows = (2 * threads_ / lanes_) + 1;
  Array x = trial_values({rows, length}, input, 0);
  Trial trial{.step = bind(rows, {{{0}, {1}, {2}, {3}}}),
              .inputs = {},
              .output = output,
              .expected = Array(x, DType::float64)};
  trial.inputs.push_back(std::move(x));
  for (const std::uint64_t seed : {1U, 2U})
    trial.inputs.push_back(trial_values({length}, DType::float32, seed));
  const auto columns = static_cast<std::size_t>(length);
  for (std::span rest = trial.expected.values<double>(); !rest.empty();
       rest = rest.subspan(columns)) {
    const std::span row = rest.first(columns);
    if (function.kind == RowFunction::Kind::norm) {
      const double mean = std::reduce(row.begin(), row.end()) / as_double(length);
      for (double& element : row) element -= mean;
    }
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    const double deviation = std::sqrt((squares / as_double(length)) + function.epsilon);
    for (std::size_t column = 0; column < columns; ++column) {
      row[column] /= deviation;
      if (function.has_scale) row[column] *= trial.inputs[1].values<float>()[column];
      if (function.has_bias) row[column] += trial.inputs[2].values<float>()[column];
    }
  }
  return trial;
}

plan::Step LayerNormKernel::bind(std::int64_t rows, const std::array<Operand, 4>& arrays) const {
  constexpr double kOperationsPerByte = 3;
  const double bytes = as_double(threads_ / lanes_) * row_bytes_;
  plan::Step step = plan::make_step(source_, {},
                                    {.groups = ceil_div(rows, threads_ / lanes_),
                                     .operations = kOperationsPerByte * bytes,
                                     .bytes = bytes,
                                     .round_trips = 3,
                                     .footprint = as_double(rows) * row_bytes_,
                                     .threads = threads_,
                                     .registers_per_thread = 64},
                                    *device_);
  step.parameters = {static_cast<std::uint32_t>(rows)};
  step.bindings.reserve(arrays.size());
  for (const Operand& array : arrays) add_binding(step, array);
  return step;
}

}  // namespace sporkle::builtin
