#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <ranges>

#include "cli/command.hpp"
#include "cli/image_files.hpp"
#include "cli/model_results.hpp"
#include "cli/model_steps.hpp"
#include "cli/photo.hpp"
#include "cli/progress.hpp"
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

// The arrays for a run. If one input is a folder, it has its first image.
struct RunInputs {
  RunInputs(const Model& model, const RunArguments& arguments) {
    files = files_for(model, arguments.files);
    bool has_image = false;
    for (std::size_t index = 0; const ModelPort& port : model.inputs()) {
      std::string file = files[index++];
      if (std::error_code error; std::filesystem::is_directory(file, error)) {
        if (!images.empty()) throw InputError("only one input may be a folder");
        images = list_images(file);
        file = images.front();
        streamed = &port;
      }
      const bool is_image = holds_image(file);
      has_image = has_image || is_image;
      arrays.emplace(port.name, is_image ? arguments.photo.load(file, port) : load_array(file));
    }
    if (arguments.photo.any() && !has_image)
      throw InputError(
          "--resize, --crop, --mean, --std and --imagenet are for .png and .jpg files");
    if (streamed == nullptr && arguments.trace && !arrays.empty())
      streamed = &model.inputs().front();
  }

  std::vector<std::string> files;
  std::map<std::string, Array> arrays;
  std::vector<std::filesystem::path> images;
  const ModelPort* streamed = nullptr;
};

using TakeOutputs = std::function<void(const std::vector<ArrayView>&)>;

void run_once(const Model& model, const RunInputs& inputs, const TakeOutputs& take) {
  const std::map<std::string, Array> outputs =
      model.run({inputs.arrays.begin(), inputs.arrays.end()});
  std::vector<ArrayView> in_order;
  for (const ModelPort& port : model.outputs()) in_order.push_back(outputs.at(port.name));
  take(in_order);
}

void run_as_stream(const Model& model, const RunInputs& inputs, const PhotoOptions& photo,
                   const StreamOptions& options, const TakeOutputs& take) {
  const ModelPort& port = *inputs.streamed;
  ModelInputs fixed(inputs.arrays.begin(), inputs.arrays.end());
  fixed.erase(port.name);
  const Stream stream = model.stream(fixed, options);
  const std::size_t batches = std::max<std::size_t>(inputs.images.size(), 1);
  const CatchInterrupt interrupt("finishing the images under way");
  std::size_t submitted = 0;
  const auto produce = [&] {
    if (submitted == batches || CatchInterrupt::was_caught()) return false;
    if (submitted == 0) {
      stream.push(inputs.arrays.at(port.name));
    } else {
      push_image(stream, photo.load(inputs.images[submitted], port), inputs.images[submitted]);
    }
    ++submitted;
    return true;
  };
  stream.run(produce, [&](const Stream::Result& result) {
    std::vector<ArrayView> outputs;
    while (outputs.size() < result.output_count())
      outputs.push_back(result.output_at(outputs.size()));
    take(outputs);
  });
  stream.finish_trace();
  if (submitted < batches) throw Interrupted(fmt::format("interrupted after {} images", submitted));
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
  if (devices.size() > 1 && inputs.images.empty())
    throw InputError("several devices can only share a folder of images");
  ModelResults results(arguments.results, model.outputs(), inputs.images);
  results.require_apart_from(inputs.files);

  const ModelShapes shapes(inputs.arrays.begin(), inputs.arrays.end());
  if (arguments.tune) {
    with_tuning_progress(TuneOptions().seconds,
                         [&](const TuneOptions& tuning) { model.tune(shapes, tuning); });
  }
  const TakeOutputs take = [&](const std::vector<ArrayView>& outputs) {
    const std::string text = results.add(outputs);
    if (!arguments.json) fmt::print("{}", text);
  };
  if (inputs.streamed != nullptr) {
    const StreamOptions streaming{.devices = devices, .trace = arguments.trace.value_or("")};
    try {
      run_as_stream(model, inputs, arguments.photo, streaming, take);
    } catch (const InputError& error) {
      if (!inputs.images.empty()) throw;
      throw InputError(fmt::format("{} (--trace runs the model as a stream of '{}')", error.what(),
                                   inputs.streamed->name));
    }
  } else {
    run_once(model, inputs, take);
  }

  const Json entries = results.finish();
  Json report = inputs.images.empty() ? entries.front() : Json{{"results", entries}};
  bool has_passed = true;
  if (arguments.explain) {
    const ModelMeasurement measurement = model.benchmark(shapes);
    has_passed = measurement.whole.check.passed();
    report["explanation"] = with_steps({{"device", measurement.parts.device}}, measurement);
    if (!arguments.json) fmt::print("\n{}", describe(measurement));
  }
  if (arguments.json) fmt::print("{}", format_json(report));
  return has_passed ? Exit::done : Exit::check_failed;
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
