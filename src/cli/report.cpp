// A driver may crash or hang at any call. So each part of a report runs in a process of its own,
// and the one that gathers them loads no driver.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <span>
#include <sstream>

#include "cli/anonymous.hpp"
#include "cli/command.hpp"
#include "cli/descriptions.hpp"
#include "cli/output.hpp"
#include "cli/output_folder.hpp"
#include "cli/progress.hpp"
#include "cli/report_parts.hpp"
#include "os/child.hpp"
#include "os/library.hpp"
#include "os/process.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

constexpr std::array kReportedBackends{"cpu", "vulkan", "opengl", "amd"};
constexpr std::array kDeviceParts{"probe", "algorithms", "networks"};

// A line of the part "devices" that begins so names a device that is worth a report.
constexpr std::string_view kRealDevice = "to try: ";

struct ReportArguments {
  std::string output = "sporkle-report.md";
  std::vector<std::string> devices;
  double timeout = 60;
  std::optional<std::string> part;
};

std::string backend_of(const std::string& device) {
  return device.substr(0, device.find(':'));
}

// No other backend's driver is loaded. Software GPUs tell nothing of the machine, and AMD's rings
// are used only where they are asked for.
Exit list_backend(const std::string& name) {
  ContextOptions options;
  std::istringstream disabled(os::environment("SPORKLE_DISABLE"));
  for (std::string feature; std::getline(disabled >> std::ws, feature, ',');) {
    if (!feature.empty()) options.disable.push_back(feature);
  }
  for (const char* const other : std::span(kReportedBackends).subspan(1)) {
    if (other != name) options.disable.emplace_back(other);
  }
  for (const BackendInfo& backend : Context(options).backends()) {
    if (backend.name != name) continue;
    print_backend(backend);
    for (const DeviceInfo& device : backend.devices) {
      if (device.unusable_reason.empty() && device.kind != DeviceKind::software && name != "amd")
        fmt::print("{}{}\n", kRealDevice, device.id);
    }
  }
  return Exit::done;
}

Exit run_part(const std::string& part, const std::vector<std::string>& devices) {
  if (part != "devices" && std::ranges::count(kDeviceParts, part) == 0)
    throw InputError(
        fmt::format("--part must be devices, {}; got '{}'", fmt::join(kDeviceParts, ", "), part));
  if (devices.size() != 1) throw InputError("--part needs one --device");
  if (part == "devices") return list_backend(backend_of(devices.front()));
  const Device device = Context().device(devices.front());
  if (part == "algorithms") return report_algorithms(device);
  if (part == "networks") return report_networks(device);
  print_now(describe(probe_with_progress(device, false)));
  return Exit::done;
}

/// Gathers the parts, and saves the file after each, so that it is there whatever happens next.
class Reporter {
 public:
  explicit Reporter(const ReportArguments& arguments) : arguments_(arguments) {}

  Exit run() {
    body_ = "## Devices\n";
    for (const char* const backend : kReportedBackends) add_part("devices", backend);
    for (const std::string& device : arguments_.devices.empty() ? found_ : arguments_.devices) {
      body_ += fmt::format("\n## {}\n", anonymous(device));
      for (const char* const part : kDeviceParts) {
        body_ += fmt::format("\n### The {}\n", part);
        add_part(part, device);
      }
    }
    save(problems_.empty() ? "Every part ran, and every check passed.\n" : problems_);
    print_report(arguments_.output,
                 fmt::format("{}Wrote {}. Read it, and paste it into your bug report.\n", problems_,
                             arguments_.output));
    return status_;
  }

 private:
  void add_part(const std::string& part, const std::string& device) {
    constexpr std::size_t kMostOutputBytes = 12000;
    const std::string title = anonymous(fmt::format("{}, the {}", device, part));
    save(fmt::format("{}- **{}:** the report ended here\n", problems_, title));
    const Progress progress(title);
    const os::Ending ending =
        os::run_own_program({"report", "--part", part, "--device", device},
                            std::chrono::duration<double>(arguments_.timeout), kMostOutputBytes);
    std::string text;
    std::istringstream lines(ending.output);
    for (std::string line; std::getline(lines, line);) {
      if (part == "devices" && line.starts_with(kRealDevice)) {
        found_.push_back(line.substr(kRealDevice.size()));
      } else {
        text += line + '\n';
      }
    }
    // Nothing may end the block early, or act on a terminal.
    std::erase_if(text, [](unsigned char letter) {
      return letter == '`' || (letter < ' ' && letter != '\n');
    });
    body_ += fmt::format("\n```\n{}```\n", anonymous(text));
    if (const std::string problem = judge(ending); !problem.empty()) {
      problems_ += fmt::format("- **{}:** {}\n", title, problem);
      body_ += fmt::format("\nThis part {}.\n", problem);
    }
  }

  std::string judge(const os::Ending& ending) {
    const bool has_warned = ending.output.find("sporkle: warning") != std::string::npos;
    if (ending.status == 0) return has_warned ? "gave a warning" : "";
    const auto ended_with = [&](Exit status) { return ending.status == static_cast<int>(status); };
    Exit status = Exit::device_failed;
    for (const Exit milder : {Exit::check_failed, Exit::bad_input})
      status = ended_with(milder) ? milder : status;
    status_ = std::max(status_, status);
    if (ending.status) return status == Exit::check_failed ? "gave a wrong result" : "failed";
    if (!ending.signal.empty()) return fmt::format("crashed ({})", ending.signal);
    return fmt::format("got no further in {} s, and was stopped", arguments_.timeout);
  }

  void save(const std::string& summary) const {
    const std::string disabled = anonymous(os::environment("SPORKLE_DISABLE"));
    save_bytes(arguments_.output,
               fmt::format("# Sporkle report\n\nVersion {}, on {}{}{}.\n\n{}\n{}", version(),
                           os::binary_interface(), disabled.empty() ? "" : ", without ", disabled,
                           summary, body_));
  }

  const ReportArguments& arguments_;
  std::vector<std::string> found_;
  std::string problems_;
  std::string body_;
  Exit status_ = Exit::done;
};

Exit report(const ReportArguments& arguments) {
  if (arguments.part) return run_part(*arguments.part, arguments.devices);
  if (!std::isfinite(arguments.timeout) || arguments.timeout <= 0)
    throw InputError(
        fmt::format("--timeout must be a positive number of seconds; got {}", arguments.timeout));
  for (const std::string& device : arguments.devices) {
    if (std::ranges::count(kReportedBackends, backend_of(device)) == 0)
      throw InputError(
          fmt::format("--device must be cpu, vulkan[:N], opengl[:N] or amd[:N]; got '{}'", device));
  }
  std::error_code absent;
  const auto existing = std::filesystem::status(arguments.output, absent);
  if (std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing))
    throw InputError(
        fmt::format("{}: a report is saved again after each part, and so needs a plain file",
                    arguments.output));
  FilePlan files;
  files.writes(arguments.output);
  files.require_writable();
  return Reporter(arguments).run();
}

}  // namespace

Action declare_report(Command& command) {
  const auto arguments = std::make_shared<ReportArguments>();
  command.option("-o,--output", arguments->output,
                 "The Markdown file to write (sporkle-report.md)");
  command.repeatable("--device", arguments->devices,
                     "Try this device; by default, the CPU and every real GPU");
  command.option("--timeout", arguments->timeout,
                 "Stop a part that prints nothing for so many seconds (60)");
  command.option("--part", arguments->part,
                 "Only print one part for one device: devices, probe, algorithms or networks");
  return [arguments] { return report(*arguments); };
}

}  // namespace sporkle::cli
