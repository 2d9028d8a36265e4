// Runs the host's part of an outlined program. It touches no array, and so needs no compiler.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {

/// The host's scalars.
class Scalars {
 public:
  explicit Scalars(const Program& program) : values_(program.variables.size()) {}

  void set(const Variable& variable, Number value) { values_[variable.id] = value; }
  /// Whether it stands for an argument that was left out, and nothing has settled it yet.
  [[nodiscard]] bool is_missing(const Variable* variable) const {
    return variable != nullptr && !variable->argument.empty() && !values_[variable->id];
  }

  /// These throw Diagnostic for what is missing.
  [[nodiscard]] Number get(const Variable& variable, Location at) const;
  [[nodiscard]] Number evaluate(const Expr& expr) const;

 private:
  std::vector<std::optional<Number>> values_;
};

/// What the host's statements ask of a device.
class Executor {
 public:
  virtual ~Executor() = default;

  /// There is at least one iteration.
  virtual void launch(const Launch& launch, std::int64_t iterations) = 0;
  /// After all the launches so far.
  virtual Number fetch(const Variable& resident, Location at) = 0;
  /// The contents need not be kept.
  virtual void reserve(const Array& scratch, std::int64_t elements) = 0;
};

/// The most elements in an array, and iterations in a loop: devices count in 32 bits.
constexpr std::int64_t kMostElements = INT32_MAX;

void interpret(const Program& program, Scalars& scalars, Executor& executor);

/// Says why the check failed.
[[noreturn]] void refuse_for(const Check& check, std::int64_t offset, std::int64_t extent,
                             std::int64_t lower_bound);

}  // namespace sporkle::compiler::ir
