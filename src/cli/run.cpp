#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <ranges>

#include "cli/command.hpp"
#include "cli/image_feed.hpp"
#include "cli/model_results.hpp"
#include "cli/model_runner.hpp"
#include "cli/model_steps.hpp"
#include "cli/photo.hpp"
#include "cli/progress.hpp"
#include "cli/run_inputs.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct RunArguments {
  std::string model;
  std::vector<std::string> files;
  DeviceOptions device;
  std::optional<std::string> dtype;
  std::string precision = "strict";
  std::vector<std::string> skip_passes;
  std::vector<std::string> outputs;
  std::optional<std::string> tile;
  std::optional<std::string> trace;
  PhotoOptions photo;
  ResultOptions results;
  bool explain = false;
  bool tune = false;
  bool json = false;
};

std::int64_t parse_tile(const std::optional<std::string>& text) {
  if (!text) return TileOptions::kWhenNeeded;
  if (*text == "auto") return TileOptions::kAuto;
  std::int64_t side = 0;
  attempt([&] { side = parse_integer("--tile", *text); });
  if (side < 1)
    throw InputError(fmt::format("--tile must be auto, or a side in pixels; got '{}'", *text));
  return side;
}

// Each of `lists` is one name, or several between commas.
Model with_chosen_outputs(const Model& model, const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    if (list.empty() || std::ranges::count(model.outputs(), list, &ModelPort::name) > 0) {
      names.push_back(list);
      continue;
    }
    for (const auto name : std::views::split(list, ','))
      names.emplace_back(name.begin(), name.end());
  }
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1)
      throw InputError(fmt::format("--outputs names '{}' twice", name));
  }
  return lists.empty() ? model : model.with_outputs(names);
}

// Those that one call of the model gets, which are a tile's if the image is cut.
ModelShapes shapes_of_a_call(const Model& model, const RunInputs& inputs,
                             const TileOptions& tiles) {
  ModelShapes shapes(inputs.arrays.begin(), inputs.arrays.end());
  if (const std::optional<Tiling> tiling = model.tiling(shapes, tiles)) {
    for (const auto& [name, shape] : tiling->input_shapes) shapes.at(name) = shape;
  }
  return shapes;
}

// If the input fixes its batch and the output leaves its rows free, those count something else,
// such as a detector's boxes.
std::optional<std::int64_t> batch_of(const Model& model, const RunInputs& inputs) {
  if (model.inputs().empty()) return 1;
  const auto has_free_rows = [](const ModelPort& port) {
    return port.shape && !port.shape->empty() && port.shape->front() == ModelPort::kFree;
  };
  const ModelPort& input = model.inputs().front();
  if (input.shape && !has_free_rows(input) && has_free_rows(model.outputs().front()))
    return std::nullopt;
  const Shape& shape = inputs.arrays.at(input.name).shape();
  const bool is_single = shape.size() < 2 || (shape.size() == 3 && inputs.is_image(input.name));
  return is_single ? 1 : shape.front();
}

// Adds to the report, or prints.
Exit explain_run(const Model& model, const ModelShapes& shapes, bool json, Json& report) {
  if (!model.can_stream(shapes)) {
    const ModelExplanation predicted = model.explain(shapes);
    report["explanation"] = with_steps({{"device", predicted.device}}, predicted);
    if (!json) fmt::print("\n{}", describe(predicted));
    return Exit::done;
  }
  const os::CatchInterrupt interrupt("finishing a measurement");
  const ModelMeasurement measurement = model.benchmark(shapes);
  report["explanation"] = with_steps({{"device", measurement.parts.device}}, measurement);
  if (!json) fmt::print("\n{}", describe(measurement));
  if (os::CatchInterrupt::was_caught()) return Exit::interrupted;
  return measurement.whole.check.passed() ? Exit::done : Exit::check_failed;
}

