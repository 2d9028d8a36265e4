// Modules and procedures.
#include <utility>

#include "compiler/parse/parser.hpp"

namespace sporkle::compiler {
namespace {

syntax::Directive parse_directive(Cursor& in) {
  syntax::Directive directive;
  for (syntax::Expression& setting :
       in.sees("(") ? parse_arguments(in) : std::vector<syntax::Expression>()) {
    if (setting.keyword != "local_size" && setting.keyword != "groups")
      refuse(setting.at, "!@kernel takes local_size=... and groups=...");
    auto& values = setting.keyword == "groups" ? directive.groups : directive.local_size;
    if (setting.kind == syntax::Expression::Kind::constructor) {
      values = std::move(setting.operands);
    } else {
      values = {setting};
    }
    if (values.size() > 3) refuse(setting.at, "{} has at most three dimensions", setting.keyword);
  }
  in.expect_end();
  return directive;
}

void close_unit(Cursor& in, std::string_view kind, const syntax::Name& name) {
  if (in.accept(fmt::format("end {}", kind))) {
    if (!in.sees_end()) in.expect(name.text);
  } else if (in.sees("end") && in.peek(1).kind == Token::Kind::end_of_statement) {
    in.take();
  } else {
    refuse_foreign_statement(in);
    in.expected(fmt::format("'end {}', for line {}", kind, name.at.line));
  }
  in.expect_end();
}

// Returns a function's type, if that is among them.
std::optional<syntax::TypeName> parse_prefixes(Cursor& in, syntax::Procedure& procedure) {
  std::optional<syntax::TypeName> type;
  while (true) {
    if (in.sees("recursive")) unsupported(in.at(), "recursion");
    if (in.sees("impure"))
      unsupported(in.at(), "'impure', whose elements would have to run in order");
    if (in.sees("elemental") || in.sees("pure")) {
      procedure.is_elemental |= in.take().text == "elemental";
      procedure.is_pure = true;
    } else if (auto found = parse_type(in)) {
      type = std::move(found);
    } else if (!in.accept("non_recursive")) {
      return type;
    }
  }
}

std::vector<syntax::Procedure> parse_contained(Cursor& in);

syntax::Procedure parse_procedure(Cursor& in) {
  const Nesting nesting = in.nest();
  syntax::Procedure procedure;
  if (in.accept("@ kernel")) procedure.directive = parse_directive(in);
  const std::optional<syntax::TypeName> type = parse_prefixes(in, procedure);
  if (procedure.directive && !in.sees("subroutine")) in.expected("a subroutine, after !@kernel");
  const bool is_function = in.accept("function");
  if (!is_function && (type || !in.accept("subroutine"))) {
    refuse_foreign_statement(in);
    in.expected("a subroutine or a function");
  }
  procedure.name = in.expect_name();
  if (in.accept("(")) {
    while (!in.accept(")")) {
      if (!procedure.dummies.empty()) in.expect(",");
      procedure.dummies.push_back(in.expect_name());
    }
  }
  syntax::Name result = procedure.name;
  if (is_function && in.accept("result (")) {
    result = in.expect_name();
    in.expect(")");
  }
  if (is_function) procedure.result = result;
  if (in.sees("bind"))
    in.skip_statement();
  else
    in.expect_end();

  procedure.specification = parse_specification(in);
  if (type) procedure.specification.declarations.push_back({result, *type});
  procedure.body = parse_body(in);
  procedure.procedures = parse_contained(in);
  close_unit(in, is_function ? "function" : "subroutine", procedure.name);
  return procedure;
}

std::vector<syntax::Procedure> parse_contained(Cursor& in) {
  std::vector<syntax::Procedure> procedures;
  if (!in.accept("contains")) return procedures;
  in.expect_end();
  while (!in.peek().text.starts_with("end") && in.peek().kind != Token::Kind::end_of_file)
    procedures.push_back(parse_procedure(in));
  return procedures;
}

}  // namespace

syntax::File parse(const Source& source) {
  Cursor in(tokenize(source));
  syntax::File file;
  while (in.peek().kind != Token::Kind::end_of_file) {
    if (!in.accept("module")) {
      file.procedures.push_back(parse_procedure(in));
      continue;
    }
    syntax::Module& module = file.modules.emplace_back(in.expect_name());
    in.expect_end();
    module.specification = parse_specification(in);
    module.procedures = parse_contained(in);
    close_unit(in, "module", module.name);
  }
  return file;
}

}  // namespace sporkle::compiler
