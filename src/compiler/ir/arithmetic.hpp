// What each operation means, for folding constants and for the host's statements.
#pragma once

#include <cstdint>

#include "compiler/ir/ir.hpp"

namespace sporkle::compiler::ir {

/// `type` is that of `a`. An operation on one operand ignores `b`.
Number compute(Op op, Type type, Number a, Number b);

Number converted(Number value, Type from, Type to);

/// As a device stores it.
std::uint64_t to_bits(Number value, Type type);
Number from_bits(std::uint64_t bits, Type type);

}  // namespace sporkle::compiler::ir
