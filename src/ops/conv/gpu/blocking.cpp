#include "ops/conv/gpu/blocking.hpp"

#include <fmt/compile.h>

#include <algorithm>

namespace sporkle::conv {

GpuBlocking GpuBlocking::of(const Problem& problem, std::int64_t block_terms,
                            const plan::Configuration& configuration) {
  GpuBlocking blocking{.problem = problem,
                       .block_terms = block_terms,
                       .pixels = configuration["pixels"],
                       .filters = configuration["filters"],
                       .depth = configuration["depth"],
                       .slices = configuration.value_or("slices", 1),
                       .splits = configuration["splits"]};
  blocking.panel_filters = configuration.value_or("panel_filters", blocking.filters);
  blocking.panel_depth = configuration.value_or("panel_depth", blocking.depth);
  if (const std::int64_t summation = configuration.value_or("summation", -1); summation >= 0)
    blocking.fixed_summation = static_cast<linalg::Summation>(summation);
  return blocking;
}

plan::Configuration GpuBlocking::configuration(
    std::initializer_list<plan::Configuration::Parameter> own) const {
  constexpr std::size_t kMostCommon = 8;
  std::vector<plan::Configuration::Parameter> all;
  all.reserve(own.size() + kMostCommon);
  all.insert(all.end(), {{"pixels", pixels}, {"filters", filters}, {"depth", depth}});
  all.insert(all.end(), own);
  if (slices > 1) all.push_back({"slices", slices});
  all.push_back({"splits", splits});
  if (panel_filters != filters) all.push_back({"panel_filters", panel_filters});
  if (panel_depth != depth) all.push_back({"panel_depth", panel_depth});
  if (fixed_summation) all.push_back({"summation", static_cast<std::int64_t>(*fixed_summation)});
  return {std::move(all)};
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

std::vector<std::int64_t> GpuBlocking::kindred_splits(std::int64_t most_steps,
                                                      const hal::Capabilities& device) const {
  if (splits == 1) return {1};  // Only the weights could rule it out.
  std::vector<std::int64_t> choices = split_choices(most_steps, device);
  GpuBlocking split = *this;
  std::erase_if(choices, [&](std::int64_t choice) {
    split.splits = choice;
    return choice == 1 || linalg::summation_for(split.blocks()) > split.summation();
  });
  return choices;
}

std::vector<plan::Estimate> GpuBlocking::sharing(std::vector<plan::Estimate> estimates) const {
  std::vector<plan::Estimate> relatives;
  for (plan::Estimate& estimate : estimates) {
    const GpuBlocking tile = of(problem, block_terms, estimate.configuration);
    // A tile reads the weights with no bounds checks.
    if (round_up(problem.filters, tile.filters) > round_up(problem.filters, panel_filters) ||
        round_up(problem.terms(), tile.depth) > round_up(problem.terms(), panel_depth)) {
      continue;
    }
    auto& parameters = estimate.configuration.parameters;
    parameters.insert(parameters.end(), {{"panel_filters", panel_filters},
                                         {"panel_depth", panel_depth},
                                         {"summation", static_cast<int>(tile.summation())}});
    relatives.push_back(std::move(estimate));
  }
  return relatives;
}

plan::Recipe GpuBlocking::recipe(linalg::Arguments& pack, std::int64_t packed_words,
                                 linalg::Arguments& multiply, const plan::Workload& multiplying,
                                 const hal::Capabilities& device, plan::Sizes sizes) const {
  for (linalg::Arguments* const arguments : {&pack, &multiply})
    arguments->constants({{"PANEL_N", panel_filters}, {"PANEL_DEPTH", panel_depth}});
  multiply.constants({{"TILE_M", pixels},
                      {"TILE_N", filters},
                      {"DEPTH", depth},
                      {"SLICES", slices},
                      {"SUMMATION", static_cast<std::int64_t>(summation())}});
  // The blocks have nearly one length.
  const std::int64_t block_steps = ceil_div(split_steps(), blocks());
  if (splits > 1) {
    multiply.sizes({{"SIZE_SPLIT_STEPS", split_steps()}, {"SIZE_BLOCK_STEPS", block_steps}});
  } else {
    multiply.constants({{"BLOCK_STEPS", block_steps}});
  }

  plan::Recipe recipe =
      split_k_recipe(problem, splits, sizes, multiply, plan::kPacked, multiplying, device);
  const plan::Step& packing = recipe.pack.emplace_back(
      pack.step({kWeights, plan::kPacked}, linalg::streaming(packed_words, 2), device));
  recipe.packed_bytes = static_cast<std::size_t>(packed_words) * sizeof(float);
  recipe.packing =
      fmt::format(FMT_COMPILE("{} words in panels of {} by {}, by {}"), packed_words, panel_depth,
                  panel_filters, std::get<hal::GlslSource>(packing.source).shader->name);
  return recipe;
}

}  // namespace sporkle::conv
