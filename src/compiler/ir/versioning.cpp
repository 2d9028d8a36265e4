// A loop over a sparse row takes its bounds from an array, so the host can prove nothing of its
// index. Tested once before the loop, they let it prove a second version of that loop.
#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

Expr with_own_checks(const Expr& expr, Program& program) {
  if (expr->operands.empty()) return expr;
  Node node = *expr;
  for (Expr& operand : node.operands) operand = with_own_checks(operand, program);
  if (const Check* const check = node.check; node.op == Op::checked)
    node.check = &program.add_check(check->kind, check->at, check->subject);
  return std::make_shared<const Node>(std::move(node));
}

// Whether all the offsets that are the index plus a constant will be in bounds. Null if the loop
// has none, or is not a plain innermost one.
Expr stays_in_bounds(const Statement& loop) {
  constexpr std::size_t kMostTests = 16;
  const Expr& index = loop.progression[0];
  bool is_plain = index->type == Type::int32 && same(loop.progression[2], integer(1));
  std::set<const Variable*> assigned;
  for_each_statement(loop.body, [&](const Statement& inner) {
    is_plain &= inner.kind != Statement::Kind::loop && inner.kind != Statement::Kind::barrier;
    if (inner.kind == Statement::Kind::assign) assigned.insert(inner.operands[0]->variable);
  });
  assigned.erase(nullptr);
  if (!is_plain) return nullptr;

  std::vector<Expr> tests;
  const auto require = [&](const Expr& low, const Expr& high) {
    const Expr test = apply(Op::less_or_equal, {low, high});
    if (tests.size() < kMostTests &&
        std::ranges::none_of(tests, [&](const Expr& each) { return same(each, test); }))
      tests.push_back(test);
  };
  for_each_node(loop.body, [&](const Expr& node) {
    if (node->op != Op::checked) return;
    const std::optional<std::int64_t> ahead = constant_difference(unchecked(node), index);
    const Expr& extent = node->operands[1];
    if (!ahead || any_node(extent, [&](const Node& each) {
          return assigned.contains(each.variable) || each.check != nullptr;
        }))
      return;
    require(integer(-*ahead), index);
    require(loop.progression[1], extent - integer(*ahead + 1));
  });
  Expr all;
  for (const Expr& test : tests) all = all ? apply(Op::and_, {all, test}) : test;
  return all;
}

void version_loops_in(Block& block, std::set<const Variable*>& loaded, Program& program) {
  const auto is_loaded = [&](const Expr& expr) {
    return any_node(expr, [&](const Node& node) {
      return node.array != nullptr || loaded.contains(node.variable);
    });
  };
  for (Statement& statement : block) {
    if (statement.kind == Statement::Kind::assign && statement.operands[0]->variable != nullptr &&
        is_loaded(statement.operands[1]))
      loaded.insert(statement.operands[0]->variable);
    version_loops_in(statement.body, loaded, program);
    version_loops_in(statement.otherwise, loaded, program);
    const Expr test = std::ranges::any_of(statement.progression, is_loaded)
                          ? stays_in_bounds(statement)
                          : nullptr;
    if (!test) continue;
    Block proven{statement};
    change_each_statement(proven, [&](Statement& each) {
      for (Expr& operand : each.operands) operand = with_own_checks(operand, program);
    });
    statement = {Statement::Kind::branch, statement.at, {test}, std::move(proven), {statement}};
  }
}

}  // namespace

void version_loops(Program& program) {
  change_each_statement(program.body, [&](Statement& statement) {
    std::set<const Variable*> loaded;
    if (statement.kind == Statement::Kind::concurrent)
      version_loops_in(statement.body, loaded, program);
  });
}

}  // namespace sporkle::compiler::ir
