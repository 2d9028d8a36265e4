// Chooses configurations for tiled_matmul.comp and gemv.comp, which explain them.
#include "ops/matmul/algorithms.hpp"

#include <algorithm>

#include "ops/gemm/gpu/split_k.hpp"
#include "ops/gemm/gpu/tile.hpp"
#include "ops/matmul/gpu/arguments.hpp"
#include "shaders/gemv.hpp"
#include "shaders/tiled_matmul.hpp"

namespace sporkle::matmul {
namespace {

using linalg::flag;
using linalg::Summation;

std::vector<plan::Slot> bindings() {
  return {kA, kB, kBias, plan::kAbsent, kOutput, plan::kScratch};
}

template <auto kConfigurations>
std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!kConfigurations(problem, device).empty()) return {};
  return fmt::format("a sum of {} terms is a longer loop than this driver runs", problem.k);
}

namespace tiled {

struct Tiling {
  const Problem& problem;
  linalg::Tile tile;
  Summation summation = least_summation();

  static Tiling of(const Problem& problem, const plan::Configuration& c) {
    Tiling tiling{problem,
                  {.m = c["rows"],
                   .n = c["columns"],
                   .depth = c["depth"],
                   .thread_m = c["thread_rows"],
                   .thread_n = c["thread_columns"],
                   .slices = c["slices"]}};
    tiling.summation = static_cast<Summation>(
        c.value_or("summation", static_cast<std::int64_t>(tiling.summation)));
    return tiling;
  }

  [[nodiscard]] plan::Configuration configuration() const {
    return {{{"rows", tile.m},
             {"columns", tile.n},
             {"depth", tile.depth},
             {"thread_rows", tile.thread_m},
             {"thread_columns", tile.thread_n},
             {"slices", tile.slices}}};
  }

  [[nodiscard]] std::int64_t steps() const { return ceil_div(problem.k, tile.depth); }
  [[nodiscard]] std::int64_t block_steps() const {
    return linalg::block_terms(problem.dtype, problem.precision) * tile.slices / tile.depth;
  }
  [[nodiscard]] Summation least_summation() const {
    return linalg::summation_for(ceil_div(steps(), block_steps()));
  }
  [[nodiscard]] bool can_run(const hal::Capabilities& device) const {
    return steps() <= tile.most_steps(device) && summation >= least_summation();
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kFetchByElement = 12;  // In multiply-adds.
    plan::Workload workload = tile.workload({.steps = steps(),
                                             .summation = summation,
                                             .is_split = false,
                                             .a_cost = kFetchByElement,
                                             .b_cost = kFetchByElement},
                                            machine);
    workload.groups =
        problem.products() * ceil_div(problem.m, tile.m) * ceil_div(problem.n, tile.n);
    workload.footprint = problem.bytes();
    return workload;
  }
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (const linalg::Tile& tile : linalg::Tile::all_for(device)) {
    if (const Tiling tiling{problem, tile}; tiling.can_run(device)) {
      estimates.push_back({tiling.configuration(),
                           plan::predict_seconds(tiling.workload(device.machine), device.machine)});
    }
  }
  return estimates;
}

std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  const Tiling tiling = Tiling::of(problem, like);
  if (!tiling.can_run(device)) return std::nullopt;
  return plan::Estimate{like,
                        plan::predict_seconds(tiling.workload(device.machine), device.machine)};
}

// K may grow, so each keeps totals even where one block would do.
std::vector<plan::Estimate> relatives(const Problem& problem, const plan::Configuration& /*owner*/,
                                      const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates = configurations(problem, device);
  for (auto& [configuration, seconds] : estimates) {
    Tiling tiling = Tiling::of(problem, configuration);
    tiling.summation = std::max(tiling.summation, Summation::plain);
    configuration.parameters.push_back({"summation", static_cast<std::int64_t>(tiling.summation)});
    seconds = plan::predict_seconds(tiling.workload(device.machine), device.machine);
  }
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Tiling tiling = Tiling::of(problem, configuration);
  const linalg::Tile& tile = tiling.tile;
  linalg::Arguments arguments = arguments_of(shaders::tiled_matmul, problem, sizes);
  tile.declare_threads(arguments, !problem.a.is_transposed, device);
  arguments.constants(
      {{"TILE_M", tile.m},
       {"TILE_N", tile.n},
       {"DEPTH", tile.depth},
       {"SLICES", tile.slices},
       {"SUMMATION", static_cast<std::int64_t>(tiling.summation)},
       {"BLOCK_STEPS", tiling.block_steps()},
       {"OUTPUT_QUADS", flag(sizes == plan::Sizes::constants && problem.n % 4 == 0)}});
  plan::Recipe recipe;
  recipe.run.push_back(arguments.step(bindings(), tiling.workload(device.machine), device));
  return recipe;
}

}  // namespace tiled

