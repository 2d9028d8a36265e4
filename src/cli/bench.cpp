// `bench` times many layers on one device, and `demo` one layer on every device.
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>
#include <optional>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct Arguments {
  std::optional<std::string> suite;
  std::optional<std::string> batch;
  std::string dtype = "float32";
  RunOptions run;
};

BenchLayer first_layer_of_resnet50() {
  return {.name = "resnet50-conv1",
          .input = {1, 3, 224, 224},
          .weights = {64, 3, 7, 7},
          .options = {.stride = 2, .padding = 3}};
}

// A line on a terminal that says what is going on, and goes when that is done.
class Progress {
 public:
  explicit Progress(const std::string& text) { show(text); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

 private:
  static void show(const std::string& text) {
    if (isatty(STDERR_FILENO) == 0) return;
    static_cast<void>(std::fprintf(stderr, "\r\033[K%s", text.c_str()));
  }
};

std::vector<BenchLayer> layers_of(const Arguments& arguments) {
  const DType dtype = arguments.dtype == "float16" ? DType::float16 : DType::float32;
  if (to_string(dtype) != arguments.dtype) {
    throw InputError(fmt::format("--dtype must be float32 or float16; got '{}'", arguments.dtype));
  }
  std::vector<BenchLayer> layers =
      arguments.suite ? load_suite(*arguments.suite) : std::vector{first_layer_of_resnet50()};
  for (BenchLayer& layer : layers) {
    arguments.run.apply_to(layer.options);
    layer.dtype = dtype;
    if (arguments.batch) layer.input.front() = parse_integer("--batch", *arguments.batch);
  }
  return layers;
}

Exit bench(const Arguments& arguments) {
  const std::vector<BenchLayer> layers = layers_of(arguments);
  const Device device(arguments.run.device);

  Exit status = Exit::done;
  std::vector<Row> rows{measurement_headings({"layer"})};
  Json results = Json::array();
  double total_seconds = 0;
  for (const BenchLayer& layer : layers) {
    const Progress progress(
        fmt::format("[{}/{}] {}", results.size() + 1, layers.size(), layer.name));
    const Json entry{{"name", layer.name}, {"count", layer.count}};
    try {
      const Measurement measurement = benchmark(device, layer);
      rows.push_back(measurement_cells({layer.name}, measurement));
      results.push_back(with_measurement(entry, measurement));
      total_seconds += measurement.seconds * static_cast<double>(layer.count);
      if (!measurement.check.passed()) status = std::max(status, Exit::check_failed);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", layer.name, error.what()));
    } catch (const OutOfMemoryError& error) {  // The other layers may still fit.
      fmt::print(stderr, "sporkle: {}: {}\n", layer.name, error.what());
      rows.push_back({layer.name, "too large"});
      Json& failed = results.emplace_back(with_measurement(entry, {}));
      failed["error"] = nullptr;
      failed["failure"] = error.what();
      status = Exit::device_failed;
    }
  }

  const DeviceInfo& info = device.info();
  const bool has_total = status == Exit::done;
  if (arguments.run.json) {
    fmt::print("{}", format_json({{"device", info.id},
                                  {"device_name", info.name},
                                  {"driver", info.driver},
                                  {"dtype", arguments.dtype},
                                  {"layout", arguments.run.layout},
                                  {"precision", arguments.run.precision},
                                  {"total_us", has_total ? Json(total_seconds * 1e6) : Json()},
                                  {"results", results}}));
    return status;
  }
  if (has_total && layers.size() > 1) {
    rows.push_back({"total, by count", "", fmt::format("{:.1f}", total_seconds * 1e6)});
  }
  fmt::print("{}: {} ({}); {}, {}, {}\n{}", info.id, info.name, info.driver, arguments.dtype,
             arguments.run.layout, arguments.run.precision, format_table(rows, 2));
  return status;
}

Exit demo(bool json) {
  const Context context;
  Exit status = Exit::done;
  std::vector<Row> rows{measurement_headings({"device", "name"})};
  Json results = Json::array();
  std::string absent;
  for (const BackendInfo& backend : context.backends()) {
    if (backend.devices.empty()) absent += fmt::format("{}: {}\n", backend.name, backend.reason);
    for (const DeviceInfo& info : backend.devices) {
      if (!info.unusable_reason.empty()) {
        absent += fmt::format("{}: {}\n", info.id, info.unusable_reason);
        continue;
      }
      const Progress progress(info.id);
      try {
        const Measurement measurement =
            benchmark(context.device(info.id), first_layer_of_resnet50());
        rows.push_back(measurement_cells({info.id, info.name}, measurement));
        results.push_back(
            with_measurement({{"device", info.id}, {"device_name", info.name}}, measurement));
        if (!measurement.check.passed()) status = std::max(status, Exit::check_failed);
      } catch (const DeviceError& error) {
        fmt::print(stderr, "sporkle: {}: {}\n", info.id, error.what());
        status = Exit::device_failed;
      }
    }
  }

  if (json) {
    fmt::print("{}", format_json({{"results", results}}));
    return status;
  }
  fmt::print("ResNet-50's first layer: 1x3x224x224, 64 filters of 7x7, stride 2, pad 3\n\n{}",
             format_table(rows, 3));
  if (!absent.empty()) fmt::print("\nNot available (see `sporkle devices`):\n{}", absent);
  return status;
}

}  // namespace

Action declare_bench(CLI::App& command) {
  const auto arguments = std::make_shared<Arguments>();
  command.add_option("SUITE", arguments->suite,
                     "A JSON list of layers; without one, ResNet-50's first layer");
  command.add_option("--batch", arguments->batch, "Replaces each layer's batch size");
  command.add_option("--dtype", arguments->dtype, "float32 (the default) or float16");
  arguments->run.declare(command);
  return [arguments] { return bench(*arguments); };
}

Action declare_demo(CLI::App& command) {
  const auto json = std::make_shared<bool>();
  declare_json(command, *json);
  return [json] { return demo(*json); };
}

}  // namespace sporkle::cli
