#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <optional>

#include "cli/command.hpp"
#include "cli/explanation.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct Arguments {
  std::string input;
  std::string weights;
  std::string output;
  std::optional<std::string> bias;
  std::optional<std::string> residual;
  std::string stride = "1";
  std::string pad = "0";
  std::string dilation = "1";
  std::string groups = "1";
  std::string activation = "none";
  bool check = false;
  bool explain = false;
  bool tune = false;
  RunOptions run;

  [[nodiscard]] Conv2dOptions conv_options() const {
    Conv2dOptions options{.stride = parse_size("--stride", stride),
                          .padding = parse_padding(pad),
                          .dilation = parse_size("--dilation", dilation),
                          .groups = parse_integer("--groups", groups),
                          .activation = parse_activation(activation)};
    run.apply_to(options);
    return options;
  }
};

struct Outcome {
  Array output;
  Explanation explanation;
  std::optional<Check> check{};
  std::int64_t shaders_compiled = 0;
};

// An image is converted to the channels that the weights call for, if an image can have that many.
Array load_for_channels(const std::string& path, Layout layout, double channels) {
  const auto channels_of = [&](const Array& array) {
    return array.shape().size() == 4 ? array.shape()[layout == Layout::nchw ? 1 : 3] : 0;
  };
  Array stored = load_array(path, {layout});
  const int wanted = channels >= 1 && channels <= 4 ? static_cast<int>(channels) : 0;
  if (wanted == 0 || channels_of(stored) == 0 || channels_of(stored) == wanted) return stored;

  Array converted = load_array(path, {layout, wanted});
  if (channels_of(stored) >= 3 && channels_of(converted) < 3) {
    fmt::print(stderr,
               "sporkle: {} was made grey to suit the weights; --groups 3 would give each colour "
               "its own filter\n",
               path);
  }
  return converted;
}

Array load_weights(const std::string& path) {
  if (path.ends_with(".png") || path.ends_with(".jpg") || path.ends_with(".jpeg")) {
    throw InputError(
        fmt::format("the weights must be a .npy file, and come after the input; got {}", path));
  }
  return load_array(path);
}

Outcome convolve(const Arguments& arguments, const Conv2dOptions& options) {
  const Array weights = load_weights(arguments.weights);
  const auto extent = [&](std::size_t axis) {
    return weights.shape().size() == 4 ? static_cast<double>(weights.shape()[axis]) : 0;
  };
  const Array input = load_for_channels(arguments.input, options.layout,
                                        extent(1) * static_cast<double>(options.groups));
  const Shape shape = conv2d_output_shape(input.shape(), weights.shape(), options);
  check_savable(arguments.output, shape, options.layout);

  std::optional<Array> bias;
  std::optional<Array> residual;
  if (arguments.bias) bias = load_array(*arguments.bias);
  if (arguments.residual) {
    residual = load_for_channels(*arguments.residual, options.layout, extent(0));
  }

  const Device device(arguments.run.device);
  Conv2d conv(device, weights, bias, options);
  if (arguments.tune) {
    with_tuning_progress(TuneOptions().seconds, [&](const TuneOptions& tuning) {
      conv.tune(input.shape(), input.dtype(), tuning);
    });
  }
  // This loads the drivers, which "auto" does without for a small job, so that it weighs every
  // device.
  if (arguments.explain) static_cast<void>(device.info());
  Outcome outcome{conv(input, residual), conv.explain_last()};
  outcome.shaders_compiled = device.shaders_compiled();
  if (arguments.check) outcome.check = conv.check(outcome.output, input, residual);
  return outcome;
}

std::string as_text(const Arguments& arguments, const Outcome& outcome) {
  const Explanation& explanation = outcome.explanation;
  std::string text = fmt::format(
      "{}: {} [{}], by {} on {}\n", arguments.output, to_string(outcome.output.dtype()),
      fmt::join(outcome.output.shape(), ", "), explanation.choice.algorithm, explanation.device);
  if (arguments.explain) text += describe(explanation);
  if (outcome.check) text += fmt::format("check {}\n", describe(*outcome.check));
  return text;
}

std::string as_json(const Arguments& arguments, const Outcome& outcome) {
  const Explanation& explanation = outcome.explanation;
  Json json{{"output", arguments.output},
            {"shape", outcome.output.shape()},
            {"dtype", to_string(outcome.output.dtype())},
            {"device", explanation.device},
            {"algorithm", explanation.choice.algorithm},
            {"configuration", explanation.choice.configuration}};
  if (arguments.explain) {
    json = with_explanation(std::move(json), explanation);
    json["shaders_compiled"] = outcome.shaders_compiled;
  }
  return format_json(outcome.check ? with_check(json, *outcome.check) : json);
}

Exit run(const Arguments& arguments) {
  const Conv2dOptions options = arguments.conv_options();
  const Outcome outcome = convolve(arguments, options);
  const bool passed = !outcome.check || outcome.check->passed();
  // Where the standard output takes the array, the report must not follow it there.
  std::FILE* const report = arguments.output == "/dev/stdout" ? stderr : stdout;

  if (passed) {
    const std::int64_t clamped = save_array(arguments.output, outcome.output, options.layout);
    if (clamped > 0) {
      fmt::print(stderr,
                 "sporkle: {} of {} values lie outside [0, 1], and were clamped in the PNG\n",
                 clamped, outcome.output.size());
    }
  } else {
    fmt::print(stderr,
               "sporkle: the check failed, so {} was not written. Its limit is for data around "
               "zero: a long sum of terms of one sign can exceed it by rounding alone\n",
               arguments.output);
  }
  fmt::print(report, "{}", (arguments.run.json ? as_json : as_text)(arguments, outcome));
  return passed ? Exit::done : Exit::check_failed;
}

}  // namespace

Action declare_conv(Command& command) {
  const auto arguments = std::make_shared<Arguments>();
  Arguments& a = *arguments;
  command.required("INPUT", a.input, "A .npy batch or single image, a PNG or a JPEG");
  command.required("WEIGHTS", a.weights, "A .npy array [K, C/groups, R, S]");
  command.required("-o,--output", a.output, "A .npy or .png file to write");
  command.option("--bias", a.bias, "A .npy array [K]");
  command.option("--residual", a.residual, "An array or image to add before the activation");
  command.option("--stride", a.stride, "H or H,W");
  command.option("--pad", a.pad, "P, or H,W, or TOP,LEFT,BOTTOM,RIGHT, or same");
  command.option("--dilation", a.dilation, "H or H,W");
  command.option("--groups", a.groups, "As many as there are channels makes it depthwise");
  command.option("--activation", a.activation,
                 "relu, relu6, leaky[:SLOPE], sigmoid, silu, tanh, gelu or hardswish");
  command.flag("--check", a.check, "Compare every output with the float64 reference");
  command.flag("--explain", a.explain, "Show the devices and algorithms that were weighed");
  command.flag("--tune", a.tune, "First measure the fastest way, and remember it");
  command.never_together("--tune", "--residual");
  a.run.declare(command);
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
