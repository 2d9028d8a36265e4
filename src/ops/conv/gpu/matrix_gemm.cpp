// Chooses tiles for matrix_gemm.comp, which explains them.
#include "shaders/matrix_gemm.hpp"

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/blocking.hpp"
#include "shaders/pack_matrices.hpp"

namespace sporkle::conv {
namespace {

constexpr std::int64_t kPartBytes = 2;

// In matrices, whatever their shape on the device. Split operands take half of the depth.
struct Grid {
  std::int64_t pixels;
  std::int64_t filters;
  std::int64_t depth;
  std::int64_t subgroup_pixels;
  std::int64_t subgroup_filters;
  std::int64_t stages;
  std::int64_t slices = 1;
};

constexpr Grid kGrids[] = {
    {12, 8, 4, 3, 4, 1},    {6, 8, 4, 3, 4, 1},     {8, 8, 4, 4, 4, 1},     {8, 4, 4, 4, 2, 1},
    {12, 4, 4, 6, 2, 1},    {8, 4, 2, 4, 2, 1},     {8, 4, 2, 4, 2, 2},     {6, 4, 4, 3, 2, 2},
    {3, 8, 4, 3, 2, 1},     {4, 4, 4, 2, 2, 2},     {4, 2, 8, 1, 2, 1},     {2, 4, 8, 2, 1, 1},
    {2, 2, 8, 1, 1, 2},     {2, 2, 16, 1, 1, 1},    {8, 2, 2, 2, 2, 1},     {6, 8, 4, 6, 2, 2},
    {3, 16, 4, 3, 4, 2},    {3, 8, 8, 3, 2, 2, 2},  {2, 4, 16, 2, 2, 2, 4}, {1, 4, 16, 1, 2, 2, 4},
    {2, 2, 32, 2, 2, 1, 8}, {1, 2, 32, 1, 2, 2, 8}, {1, 1, 32, 1, 1, 2, 8}, {3, 16, 8, 3, 2, 2},
    {3, 8, 8, 3, 4, 2, 4},  {4, 4, 4, 4, 2, 1},     {4, 4, 4, 4, 2, 2},     {4, 16, 4, 4, 4, 2},
};
static_assert(std::ranges::all_of(kGrids, [](const Grid& grid) {
  return grid.pixels % grid.subgroup_pixels == 0 && grid.filters % grid.subgroup_filters == 0 &&
         grid.depth % (2 * grid.slices) == 0 &&
         std::has_single_bit(static_cast<unsigned>(grid.filters));
}));

std::int64_t parts_for(const Problem& problem) {
  return problem.dtype == DType::float16 && problem.weight_dtype == DType::float16 ? 1 : 2;
}

// Matrix units truncate their sums. On NVIDIA's, that loses up to 1e-8 of a sum for each product,
// and the rest of the contract goes to rounding the operands or the output.
std::int64_t block_terms(const Problem& problem) {
  return (problem.dtype == DType::float16 ? 24576 : 2304) / ((2 * parts_for(problem)) - 1);
}

const hal::MatrixUnits& units_of(const hal::Capabilities& device) {
  if (!device.matrix_units)
    fail<InternalError>("matrix-gemm was given a device without matrix units");
  return *device.matrix_units;
}

struct Tiling {
  GpuBlocking blocking;
  std::int64_t subgroup_pixels;
  std::int64_t subgroup_filters;
  std::int64_t stages;
  hal::MatrixUnits units;

  static Tiling of(const Problem& problem, const plan::Configuration& c,
                   const hal::Capabilities& device) {
    return {GpuBlocking::of(problem, block_terms(problem), c), c["subgroup_pixels"],
            c["subgroup_filters"], c["stages"], units_of(device)};
  }

  [[nodiscard]] plan::Configuration configuration() const {
    return blocking.configuration({{"subgroup_pixels", subgroup_pixels},
                                   {"subgroup_filters", subgroup_filters},
                                   {"stages", stages}});
  }

