#include "runtime/kernel/timings.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace sporkle::detail {
namespace {

// Small values may choose a method. Larger ones go by octaves, so that a count of time steps does
// not have every call timed.
int magnitude_of(std::int64_t value) {
  constexpr int kSmall = 8;
  if (value >= -kSmall && value <= kSmall) return static_cast<int>(value);
  const auto bits = static_cast<std::uint64_t>(value < 0 ? ~value : value);
  return (value < 0 ? -1 : 1) * (kSmall + 64 - std::countl_zero(bits));
}

std::vector<int> magnitudes_of(const ir::Program& program, const ir::Scalars& arguments) {
  std::vector<int> magnitudes;
  for (const ir::Argument& argument : program.arguments) {
    if (argument.scalar != nullptr && !is_real(argument.type) &&
        !arguments.is_missing(argument.scalar))
      magnitudes.push_back(magnitude_of(arguments.get(*argument.scalar, argument.at).integer));
  }
  return magnitudes;
}

}  // namespace

void Timings::apply(const ir::Program& program, const ir::Scalars& arguments,
                    const plan::Plan& plan, const std::function<void()>& submit) {
  if (std::ranges::none_of(program.launches, &ir::Launch::has_loops)) {
    submit();
    return;
  }
  Observations& known =
      by_magnitudes_.find_or_make(magnitudes_of(program, arguments), [] { return Observations(); });
  for (const auto& each : plan.programs()) {
    const hal::Observation unknown{.seconds = each->observed.load().seconds};
    each->observed = known.try_emplace(each, unknown).first->second;
  }
  submit();
  for (const auto& each : plan.programs()) known[each] = each->observed;
}

}  // namespace sporkle::detail
