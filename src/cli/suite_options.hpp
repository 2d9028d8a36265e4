// The options of the subcommands that work through a suite.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "sporkle/bench.hpp"

namespace sporkle::cli {

BenchLayer first_layer_of_resnet50();

struct SuiteOptions {
  std::optional<std::string> suite;
  std::optional<std::string> batch;
  std::string dtype = "float32";
  RunOptions run;

  void declare(Command& command);
  [[nodiscard]] std::vector<BenchLayer> layers() const;
};

}  // namespace sporkle::cli