  [[nodiscard]] std::int64_t parts() const { return parts_for(blocking.problem); }
  [[nodiscard]] std::int64_t slice_subgroups() const {
    return blocking.pixels / subgroup_pixels * (blocking.filters / subgroup_filters);
  }
  [[nodiscard]] std::int64_t subgroups() const { return slice_subgroups() * blocking.slices; }
  [[nodiscard]] std::int64_t threads() const { return subgroups() * units.subgroup_threads; }
  [[nodiscard]] std::int64_t packed_words() const {
    return blocking.packed_weights() * parts() / 2;
  }
  [[nodiscard]] std::size_t shared_bytes() const {
    constexpr std::int64_t kStagger = 16;
    const std::int64_t stage =
        blocking.pixels * ((blocking.depth * parts() * kPartBytes) + kStagger);
    const std::int64_t strip = blocking.problem.output_layout == Layout::nhwc
                                   ? units.shape.rows * ((subgroup_filters * 4) + (2 * kStagger))
                                   : units.shape.columns * ((subgroup_pixels * 4) + kStagger);
    return static_cast<std::size_t>(std::max(stages * stage, subgroups() * strip));
  }

  // In whole octets for each thread, and whole matrices for each workgroup that packs them.
  [[nodiscard]] bool may_deal() const {
    const std::int64_t elements = units.shape.depth * units.shape.columns;
    return elements % (8 * units.subgroup_threads) == 0 &&
           2 * linalg::kElementThreads % elements == 0;
  }

  // Pays where the input is fetched element by element, as in a network's first layer.
  [[nodiscard]] bool has_fixed_terms() const {
    constexpr std::int64_t kMostUnrolledTerms = 384;
    return blocking.problem.channels < 8 && blocking.problem.terms() <= kMostUnrolledTerms &&
           stages == 1 && blocking.splits == 1 && blocking.pixels % threads() == 0;
  }

  [[nodiscard]] std::int64_t most_steps(const hal::Capabilities& device) const {
    // Should the driver unroll no loop.
    const std::int64_t weight_matrices =
        subgroup_filters * blocking.depth * parts() /
        (units.shape.columns * units.shape.depth * blocking.slices);
    const std::int64_t iterations =
        (weight_matrices * std::max<std::int64_t>(subgroup_pixels / units.shape.rows, 2) * 8) +
        (blocking.pixels * blocking.depth * 2 / threads());
    constexpr std::int64_t kMostBlocks = 100;  // Their total is not compensated.
    return std::min(device.max_loop_iterations / 2 / iterations,
                    kMostBlocks * blocking.block_terms / blocking.depth);
  }

  [[nodiscard]] std::int64_t sums() const {
    return blocking.pixels * blocking.filters * blocking.slices;
  }

  // Totals double a thread's sums. Many sums then spill, which measures worst with split-K.
  [[nodiscard]] double slowdown_for_totals() const {
    constexpr std::int64_t kMostSumsUnspilled = 48;
    if (blocking.summation() == linalg::Summation::one_block) return 1;
    if (sums() / threads() <= kMostSumsUnspilled) return 1.06;
    return blocking.splits > 1 ? 1.2 : 1.07;
  }

