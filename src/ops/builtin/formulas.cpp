#include "ops/builtin/formulas.hpp"

#include "compiler/ir/arithmetic.hpp"
#include "core/error.hpp"

namespace sporkle::builtin {

Formulas::Formulas(const ir::Program& program) {
  using Kind = ir::Statement::Kind;
  for (const ir::Argument& argument : program.arguments) {
    if (argument.scalar == nullptr) continue;
    variables_[argument.scalar] = scalar_types_.size();
    scalar_types_.push_back(argument.type);
  }
  initial_.resize(scalar_types_.size());
  for (const ir::Statement& statement : program.body) {
    if (statement.kind == Kind::launch || statement.kind == Kind::reserve) continue;
    ensure(statement.kind == Kind::assign || statement.kind == Kind::match,
           "a built-in kernel's host takes no decisions");
    const ir::Variable* const target = statement.operands[0]->variable;
    const bool is_new = pending_.try_emplace(target, statement.operands[1]).second;
    ensure(is_new || statement.kind == Kind::match, "a built-in kernel's host assigns once");
  }
}

std::size_t Formulas::add(const ir::Expr& expr) {
  if (expr->op == ir::Op::checked) return add(expr->operands[0]);
  if (expr->op == ir::Op::variable) {
    const ir::Variable* const variable = expr->variable;
    if (!variables_.contains(variable)) variables_.emplace(variable, add(pending_.at(variable)));
    return variables_.at(variable);
  }
  if (!expr->is_constant()) {
    Instruction instruction{expr->op, expr->operands.front()->type, expr->type, {}, 0};
    for (std::size_t index = 0; const ir::Expr& operand : expr->operands)
      instruction.operands.at(index++) = add(operand);
    if (expr->operands.size() == 1) instruction.operands[1] = instruction.operands[0];
    instruction.result = initial_.size();
    instructions_.push_back(instruction);
  }
  initial_.push_back(expr->value);
  return initial_.size() - 1;
}

void Formulas::evaluate(std::span<const double> scalars, std::vector<ir::Number>& registers) const {
  ensure(scalars.size() == scalar_types_.size(), "a built-in kernel is given all its scalars");
  registers = initial_;
  for (std::size_t index = 0; index < scalars.size(); ++index) {
    const ir::Type type = scalar_types_[index];
    if (ir::is_real(type)) {
      registers[index] = ir::converted({.real = scalars[index]}, ir::Type::real64, type);
    } else {
      registers[index].integer = static_cast<std::int64_t>(scalars[index]);
    }
  }
  for (const auto& [op, type, result_type, operands, result] : instructions_) {
    const ir::Number first = registers[operands[0]];
    if (op == ir::Op::select) {
      registers[result] = registers[operands[first.integer != 0 ? 1 : 2]];
    } else if (op == ir::Op::convert) {
      registers[result] = ir::converted(first, type, result_type);
    } else {
      registers[result] = ir::compute(op, type, first, registers[operands[1]]);
    }
  }
}

}  // namespace sporkle::builtin
