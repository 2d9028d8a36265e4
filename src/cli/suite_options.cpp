#include "cli/suite_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sporkle/error.hpp"

namespace sporkle::cli {

BenchLayer first_layer_of_resnet50() {
  return {.name = "resnet50-conv1",
          .input = {1, 3, 224, 224},
          .weights = {64, 3, 7, 7},
          .options = {.stride = 2, .padding = 3}};
}

namespace {

// Such as "batch,3,height,N".
std::string shape_to_fill_in(const ModelPort& port) {
  if (!port.shape) return "N,...";
  std::vector<std::string> extents = port.axis_names;
  for (std::size_t axis = 0; const std::int64_t extent : *port.shape) {
    std::string& text = extents[axis++];
    if (extent != ModelPort::kFree) text = std::to_string(extent);
    if (text.empty()) text = "N";
  }
  return fmt::format("{}", fmt::join(extents, ","));
}

}  // namespace

void SuiteOptions::declare(Command& command) {
  command.option("SUITE", suite,
                 "A JSON list of layers, or an .onnx model; by default ResNet-50's first layer");
  command.option("--batch", batch, "Replaces each layer's batch size");
  command.repeatable(
      "--shape", shapes,
      "For a model's input of free sizes: [NAME=] and its extents, such as 1,3,224,224");
  command.option("--dtype", dtype, "float32 or float16; by default float32, or a model's own");
  run.declare(command);
}

std::vector<BenchLayer> SuiteOptions::layers() const {
  if (!shapes.empty()) throw InputError("--shape is for a model, whose name ends in .onnx");
  std::vector<BenchLayer> layers =
      suite ? load_suite(*suite) : std::vector{first_layer_of_resnet50()};
  for (BenchLayer& layer : layers) {
    run.apply_to(layer.options);
    layer.dtype = parse_float_dtype(dtype_name());
    if (batch) layer.input.front() = parse_integer("--batch", *batch);
  }
  return layers;
}

Model SuiteOptions::model(const Device& device) const {
  if (!run.algorithm.empty()) throw InputError("--algorithm is for a suite, and not a model");
  return {device, suite.value_or(""), model_options(dtype, run.precision)};
}

ModelShapes SuiteOptions::shapes_for(const Model& model) const {
  std::map<std::string, Shape> given;
  for (const std::string& text : shapes) {
    const std::size_t sign = text.rfind('=');
    const bool is_named = sign != std::string::npos || model.inputs().empty();
    given[is_named ? text.substr(0, sign) : model.inputs().front().name] =
        parse_shape("--shape", text.substr(sign + 1));
  }
  for (const ModelPort& port : model.inputs()) {
    Shape& shape =
        given.try_emplace(port.name, port.shape.value_or(Shape(2, ModelPort::kFree))).first->second;
    const bool is_batched =
        !shape.empty() && (&port == &model.inputs().front() || shape.front() == ModelPort::kFree);
    if (is_batched && batch) shape.front() = parse_integer("--batch", *batch);
    if (is_batched && !batch && shape.front() == ModelPort::kFree) shape.front() = 1;
    if (std::ranges::count(shape, ModelPort::kFree) > 0) {
      throw InputError(fmt::format("the input '{0}' has free sizes; give --shape {0}={1}",
                                   port.name, shape_to_fill_in(port)));
    }
  }
  return {given.begin(), given.end()};
}

}  // namespace sporkle::cli
