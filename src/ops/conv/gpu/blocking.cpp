#include "ops/conv/gpu/blocking.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace sporkle::conv {

GpuBlocking GpuBlocking::of(const Problem& problem, const plan::Configuration& configuration) {
  return {problem,
          configuration["pixels"],
          configuration["filters"],
          configuration["depth"],
          configuration.value_or("slices", 1),
          configuration["splits"]};
}

plan::Configuration GpuBlocking::configuration(const plan::Configuration& own) const {
  plan::Configuration all{{{"pixels", pixels}, {"filters", filters}, {"depth", depth}}};
  all.parameters.insert(all.parameters.end(), own.parameters.begin(), own.parameters.end());
  if (slices > 1) all.parameters.push_back({"slices", slices});
  all.parameters.push_back({"splits", splits});
  return all;
}

std::vector<std::int64_t> GpuBlocking::split_choices(std::int64_t most_steps,
                                                     const hal::Capabilities& device) const {
  constexpr std::int64_t kGroupsPerCore = 8;  // Past this, splitting fills nothing more.
  // The list must not change with a probe, or a stored winner could drop out of it.
  const std::int64_t cores = device.machine.cores_are_guessed ? 128 : device.machine.cores;
  const std::int64_t fewest = ceil_div(steps(), std::max<std::int64_t>(most_steps, 1));
  const std::int64_t most =
      std::clamp(cores * kGroupsPerCore / tiles(), fewest, std::max(fewest, steps() / 2));

  std::vector<std::int64_t> choices;
  GpuBlocking split = *this;
  for (std::int64_t wanted = fewest; wanted <= most; wanted += 1 + (wanted / 4)) {
    split.splits = ceil_div(steps(), ceil_div(steps(), wanted));  // So that none is empty.
    const bool is_new = choices.empty() || choices.back() != split.splits;
    if (is_new && split.split_k().fits(device)) choices.push_back(split.splits);
  }
  return choices;
}

Constants GpuBlocking::constants(Constants extra) const {
  extra.insert(extra.end(), {{"TILE_PIXELS", pixels},
                             {"TILE_FILTERS", filters},
                             {"DEPTH", depth},
                             {"SLICES", slices},
                             {"SPLITS", splits}});
  return problem_constants(problem, std::move(extra));
}

plan::Recipe GpuBlocking::recipe(const hal::GlslSource& pack, std::int64_t packed_words,
                                 const hal::GlslSource& multiply, const plan::Workload& multiplying,
                                 const hal::Capabilities& device) const {
  plan::Recipe recipe = split_k().recipe(multiply, plan::kPacked, multiplying, device);
  recipe.pack = {
      plan::make_step(pack, {kWeights, plan::kPacked}, streaming(packed_words, 2), device)};
  recipe.packed_bytes = static_cast<std::size_t>(packed_words) * sizeof(float);
  recipe.packing = fmt::format("{} words in tiles of {} by {}, by {}", packed_words, depth, filters,
                               pack.shader->name);
  return recipe;
}

}  // namespace sporkle::conv
