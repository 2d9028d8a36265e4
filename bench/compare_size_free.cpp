// Size-free kernels against specialised ones, for each layer of a suite. Writes JSON.
//
// `specialised` is the layer's own choice, and `size_free` the same configuration with its sizes as
// parameters. `after_small` and `after_large` are what it gets as a later size, when the first had
// a 64th of the pixels or 16 times as many. All are microseconds, of runs whose output was checked.
#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "common.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "runtime/device.hpp"
#include "tune/kernel_table.hpp"
#include "tune/measure.hpp"

namespace {

using namespace sporkle;
using Json = nlohmann::ordered_json;
using plan::Sizes;

Json time_of(tuning::Trial& trial, const plan::Candidate& candidate, Sizes sizes) {
  const auto plan = trial.plan(candidate, sizes);
  trial.poison_output();
  Measurement result;
  tuning::sample(trial.runtime(), *plan, trial.operands(), 0.05, result);
  if (!trial.check().passed()) throw DeviceError("a wrong result for " + trial.operation().key());
  return {{"us", result.seconds * 1e6}, {"choice", tuning::label(candidate.describe())}};
}

Json time_after(double factor, tuning::Tuner& tuner, tuning::Trial& trial) {
  const plan::Operation& operation = trial.operation();
  tuning::KernelTable table(tuner, "");
  const auto first = table.bind(*operation.scaled(factor), Sizes::constants);
  const auto second = operation.scaled(0.6);
  const double preparing = bench::microseconds_of([&] { table.bind(*second, Sizes::parameters); });
  const double new_bucket =
      bench::microseconds_of([&] { table.bind(operation, Sizes::parameters); });
  tuning::KernelTable::Entry entry;
  std::vector<double> binding(21);
  for (double& sample : binding)
    sample = bench::microseconds_of([&] { entry = table.bind(operation, Sizes::parameters); });

  Json row = time_of(trial, entry.decision->candidate, Sizes::parameters);
  row["repacks"] = entry.recipe.packing != first.recipe.packing;
  row["prepare_us"] = preparing;
  row["first_bind_us"] = new_bucket;
  row["bind_us"] = bench::median(binding);
  return row;
}

Json compare(const Device& device, const BenchLayer& layer) {
  detail::DeviceState& state = detail::Access::state(device);
  const conv::Operation operation(conv::validate_layer(layer));
  tuning::Trial trial(state.runtime, operation, state.host_threads());
  const plan::Candidate own = state.tuner.choose(operation, "").candidate;
  return {{"layer", layer.name},
          {"specialised", time_of(trial, own, Sizes::constants)},
          {"size_free", time_of(trial, own, Sizes::parameters)},
          {"after_small", time_after(1 / 64.0, state.tuner, trial)},
          {"after_large", time_after(16, state.tuner, trial)}};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3 || argc > 6) {
      throw InputError("usage: compare_size_free SUITE.json DEVICE [LAYOUT [DTYPE [BATCH]]]");
    }
    const Device device(argv[2]);
    Json rows = Json::array();
    for (BenchLayer& layer : load_suite(argv[1])) {
      if (argc > 3) layer.options.layout = parse_layout(argv[3]);
      if (argc > 4) layer.dtype = parse_dtype(argv[4]);
      if (argc > 5) layer.input[0] = std::stoll(argv[5]);
      rows.push_back(compare(device, layer));
    }
    fmt::print("{}\n", Json{{"device", device.info().name}, {"layers", rows}}.dump(1));
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
