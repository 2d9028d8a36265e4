// A subcommand declares its options, and returns the function that runs it.
#pragma once

#include <cstdint>
#include <functional>

namespace CLI {
class App;
}  // namespace CLI

namespace sporkle::cli {

enum class Exit : std::uint8_t {
  done = 0,
  check_failed = 1,
  bad_input = 2,
  device_failed = 3,
  interrupted = 130
};

using Action = std::function<Exit()>;

Action declare_devices(CLI::App& command);
Action declare_conv(CLI::App& command);
Action declare_bench(CLI::App& command);
Action declare_tune(CLI::App& command);
Action declare_cache(CLI::App& command);
Action declare_demo(CLI::App& command);

}  // namespace sporkle::cli
