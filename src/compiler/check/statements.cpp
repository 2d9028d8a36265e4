#include <algorithm>
#include <ranges>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {

void Checker::within(const Construct& construct, const Builder::Body& body) {
  constructs_.push_back(construct);
  build_.block(construct.cycle != 0 ? construct.cycle : construct.exit, body);
  constructs_.pop_back();
}

ir::Expr Checker::selects(const Expression& test, const Expr& selector) {
  const auto bound_of = [&](const Expression& bound) {
    const Expr value = scalar_of(bound, "a case's value");
    if (!value->is_constant() || ir::is_real(value->type))
      refuse(bound.at, "a case's value must be a constant integer or logical");
    require_assignable(value->type, selector->type, bound.at);
    return ir::convert(value, selector->type);
  };
  if (test.kind != Expression::Kind::range)
    return ir::apply(ir::Op::equal, {selector, bound_of(test)});
  if (selector->type == ir::Type::logical || !test.operands[2].is_absent())
    refuse(test.at, "a case's range is FIRST:LAST, of integers");
  Expr holds = ir::logical(true);
  if (!test.operands[0].is_absent())
    holds = ir::apply(ir::Op::less_or_equal, {bound_of(test.operands[0]), selector});
  if (test.operands[1].is_absent()) return holds;
  return ir::apply(ir::Op::and_, {holds, ir::apply(ir::Op::less_or_equal,
                                                   {selector, bound_of(test.operands[1])})});
}

// Without a selector, the tests are conditions.
void Checker::check_branches(std::span<const syntax::Branch> branches, const Expr& selector) {
  if (branches.empty()) return;
  Expr taken = ir::logical(branches.front().tests.empty());
  for (const Expression& test : branches.front().tests)
    taken =
        ir::apply(ir::Op::or_, {taken, selector ? selects(test, selector) : condition_of(test)});
  build_.branch(
      taken, [&] { check_body(branches.front().body); },
      [&] { check_branches(branches.subspan(1), selector); });
}

void Checker::check_jump(const syntax::Statement& jump) {
  using enum syntax::Statement::Kind;
  for (const Construct& construct : std::views::reverse(constructs_)) {
    const bool is_named = jump.label.empty() ? construct.cycle != 0 : construct.name == jump.label;
    const bool is_target = jump.kind == return_ ? &construct == &constructs_.front() : is_named;
    if (construct.is_concurrent && (!is_target || jump.kind != cycle))
      refuse(jump.at, "nothing may leave a concurrent loop early");
    if (!is_target) continue;
    if (jump.kind == cycle && construct.cycle == 0)
      refuse(jump.at, "'{}' is not a loop", jump.label);
    build_.exit(jump.kind == cycle ? construct.cycle : construct.exit, jump.at);
    return;
  }
  refuse(jump.at, "this is not inside {}",
         jump.label.empty() ? "a loop" : fmt::format("a construct named '{}'", jump.label));
}

void Checker::check_statement(const syntax::Statement& statement) {
  using enum syntax::Statement::Kind;
  build_.spend(1, statement.at);
  switch (statement.kind) {
    case assignment: {
      const Value value = value_of(statement.operands[1]);
      assign(variable_of(statement.operands[0]), value, statement.at);
      break;
    }
    case syntax::Statement::Kind::call:
      call_subroutine(statement.operands[0]);
      break;
    case if_:
    case select: {
      const Expr selector = statement.kind == select
                                ? build_.freeze(scalar_of(statement.operands[0], "a selector"))
                                : nullptr;
      if (selector && ir::is_real(selector->type))
        refuse(statement.operands[0].at, "a selector must be an integer or a logical");
      within({statement.label, build_.new_label()},
             [&] { check_branches(statement.branches, selector); });
      break;
    }
    case block: {
      const Inside inside(*this, scope_);
      for (const syntax::Use& use : statement.specification.uses) import_names(use);
      declare_locals(statement.specification);
      within({statement.label, build_.new_label()}, [&] { check_body(statement.body); });
      break;
    }
    case do_:
      check_do(statement);
      break;
    case do_while:
      check_while(statement);
      break;
    case concurrent:
      check_concurrent(statement);
      break;
    default:
      check_jump(statement);
  }
}

void Checker::check_body(const syntax::Body& body) {
  for (const syntax::Statement& statement : body) check_statement(statement);
}

}  // namespace sporkle::compiler
