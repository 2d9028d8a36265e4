#pragma once

#include <cstddef>
#include <string_view>

namespace sporkle::detail {

/// How many buffers a user's GLSL needs bound. Throws InputError if it declares anything else,
/// since a driver may crash on what is declared and not bound.
std::size_t count_bindings(std::string_view glsl);

}  // namespace sporkle::detail
