#include <fmt/format.h>

#include <memory>

#include "cli/command.hpp"
#include "cli/descriptions.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

struct ProbeArguments {
  DeviceOptions device;
  PlotOption plot;
  bool json = false;
};

std::string figure(double value) {
  return value > 0 ? fmt::format("{:.1f}", value) : "-";
}

std::string as_json(const Probe& probe) {
  const auto if_any = [](double value) { return value > 0 ? Json(value) : Json(); };
  Json json{{"device", probe.device.id},
            {"device_name", probe.device.name},
            {"driver", probe.device.driver},
            {"peak_gflops", probe.peak_gflops},
            {"idle_gflops", if_any(probe.idle_gflops)},
            {"matrix_gflops", if_any(probe.matrix_gflops)},
            {"cores", probe.cores},
            {"bandwidth_gbs", probe.bandwidth_gbs},
            {"upload_gbs", probe.upload_gbs},
            {"download_gbs", probe.download_gbs},
            {"launch_us", probe.launch_seconds * 1e6},
            {"chained_launch_us", probe.chained_launch_seconds * 1e6},
            {"working_sets", Json::array()},
            {"memories", Json::array()},
            {"verdict", Json::array()}};
  for (const Probe::WorkingSet& set : probe.working_sets) {
    json["working_sets"].push_back({{"bytes", set.bytes}, {"read_gbs", set.read_gbs}});
  }
  for (const Probe::Memory& memory : probe.memories) {
    json["memories"].push_back({{"name", memory.name},
                                {"location", to_string(memory.location)},
                                {"holds_tensors", memory.holds_tensors},
                                {"read_gbs", if_any(memory.read_gbs)}});
  }
  for (const Probe::Finding& finding : probe.verdict) {
    json["verdict"].push_back({{"cause", to_string(finding.cause)}, {"text", finding.text}});
  }
  return format_json(json);
}

Exit run(const ProbeArguments& arguments) {
  arguments.plot.check();
  const Probe result = probe_with_progress(arguments.device.open(), false);
  fmt::print("{}", arguments.json ? as_json(result) : describe(result));
  if (arguments.plot.path) save_roofline(*arguments.plot.path, result);
  return Exit::done;
}

}  // namespace

std::string describe(const Probe& probe) {
  const std::vector<Row> figures{
      {"float32 multiply-add, GFLOP/s", figure(probe.peak_gflops)},
      {"  after 3 s of sparse work", figure(probe.idle_gflops)},
      {"float16 matrix units, GFLOP/s", figure(probe.matrix_gflops)},
      {"cores at work", figure(probe.cores)},
      {"copy, GB/s read plus written", figure(probe.bandwidth_gbs)},
      {"upload, GB/s", figure(probe.upload_gbs)},
      {"download, GB/s", figure(probe.download_gbs)},
      {"launch to result, us", figure(probe.launch_seconds * 1e6)},
      {"a further launch, us", figure(probe.chained_launch_seconds * 1e6)}};
  std::vector<Row> sets{{"working set", "read GB/s"}};
  for (const Probe::WorkingSet& set : probe.working_sets) {
    sets.push_back({set.bytes < (1U << 20U) ? fmt::format("{} KiB", set.bytes >> 10U)
                                            : fmt::format("{} MiB", set.bytes >> 20U),
                    figure(set.read_gbs)});
  }
  std::vector<Row> memories{{"memory (* holds tensors)", "the driver says", "read GB/s"}};
  for (const Probe::Memory& memory : probe.memories) {
    memories.push_back({memory.name + (memory.holds_tensors ? " *" : ""),
                        std::string(to_string(memory.location)), figure(memory.read_gbs)});
  }

  std::string text =
      fmt::format("{}: {} ({})\n\n{}\n{}\n", probe.device.id, probe.device.name,
                  probe.device.driver, format_table(figures, 1), format_table(sets, 0));
  if (!probe.memories.empty()) text += format_table(memories, 2) + '\n';
  text += "Verdict\n";
  for (const Probe::Finding& finding : probe.verdict) text += format_bullet(finding.text);
  return text;
}

Action declare_probe(Command& command) {
  const auto arguments = std::make_shared<ProbeArguments>();
  arguments->device.declare(command);
  arguments->plot.declare(command);
  declare_json(command, arguments->json);
  return [arguments] { return run(*arguments); };
}

}  // namespace sporkle::cli
