#include "onnx/segment.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace sporkle::model {

// Nothing is read back until all else has been found to suit.
std::optional<Shape> Segment::symbols_of(const Variables& variables) const {
  using enum Argument::Taken;
  const auto is_met = [&](const Expectation& expected) {
    const auto found = variables.find(expected.variable);
    if (found == variables.end()) return expected.holds == Holds::nothing;
    const auto& [holds, tensors] = found->second;
    return holds == expected.holds && expected.count.value_or(tensors.size()) == tensors.size();
  };
  const auto suits = [&](const Argument& argument) {
    const Datum::Type& own = argument.type;
    const Datum::Type& given = argument.in(variables)->type;
    return given.role == own.role && given.dtype == own.dtype &&
           given.stands_for_half == own.stands_for_half &&
           (argument.taken == as_input ? given.shape.size() == own.shape.size()
                                       : given.shape == own.shape);
  };
  if (!std::ranges::all_of(expectations, is_met) || !std::ranges::all_of(arguments, suits))
    return std::nullopt;

  Shape symbols;
  for (const Argument& argument : arguments) {
    Datum& datum = *argument.in(variables);
    if (argument.taken == as_input) {
      symbols.insert(symbols.end(), datum.type.shape.begin(), datum.type.shape.end());
    } else if (argument.taken == as_symbols) {
      for (std::int64_t index = 0; index < datum.values().size(); ++index)
        symbols.push_back(datum.values().word(index));
    } else if (datum.values().origin() != argument.origin) {
      return std::nullopt;
    }
  }
  return symbols;
}

std::size_t place_in_sequence(std::int64_t position, std::size_t count, std::int64_t last) {
  const auto length = static_cast<std::int64_t>(count);
  if (position < -length || position > last)
    fail("a sequence of {} tensors has no position {}", count, position);
  return static_cast<std::size_t>(position < 0 ? position + length : position);
}

std::string element_name(const std::string& sequence, std::size_t index) {
  return fmt::format("{}[{}]", sequence, index);
}

}  // namespace sporkle::model
