// What the host can tell of one run of a launch, from its integers and with no array's contents.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "compiler/ir/footprint.hpp"
#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {

struct Proof {
  /// Elements of a buffer that are certain to be assigned, unless a check fails.
  struct Assigned {
    const Array* array;
    Box whole;
    Box part;
  };

  bool is_abandoned = false;          ///< The launch is too large, so any check may fail.
  std::set<const Check*> unproven{};  ///< The other checks cannot fail.
  std::set<const Array*> exposed{};   ///< What they held before the launch may be read.
  std::vector<Assigned> assigned{};
};

/// `inputs` has a value for each of the launch's. Those of reals are not used. Throws Diagnostic
/// if it finds that one iteration of a checked loop reads what another writes.
Proof prove(const Program& program, const Launch& launch, std::span<const std::int64_t> inputs);

}  // namespace sporkle::compiler::ir
