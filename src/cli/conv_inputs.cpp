#include "cli/conv_inputs.hpp"

#include <fmt/format.h>

#include <utility>

#include "cli/image_files.hpp"
#include "sporkle/error.hpp"
#include "sporkle/io.hpp"

namespace sporkle::cli {
namespace {

double extent_of(const Array& weights, std::size_t axis) {
  return weights.shape().size() == 4 ? static_cast<double>(weights.shape()[axis]) : 0;
}

}  // namespace

void ConvArguments::declare(Command& command, const char* input_help, const char* output_help) {
  command.required("INPUT", input, input_help);
  command.required("WEIGHTS", weights, "A .npy array [K, C/groups, R, S]");
  command.required("-o,--output", output, output_help);
  command.option("--bias", bias, "A .npy array [K]");
  command.option("--stride", stride, "H or H,W");
  command.option("--pad", pad, "P, or H,W, or TOP,LEFT,BOTTOM,RIGHT, or same");
  command.option("--dilation", dilation, "H or H,W");
  command.option("--groups", groups, "As many as there are channels makes it depthwise");
  command.option("--activation", activation,
                 "relu, relu6, leaky[:SLOPE], sigmoid, silu, tanh, gelu or hardswish");
  command.flag("--check", check, "Compare every output with the float64 reference");
  command.flag("--explain", explain, "Show the devices and algorithms that were weighed");
  command.flag("--tune", tune, "First measure the fastest way, and remember it");
}

Conv2dOptions ConvArguments::options() const {
  Conv2dOptions options{.stride = parse_size("--stride", stride),
                        .padding = parse_padding(pad),
                        .dilation = parse_size("--dilation", dilation),
                        .groups = parse_integer("--groups", groups),
                        .activation = parse_activation(activation)};
  run.apply_to(options);
  return options;
}

FilePlan ConvArguments::files() const {
  FilePlan plan;
  plan.reads(input);
  plan.reads(weights);
  plan.reads(bias);
  return plan;
}

Array ConvArguments::load_weights() const {
  if (names_image(weights)) {
    throw InputError(
        fmt::format("the weights must be a .npy file, and come after the input; got {}", weights));
  }
  return load_array(weights);
}

std::optional<Array> ConvArguments::load_bias() const {
  return bias ? std::optional(load_array(*bias)) : std::nullopt;
}

ImageLoader::ImageLoader(Layout layout, double channels)
    : layout_(layout), channels_(channels >= 1 && channels <= 4 ? static_cast<int>(channels) : 0) {}

ImageLoader ImageLoader::for_input(const Array& weights, const Conv2dOptions& options) {
  return {options.layout, extent_of(weights, 1) * static_cast<double>(options.groups)};
}

ImageLoader ImageLoader::for_output(const Array& weights, const Conv2dOptions& options) {
  return {options.layout, extent_of(weights, 0)};
}

Array ImageLoader::load(const std::string& path) {
  if (has_warned_ || channels_ == 0 || channels_ >= 3)
    return load_array(path, {layout_, channels_});
  const auto channels_of = [&](const Array& array) {
    return array.shape().size() == 4 ? array.shape()[layout_ == Layout::nchw ? 1 : 3] : 0;
  };
  Array stored = load_array(path, {layout_});
  if (channels_of(stored) == 0 || channels_of(stored) == channels_) return stored;

  Array converted = load_array(path, {layout_, channels_});
  if (channels_of(stored) >= 3 && channels_of(converted) < 3) {
    has_warned_ = true;
    fmt::print(stderr,
               "sporkle: {} was made grey to suit the weights; --groups 3 would give each colour "
               "its own filter\n",
               path);
  }
  return converted;
}

void report_clamping(std::int64_t clamped, std::int64_t values) {
  if (clamped == 0) return;
  fmt::print(stderr, "sporkle: {} of {} values lie outside [0, 1], and were clamped in the image\n",
             clamped, values);
}

}  // namespace sporkle::cli
