// A subcommand declares its options, and returns the function that runs it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace sporkle::cli {

/// Of several, the greatest counts.
enum class Exit : std::uint8_t {
  done = 0,
  check_failed = 1,
  bad_input = 2,
  device_failed = 3,
  interrupted = 130
};

using Action = std::function<Exit()>;

/// The little that subcommands need of CLI11, which is slow to compile and so stays in main.cpp.
/// A name without dashes is a positional argument.
class Command {
 public:
  explicit Command(CLI::App& app) : app_(app) {}

  void required(const char* name, std::string& value, const char* help);
  void one_of(const char* name, std::string& value, const std::vector<std::string>& choices,
              const char* help);
  void option(const char* name, std::string& value, const char* help);
  void option(const char* name, std::optional<std::string>& value, const char* help);
  void option(const char* name, std::vector<std::string>& values, const char* help);
  void option(const char* name, double& value, const char* help);
  /// One value each time that it is given.
  void repeatable(const char* name, std::vector<std::string>& values, const char* help);
  void flag(const char* name, bool& value, const char* help);
  /// Leaves an option out of --help.
  void hide(const char* name);
  void never_together(const char* name, const char* other);

 private:
  CLI::App& app_;
};

Action declare_devices(Command& command);
Action declare_conv(Command& command);
Action declare_stream(Command& command);
Action declare_run(Command& command);
Action declare_inspect(Command& command);
Action declare_bench(Command& command);
Action declare_tune(Command& command);
Action declare_probe(Command& command);
Action declare_report(Command& command);
Action declare_cache(Command& command);
Action declare_kernel(Command& command);
Action declare_amd(Command& command);
Action declare_demo(Command& command);

}  // namespace sporkle::cli
