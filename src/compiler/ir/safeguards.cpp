#include <algorithm>
#include <set>
#include <span>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

// The buffers that a block reads. Storing to one, or adding to it atomically, is not reading it.
std::set<const Array*> buffers_read_by(const Block& block) {
  std::set<const Array*> buffers;
  const auto note = [&](const Expr& node) {
    if (node->array != nullptr && node->array->is_buffer()) buffers.insert(node->array);
  };
  for_each_statement(block, [&](const Statement& statement) {
    std::vector<Expr> values = statement.operands;
    if (statement.kind <= Statement::Kind::atomic_add) {
      values = statement.operands[0]->operands;
      values.push_back(statement.operands[1]);
    }
    for (const Expr& value : values) for_each_node(value, note);
  });
  return buffers;
}

// Iterations may all store one value in an element, since their order then makes no difference.
void check_updates(Statement& loop, Program& program) {
  const std::set<const Array*> read = buffers_read_by(loop.body);
  std::set<const Variable*> varying(loop.counters.begin(), loop.counters.end());
  varying.insert(program.thread);
  bool has_barriers = false;
  for_each_statement(loop.body, [&](const Statement& statement) {
    has_barriers |= statement.kind == Statement::Kind::barrier;
    if (statement.kind == Statement::Kind::assign) varying.insert(statement.operands[0]->variable);
  });
  if (has_barriers) return;  // Threads may then take turns at an element.
  varying.erase(nullptr);
  change_each_statement(loop.body, [&](Statement& statement) {
    if (statement.kind != Statement::Kind::assign) return;
    const Node& target = *statement.operands[0];
    if (read.contains(target.array) && any_node(statement.operands[1], [&](const Node& node) {
          return node.array != nullptr || varying.contains(node.variable);
        }))
      statement.check = &program.add_check(Check::Kind::update, target.at, target.array->name);
  });
}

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
    if (statement.kind == Statement::Kind::concurrent) check_updates(statement, program);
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
