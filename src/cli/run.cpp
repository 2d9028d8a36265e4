#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "cli/command.hpp"
#include "cli/image_feed.hpp"
#include "cli/model_results.hpp"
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
  std::optional<std::string> trace;
  PhotoOptions photo;
  ResultOptions results;
  bool explain = false;
  bool tune = false;
  bool json = false;
};

using TakeOutputs = std::function<void(const std::vector<ArrayView>&, std::size_t image)>;

void run_once(const Model& model, const RunInputs& inputs, const TakeOutputs& take) {
  std::map<std::string, Array> outputs;
  try {
    outputs = model.run({inputs.arrays.begin(), inputs.arrays.end()});
  } catch (const InputError& error) {
    throw InputError(error.what() + inputs.advice());
  }
  std::vector<ArrayView> in_order;
  for (const ModelPort& port : model.outputs()) in_order.push_back(outputs.at(port.name));
  take(in_order, 0);
}

// The batches are those of the input `name`.
void run_as_stream(const Model& model, const RunInputs& inputs, const std::string& name,
                   const StreamOptions& options, const TakeOutputs& take) try {
  ModelInputs fixed(inputs.arrays.begin(), inputs.arrays.end());
  fixed.erase(name);
  const Stream stream = model.stream(fixed, options);
  ImageFeed* const feed = inputs.feed.get();
  const os::CatchInterrupt interrupt("finishing the images under way");
  if (feed == nullptr) stream.push(inputs.arrays.at(name));
  const auto has_more = [&] { return feed != nullptr && !feed->is_at_end(); };
  const auto produce = [&] {
    if (!has_more() || os::CatchInterrupt::was_caught()) return false;
    feed->advance(stream);
    return true;
  };
  std::size_t finished = 0;
  stream.run(produce, [&](const Stream::Result& result) {
    std::vector<ArrayView> outputs;
    while (outputs.size() < result.output_count())
      outputs.push_back(result.output_at(outputs.size()));
    take(outputs, feed != nullptr ? feed->image_in(result) : 0);
    ++finished;
  });
  stream.finish_trace();
  if (has_more()) throw Interrupted(fmt::format("interrupted after {} images", finished));
} catch (const InputError& error) {
  if (inputs.feed) throw;
  throw InputError(
      fmt::format("{} (--trace runs the model as a stream of '{}')", error.what(), name));
}

// Adds to the report, or prints.
Exit explain_run(const Model& model, const ModelShapes& shapes, bool json, Json& report) {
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
  Model model(devices.front(), arguments.model, options);
  const RunInputs inputs(model, arguments.files, arguments.photo);
  if (devices.size() > 1 && !inputs.feed)
    throw InputError("several devices can only share a folder of images");
  FilePlan files = files_of(model, arguments.model);
  for (const std::string& file : inputs.files) files.reads(file);
  files.writes(arguments.trace);
  ModelResults results(arguments.results, model.outputs(),
                       inputs.feed ? inputs.feed->files() : std::vector<std::filesystem::path>(),
                       std::move(files));

  const ModelShapes shapes(inputs.arrays.begin(), inputs.arrays.end());
  if (arguments.tune) {
    with_tuning_progress(TuneOptions().seconds,
                         [&](const TuneOptions& tuning) { model.tune(shapes, tuning); });
  }
  const TakeOutputs take = [&](const std::vector<ArrayView>& outputs, std::size_t image) {
    const std::string text =
        results.add(outputs, image, {inputs.placement(image), arguments.photo.is_bgr});
    if (!arguments.json) print_now(text);
  };
  std::optional<Failure> failure = attempt([&] {
    if (!inputs.feed && (!arguments.trace || inputs.arrays.empty())) {
      run_once(model, inputs, take);
    } else {
      run_as_stream(model, inputs, inputs.feed ? inputs.fed : model.inputs().front().name,
                    {.devices = devices, .trace = arguments.trace.value_or("")}, take);
    }
  });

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
  a.photo.declare(command);
  a.device.declare(command,
                   "auto (the default), cpu, vulkan[:N], opengl[:N] or amd[:N]; for a folder, "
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
