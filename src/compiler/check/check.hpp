// From syntax to an outlined program: names, types and shapes are checked on the way.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/program.hpp"
#include "compiler/parse/syntax.hpp"

namespace sporkle::compiler {

/// The subroutines that can be run: those with !@kernel, and the public ones.
std::vector<const syntax::Procedure*> kernels_of(const syntax::File& file);

/// `scalars` names the arguments of an elemental kernel that have one value for all elements; the
/// rest become arrays of rank 1. `is_checked` gives the program its ir::Checks. Throws Diagnostic.
std::shared_ptr<const ir::Program> check(const syntax::File& file, const syntax::Procedure& kernel,
                                         const std::set<std::string>& scalars = {},
                                         bool is_checked = false);

}  // namespace sporkle::compiler
