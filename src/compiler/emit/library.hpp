// The functions that generated code calls, kept as text beside this file.
//
// A line "// @ NAME KINDS" begins the function NAME_$S, for each of the kinds of type listed: b for
// logical, i for integers (w and l for the two), and r for reals (f and d). $S is the type's
// suffix, $T the type, $U its unsigned twin, and $BITS its width. A function may call only earlier
// ones.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/ir.hpp"

namespace sporkle::compiler {

std::string_view suffix_of(ir::Type type);
/// The same in C and GLSL.
std::string_view spelling_of(ir::Type type);

/// The text before the first function, and then the functions that `code` needs.
std::string link_library(std::string_view library, std::string_view code);

}  // namespace sporkle::compiler
