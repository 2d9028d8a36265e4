#include <utility>

#include "compiler/parse/parser.hpp"

namespace sporkle::compiler {
namespace {

void parse_names(Cursor& in, std::vector<syntax::Name>& names) {
  do names.push_back(in.expect_name());
  while (in.accept(","));
}

syntax::Use parse_use(Cursor& in) {
  if (in.accept(",")) in.expect_name();
  in.accept("::");
  syntax::Use use{in.expect_name()};
  if (in.sees(",") && in.sees("only", 1) && in.sees(":", 2)) {
    in.expect(", only :");
    use.is_only = true;
  } else if (!in.accept(",")) {
    return use;
  }
  while (!in.sees_end()) {
    if (!use.items.empty()) in.expect(",");
    const syntax::Name local = in.expect_name();
    use.items.push_back({local, in.accept("=>") ? in.expect_name() : local});
  }
  return use;
}

syntax::Intent parse_intent(Cursor& in) {
  if (in.accept("( in out )")) return syntax::Intent::inout;
  if (in.accept("( in )")) return syntax::Intent::in;
  if (!in.accept("( out )")) in.expected("(in), (out) or (inout)");
  return syntax::Intent::out;
}

void parse_declarations(Cursor& in, const syntax::TypeName& type, syntax::Specification& into) {
  syntax::Declaration common{};
  common.type = type;
  std::vector<syntax::Name>* access = nullptr;
  while (in.accept(",")) {
    const syntax::Name attribute = in.expect_name();
    if (attribute.text == "dimension") {
      common.bounds = parse_arguments(in);
    } else if (attribute.text == "intent") {
      common.intent = parse_intent(in);
    } else if (attribute.text == "value") {
      common.is_value = true;
    } else if (attribute.text == "parameter") {
      common.is_parameter = true;
    } else if (attribute.text == "public" || attribute.text == "private") {
      access = attribute.text == "public" ? &into.public_names : &into.private_names;
    } else if (attribute.text != "contiguous") {
      unsupported(attribute.at, fmt::format("the attribute '{}'", attribute.text));
    }
  }
  in.accept("::");
  constexpr int kMostNames = 1000;  // Each gets a copy of the attributes.
  int names = 0;
  do {
    if (++names > kMostNames)
      refuse(in.at(), "a statement may declare at most {} names", kMostNames);
    syntax::Declaration& declaration = into.declarations.emplace_back(common);
    declaration.name = in.expect_name();
    if (in.sees("(")) declaration.bounds = parse_arguments(in);
    if (in.accept("=")) declaration.initial = parse_expression(in);
    if (access != nullptr) access->push_back(declaration.name);
  } while (in.accept(","));
}

void parse_access(Cursor& in, syntax::Specification& into) {
  const bool is_private = in.take().text == "private";
  if (in.sees_end()) {
    into.is_private = is_private;
    return;
  }
  in.accept("::");
  parse_names(in, is_private ? into.private_names : into.public_names);
}

}  // namespace

std::optional<syntax::TypeName> parse_type(Cursor& in) {
  using enum syntax::TypeName::Base;
  const Location at = in.at();
  if (in.accept("double precision")) return {{real, {syntax::Expression::Kind::integer, at, "8"}}};
  syntax::TypeName type{integer, {}};
  if (in.accept("real")) {
    type.base = real;
  } else if (in.accept("logical")) {
    type.base = logical;
  } else if (!in.accept("integer")) {
    return std::nullopt;
  }
  if (in.accept("*")) {
    if (in.peek().kind != Token::Kind::integer) in.expected("a number of bytes");
    type.kind = {syntax::Expression::Kind::integer, at, in.take().text};
  } else if (in.accept("(")) {
    in.accept("kind =");
    type.kind = parse_expression(in);
    in.expect(")");
  }
  return type;
}

syntax::Specification parse_specification(Cursor& in) {
  syntax::Specification specification;
  while (!in.sees_assignment() && !in.sees_label()) {
    if (in.accept("use")) {
      specification.uses.push_back(parse_use(in));
    } else if (in.accept("implicit none")) {
      if (in.sees("(")) parse_arguments(in);
    } else if (in.accept("@ shared")) {
      in.accept("::");
      parse_names(in, specification.shared);
    } else if (in.sees("public") || in.sees("private")) {
      parse_access(in, specification);
    } else if (const auto type = parse_type(in)) {
      parse_declarations(in, *type, specification);
    } else {
      break;
    }
    in.expect_end();
  }
  return specification;
}

}  // namespace sporkle::compiler
