#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <ranges>

#include "cli/command.hpp"
#include "cli/image_feed.hpp"
#include "cli/image_files.hpp"
#include "cli/model_results.hpp"
#include "cli/model_steps.hpp"
#include "cli/photo.hpp"
#include "cli/progress.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct RunArguments {
  std::string model;
  std::vector<std::string> files;
  std::string device = "auto";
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

// A file for each of the model's inputs. Those without a name take the inputs that are left, in
// order.
std::vector<std::string> files_for(const Model& model, const std::vector<std::string>& given) {
  const std::vector<ModelPort>& ports = model.inputs();
  const std::string names =
      fmt::format("{}", fmt::join(ports | std::views::transform(&ModelPort::name), ", "));
  if (given.size() != ports.size()) {
    throw InputError(fmt::format("the model needs a file for each of its inputs ({}); got {}",
                                 names, given.size()));
  }
  std::vector<std::string> files(ports.size());
  std::vector<std::string> unnamed;
  for (const std::string& text : given) {
    const auto port = std::ranges::find_if(
        ports, [&](const ModelPort& each) { return text.starts_with(each.name + '='); });
    std::error_code error;
    if (port != ports.end()) {
      std::string& file = files[static_cast<std::size_t>(port - ports.begin())];
      if (!file.empty()) throw InputError(fmt::format("the input '{}' is given twice", port->name));
      file = text.substr(port->name.size() + 1);
    } else if (text.find('=') != std::string::npos && !std::filesystem::exists(text, error)) {
      throw InputError(
          fmt::format("'{}' is no file, and names none of the inputs ({})", text, names));
    } else {
      unnamed.push_back(text);
    }
  }
  for (const std::string& file : unnamed) *std::ranges::find(files, "") = file;
  return files;
}

// The arrays for a run. If one input is a folder, it has its first good image.
struct RunInputs {
  RunInputs(const Model& model, const RunArguments& arguments) {
    files = files_for(model, arguments.files);
    bool has_image = false;
    for (std::size_t index = 0; const ModelPort& port : model.inputs()) {
      const std::string& file = files[index++];
      const auto load = [&arguments, &port](const std::string& path) {
        return arguments.photo.load(path, port);
      };
      if (std::error_code error; std::filesystem::is_directory(file, error)) {
        if (feed) throw InputError("only one input may be a folder");
        arguments.photo.check(port);
        feed = std::make_unique<ImageFeed>(file, load);
        streamed = &port;
        has_image = true;
        arrays.emplace(port.name, Array(feed->peek().view()));
      } else if (holds_image(file)) {
        has_image = true;
        arrays.emplace(port.name, load(file));
      } else {
        arrays.emplace(port.name, load_array(file));
      }
    }
    if (arguments.photo.any() && !has_image)
      throw InputError(
          "--resize, --crop, --mean, --std and --imagenet are for .png and .jpg files");
    if (streamed == nullptr && arguments.trace && !arrays.empty())
      streamed = &model.inputs().front();
  }

  std::vector<std::string> files;
  std::map<std::string, Array> arrays;
  std::unique_ptr<ImageFeed> feed;
  const ModelPort* streamed = nullptr;
};

using TakeOutputs = std::function<void(const std::vector<ArrayView>&, std::size_t image)>;

void run_once(const Model& model, const RunInputs& inputs, const TakeOutputs& take) {
  const std::map<std::string, Array> outputs =
      model.run({inputs.arrays.begin(), inputs.arrays.end()});
  std::vector<ArrayView> in_order;
  for (const ModelPort& port : model.outputs()) in_order.push_back(outputs.at(port.name));
  take(in_order, 0);
}

void run_as_stream(const Model& model, const RunInputs& inputs, const StreamOptions& options,
                   const TakeOutputs& take) try {
  const std::string& name = inputs.streamed->name;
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
  throw InputError(fmt::format("{} (--trace runs the model as a stream of '{}')", error.what(),
                               inputs.streamed->name));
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
  const Context context;
  std::vector<Device> devices = open_devices(context, arguments.device);
  // What is measured or tuned must be what runs, so "auto" may not move the job.
  if (arguments.explain || arguments.tune)
    devices.front() = context.device(devices.front().info().id);
  ModelOptions options = model_options(arguments.dtype, arguments.precision);
  options.skip_passes = arguments.skip_passes;
  Model model(devices.front(), arguments.model, options);
  const RunInputs inputs(model, arguments);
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
    const std::string text = results.add(outputs, image);
    if (!arguments.json) print_now(text);
  };
  std::optional<Failure> failure = attempt([&] {
    if (inputs.streamed == nullptr) {
      run_once(model, inputs, take);
    } else {
      run_as_stream(model, inputs, {.devices = devices, .trace = arguments.trace.value_or("")},
                    take);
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
  command.option("INPUTS", a.files,
                 "[NAME=]FILE for each input: .npy, PNG, JPEG, or a folder of images");
  a.results.declare(command);
  a.photo.declare(command);
  declare_device(command, a.device,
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
