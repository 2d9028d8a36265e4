#include "compiler/ir/ir.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "compiler/ir/arithmetic.hpp"

namespace sporkle::compiler::ir {
namespace {

Expr make(Node node) {
  for (const Expr& operand : node.operands) {
    node.size += operand->size;
    node.depth = std::max(node.depth, operand->depth + 1);
    if (node.at.line == 0) node.at = operand->at;
    if (node.size > limits::kOperations || node.depth > 2 * limits::kChain)
      refuse(node.at, "this expression is too large; split it");
  }
  return std::make_shared<const Node>(std::move(node));
}

bool is(const Expr& expr, std::int64_t value) {
  return expr->is_constant() && expr->value.integer == value;
}

// Gathers an integer sum's constants at its end, so that the offset of a(i + 1) is one addition.
Expr simplified_sum(Op op, const Expr& a, const Expr& b) {
  const auto has_constant = [](const Expr& sum) {
    return sum->op == Op::add && sum->operands[1]->is_constant();
  };
  if (is(b, 0)) return a;
  if (op == Op::subtract && b->is_constant()) return a + apply(Op::negate, {b});
  if (op == Op::add && a->is_constant()) return b + a;
  if (has_constant(a) && b->is_constant()) return a->operands[0] + (a->operands[1] + b);
  if (has_constant(a)) return apply(op, {a->operands[0], b}) + a->operands[1];
  if (has_constant(b)) return apply(op, {apply(op, {a, b->operands[0]}), b->operands[1]});
  return nullptr;
}

Expr simplified(Op op, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  if (op == Op::select && a->is_constant()) return is(a, 1) ? operands[1] : b;
  if (op == Op::and_ && a->is_constant()) return is(a, 1) ? b : a;
  if (op == Op::or_ && a->is_constant()) return is(a, 1) ? a : b;
  if (!is_integer(a->type)) return nullptr;
  if (op == Op::add || op == Op::subtract) return simplified_sum(op, a, b);
  if ((op == Op::multiply || op == Op::divide) && is(b, 1)) return a;
  return nullptr;
}

void find_escapes(const Statement& statement, std::set<int>& labels) {
  if (statement.kind == Statement::Kind::exit) {
    labels.insert(statement.label);
    return;
  }
  for (const Statement& inner : statement.body) find_escapes(inner, labels);
  for (const Statement& inner : statement.otherwise) find_escapes(inner, labels);
  if (statement.kind == Statement::Kind::loop || statement.kind == Statement::Kind::block)
    labels.erase(statement.label);
}

}  // namespace

std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"logical", "integer", "integer(8)", "real", "real(8)"};
  return kNames[static_cast<int>(type)];
}

