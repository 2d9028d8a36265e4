// `bench` times many layers, or a model, on one device, and `demo` one layer on every device.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <memory>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "cli/model_steps.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/suite_options.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct BenchArguments : SuiteOptions {
  bool tune = false;
  PlotOption plot;
};

void tune_fully(const Device& device, BenchLayer layer) {
  layer.name.clear();  // The caller puts it in errors.
  with_tuning_progress(std::numeric_limits<double>::infinity(),
                       [&](const TuneOptions& options) { tune(device, {&layer, 1}, options); });
}

// "auto" becomes the device that its tensors are on.
Device fixed_device(const DeviceOptions& options) {
  const Context context = options.context();
  return context.device(context.device(options.name).info().id);
}

Json bench_report(const BenchArguments& arguments, const DeviceInfo& info, const Json& total,
                  const Json& results) {
  return {{"device", info.id},
          {"device_name", info.name},
          {"driver", info.driver},
          {"dtype", arguments.dtype_name()},
          {"layout", arguments.run.layout},
          {"precision", arguments.run.precision},
          {"total_us", total},
          {"results", results}};
}

void plot(const BenchArguments& arguments, const Device& device,
          const std::vector<RooflinePoint>& points) {
  if (!arguments.plot.path) return;
  print_now("");  // The report must outlast a probe that is stopped.
  save_roofline(*arguments.plot.path, probe_with_progress(device, true), points);
}

// Measures each item until Ctrl-C. One that fails is announced and handed to `note_failure`, and
// does not cost the others.
template <class Item, class Measure, class NoteFailure>
Exit measure_each(const std::vector<Item>& items, const std::string Item::* name, Measure measure,
                  NoteFailure note_failure) {
  const os::CatchInterrupt interrupt("finishing a measurement");
  Exit status = Exit::done;
  for (std::size_t number = 0; const Item& item : items) {
    if (os::CatchInterrupt::was_caught()) break;
    const Progress progress(fmt::format("[{}/{}] {}", ++number, items.size(), item.*name));
    const auto failure = attempt([&] {
      if (!measure(item).passed()) status = std::max(status, Exit::check_failed);
    });
    if (!failure) continue;
    status = std::max(status, failure->of(item.*name).announce());
    if (failure->status != Exit::interrupted) note_failure(item, *failure);
  }
  return os::CatchInterrupt::was_caught() ? Exit::interrupted : status;
}

Exit bench_model(const BenchArguments& arguments) {
  const Device device = fixed_device(arguments.run.device);
  Model model = arguments.model(device);
  arguments.plot.check(files_of(model, arguments.suite.value_or("")));
  const ModelShapes shapes = arguments.shapes_for(model);
  if (arguments.tune) {
    with_tuning_progress(std::numeric_limits<double>::infinity(),
                         [&](const TuneOptions& options) { model.tune(shapes, options); });
  }
  const std::string name = std::filesystem::path(arguments.suite.value_or("")).stem();
  const ModelMeasurement measurement = model.benchmark(shapes);
  const DeviceInfo& info = device.info();
  if (arguments.run.json) {
    const Json result = with_steps({{"name", name}, {"count", 1}}, measurement);
    fmt::print("{}", format_json(bench_report(arguments, info, result["median_us"],
                                              Json::array({result}))));
  } else {
    fmt::print(
        "{}: {} ({}); {}, {}\n{}", info.id, info.name, info.driver, arguments.dtype_name(),
        arguments.run.precision,
        format_table(
            {measurement_headings({"model"}), measurement_cells({name}, measurement.whole)}, 2));
  }
  plot(arguments, device, {{name, measurement.whole}});
  return measurement.whole.check.passed() ? Exit::done : Exit::check_failed;
}

Exit bench(const BenchArguments& arguments) {
  if (arguments.names_model()) return bench_model(arguments);
  const std::vector<BenchLayer> layers = arguments.layers();
  FilePlan files;
  files.reads(arguments.suite);
  arguments.plot.check(files);
  const Device device = fixed_device(arguments.run.device);

  std::vector<Row> rows{measurement_headings({"layer"})};
  Json results = Json::array();
  std::vector<RooflinePoint> points;
  double total_seconds = 0;
  const auto add_result = [&](const BenchLayer& layer, const Measurement& measurement) {
    results.push_back(
        with_measurement({{"name", layer.name}, {"count", layer.count}}, measurement));
  };
  const auto measure = [&](const BenchLayer& layer) {
    if (arguments.tune) tune_fully(device, layer);
    const Measurement measurement = benchmark(device, layer);
    rows.push_back(measurement_cells({layer.name}, measurement));
    add_result(layer, measurement);
    points.push_back({layer.name, measurement});
    total_seconds += measurement.seconds * static_cast<double>(layer.count);
    return measurement.check;
  };
  const auto note_failure = [&](const BenchLayer& layer, const Failure& failure) {
    rows.push_back({layer.name, "failed"});
    add_result(layer, {});
    results.back().update({{"error", nullptr}, {"failure", failure.message}});
  };
  const Exit status = measure_each(layers, &BenchLayer::name, measure, note_failure);
  if (points.empty() && status != Exit::device_failed) return status;

  const DeviceInfo& info = device.info();
  const bool has_total = status == Exit::done;
  if (arguments.run.json) {
    fmt::print("{}",
               format_json(bench_report(arguments, info,
                                        has_total ? Json(total_seconds * 1e6) : Json(), results)));
  } else {
    if (has_total && layers.size() > 1) {
      rows.push_back({"total, by count", "", fmt::format("{:.1f}", total_seconds * 1e6)});
    }
    fmt::print("{}: {} ({}); {}, {}, {}\n{}", info.id, info.name, info.driver,
               arguments.dtype_name(), arguments.run.layout, arguments.run.precision,
               format_table(rows, 2));
  }
  if (status != Exit::interrupted) plot(arguments, device, points);
  return status;
}

Exit demo(bool json) {
  const Context context;
  std::vector<Row> rows{measurement_headings({"device", "name"})};
  Json results = Json::array();
  std::string absent;
  std::vector<DeviceInfo> usable;
  for (const BackendInfo& backend : context.backends()) {
    if (backend.devices.empty()) absent += fmt::format("{}: {}\n", backend.name, backend.reason);
    for (const DeviceInfo& info : backend.devices) {
      if (info.unusable_reason.empty()) {
        usable.push_back(info);
      } else {
        absent += fmt::format("{}: {}\n", info.id, info.unusable_reason);
      }
    }
  }
  const auto measure = [&](const DeviceInfo& info) {
    const Measurement measurement = benchmark(context.device(info.id), first_layer_of_resnet50());
    rows.push_back(measurement_cells({info.id, info.name}, measurement));
    results.push_back(
        with_measurement({{"device", info.id}, {"device_name", info.name}}, measurement));
    return measurement.check;
  };
  const Exit status = measure_each(usable, &DeviceInfo::id, measure,
                                   [](const DeviceInfo& /*info*/, const Failure& /*failure*/) {});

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

Action declare_bench(Command& command) {
  const auto arguments = std::make_shared<BenchArguments>();
  arguments->declare(command);
  command.flag("--tune", arguments->tune, "First tune the layers, with no limit on the time");
  arguments->plot.declare(command);
  return [arguments] { return bench(*arguments); };
}

Action declare_demo(Command& command) {
  const auto json = std::make_shared<bool>();
  declare_json(command, *json);
  return [json] { return demo(*json); };
}

}  // namespace sporkle::cli
