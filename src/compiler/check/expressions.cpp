#include <algorithm>
#include <charconv>
#include <utility>

#include "compiler/check/checker.hpp"
#include "core/scope_exit.hpp"
#include "core/text.hpp"

namespace sporkle::compiler {
namespace {

using ir::Op;

ir::Expr bit_pattern(const syntax::Expression& literal) {
  const std::string& text = literal.text;
  const int base = text[0] == 'z' ? 16 : 8;
  std::uint64_t bits = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(text.data() + 1, last, bits, text[0] == 'b' ? 2 : base);
  if (error != std::errc() || end != last)
    refuse(literal.at, "this is not a pattern of up to 64 bits");
  return ir::integer(static_cast<std::int64_t>(bits), ir::Type::int64);
}

void require_logical(const ir::Expr& operand, const syntax::Expression& operation) {
  if (operand->type != ir::Type::logical)
    refuse(operation.at, "'{}' takes logicals; got {}", operation.text, name_of(operand->type));
}

ir::Expr unary(const syntax::Expression& operation, const ir::Expr& operand) {
  if (operation.text == "(") return operand;
  if (operation.text == ".not.") {
    require_logical(operand, operation);
    return ir::negation(operand);
  }
  promoted(operand, operand, operation.text, operation.at);
  return operation.text == "-" ? ir::apply(Op::negate, {operand}, operation.at) : operand;
}

ir::Expr connective(const syntax::Expression& operation, const ir::Expr& left,
                    const ir::Expr& right) {
  require_logical(left, operation);
  require_logical(right, operation);
  if (operation.text == ".and." || operation.text == ".or.")
    return ir::apply(operation.text == ".and." ? Op::and_ : Op::or_, {left, right}, operation.at);
  const ir::Expr equal = ir::apply(Op::equal, {left, right}, operation.at);
  return operation.text == ".eqv." ? equal : ir::negation(equal);
}

ir::Expr comparison(const std::string& symbol, const ir::Expr& a, const ir::Expr& b) {
  if (symbol == "==") return ir::apply(Op::equal, {a, b});
  if (symbol == "/=") return ir::negation(ir::apply(Op::equal, {a, b}));
  const Op op = symbol.ends_with('=') ? Op::less_or_equal : Op::less;
  return symbol.starts_with('<') ? ir::apply(op, {a, b}) : ir::apply(op, {b, a});
}

}  // namespace

ir::Type promoted(const ir::Expr& a, const ir::Expr& b, std::string_view operation, Location at) {
  if (a->type == ir::Type::logical || b->type == ir::Type::logical)
    refuse(at, "'{}' takes numbers; got a logical", operation);
  return std::max(a->type, b->type);
}

void require_assignable(ir::Type from, ir::Type to, Location at) {
  if ((from == ir::Type::logical) != (to == ir::Type::logical))
    refuse(at, "{} does not convert to {}", name_of(from), name_of(to));
}

ir::Expr Checker::literal(const Expression& expression) {
  using enum syntax::TypeName::Base;
  const std::size_t underscore = expression.text.find('_');
  std::string digits = expression.text.substr(0, underscore);
  Expr kind = ir::integer(digits.find('d') != std::string::npos ? 8 : 4);
  if (underscore != std::string::npos) {
    const std::string suffix = expression.text.substr(underscore + 1);
    const std::optional<int> bytes = parse_number<int>(suffix);
    kind = bytes ? ir::integer(*bytes)
                 : scalar_of({Expression::Kind::name, expression.at, suffix}, "a kind");
  }
  const ir::Type type =
      kind_of(expression.kind == Expression::Kind::real ? real : integer, kind, expression.at);
  const auto parsed = [&]<class T>(T) {
    const std::optional<T> number = parse_number<T>(digits);
    if (!number) refuse(expression.at, "this number is out of the range of {}", name_of(type));
    return *number;
  };
  std::ranges::replace(digits, 'd', 'e');
  if (ir::is_real(type))
    return ir::constant(type, {.real = type == ir::Type::real32 ? parsed(0.0F) : parsed(0.0)});
  return ir::integer(type == ir::Type::int32 ? parsed(std::int32_t{}) : parsed(std::int64_t{}),
                     type);
}

ir::Expr Checker::arithmetic(const Expression& operation, const Expr& left, const Expr& right) {
  const std::string& symbol = operation.text;
  const ir::Type type = promoted(left, right, symbol, operation.at);
  const Expr a = ir::convert(left, type);
  const Expr b = ir::convert(right, type);
  if (symbol == "**" && ir::same(b, ir::whole(2, type))) {
    const Expr base = build_.freeze(a);
    return base * base;
  }
  if (symbol == "**" && ir::is_integer(right->type)) {
    return ir::apply(Op::integer_power,
                     {a, ir::is_real(type) ? ir::convert(right, ir::Type::int32) : b},
                     operation.at);
  }
  if (symbol == "/" && ir::is_integer(type) && ir::same(b, ir::integer(0, type)))
    refuse(operation.at, "this divides by zero");
  for (const auto& [text, op] : {std::pair("+", Op::add),
                                 {"-", Op::subtract},
                                 {"*", Op::multiply},
                                 {"/", Op::divide},
                                 {"**", Op::pow}}) {
    if (symbol == text) return ir::apply(op, {a, b}, operation.at);
  }
  return comparison(symbol, a, b);
}

Value Checker::operation(const Expression& expression) {
  std::vector<Value> operands;
  operands.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) operands.push_back(value_of(operand));
  return elementwise(std::move(operands), expression.at, [this, &expression](Offsets values) {
    if (values.size() == 1) return unary(expression, values[0]);
    return expression.text.starts_with('.') ? connective(expression, values[0], values[1])
                                            : arithmetic(expression, values[0], values[1]);
  });
}

