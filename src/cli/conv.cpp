#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <optional>

#include "cli/command.hpp"
#include "cli/conv_inputs.hpp"
#include "cli/explanation.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct OneConvArguments : ConvArguments {
  std::optional<std::string> residual;
};

struct ConvOutcome {
  Array output;
  Explanation explanation;
  std::optional<Check> check{};
  std::int64_t shaders_compiled = 0;
};

ConvOutcome convolve(const OneConvArguments& arguments, const Conv2dOptions& options) {
  const Array weights = arguments.load_weights();
  const Array input = ImageLoader::for_input(weights, options).load(arguments.input);
  const Shape shape = conv2d_output_shape(input.shape(), weights.shape(), options);
  check_savable(arguments.output, shape, options.layout);

  const std::optional<Array> bias = arguments.load_bias();
  std::optional<Array> residual;
  if (arguments.residual)
    residual = ImageLoader::for_output(weights, options).load(*arguments.residual);

  const Device device = arguments.run.device.open();
  Conv2d conv(device, weights, bias, options);
  if (arguments.tune) {
    with_tuning_progress(TuneOptions().seconds, [&](const TuneOptions& tuning) {
      conv.tune(input.shape(), input.dtype(), tuning);
    });
  }
  // This loads the drivers, which "auto" does without for a small job, so that it weighs every
  // device.
  if (arguments.explain) static_cast<void>(device.info());
  ConvOutcome outcome{conv(input, residual), conv.explain_last()};
  outcome.shaders_compiled = device.shaders_compiled();
  if (arguments.check) outcome.check = conv.check(outcome.output, input, residual);
  return outcome;
}

std::string as_text(const OneConvArguments& arguments, const ConvOutcome& outcome) {
  const Explanation& explanation = outcome.explanation;
  std::string text = fmt::format(
      "{}: {} [{}], by {} on {}\n", arguments.output, to_string(outcome.output.dtype()),
      fmt::join(outcome.output.shape(), ", "), explanation.choice.algorithm, explanation.device);
  if (arguments.explain) text += describe(explanation);
  if (outcome.check) text += fmt::format("check {}\n", describe(*outcome.check));
  return text;
}

std::string as_json(const OneConvArguments& arguments, const ConvOutcome& outcome) {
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

Exit run(const OneConvArguments& arguments) {
  const Conv2dOptions options = arguments.options();
  FilePlan files = arguments.files();
  files.reads(arguments.residual);
  files.writes(arguments.output);
  files.require_apart();
  const ConvOutcome outcome = convolve(arguments, options);
  const bool passed = !outcome.check || outcome.check->passed();
  if (passed) {
    report_clamping(save_array(arguments.output, outcome.output, options.layout),
                    outcome.output.size());
  } else {
    fmt::print(stderr, "sporkle: the check failed, so {} was not written\n", arguments.output);
  }
  print_report(arguments.output,
               arguments.run.json ? as_json(arguments, outcome) : as_text(arguments, outcome));
  return passed ? Exit::done : Exit::check_failed;
}

}  // namespace

Action declare_conv(Command& command) {
  const auto arguments = std::make_shared<OneConvArguments>();
  OneConvArguments& a = *arguments;
  a.declare(command, "A .npy batch or single image, or a PNG, JPEG or WebP",
            "A .npy or .png file to write");
  command.option("--residual", a.residual, "An array or image to add before the activation");
  command.never_together("--tune", "--residual");
  a.run.declare(command);
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