std::string_view name_of(Op op) {
  // clang-format off
  constexpr std::string_view kNames[] = {
      "constant", "variable", "load", "checked", "convert", "select",
      "equal", "less", "less_or_equal", "not", "and", "or",
      "negate", "add", "subtract", "multiply", "divide", "divide_unsigned", "remainder", "integer_power",
      "minimum", "maximum", "rounding_error", "bit_and", "bit_or", "bit_xor", "count_ones", "leading_zeros",
      "shift_left", "shift_right", "shift_arithmetic",
      "abs", "copysign", "floor", "trunc", "round", "sqrt",
      "pow", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "atan2",
      "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "hypot"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<int>(Op::hypot) + 1);
  return kNames[static_cast<int>(op)];
}

std::string subscript_name(std::size_t dimension, std::string_view array) {
  return fmt::format("subscript {} of '{}'", dimension + 1, array);
}

std::int64_t Array::size() const {
  constexpr std::int64_t kPastEveryLimit = std::int64_t{1} << 31;
  std::int64_t size = 1;
  for (const Expr& extent : extents) size = std::min(size * extent->value.integer, kPastEveryLimit);
  return size;
}

Expr constant(Type type, Number value) {
  return make({.op = Op::constant, .type = type, .value = value});
}

Expr integer(std::int64_t value, Type type) {
  return constant(type, converted({.integer = value}, Type::int64, type));
}

Expr logical(bool value) {
  return constant(Type::logical, {.integer = value ? 1 : 0});
}

Expr read(const Variable& variable, Location at) {
  return make({.op = Op::variable, .type = variable.type, .at = at, .variable = &variable});
}

Expr load(const Array& array, std::vector<Expr> offsets, Location at) {
  std::int64_t index = 0;
  for (std::size_t axis = offsets.size(); axis-- > 0;) {
    const Node& extent = *array.extents[axis];
    const std::int64_t offset = offsets[axis]->value.integer;
    if (offsets[axis]->is_constant() &&
        (offset < 0 || (extent.is_constant() && offset >= extent.value.integer)))
      refuse(at, "{} is out of bounds", subscript_name(axis, array.name));
    if (array.storage == Array::Storage::table) index = (index * extent.value.integer) + offset;
  }
  if (array.storage == Array::Storage::table && std::ranges::all_of(offsets, &Node::is_constant))
    return constant(array.type, array.values.at(static_cast<std::size_t>(index)));
  return make({.op = Op::load,
               .type = array.type,
               .at = at,
               .operands = std::move(offsets),
               .array = &array});
}

Expr checked(const Check& check, const Expr& offset, const Expr& extent, const Expr& lower_bound) {
  if (offset->is_constant() && extent->is_constant() && offset->value.integer >= 0 &&
      offset->value.integer < extent->value.integer)
    return offset;
  return std::make_shared<const Node>(Node{.op = Op::checked,
                                           .type = Type::int32,
                                           .at = check.at,
                                           .operands = {offset, extent, lower_bound},
                                           .check = &check,
                                           .size = offset->size,
                                           .depth = offset->depth + 1});
}

Expr convert(const Expr& value, Type type) {
  if (value->type == type) return value;
  if (value->is_constant()) return constant(type, converted(value->value, value->type, type));
  return make({.op = Op::convert, .type = type, .operands = {value}});
}

Expr apply(Op op, std::vector<Expr> operands, Location at) {
  Type type = operands[op == Op::select ? 1 : 0]->type;
  if (op >= Op::equal && op <= Op::or_) type = Type::logical;
  if (op == Op::count_ones || op == Op::leading_zeros) type = Type::int32;
  if (op != Op::select && std::ranges::all_of(operands, &Node::is_constant))
    return constant(type,
                    compute(op, operands[0]->type, operands[0]->value, operands.back()->value));
  if (Expr simpler = simplified(op, operands)) return simpler;
  return make({.op = op, .type = type, .at = at, .operands = std::move(operands)});
}

Expr identity_of(Op op, Type type) {
  if (type == Type::logical) return logical(op == Op::and_ || op == Op::equal);
  if (op == Op::minimum || op == Op::maximum) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const std::int64_t largest = std::numeric_limits<std::int64_t>::max() >> (64 - bits_of(type));
    if (is_real(type)) return constant(type, {.real = op == Op::minimum ? kInfinity : -kInfinity});
    return integer(op == Op::minimum ? largest : -largest - 1, type);
  }
  if (op == Op::bit_and) return integer(-1, type);
  return whole(op == Op::multiply ? 1 : 0, type);
}

bool same(const Expr& a, const Expr& b) {
  return a->op == b->op && a->type == b->type && a->value == b->value &&
         a->variable == b->variable && a->array == b->array &&
         std::ranges::equal(a->operands, b->operands, same);
}

Expr unchecked(const Expr& expr) {
  if (expr->op == Op::checked) return unchecked(expr->operands[0]);
  Node node = *expr;
  for (Expr& operand : node.operands) operand = unchecked(operand);
  if (node.operands == expr->operands) return expr;
  return node.op > Op::convert ? apply(node.op, node.operands, node.at)
                               : std::make_shared<const Node>(std::move(node));
}

Expr without_constant(const Expr& sum) {
  return sum->op == Op::add && sum->operands[1]->is_constant() ? sum->operands[0] : sum;
}

std::optional<std::int64_t> constant_difference(const Expr& a, const Expr& b) {
  if (!same(without_constant(a), without_constant(b))) return std::nullopt;
  const auto constant_of = [](const Expr& sum) {
    return without_constant(sum) == sum ? 0 : sum->operands[1]->value.integer;
  };
  return constant_of(a) - constant_of(b);
}

void for_each_node(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  visit(expr);
  for (const Expr& operand : expr->operands) for_each_node(operand, visit);
}

void for_each_node(const Block& block, const std::function<void(const Expr&)>& visit) {
  for_each_statement(block, [&](const Statement& statement) {
    for (const Expr& operand : statement.operands) for_each_node(operand, visit);
  });
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    for_each_statement(statement.body, visit);
    for_each_statement(statement.otherwise, visit);
  }
}

void change_each_statement(Block& block, const std::function<void(Statement&)>& change) {
  for (Statement& statement : block) {
    change(statement);
    change_each_statement(statement.body, change);
    change_each_statement(statement.otherwise, change);
  }
}

bool any_node(const Expr& expr, const std::function<bool(const Node&)>& test) {
  return test(*expr) || std::ranges::any_of(expr->operands, [&](const Expr& operand) {
           return any_node(operand, test);
         });
}

bool escapes(const Statement& statement) {
  std::set<int> labels;
  find_escapes(statement, labels);
  return !labels.empty();
}

bool holds_barrier(const Statement& statement) {
  return statement.kind == Statement::Kind::barrier ||
         std::ranges::any_of(statement.body, holds_barrier) ||
         std::ranges::any_of(statement.otherwise, holds_barrier);
}

}  // namespace sporkle::compiler::ir