  [[nodiscard]] plan::Workload multiplying(const hal::Machine& machine) const;
  [[nodiscard]] double predict_seconds(const hal::Machine& machine) const {
    return blocking.split_k().predict_seconds(multiplying(machine), machine);
  }
};

plan::Workload Tiling::multiplying(const hal::Machine& machine) const {
  constexpr double kWeightByte = 1;  // In float32 multiply-adds, as are the rest.
  constexpr double kBarrier = 24;
  constexpr double kStore = 24;
  constexpr double kCutInParts = 4;
  constexpr double kFetchByElement = 40;
  constexpr double kFetchFixedTerm = 16;
  const Problem& problem = blocking.problem;
  const double octet_fetch = problem.input_layout == Layout::nhwc ? 0 : 4;
  const double element_fetch = has_fixed_terms() ? kFetchFixedTerm : kFetchByElement;
  const double fetch =
      (problem.channels % 8 == 0 ? octet_fetch : element_fetch) + (parts() == 2 ? kCutInParts : 0);

  const double steps = as_double(blocking.split_steps());
  const double terms = steps * as_double(blocking.depth);
  const double outputs = as_double(blocking.pixels * blocking.filters);
  const double term_bytes = as_double((blocking.pixels + blocking.filters) * parts() * kPartBytes);
  const std::int64_t weights_fetched = slice_subgroups() * subgroup_filters;  // For each term.
  const double per_term = (outputs * as_double((2 * parts()) - 1) / machine.matrix_speedup) +
                          (as_double(weights_fetched * parts() * kPartBytes) * kWeightByte) +
                          (as_double(blocking.pixels) * fetch);
  // One stage also waits for its own stores, but measures no slower for it when unrolled.
  const double step_trips = stages == 1 && !has_fixed_terms() ? 3 : 1;
  const double output_bytes = blocking.splits > 1 ? 4 : static_cast<double>(size_of(problem.dtype));
  const std::int64_t fetched_words =
      (blocking.pixels + weights_fetched) * blocking.depth * parts() / 2;
  // The three products of split operands share their loads and waits, and measure that much faster.
  const double scale = parts() == 2 ? 0.8 : 1;
  const std::int64_t registers = ((sums() + fetched_words) / threads()) + 56;
  return {.groups = blocking.tiles() * blocking.splits,
          .operations = scale * ((terms * per_term * slowdown_for_totals()) +
                                 (steps * as_double(threads()) * kBarrier) + (outputs * kStore)),
          .bytes = scale * ((terms * term_bytes) + (outputs * output_bytes)),
          .round_trips = (scale * steps * step_trips) + 2,
          .footprint = problem.image_bytes() +
                       static_cast<double>(blocking.split_k().scratch_bytes()) +
                       as_double(packed_words() * 4),
          .threads = threads(),
          .registers_per_thread = registers,
          .shared_bytes = shared_bytes()};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const hal::MatrixUnits& units = units_of(device);
  const auto [rows, columns, depth] = units.shape;
  std::vector<plan::Estimate> estimates;
  for (const Grid& grid : kGrids) {
    Tiling tiling{{problem, block_terms(problem), grid.pixels * rows, grid.filters * columns,
                   grid.depth * depth / parts_for(problem), grid.slices},
                  grid.subgroup_pixels * rows,
                  grid.subgroup_filters * columns,
                  grid.stages,
                  units};
    if (tiling.threads() > device.usual_threads() ||
        tiling.shared_bytes() > device.shared_memory_bytes ||
        static_cast<std::size_t>(tiling.packed_words()) * sizeof(float) > device.max_buffer_bytes) {
      continue;
    }
    for (const std::int64_t splits :
         tiling.blocking.split_choices(tiling.most_steps(device), device)) {
      tiling.blocking.splits = splits;
      estimates.push_back({tiling.configuration(), tiling.predict_seconds(device.machine)});
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!device.matrix_units) return "the device has no matrix units";
  const hal::MatrixShape& shape = device.matrix_units->shape;
  if (shape.rows % 4 != 0 || shape.columns % 4 != 0 || shape.depth % 8 != 0) {
    return "the device's matrices are too small";
  }
  if (parts_for(problem) == 2) {
    if (problem.precision == Precision::strict)
      return "float32 on matrix units needs the precision fast";
    if (!device.matrix_units->bfloat16) return "float32 needs matrix units that take bfloat16";
  }
  if (!configurations(problem, device).empty()) return {};
  return "its packed weights or partial sums would not fit in one buffer";
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Tiling tiling = Tiling::of(problem, configuration, device);
  linalg::Arguments pack = filter_arguments(shaders::pack_matrices, problem);
  linalg::Arguments multiply = problem_arguments(shaders::matrix_gemm, problem, sizes);
  for (linalg::Arguments* const arguments : {&pack, &multiply}) {
    arguments->use_matrix_units().constants(
        {{"PARTS", tiling.parts()}, {"MAY_DEAL", linalg::flag(tiling.may_deal())}});
    if (tiling.parts() == 2) arguments->constants({{"USES_BFLOAT16", 1}});
  }
  multiply.constants({{"THREADS", tiling.threads()},
                      {"SUBGROUP_PIXELS", tiling.subgroup_pixels},
                      {"SUBGROUP_FILTERS", tiling.subgroup_filters},
                      {"STAGES", tiling.stages},
                      {"FIXED_TERMS", linalg::flag(tiling.has_fixed_terms())}});
  return tiling.blocking.recipe(pack, tiling.packed_words(), multiply,
                                tiling.multiplying(device.machine), device, sizes);
}

}  // namespace

Algorithm gpu_matrix_gemm() {
  return {.name = "matrix-gemm",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit_tiling<Tiling>,
          .relatives = relative_tilings<Tiling, configurations>};
}

}  // namespace sporkle::conv
