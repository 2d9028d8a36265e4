#include "tune/spills.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "core/error.hpp"

namespace sporkle::tuning {
namespace {

/// A step that spills, and how badly.
struct Spill {
  const plan::Step* step;
  std::uint64_t count;
};

const hal::Shader* shader_of(const plan::Step& step) {
  return std::get<hal::GlslSource>(step.source).shader;
}

// Packing runs once, so its spills do not matter.
std::optional<Spill> first_spill(hal::Runtime& runtime, const plan::Recipe& recipe) try {
  for (const plan::Step& step : recipe.run) {
    const std::optional<hal::Statistics> statistics = runtime.compile(step.source)->statistics;
    if (statistics && statistics->has_spilled()) return Spill{&step, statistics->spills};
  }
  return std::nullopt;
} catch (const DeviceError&) {
  return std::nullopt;
}

}  // namespace

bool spills(hal::Runtime& runtime, const plan::Operation& operation,
            const plan::Candidate& candidate, plan::Sizes sizes) {
  const hal::Capabilities& device = runtime.capabilities();
  return device.reports_spills &&
         first_spill(runtime, operation.recipe(candidate, device, sizes)).has_value();
}

void pass_over_spills(hal::Runtime& runtime, const plan::Operation& operation,
                      std::vector<plan::Candidate>& ranking) {
  constexpr double kWorseThanSpilling = 3;  // Times the least predicted time.
  constexpr int kMostSpilling = 6;          // Such kernels are the slowest to compile.
  const hal::Capabilities& device = runtime.capabilities();
  if (!device.reports_spills || ranking.empty()) return;

  // Once a shader has spilled, it is tried again only with fewer registers.
  std::map<const hal::Shader*, std::int64_t> too_many;
  const auto would_spill = [&](const plan::Step& step) {
    const auto found = too_many.find(shader_of(step));
    return found != too_many.end() && step.registers >= found->second;
  };
  auto best = ranking.begin();
  std::uint64_t fewest = std::numeric_limits<std::uint64_t>::max();
  int spilling = 0;
  for (auto each = best; each != ranking.end() && spilling < kMostSpilling; ++each) {
    if (each->predicted_seconds > ranking.front().predicted_seconds * kWorseThanSpilling) break;
    const plan::Recipe recipe = operation.recipe(*each, device);
    if (std::ranges::any_of(recipe.run, would_spill)) continue;
    const std::optional<Spill> spill = first_spill(runtime, recipe);
    if (!spill || spill->count < fewest) best = each;
    if (!spill) break;
    fewest = std::min(fewest, spill->count);
    too_many[shader_of(*spill->step)] = spill->step->registers;
    ++spilling;
  }
  std::rotate(ranking.begin(), best, best + 1);
}

}  // namespace sporkle::tuning
