// Converts between an enum and its names, given in the enum's order.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "core/error.hpp"

namespace sporkle {

using Names = std::span<const std::string_view>;

template <class Enum>
std::string_view name_of(Enum value, Names names) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= names.size())
    fail("{} is not the value of any of {}", index, fmt::join(names, ", "));
  return names[index];
}

template <class Enum>
Enum named(std::string_view name, Names names, std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail("the {} must be one of {}; got '{}'", what, fmt::join(names, ", "), name);
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace sporkle
