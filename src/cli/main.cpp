#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <map>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "cli/output.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {

void Command::required(const char* name, std::string& value, const char* help) {
  app_.add_option(name, value, help)->required();
}

void Command::one_of(const char* name, std::string& value, const std::vector<std::string>& choices,
                     const char* help) {
  app_.add_option(name, value, help)->required()->check(CLI::IsMember(choices));
}

void Command::option(const char* name, std::string& value, const char* help) {
  app_.add_option(name, value, help);
}

void Command::option(const char* name, std::optional<std::string>& value, const char* help) {
  app_.add_option(name, value, help);
}

void Command::option(const char* name, std::vector<std::string>& values, const char* help) {
  app_.add_option(name, values, help);
}

void Command::option(const char* name, double& value, const char* help) {
  app_.add_option(name, value, help);
}

void Command::repeatable(const char* name, std::vector<std::string>& values, const char* help) {
  app_.add_option(name, values, help)->allow_extra_args(false);
}

void Command::flag(const char* name, bool& value, const char* help) {
  app_.add_flag(name, value, help);
}

void Command::hide(const char* name) {
  app_.get_option(name)->group("");
}

void Command::never_together(const char* name, const char* other) {
  app_.get_option(name)->excludes(other);
}

namespace {

Exit dispatch(int argc, char** argv) {
  CLI::App app("Convolutions and networks on any CPU or GPU, with no vendor SDK.", "sporkle");
  app.set_version_flag("--version", fmt::format("sporkle {}", version()));
  app.footer(
      "Exit status: 0 done, 1 a check failed, 2 bad input,\n"
      "3 the device or system failed, 130 interrupted.");
  app.require_subcommand(0, 1);

  std::map<const CLI::App*, Action> actions;
  const auto add = [&](const char* name, const char* purpose, Action (*declare)(Command&)) {
    CLI::App* const subcommand = app.add_subcommand(name, purpose);
    Command command(*subcommand);
    actions[subcommand] = declare(command);
  };
  add("devices", "List each backend's devices, or why it has none", declare_devices);
  add("conv", "Convolve an array or an image with weights", declare_conv);
  add("stream", "Convolve a long array or a folder of images, overlapping the stages",
      declare_stream);
  add("run", "Run a network from an ONNX file", declare_run);
  add("inspect", "Describe an ONNX file, and say what Sporkle lacks for it", declare_inspect);
  add("kernel", "Inspect, compile or run a kernel that is written in Fortran", declare_kernel);
  add("bench", "Time convolutions or a network on random data, and check them", declare_bench);
  add("tune", "Measure the fastest way to run each layer, and remember it", declare_tune);
  add("probe", "Measure a device, and say what holds it back", declare_probe);
  add("report", "Try every device, and write a file for a bug report", declare_report);
  add("cache", "Show or clear the cache, or move tuning results", declare_cache);
  add("amd", "Test AMD's direct backend, or decode its packets", declare_amd);
  add("demo", "Time and check ResNet-50's first layer on every device", declare_demo);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Exit::done;
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && argc > 1 && argv[1][0] != '-')
      throw InputError(fmt::format("there is no command '{}' (see --help)", argv[1]));
    std::string_view message = error.what();  // Some versions of CLI11 begin it with our name.
    if (message.starts_with("sporkle: ")) message.remove_prefix(message.find(' ') + 1);
    throw InputError(fmt::format("{} (see --help)", message));
  }
  if (app.get_subcommands().empty()) throw InputError("a command is needed\n\n" + app.help());
  const Exit status = actions.at(app.get_subcommands().front())();
  print_now("");
  return status;
}

}  // namespace
}  // namespace sporkle::cli

int main(int argc, char** argv) {
  // Past the limit on file sizes, a write should fail and be cleaned up, not kill the process.
  sporkle::os::survive_file_size_limit();
  auto status = sporkle::cli::Exit::done;
  const auto failure = sporkle::cli::attempt([&] { status = sporkle::cli::dispatch(argc, argv); });
  return static_cast<int>(failure ? failure->announce() : status);
}
