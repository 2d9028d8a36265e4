// The host's part of a kernel that is one launch, flattened into a list of instructions. Running
// that list is some hundred times quicker than interpreting the program.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "compiler/ir/program.hpp"

namespace sporkle::builtin {

namespace ir = compiler::ir;

/// Each value has a register. The kernel's scalar arguments have the first ones, in their order.
class Formulas {
 public:
  /// The program's host takes no decisions, and its launch uses no scratch array.
  explicit Formulas(const ir::Program& program);

  /// Returns the register that will hold its value at the launch.
  std::size_t add(const ir::Expr& expr);

  void evaluate(std::span<const double> scalars, std::vector<ir::Number>& registers) const;

 private:
  struct Instruction {
    ir::Op op;
    ir::Type type;  ///< Of the first operand.
    ir::Type result_type;
    std::array<std::size_t, 3> operands;
    std::size_t result;
  };

  std::vector<ir::Type> scalar_types_;
  std::map<const ir::Variable*, ir::Expr> pending_;  // Assigned, and not yet needed.
  std::map<const ir::Variable*, std::size_t> variables_;
  std::vector<ir::Number> initial_;  // With the constants.
  std::vector<Instruction> instructions_;
};

}  // namespace sporkle::builtin
