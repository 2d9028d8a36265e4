// Recursive descent, from tokens to syntax. It refuses by name what the subset lacks.
#pragma once

#include <optional>
#include <vector>

#include "compiler/parse/cursor.hpp"
#include "compiler/parse/syntax.hpp"

namespace sporkle::compiler {

/// Throws Diagnostic.
syntax::File parse(const Source& source);

// The parts, each in a file of its own.

syntax::Expression parse_expression(Cursor& in);
/// An expression or a range.
syntax::Expression parse_subscript(Cursor& in);
/// In parentheses. Each may be a range, or have a keyword.
std::vector<syntax::Expression> parse_arguments(Cursor& in);

/// Empty if no type begins here.
std::optional<syntax::TypeName> parse_type(Cursor& in);
syntax::Specification parse_specification(Cursor& in);

/// Up to the statement that ends or divides the construct.
syntax::Body parse_body(Cursor& in);
/// If the statement is Fortran's, but not the subset's.
void refuse_foreign_statement(const Cursor& in);

}  // namespace sporkle::compiler
