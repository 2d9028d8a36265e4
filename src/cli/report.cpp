// A driver may crash or hang at any call. So each part of a report runs in a process of its own,
// and the one that gathers them loads no driver.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <memory>
#include <mutex>
#include <span>
#include <sstream>
#include <thread>

#include "cli/anonymous.hpp"
#include "cli/command.hpp"
#include "cli/descriptions.hpp"
#include "cli/failure.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/output_folder.hpp"
#include "cli/progress.hpp"
#include "cli/report_parts.hpp"
#include "os/child.hpp"
#include "os/library.hpp"
#include "os/process.hpp"
#include "os/signals.hpp"
#include "sporkle/diagnostics.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

constexpr std::array kReportedBackends{"cpu", "vulkan", "opengl", "amd"};
constexpr std::array kDeviceParts{"limits", "probe", "algorithms", "networks"};

// A line of the part "devices" that begins so names a device that is worth a report.
constexpr std::string_view kRealDevice = "to try: ";

struct ReportArguments {
  std::optional<std::string> output;
  std::vector<std::string> devices;
  double timeout = 60;
  bool json = false;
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

// One network may take minutes on a slow device, which must not pass for a hang.
void show_signs_of_life(const std::stop_token& stop, const Device& device) {
  constexpr std::chrono::milliseconds kInterval(100);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  std::uint64_t seen = 0;
  // The part itself tells of a device that is lost.
  static_cast<void>(attempt([&] {
    while (!sleeper.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
      const std::uint64_t done = work_done(device);
      if (std::exchange(seen, done) != done) static_cast<void>(std::fputc(os::kSignOfLife, stderr));
    }
  }));
}

Exit run_part(const std::string& part, const std::vector<std::string>& devices) {
  if (part != "devices" && std::ranges::count(kDeviceParts, part) == 0)
    throw InputError(
        fmt::format("--part must be devices, {}; got '{}'", fmt::join(kDeviceParts, ", "), part));
  if (devices.size() != 1) throw InputError("--part needs one --device");
  if (part == "devices") return list_backend(backend_of(devices.front()));
  const Device device = Context().device(devices.front());
  const std::jthread watcher(show_signs_of_life, device);
  if (part == "algorithms") return report_algorithms(device);
  if (part == "networks") return report_networks(device);
  print_now(part == "limits" ? describe_limits(device)
                             : describe(probe_with_progress(device, false)));
  return Exit::done;
}

os::Ending run_apart(const std::string& part, const std::string& device, double timeout) {
  constexpr std::size_t kMostOutputBytes = 12000;
  const Progress progress(fmt::format("{}, the {}", device, part));
  return os::run_own_program({"report", "--part", part, "--device", device},
                             std::chrono::duration<double>(timeout), kMostOutputBytes);
}

// A device that the machine does not have is bad input. Any other failure belongs in the report.
void require_present(const std::string& device, double timeout) {
  constexpr std::string_view kPrefix = "sporkle: ";
  const os::Ending ending = run_apart("limits", device, timeout);
  const std::size_t start = ending.output.rfind(kPrefix);
  if (ending.status != static_cast<int>(Exit::bad_input) || start == std::string::npos) return;
  std::string cause = ending.output.substr(start + kPrefix.size());
  if (cause.ends_with('\n')) cause.pop_back();
  throw InputError(cause);
}

/// Gathers the parts. It saves a partial file after each, which is there whatever happens next, and
/// only a whole report gets the output's name.
class Reporter {
 public:
  Reporter(const ReportArguments& arguments, std::filesystem::path output)
      : arguments_(arguments), output_(std::move(output)) {
    std::filesystem::path place = behind_links(output_);
    partial_ = unused_name(place.replace_extension(".partial" + place.extension().string()));
  }

