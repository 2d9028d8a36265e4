// Chooses tiles for implicit_gemm.comp.
#include "shaders/implicit_gemm.hpp"

#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/blocking.hpp"
#include "ops/gemm/gpu/tile.hpp"
#include "shaders/pack_weights.hpp"

namespace sporkle::conv {
namespace {

std::int64_t block_terms(const Problem& problem) {
  return problem.integers ? linalg::kExactTerms
                          : linalg::block_terms(problem.dtype, problem.precision);
}

struct Tiling {
  GpuBlocking blocking;
  linalg::Tile tile;

  static Tiling of(const Problem& problem, const plan::Configuration& c,
                   const hal::Capabilities& /*device*/) {
    const GpuBlocking blocking = GpuBlocking::of(problem, block_terms(problem), c);
    return {blocking,
            {.m = blocking.pixels,
             .n = blocking.filters,
             .depth = blocking.depth,
             .thread_m = c["thread_pixels"],
             .thread_n = c["thread_filters"],
             .slices = blocking.slices}};
  }

  [[nodiscard]] plan::Configuration configuration() const {
    return blocking.configuration(
        {{"thread_pixels", tile.thread_m}, {"thread_filters", tile.thread_n}});
  }

  [[nodiscard]] std::int64_t most_steps(const hal::Capabilities& device) const {
    return tile.most_steps(device);
  }

  [[nodiscard]] bool packs_pairs() const { return blocking.problem.weight_dtype == DType::float16; }
  [[nodiscard]] std::int64_t packed_words() const {
    return blocking.packed_weights() / (packs_pairs() ? 2 : 1);
  }

  [[nodiscard]] plan::Workload multiplying(const hal::Machine& machine) const {
    const Problem& problem = blocking.problem;
    const double quad_fetch = problem.input_layout == Layout::nhwc ? 5 : 6;
    plan::Workload workload = tile.workload({.steps = blocking.split_steps(),
                                             .summation = blocking.summation(),
                                             .is_split = blocking.splits > 1,
                                             .a_cost = problem.channels % 4 == 0 ? quad_fetch : 16},
                                            machine);
    workload.groups = blocking.tiles() * blocking.splits;
    workload.footprint = problem.image_bytes() +
                         static_cast<double>(blocking.split_k().scratch_bytes()) +
                         (as_double(packed_words()) * sizeof(float));
    return workload;
  }

  [[nodiscard]] double predict_seconds(const hal::Machine& machine) const {
    return blocking.split_k().predict_seconds(multiplying(machine), machine);
  }
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (const linalg::Tile& tile : linalg::Tile::all_for(device)) {
    Tiling tiling{{problem, block_terms(problem), tile.m, tile.n, tile.depth, tile.slices}, tile};
    if (static_cast<std::size_t>(tiling.blocking.packed_weights()) * sizeof(float) >
        device.max_buffer_bytes) {
      continue;
    }
    for (const std::int64_t splits :
         tiling.blocking.split_choices(tile.most_steps(device), device)) {
      tiling.blocking.splits = splits;
      estimates.push_back({tiling.configuration(), tiling.predict_seconds(device.machine)});
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!configurations(problem, device).empty()) return {};
  return "its packed weights or partial sums would not fit in one buffer";
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Tiling tiling = Tiling::of(problem, configuration, device);
  linalg::Arguments pack = filter_arguments(shaders::pack_weights, problem);
  pack.constants({{"PAIRS", linalg::flag(tiling.packs_pairs())}});
  linalg::Arguments multiply = problem_arguments(shaders::implicit_gemm, problem, sizes);
  tiling.tile.declare_threads(multiply, problem.input_layout == Layout::nhwc, device);
  return tiling.blocking.recipe(pack, tiling.packed_words(), multiply,
                                tiling.multiplying(device.machine), device, sizes);
}

}  // namespace

Algorithm gpu_implicit_gemm() {
  return {.name = "implicit-gemm",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit_tiling<Tiling>,
          .relatives = relative_tilings<Tiling, configurations>};
}

}  // namespace sporkle::conv