Value Checker::reference(const Expression& expression) {
  const std::string& name = expression.text;
  const bool has_list = expression.kind == Expression::Kind::reference;
  const Symbol* const symbol = scope_->find(name);
  if (const auto* const value = std::get_if<Value>(symbol)) {
    if (has_list) return subscripted(*value, expression);
    Value named = *value;
    named.element = [element = value->element, at = expression.at](
                        Offsets offsets, Location /*later*/) { return element(offsets, at); };
    return named;
  }
  if (!has_list && symbol == nullptr)
    refuse(expression.at, "'{}' is not declared; kernels have no implicit types", name);
  if (!has_list) unsupported(expression.at, "procedures as values");
  if (const auto* const builtin = std::get_if<Builtin>(symbol))
    return workgroup_function(builtin->name, expression);
  if (symbol == nullptr) return intrinsic(expression);
  if (!std::get<Callee>(*symbol).procedure->result)
    refuse(expression.at, "'{}' is a subroutine, so it needs 'call'", name);
  return call(std::get<Callee>(*symbol), expression);
}

Value Checker::value_of(const Expression& expression) {
  using enum Expression::Kind;
  build_.spend(1, expression.at);
  if (++depth_ > limits::kChain + limits::kNesting)
    refuse(expression.at, "with its calls expanded, this is nested too deeply");
  const ScopeExit leave([this] { --depth_; });
  switch (expression.kind) {
    case integer:
    case real:
      return Value::of(literal(expression));
    case logical:
      return Value::of(ir::logical(expression.text == ".true."));
    case bits:
      return Value::of(bit_pattern(expression));
    case name:
    case Expression::Kind::reference:
      return this->reference(expression);
    case Expression::Kind::operation:
      return this->operation(expression);
    case constructor:
      return constructed(expression);
    default:
      refuse(expression.at, "a range belongs in a subscript");
  }
}

ir::Expr Checker::scalar_of(const Expression& expression, std::string_view role) {
  const Value value = value_of(expression);
  if (value.rank() > 0) refuse(expression.at, "{} must be a scalar; got an array", role);
  return value.element({}, expression.at);
}

ir::Expr Checker::integer_of(const Expression& expression, std::string_view role) {
  Expr value = scalar_of(expression, role);
  if (!ir::is_integer(value->type))
    refuse(expression.at, "{} must be an integer; got {}", role, name_of(value->type));
  return value;
}

ir::Expr Checker::condition_of(const Expression& expression) {
  Expr value = scalar_of(expression, "a condition");
  if (value->type != ir::Type::logical)
    refuse(expression.at, "a condition must be a logical; got {}", name_of(value->type));
  return value;
}

std::int64_t Checker::constant_of(const Expression& expression, std::string_view role) {
  const Expr value = integer_of(expression, role);
  if (!value->is_constant()) refuse(expression.at, "{} must be constant", role);
  return value->value.integer;
}

Value Checker::variable_of(const Expression& expression) {
  Value value = value_of(expression);
  if (!value.is_variable)
    refuse(expression.at,
           "this cannot be assigned: it is intent(in), a scalar argument with no intent, a "
           "constant, or a loop's index");
  return value;
}

}  // namespace sporkle::compiler
