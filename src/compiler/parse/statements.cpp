#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "compiler/parse/parser.hpp"

namespace sporkle::compiler {
namespace {

using syntax::Statement;

syntax::Expression parse_condition(Cursor& in) {
  in.expect("(");
  syntax::Expression condition = parse_expression(in);
  in.expect(")");
  return condition;
}

syntax::Expression parse_index(Cursor& in) {
  auto [text, at] = in.expect_name();
  in.expect("=");
  return {syntax::Expression::Kind::name, at, std::move(text)};
}

// The rest of a line that continues or ends a construct.
void finish_line(Cursor& in, const Statement& construct) {
  if (in.sees_name() && !in.accept(construct.label))
    refuse(in.at(), "the construct that begins on line {} does not have this name",
           construct.at.line);
  in.expect_end();
}

void close_construct(Cursor& in, std::string_view words, const Statement& construct) {
  if (!in.accept(words)) in.expected(fmt::format("'{}', for line {}", words, construct.at.line));
  finish_line(in, construct);
}

Statement parse_simple(Cursor& in) {
  using enum Statement::Kind;
  Statement statement{assignment, in.at()};
  if (in.sees_assignment()) {
    statement.operands.push_back(parse_expression(in));
    in.expect("=");
    statement.operands.push_back(parse_expression(in));
  } else if (in.accept("call")) {
    statement.kind = call;
    auto [text, at] = in.expect_name();
    statement.operands.push_back({syntax::Expression::Kind::reference, at, std::move(text)});
    if (in.sees("(")) statement.operands.back().operands = parse_arguments(in);
  } else if (in.sees("exit") || in.sees("cycle")) {
    statement.kind = in.take().text == "exit" ? exit : cycle;
    if (in.sees_name()) statement.label = in.take().text;
  } else if (in.accept("return")) {
    statement.kind = return_;
  } else if (in.accept("continue")) {
    statement.kind = block;
  } else {
    refuse_foreign_statement(in);
    if (parse_type(in)) refuse(statement.at, "a declaration must come before the first statement");
    in.expected("a statement");
  }
  in.expect_end();
  return statement;
}

void parse_if(Cursor& in, Statement& statement) {
  statement.branches.emplace_back().tests.push_back(parse_condition(in));
  if (!in.accept_keyword("then")) {
    statement.branches.back().body.push_back(parse_simple(in));
    return;
  }
  in.expect_end();
  statement.branches.back().body = parse_body(in);
  while (in.accept("else if")) {
    statement.branches.emplace_back().tests.push_back(parse_condition(in));
    in.expect("then");
    finish_line(in, statement);
    statement.branches.back().body = parse_body(in);
  }
  if (in.accept("else")) {
    finish_line(in, statement);
    statement.branches.push_back({{}, parse_body(in)});
  }
  close_construct(in, "end if", statement);
}

void parse_select(Cursor& in, Statement& statement) {
  statement.operands.push_back(parse_condition(in));
  in.expect_end();
  std::optional<syntax::Body> otherwise;
  while (in.accept("case")) {
    if (in.sees("default") && !otherwise) {
      in.take();
      finish_line(in, statement);
      otherwise = parse_body(in);
      continue;
    }
    if (in.sees("( )")) refuse(in.at(), "a case needs a value");
    statement.branches.push_back({parse_arguments(in), {}});
    finish_line(in, statement);
    statement.branches.back().body = parse_body(in);
  }
  if (otherwise) statement.branches.push_back({{}, std::move(*otherwise)});
  close_construct(in, "end select", statement);
}

void parse_locality(Cursor& in, Statement& loop) {
  using enum syntax::Locality::Kind;
  if (in.accept("default ( none )")) return;
  const syntax::Name word = in.expect_name();
  syntax::Locality locality{word.text == "local" ? local : local_init, {}, {}};
  in.expect("(");
  if (word.text == "reduce") {
    locality = {reduce, {in.peek().text, in.at()}, {}};
    in.take();
    in.expect(":");
  } else if (word.text != "local" && word.text != "local_init" && word.text != "shared") {
    refuse(word.at, "expected local, local_init, shared or reduce; found '{}'", word.text);
  }
  do {
    locality.variable = in.expect_name();
    if (word.text != "shared") loop.localities.push_back(locality);
  } while (in.accept(","));
  in.expect(")");
}

void parse_concurrent(Cursor& in, Statement& loop) {
  in.expect("(");
  const auto type = in.sees("=", 1) ? std::nullopt : parse_type(in);
  if (type) in.expect("::");
  syntax::Expression mask;
  do {
    if (!loop.operands.empty() && !in.sees("=", 1)) {
      mask = parse_expression(in);
      break;
    }
    const syntax::Expression index = parse_index(in);
    if (type) loop.specification.declarations.push_back({{index.text, index.at}, *type});
    syntax::Expression range = parse_subscript(in);
    if (range.kind != syntax::Expression::Kind::range || range.operands[0].is_absent() ||
        range.operands[1].is_absent())
      refuse(range.at, "expected FIRST:LAST or FIRST:LAST:STEP");
    loop.operands.push_back(index);
    loop.operands.push_back(std::move(range));
  } while (in.accept(","));
  loop.operands.push_back(std::move(mask));
  in.expect(")");
  while (!in.sees_end()) parse_locality(in, loop);
}

void parse_do(Cursor& in, Statement& loop) {
  if (in.peek().kind == Token::Kind::integer) unsupported(in.at(), "numeric labels");
  in.accept(",");
  if (in.sees("=", 1)) {
    loop.operands.push_back(parse_index(in));
    syntax::Expression range{syntax::Expression::Kind::range, in.at()};
    range.operands.push_back(parse_expression(in));
    in.expect(",");
    range.operands.push_back(parse_expression(in));
    range.operands.push_back(in.accept(",") ? parse_expression(in) : syntax::Expression{});
    loop.operands.push_back(std::move(range));
  } else if (in.accept("concurrent")) {
    loop.kind = Statement::Kind::concurrent;
    parse_concurrent(in, loop);
  } else {
    loop.kind = Statement::Kind::do_while;
    loop.operands.push_back(in.accept("while") ? parse_condition(in) : syntax::Expression{});
  }
  in.expect_end();
  loop.body = parse_body(in);
  close_construct(in, "end do", loop);
}

Statement parse_statement(Cursor& in) {
  Statement statement{Statement::Kind::block, in.at()};
  if (in.sees_label()) {
    statement.label = in.take().text;
    in.take();
  }
  if (in.accept_keyword("if")) {
    statement.kind = Statement::Kind::if_;
    parse_if(in, statement);
  } else if (in.accept_keyword("select case")) {
    statement.kind = Statement::Kind::select;
    parse_select(in, statement);
  } else if (in.accept_keyword("do")) {
    statement.kind = Statement::Kind::do_;
    parse_do(in, statement);
  } else if (in.accept_keyword("block")) {
    in.expect_end();
    statement.specification = parse_specification(in);
    statement.body = parse_body(in);
    close_construct(in, "end block", statement);
  } else {
    return parse_simple(in);
  }
  return statement;
}

bool sees_any(const Cursor& in, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords,
                             [&](std::string_view words) { return in.sees_keyword(words); });
}

}  // namespace