Exit run_model(const RunArguments& arguments) {
  check_trace_name(arguments.trace);
  const Context context = arguments.device.context();
  std::vector<Device> devices = arguments.device.open_all(context);
  // What is measured or tuned must be what runs, so "auto" may not move the job.
  if (arguments.explain || arguments.tune)
    devices.front() = context.device(devices.front().info().id);
  ModelOptions options = model_options(arguments.dtype, arguments.precision);
  options.skip_passes = arguments.skip_passes;
  const TileOptions tiles{.side = parse_tile(arguments.tile),
                          .stream = {.devices = devices, .trace = arguments.trace.value_or("")}};
  Model model =
      with_chosen_outputs(Model(devices.front(), arguments.model, options), arguments.outputs);
  PhotoOptions photo = arguments.photo;
  photo.is_tiled = arguments.tile.has_value();
  const RunInputs inputs(model, arguments.files, photo);
  if (devices.size() > 1 && !inputs.feed && !arguments.tile)
    throw InputError("several devices can only share a folder of images, or tiles");
  if (inputs.feed && arguments.tile && arguments.trace)
    throw InputError("--trace with --tile is for one image, and not a folder");
  FilePlan files = files_of(model, arguments.model);
  for (const std::string& file : inputs.files) files.reads(file);
  files.writes(arguments.trace);
  ModelResults results(arguments.results, model.outputs(),
                       inputs.feed ? inputs.feed->files() : std::vector<std::filesystem::path>(),
                       std::move(files));

  const ModelShapes shapes =
      arguments.tune || arguments.explain ? shapes_of_a_call(model, inputs, tiles) : ModelShapes();
  if (arguments.tune) {
    with_tuning_progress(TuneOptions().seconds,
                         [&](const TuneOptions& tuning) { model.tune(shapes, tuning); });
  }
  const std::optional<std::int64_t> batch = batch_of(model, inputs);
  const auto take = [&](const std::vector<ArrayView>& outputs, std::size_t image,
                        const std::optional<Tiling>& tiling) {
    const std::string text =
        results.add(outputs, image, {inputs.placement(image), photo.is_bgr, tiling, batch});
    if (!arguments.json) print_now(text);
  };
  std::optional<Failure> failure = attempt([&] { ModelRunner(model, inputs, tiles, take).run(); });

  const Json entries = results.finish();
  if (failure && entries.empty()) return failure->announce();
  Json report = inputs.feed ? Json{{"results", entries}, {"failures", inputs.feed->failures()}}
                            : entries.front();
  Exit status = std::max(results.status(), inputs.feed ? inputs.feed->status() : Exit::done);
  if (arguments.explain && !failure) {
    failure = attempt(
        [&] { status = std::max(status, explain_run(model, shapes, arguments.json, report)); });
  }
  if (arguments.json) print_now(format_json(report));
  return failure ? std::max(status, failure->announce()) : status;
}

}  // namespace

Action declare_run(Command& command) {
  const auto arguments = std::make_shared<RunArguments>();
  RunArguments& a = *arguments;
  command.required("MODEL", a.model, "An ONNX file");
  command.option(
      "INPUTS", a.files,
      "[NAME=]FILE for each input: .npy, an image or a folder of them; or .npz for several");
  a.results.declare(command);
  command.repeatable("--outputs", a.outputs, "Compute only these, by name, between commas");
  a.photo.declare(command);
  command.option("--tile", a.tile,
                 "Run an image-to-image model in tiles: auto, or their side in pixels");
  a.device.declare(
      command,
      "auto (the default), cpu, vulkan[:N], opengl[:N] or amd[:N]; for a folder or tiles, "
      "several between commas");
  command.option("--dtype", a.dtype,
                 "Store weights and activations as float16 or float32, whichever the model has");
  command.option("--precision", a.precision, "strict (the default) or fast");
  command.flag("--tune", a.tune, "First tune the convolutions, for up to a minute");
  command.flag("--explain", a.explain, "Show the fused graph, with each step's algorithm and time");
  command.option("--trace", a.trace,
                 "A .json file for the times of every stage, which Perfetto opens");
  command.repeatable("--skip-pass", a.skip_passes, "Leave out a pass, to find a fault");
  declare_json(command, a.json);
  return [arguments] { return run_model(*arguments); };
}

}  // namespace sporkle::cli
