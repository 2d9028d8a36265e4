#include "sporkle/bench.hpp"

#include "io/suite.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "runtime/device.hpp"
#include "tune/measure.hpp"

namespace sporkle {

std::vector<BenchLayer> load_suite(const std::filesystem::path& path) {
  return io::read_suite(path, conv::validate_layer);
}

Measurement benchmark(const Device& device, const BenchLayer& layer, const BenchOptions& options) {
  tuning::require_sampling_time(options.seconds);
  detail::DeviceState& state = detail::Access::state(device);
  const conv::Operation operation(conv::validate_layer(layer));
  const tuning::Decision decision = state.tuner.choose(operation, layer.options.algorithm);
  tuning::Trial trial(state.runtime, operation, state.host_threads());
  return tuning::measure(trial, decision.candidate, options.seconds);
}

}  // namespace sporkle