void refuse_foreign_statement(const Cursor& in) {
  const Location at = in.at();
  if (in.peek().kind == Token::Kind::integer) unsupported(at, "numeric labels");
  if (in.sees("@ kernel")) refuse(at, "!@kernel must come just before a subroutine");
  if (in.sees("@ shared")) refuse(at, "!@shared must come among a kernel's declarations");
  if (sees_any(in, {"type", "class"})) unsupported(at, "derived types");
  if (sees_any(in, {"character", "complex"}))
    unsupported(at, fmt::format("the type {}", in.peek().text));
  if (sees_any(in,
               {"print", "write", "read", "open", "close", "inquire", "format", "flush", "rewind"}))
    unsupported(at, fmt::format("input or output, such as '{}'", in.peek().text));
  if (sees_any(in, {"dimension", "parameter", "intent", "value"}))
    unsupported(at, fmt::format("'{}' as a statement; make it an attribute", in.peek().text));
  for (const std::string_view words : {"go to",
                                       "stop",
                                       "error stop",
                                       "allocate",
                                       "deallocate",
                                       "nullify",
                                       "where",
                                       "forall",
                                       "associate",
                                       "select type",
                                       "select rank",
                                       "interface",
                                       "abstract interface",
                                       "procedure",
                                       "external",
                                       "intrinsic",
                                       "implicit",
                                       "common",
                                       "equivalence",
                                       "data",
                                       "save",
                                       "namelist",
                                       "include",
                                       "import",
                                       "entry",
                                       "enum",
                                       "optional",
                                       "pointer",
                                       "target",
                                       "allocatable",
                                       "program",
                                       "submodule",
                                       "critical",
                                       "sync"}) {
    if (in.sees_keyword(words)) unsupported(at, fmt::format("the statement '{}'", words));
  }
}

syntax::Body parse_body(Cursor& in) {
  const Nesting nesting = in.nest();
  syntax::Body body;
  while (in.peek().kind != Token::Kind::end_of_file &&
         !sees_any(in, {"end", "end if", "end do", "end select", "end block", "end subroutine",
                        "end function", "end module", "else", "else if", "case", "contains"})) {
    body.push_back(parse_statement(in));
  }
  return body;
}

}  // namespace sporkle::compiler