namespace gemv {

plan::Workload workload(const Problem& p, std::int64_t threads, std::int64_t lanes,
                        std::int64_t splits) {
  constexpr double kOperationsPerTerm = 10;  // Two loads, each worth several multiply-adds.
  constexpr double kThreadStart = 160;
  constexpr double kLoadsInFlight = 8;
  const std::int64_t columns = threads / lanes;
  const double terms = as_double(ceil_div(p.k, lanes * splits));
  return {.groups = p.products() * p.m * ceil_div(p.n, columns) * splits,
          .operations = as_double(threads) * ((terms * kOperationsPerTerm) + kThreadStart),
          .bytes = terms * as_double(threads + lanes) * sizeof(float),
          .round_trips = 2 + (terms / kLoadsInFlight),
          .footprint = p.bytes(),
          .threads = threads,
          .registers_per_thread = 40,
          .shared_bytes = static_cast<std::size_t>(threads) * sizeof(float)};
}

std::vector<plan::Estimate> configurations(const Problem& p, const hal::Capabilities& device) {
  constexpr std::int64_t kFewestTerms = 16;  // For each thread of a split.
  const std::int64_t threads = device.usual_threads();
  std::vector<plan::Estimate> estimates;
  // Either way, 32 threads read neighbours; or else there are few columns.
  for (const std::int64_t lanes : {p.b.is_transposed ? 32 : threads / 32, threads}) {
    if (lanes == threads && !p.b.is_transposed && p.n > 8) continue;
    const std::int64_t most = std::max<std::int64_t>(p.k / (lanes * kFewestTerms), 1);
    for (linalg::SplitK split{p.outputs(), 1}; split.splits <= most && split.fits(device);
         split.splits *= 4) {
      // Should the driver unroll no loop.
      if (p.k / (lanes * split.splits) > device.max_loop_iterations / 4) continue;
      plan::Configuration configuration{{{"lanes", lanes}}};
      if (split.splits > 1) configuration.parameters.push_back({"splits", split.splits});
      estimates.push_back(
          {std::move(configuration),
           split.predict_seconds(workload(p, threads, lanes, split.splits), device.machine)});
    }
  }
  return estimates;
}

plan::Recipe recipe(const Problem& p, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const std::int64_t threads = device.usual_threads();
  const std::int64_t lanes = configuration["lanes"];
  const linalg::SplitK split{p.outputs(), configuration.value_or("splits", 1)};
  linalg::Arguments arguments = arguments_of(shaders::gemv, p, sizes);
  arguments
      .constants({{"THREADS", threads}, {"LANES", lanes}, {"BLOCK_TERMS", linalg::kBlockTerms}})
      .sizes({{"SIZE_OUTPUTS", p.outputs()}});
  split.declare(arguments);
  return split.recipe(arguments.step(bindings(), workload(p, threads, lanes, split.splits), device),
                      epilogue_of(p), sizes, device);
}

}  // namespace gemv
}  // namespace

Algorithm gpu_tiled() {
  return {.name = "tiled",
          .code = hal::Code::glsl,
          .refusal = refusal<tiled::configurations>,
          .configurations = tiled::configurations,
          .recipe = tiled::recipe,
          .fit = tiled::fit,
          .relatives = tiled::relatives};
}

Algorithm gpu_gemv() {
  return {.name = "gemv",
          .code = hal::Code::glsl,
          .refusal = refusal<gemv::configurations>,
          .configurations = gemv::configurations,
          .recipe = gemv::recipe,
          .deciding = {"lanes"}};
}

}  // namespace sporkle::matmul
