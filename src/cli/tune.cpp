#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/suite_options.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct TuneArguments : SuiteOptions {
  double seconds = TuneOptions().seconds;
};

struct TuneOutcome {
  std::vector<ModelTuneResult> results;
  std::map<std::size_t, Failure> failures;  ///< By the number of the result.
};

// Each layer first has its share of the time alone, so that one which fails does not cost the
// others. Those that need more then share what is left.
void tune_layers(const Device& device, const std::vector<BenchLayer>& layers,
                 const TuneOptions& options, TuneOutcome& outcome) {
  tune(device, {}, {.seconds = options.seconds});  // A bad budget is no layer's fault.
  const auto start = std::chrono::steady_clock::now();
  const auto seconds_left = [&] {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    return std::max(options.seconds - spent.count(), 0.0);
  };
  std::vector<BenchLayer> unfinished;
  std::vector<std::size_t> places;
  const auto count = static_cast<double>(layers.size());
  for (std::size_t place = 0; place < layers.size() && !os::CatchInterrupt::was_caught(); ++place) {
    const BenchLayer& layer = layers[place];
    const auto before = static_cast<double>(place);
    const TuneOptions share{seconds_left() / (count - before),
                            [&](double done) { return options.progress((before + done) / count); }};
    TuneResult result;
    if (const auto failure = attempt([&] { result = tune(device, {&layer, 1}, share).front(); })) {
      outcome.failures.emplace(place, failure->of(layer.name));
    } else if (!result.complete) {
      unfinished.push_back(layer);
      places.push_back(place);
    }
    outcome.results.push_back({result, layer.name, layer.count});
  }
  if (seconds_left() == 0 || os::CatchInterrupt::was_caught()) return;
  auto place = places.begin();
  for (TuneResult& further : tune(device, unfinished, {seconds_left(), options.progress})) {
    TuneResult& result = outcome.results[*place++];
    further.measured += result.measured;
    result = further;
  }
}

void tune_all(const TuneArguments& arguments, const Device& device, TuneOutcome& outcome) {
  if (arguments.names_model()) {
    Model model = arguments.model(device);
    const ModelShapes shapes = arguments.shapes_for(model);
    with_tuning_progress(arguments.seconds, [&](const TuneOptions& options) {
      outcome.results = model.tune(shapes, options);
    });
    return;
  }
  const std::vector<BenchLayer> layers = arguments.layers();
  with_tuning_progress(arguments.seconds, [&](const TuneOptions& options) {
    tune_layers(device, layers, options, outcome);
  });
}

void print_outcome(const TuneOutcome& outcome, const DeviceInfo& info, bool json) {
  std::vector<Row> rows{{"layer", "algorithm", "configuration", "kernel us", "tried now"}};
  Json entries = Json::array();
  for (const ModelTuneResult& result : outcome.results) {
    const auto failure = outcome.failures.find(entries.size());
    const bool timed = result.seconds > 0;
    rows.push_back({result.name, result.choice.algorithm, result.choice.configuration,
                    timed ? fmt::format("{:.1f}", result.seconds * 1e6) : "-",
                    std::to_string(result.measured), result.complete ? "" : "unfinished"});
    entries.push_back({{"name", result.name},
                       {"count", result.count},
                       {"algorithm", result.choice.algorithm},
                       {"configuration", result.choice.configuration},
                       {"median_us", timed ? Json(result.seconds * 1e6) : Json()},
                       {"measured", result.measured},
                       {"complete", result.complete},
                       {"saved", result.saved}});
    if (failure != outcome.failures.end()) {
      rows.back() = {result.name, "failed"};
      entries.back().update({{"saved", false}, {"failure", failure->second.message}});
    }
  }
  if (json) {
    fmt::print("{}", format_json({{"device", info.id}, {"results", entries}}));
  } else {
    fmt::print("{}: {} ({})\n{}", info.id, info.name, info.driver, format_table(rows, 3));
  }
}

Exit run(const TuneArguments& arguments) {
  const Device device = arguments.run.device.open();
  TuneOutcome outcome;
  const auto stop = attempt([&] { tune_all(arguments, device, outcome); });
  const auto& [results, failures] = outcome;

  Exit status = Exit::done;
  for (const auto& [place, failure] : failures) status = std::max(status, failure.announce());
  if (stop) status = std::max(status, stop->announce());
  if (status == Exit::done || results.size() > failures.size())
    print_outcome(outcome, device.info(), arguments.run.json);
  if (!std::ranges::all_of(results, &TuneResult::saved)) {
    fmt::print(stderr,
               "sporkle: these results could not be saved, so no later run will use them\n");
  } else if (status == Exit::done && !std::ranges::all_of(results, &TuneResult::complete)) {
    fmt::print(stderr, "sporkle: the time ran out; run this again to go on, or raise --seconds\n");
  }
  return status;
}

}  // namespace

Action declare_tune(Command& command) {
  const auto arguments = std::make_shared<TuneArguments>();
  arguments->declare(command);
  command.option("--seconds", arguments->seconds, "The budget for the whole suite (60)");
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
