#include "cli/suite_options.hpp"

#include <fmt/format.h>

#include "sporkle/error.hpp"

namespace sporkle::cli {

BenchLayer first_layer_of_resnet50() {
  return {.name = "resnet50-conv1",
          .input = {1, 3, 224, 224},
          .weights = {64, 3, 7, 7},
          .options = {.stride = 2, .padding = 3}};
}

void SuiteOptions::declare(Command& command) {
  command.option("SUITE", suite, "A JSON list of layers; without one, ResNet-50's first layer");
  command.option("--batch", batch, "Replaces each layer's batch size");
  command.option("--dtype", dtype, "float32 (the default) or float16");
  run.declare(command);
}

std::vector<BenchLayer> SuiteOptions::layers() const {
  if (dtype != "float32" && dtype != "float16") {
    throw InputError(fmt::format("--dtype must be float32 or float16; got '{}'", dtype));
  }
  std::vector<BenchLayer> layers =
      suite ? load_suite(*suite) : std::vector{first_layer_of_resnet50()};
  for (BenchLayer& layer : layers) {
    run.apply_to(layer.options);
    layer.dtype = parse_dtype(dtype);
    if (batch) layer.input.front() = parse_integer("--batch", *batch);
  }
  return layers;
}

}  // namespace sporkle::cli
