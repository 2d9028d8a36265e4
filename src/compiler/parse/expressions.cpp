#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "compiler/parse/parser.hpp"

namespace sporkle::compiler {
namespace {

using syntax::Expression;

// Binary operators, loosest first.
enum Level : std::uint8_t { kEquivalence, kOr, kAnd, kComparison, kSum, kProduct, kPower, kNone };

Level level_of(const Token& token) {
  constexpr std::pair<std::string_view, Level> kLevels[] = {
      {".eqv.", kEquivalence}, {".neqv.", kEquivalence}, {".or.", kOr},      {".and.", kAnd},
      {"==", kComparison},     {"/=", kComparison},      {"<", kComparison}, {"<=", kComparison},
      {">", kComparison},      {">=", kComparison},      {"+", kSum},        {"-", kSum},
      {"*", kProduct},         {"/", kProduct},          {"**", kPower}};
  if (token.kind != Token::Kind::symbol) return kNone;
  for (const auto& [text, level] : kLevels) {
    if (token.text == text) return level;
  }
  return kNone;
}

Expression compound(Expression::Kind kind, const Token& token, std::vector<Expression> operands) {
  int depth = 0;
  for (const Expression& operand : operands) depth = std::max(depth, operand.depth);
  if (depth == limits::kChain)
    refuse(token.at, "this expression chains more than {} operations; split it", depth);
  return {kind, token.at, token.text, std::move(operands), "", depth + 1};
}

template <class... Operands>
std::vector<Expression> list_of(Operands... operands) {
  std::vector<Expression> list;
  (list.push_back(std::move(operands)), ...);
  return list;
}

Expression parse_constructor(Cursor& in) {
  const Token& opening = in.take();
  if (in.sees_name() && in.sees("::", in.past_parentheses(1)))
    unsupported(in.at(), "a type in an array constructor");
  std::vector<Expression> items;
  do items.push_back(parse_expression(in));
  while (in.accept(","));
  in.expect(opening.text == "[" ? "]" : "/)");
  return compound(Expression::Kind::constructor, opening, std::move(items));
}

Expression parse_primary(Cursor& in) {
  using enum Expression::Kind;
  const Token& token = in.peek();
  if (token.kind == Token::Kind::integer) return compound(integer, in.take(), {});
  if (token.kind == Token::Kind::real) return compound(real, in.take(), {});
  if (token.kind == Token::Kind::bits) return compound(bits, in.take(), {});
  if (in.sees(".true.") || in.sees(".false.")) return compound(logical, in.take(), {});
  if (in.sees("[") || in.sees("(/")) return parse_constructor(in);
  if (in.accept("(")) {
    Expression inner = parse_expression(in);
    if (in.sees(",")) unsupported(token.at, "complex numbers or implied do loops");
    in.expect(")");
    return compound(operation, token, list_of(std::move(inner)));
  }
  if (!in.sees_name()) in.expected("an expression");
  in.take();
  return in.sees("(") ? compound(reference, token, parse_arguments(in)) : compound(name, token, {});
}

// A sign binds as a sum does, so -x**2 is -(x**2). After an operator, gfortran takes one too.
Expression parse_level(Cursor& in, int least) {
  const Nesting nesting = in.nest();
  Expression left;
  if (in.sees(".not.") || in.sees("-") || in.sees("+")) {
    const Token& sign = in.take();
    const int level = sign.text == ".not." ? kComparison : std::max<int>(least, kProduct);
    left = compound(Expression::Kind::operation, sign, list_of(parse_level(in, level)));
  } else {
    left = parse_primary(in);
  }
  for (Level level = level_of(in.peek()); level != kNone && level >= least;
       level = level_of(in.peek())) {
    const Token& symbol = in.take();
    Expression right = parse_level(in, level == kPower ? kPower : level + 1);
    left =
        compound(Expression::Kind::operation, symbol, list_of(std::move(left), std::move(right)));
  }
  return left;
}

Expression parse_bound(Cursor& in) {
  if (in.sees("*"))
    unsupported(in.at(), "assumed-size arrays; give the extent or, for an argument, (:)");
  const bool is_absent = in.sees(":") || in.sees("::") || in.sees(",") || in.sees(")");
  return is_absent ? Expression{.at = in.at()} : parse_expression(in);
}

}  // namespace

Expression parse_expression(Cursor& in) {
  return parse_level(in, kEquivalence);
}

Expression parse_subscript(Cursor& in) {
  const Token& start = in.peek();
  std::vector<Expression> parts = list_of(parse_bound(in));
  if (in.accept("::")) {
    parts.emplace_back();
    parts.push_back(parse_expression(in));
  } else if (in.accept(":")) {
    parts.push_back(parse_bound(in));
    parts.push_back(in.accept(":") ? parse_expression(in) : Expression{});
  } else {
    if (parts.front().is_absent()) in.expected("an expression");
    return std::move(parts.front());
  }
  return compound(Expression::Kind::range, start, std::move(parts));
}

std::vector<Expression> parse_arguments(Cursor& in) {
  std::vector<Expression> arguments;
  in.expect("(");
  if (in.accept(")")) return arguments;
  do {
    std::string keyword;
    if (in.sees_name() && in.sees("=", 1)) {
      keyword = in.take().text;
      in.take();
    }
    arguments.push_back(parse_subscript(in));
    arguments.back().keyword = std::move(keyword);
  } while (in.accept(","));
  in.expect(")");
  return arguments;
}

}  // namespace sporkle::compiler
