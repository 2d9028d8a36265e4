#include <algorithm>
#include <set>
#include <span>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

Expr with_checks(const Expr& expr, Program& program) {
  if (expr->operands.empty()) return expr;
  Node node = *expr;
  for (std::size_t axis = 0; Expr& operand : node.operands) {
    operand = with_checks(operand, program);
    if (node.op != Op::load) continue;
    operand = checked(
        program.add_check(Check::Kind::subscript, node.at, subscript_name(axis, node.array->name)),
        operand, node.array->extents[axis], node.array->lower_bounds[axis]);
    ++axis;
  }
  return std::make_shared<const Node>(std::move(node));
}

// Finds the variables that may be read before anything is assigned to them.
class Unassigned {
 public:
  std::set<std::size_t> found;    // By id.
  std::set<std::size_t> lasting;  // Assigned outside the concurrent loops.

  /// Returns what the block is certain to assign, unless it is left early.
  std::set<const Variable*> follow(const Block& block, bool is_in_thread) {
    std::set<const Variable*> own;
    const auto define = [&](const Variable* variable) {
      if (assigned_.insert(variable).second) own.insert(variable);
    };
    for (const Statement& statement : block) {
      const Variable* const target =
          statement.kind == Statement::Kind::assign ? statement.operands[0]->variable : nullptr;
      for (const Expr& operand : std::span(statement.operands).subspan(target != nullptr ? 1 : 0))
        note_reading(operand);
      define(target);
      if (target != nullptr && !is_in_thread) lasting.insert(target->id);
      const std::set<const Variable*> taken =
          follow(statement.body, is_in_thread || statement.kind == Statement::Kind::concurrent);
      for (const Variable* const variable : follow(statement.otherwise, is_in_thread)) {
        if (taken.contains(variable)) define(variable);
      }
      for (const Reduction& reduction : statement.reductions) define(reduction.result);
    }
    for (const Variable* const variable : own) assigned_.erase(variable);
    return own;
  }

 private:
  void note_reading(const Expr& expr) {
    for_each_node(expr, [this](const Expr& node) {
      if (node->variable != nullptr && !assigned_.contains(node->variable))
        found.insert(node->variable->id);
    });
  }

  std::set<const Variable*> assigned_;
};

}  // namespace

void add_checks(Program& program) {
  change_each_statement(program.body, [&](Statement& statement) {
    if (statement.kind == Statement::Kind::concurrent) add_claims(statement, program);
    for (Expr& operand : statement.operands) operand = with_checks(operand, program);
  });
}

void zero_unassigned_scalars(Program& program) {
  Unassigned unassigned;
  unassigned.follow(program.body, false);
  Block zeros;
  for (const std::size_t id : unassigned.found) {
    const Variable& variable = program.variables[id];
    program.unassigned.insert(&variable);
    if (unassigned.lasting.contains(id))
      zeros.push_back(
          {Statement::Kind::assign, program.at, {read(variable), constant(variable.type, {})}});
  }
  program.body.insert(program.body.begin(), zeros.begin(), zeros.end());
}

}  // namespace sporkle::compiler::ir
