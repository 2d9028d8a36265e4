// The CPU's own float64 in place of doubles.f90's arithmetic on words. The two give the same bits,
// but for a NaN's, and this is many times quicker.
#pragma once

#include <string_view>

#include "ops/builtin/precompiled.hpp"

namespace sporkle::builtin {

/// Null unless it stands in for the link of that name.
Precompiled native_double_link(std::string_view function);

}  // namespace sporkle::builtin
