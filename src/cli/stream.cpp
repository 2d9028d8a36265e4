#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>

#include "cli/command.hpp"
#include "cli/conv_inputs.hpp"
#include "cli/explanation.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/stream_files.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct StreamArguments : ConvArguments {
  std::optional<std::string> depth;
  std::optional<std::string> batch;
  std::optional<std::string> format;
  std::optional<std::string> trace;
};

struct StreamOutcome {
  std::string output;
  Exit status = Exit::done;
  Json failures = Json::array();
  std::int64_t reached = 0;  ///< The images up to the last that was written, bad ones too.
  std::int64_t images = 0;
  std::int64_t batches = 0;
  double seconds = 0;
  std::optional<Check> worst_check{};
  std::vector<StreamShare> shares{};
};

struct CheckFailed {};

std::optional<std::int64_t> parse_count(const char* option, const std::optional<std::string>& text,
                                        std::int64_t most) {
  if (!text) return std::nullopt;
  const std::int64_t count = parse_integer(option, *text);
  if (count < 1 || count > most)
    throw InputError(fmt::format("{} must be from 1 to {}; got {}", option, most, count));
  return count;
}

void pump(const Stream& stream, Source& source, Sink& sink, const Conv2d* checker,
          StreamOutcome& outcome) {
  const os::CatchInterrupt interrupt("finishing the batches under way");
  ProgressBar bar("streaming");
  const auto produce = [&] {
    if (source.is_at_end() || os::CatchInterrupt::was_caught()) return false;
    source.advance(stream);
    return true;
  };
  const auto consume = [&](const Stream::Result& result) {
    if (checker != nullptr) {
      const Check check = checker->check(result.output(), result.input());
      if (!outcome.worst_check || !check.passed() || check.error > outcome.worst_check->error)
        outcome.worst_check = check;
      if (!check.passed()) throw CheckFailed();
    }
    if (!sink.write(result)) return;
    ++outcome.batches;
    outcome.images += result.output().shape().front();
    outcome.reached = source.place_of(result) + result.output().shape().front();
    bar.show(static_cast<double>(outcome.reached) / static_cast<double>(source.images));
  };
  stream.run(produce, consume);
  if (!source.is_at_end())
    throw Interrupted(fmt::format("interrupted before batch {}", outcome.batches));
  if (outcome.images == 0 && source.images > 0) throw InputError("no image gave a result");
}

void salvage(Sink& sink, const StreamOutcome& outcome) try {
  if (const auto place = sink.salvage()) {
    fmt::print(stderr, "sporkle: the outputs of the first {} images are in {}\n", outcome.reached,
               *place);
  }
} catch (const Error& error) {
  fmt::print(stderr, "sporkle: the outputs so far cannot be kept: {}\n", error.what());
}

StreamOutcome convolve(const StreamArguments& arguments) {
  const Conv2dOptions options = arguments.options();
  const auto depth = static_cast<int>(parse_count("--depth", arguments.depth, 64).value_or(0));
  check_trace_name(arguments.trace);
  const Array weights = arguments.load_weights();
  const std::optional<Array> bias = arguments.load_bias();
  const auto source = open_source(arguments.input, parse_count("--batch", arguments.batch, 1 << 30),
                                  weights, options);
  const Shape first_output = conv2d_output_shape(source->first_shape, weights.shape(), options);

  const std::vector<Device> devices = arguments.run.device.open_all(arguments.run.device.context());
  const Conv2d conv(devices.front(), weights, bias, options);
  const Stream stream =
      conv.stream({.devices = devices, .depth = depth, .trace = arguments.trace.value_or("")});
  FilePlan files = arguments.files();
  files.writes(arguments.trace);
  const auto sink = open_sink(arguments.output, arguments.format, *source, first_output,
                              options.layout, std::move(files));
  if (arguments.tune) {
    with_tuning_progress(TuneOptions().seconds, [&](const TuneOptions& tuning) {
      for (const Device& device : devices) {
        Conv2d(device, weights, bias, options).tune(source->first_shape, source->dtype, tuning);
      }
    });
  }

  StreamOutcome outcome{.output = arguments.output};
  bool is_complete = false;
  const auto start = std::chrono::steady_clock::now();
  try {
    pump(stream, *source, *sink, arguments.check ? &conv : nullptr, outcome);
    outcome.output = sink->commit();
    is_complete = true;
    stream.finish_trace();
  } catch (const CheckFailed&) {
    fmt::print(stderr, "sporkle: batch {} failed its check, so it and the rest were not written\n",
               outcome.batches);
    salvage(*sink, outcome);
    outcome.status = Exit::check_failed;
  } catch (...) {
    if (!is_complete) salvage(*sink, outcome);
    throw;
  }
  outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  outcome.shares = stream.shares();
  if (source->feed) {
    outcome.status = std::max(outcome.status, source->feed->status());
    outcome.failures = source->feed->failures();
  }
  return outcome;
}

std::string as_text(const StreamArguments& arguments, const StreamOutcome& outcome) {
  std::string text = fmt::format("{}: {} image{} in {:.2f} s\n", outcome.output, outcome.images,
                                 outcome.images == 1 ? "" : "s", outcome.seconds);
  std::vector<Row> rows{{"device", "algorithm", "batches", "slots"}};
  for (const StreamShare& share : outcome.shares) {
    const Explanation& how = share.explanation;
    rows.push_back({how.device, how.choice.algorithm, std::to_string(share.batches),
                    std::to_string(share.slots)});
    if (arguments.explain) text += fmt::format("\non {}:\n{}\n", how.device, describe(how));
  }
  if (!outcome.shares.empty()) text += format_table(rows, 2);
  if (outcome.worst_check) text += fmt::format("check {}\n", describe(*outcome.worst_check));
  return text;
}

std::string as_json(const StreamArguments& arguments, const StreamOutcome& outcome) {
  Json json{{"output", outcome.output},     {"images", outcome.images},
            {"batches", outcome.batches},   {"seconds", outcome.seconds},
            {"failures", outcome.failures}, {"shares", Json::array()}};
  for (const StreamShare& share : outcome.shares) {
    const Explanation& how = share.explanation;
    const Json entry{{"device", how.device},
                     {"algorithm", how.choice.algorithm},
                     {"configuration", how.choice.configuration},
                     {"batches", share.batches},
                     {"slots", share.slots}};
    json["shares"].push_back(arguments.explain ? with_explanation(entry, how) : entry);
  }
  return format_json(outcome.worst_check ? with_check(json, *outcome.worst_check) : json);
}

Exit run(const StreamArguments& arguments) {
  const StreamOutcome outcome = convolve(arguments);
  print_report(arguments.output,
               arguments.run.json ? as_json(arguments, outcome) : as_text(arguments, outcome));
  return outcome.status;
}

}  // namespace

Action declare_stream(Command& command) {
  const auto arguments = std::make_shared<StreamArguments>();
  StreamArguments& a = *arguments;
  a.declare(command, "A .npy array with its images along the first axis, or a folder of images",
            "A .npy file or, for a folder of images, a folder");
  command.option("--batch", a.batch,
                 "A .npy file's images per batch; by default about 8 MiB of them");
  command.option("--depth", a.depth,
                 "Slots on each device; by default as many as measurement calls for");
  command.option("--format", a.format,
                 "For a folder of outputs: png (the default, up to four channels), jpg or npy");
  command.option("--trace", a.trace,
                 "A .json file for the times of every stage, which Perfetto opens");
  a.run.declare(
      command,
      "auto (the default), cpu, vulkan[:N], opengl[:N] or amd[:N], or several between commas");
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
