#include "tune/spills.hpp"

#include <algorithm>
#include <limits>

#include "core/error.hpp"

namespace sporkle::tuning {
namespace {

const hal::Shader* shader_of(const plan::Step& step) {
  return std::get<hal::GlslSource>(step.source).shader;
}

// A register may be spilled in many places, so the count is only a hint.
std::int64_t registers_that_may_fit(const plan::Step& step, std::uint64_t spills) {
  const std::int64_t excess = std::min(static_cast<std::int64_t>(spills / 2), step.registers / 4);
  return step.registers - std::max<std::int64_t>(excess, 1);
}

}  // namespace

// Packing runs once, so its spills do not matter.
std::optional<std::uint64_t> SpillRecord::spills(const plan::Operation& operation,
                                                 const plan::Candidate& candidate) try {
  if (!runtime_.capabilities().reports_spills) return std::nullopt;
  for (const plan::Step& step : operation.recipe(candidate, runtime_.capabilities(), sizes_).run) {
    const std::optional<hal::Statistics> statistics = runtime_.compile(step.source)->statistics;
    if (!statistics || !statistics->has_spilled()) continue;
    const std::int64_t fewer = registers_that_may_fit(step, statistics->spills);
    std::int64_t& most = most_registers_.try_emplace(shader_of(step), fewer).first->second;
    most = std::min(most, fewer);
    return statistics->spills;
  }
  return std::nullopt;
} catch (const DeviceError&) {
  return std::nullopt;
}

bool SpillRecord::rules_out(const plan::Operation& operation,
                            const plan::Candidate& candidate) const {
  if (most_registers_.empty()) return false;
  const plan::Recipe recipe = operation.recipe(candidate, runtime_.capabilities(), sizes_);
  return std::ranges::any_of(recipe.run, [&](const plan::Step& step) {
    const auto found = most_registers_.find(shader_of(step));
    return found != most_registers_.end() && step.registers > found->second;
  });
}

void pass_over_spills(hal::Runtime& runtime, const plan::Operation& operation, plan::Sizes sizes,
                      std::vector<plan::Candidate>& ranking) {
  constexpr double kWorseThanSpilling = 3;  // Times the least predicted time.
  if (ranking.empty() || !runtime.capabilities().reports_spills) return;
  const auto end = std::ranges::find_if(ranking, [&](const plan::Candidate& candidate) {
    return candidate.predicted_seconds > ranking.front().predicted_seconds * kWorseThanSpilling;
  });
  SpillRecord record(runtime, sizes);
  auto best = ranking.begin();
  std::uint64_t fewest = std::numeric_limits<std::uint64_t>::max();
  const auto is_clean = [&](decltype(best) each) {
    const std::optional<std::uint64_t> spills = record.spills(operation, *each);
    if (!spills || *spills < fewest) best = each;
    fewest = std::min(fewest, spills.value_or(0));
    return !spills;
  };
  const auto registers = [&](const plan::Candidate& candidate) {
    const plan::Recipe recipe = operation.recipe(candidate, runtime.capabilities());
    return std::ranges::max(recipe.run, {}, &plan::Step::registers).registers;
  };

  bool has_found = false;
  int tries = 1;
  for (auto each = best; each != end && !has_found && tries < SpillRecord::kMostTries; ++each) {
    if (record.rules_out(operation, *each)) continue;
    has_found = is_clean(each);
    ++tries;
  }
  // The last try goes to the leanest, which the record may have ruled out too soon.
  if (!has_found) is_clean(std::ranges::min_element(ranking.begin(), end, {}, registers));
  std::rotate(ranking.begin(), best, best + 1);
}

}  // namespace sporkle::tuning