  Exit run() {
    const os::CatchInterrupt interrupt("stopping");
    body_ = "## Devices\n";
    for (const char* const backend : kReportedBackends) add_part("devices", backend);
    const std::vector<std::string>& devices =
        arguments_.devices.empty() ? found_ : arguments_.devices;
    for (const std::string& device : devices) {
      body_ += fmt::format("\n## {}\n", anonymous(device));
      for (const char* const part : kDeviceParts) {
        body_ += fmt::format("\n### The {}\n", part);
        add_part(part, device);
      }
    }
    const bool has_gpu = std::ranges::any_of(
        devices, [](const std::string& device) { return backend_of(device) != "cpu"; });
    std::string summary = has_gpu ? "" : "No GPU was tried.\n\n";
    summary += problems_.empty()
                   ? fmt::format("Every check passed on {}.\n", fmt::join(devices, ", "))
                   : listed_problems();
    save(output_, summary);
    std::error_code gone;
    std::filesystem::remove(partial_, gone);
    print_report(
        output_,
        arguments_.json
            ? format_json(
                  {{"output", output_.string()}, {"devices", devices}, {"problems", problems_}})
            : fmt::format("{}Wrote {}. Read it, and paste it into your bug report.\n", summary,
                          output_.string()));
    return status_;
  }

 private:
  void add_part(const std::string& part, const std::string& device) {
    const std::string title = anonymous(fmt::format("{}, the {}", device, part));
    save(partial_, fmt::format("{}- {}: the report ended here\n", listed_problems(), title));
    const os::Ending ending = run_apart(part, device, arguments_.timeout);
    if (os::CatchInterrupt::was_caught())
      throw Interrupted(
          fmt::format("interrupted; the finished parts are in {}", partial_.string()));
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
      problems_.push_back(fmt::format("{}: {}", title, problem));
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
    return fmt::format("got no further in {} s, and was stopped (--timeout allows longer)",
                       arguments_.timeout);
  }

  [[nodiscard]] std::string listed_problems() const {
    std::string list;
    for (const std::string& problem : problems_) list += fmt::format("- {}\n", problem);
    return list;
  }

  // A host is often named after its distribution, whose name therefore stays as it is.
  void save(const std::filesystem::path& path, const std::string& summary) const {
    const std::string disabled = anonymous(os::environment("SPORKLE_DISABLE"));
    save_bytes(path,
               fmt::format("# Sporkle report\n\nVersion {}, on {}, Linux {}, {}{}{}.\n\n{}\n{}",
                           version(), os::distribution_name(), anonymous(os::kernel_release()),
                           os::binary_interface(), disabled.empty() ? "" : ", without ", disabled,
                           summary, body_));
  }

  const ReportArguments& arguments_;
  std::filesystem::path output_;
  std::filesystem::path partial_;
  std::vector<std::string> found_;
  std::vector<std::string> problems_;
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
  const std::string output = arguments.output.value_or(unused_name("sporkle-report.md"));
  std::error_code absent;
  const auto existing = std::filesystem::status(output, absent);
  if (std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing))
    throw InputError(
        fmt::format("{}: a report needs a plain file, beside which it saves its parts", output));
  FilePlan files;
  files.writes(output);
  files.require_writable();
  for (const std::string& device : arguments.devices) require_present(device, arguments.timeout);
  return Reporter(arguments, output).run();
}

}  // namespace

Action declare_report(Command& command) {
  const auto arguments = std::make_shared<ReportArguments>();
  command.option("-o,--output", arguments->output,
                 "The Markdown file to write (sporkle-report.md, numbered if that is taken)");
  command.repeatable("--device", arguments->devices,
                     "Try this device; by default, the CPU and every real GPU");
  command.option("--timeout", arguments->timeout,
                 "Stop a part that gets no further for so many seconds (60)");
  declare_json(command, arguments->json);
  command.option("--part", arguments->part, "What one of the report's own processes does");
  command.hide("--part");
  command.never_together("--part", "--output");
  return [arguments] { return report(*arguments); };
}

}  // namespace sporkle::cli
