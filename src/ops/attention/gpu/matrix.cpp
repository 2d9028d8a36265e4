// Chooses configurations for matrix_attention.comp, which explains them.
#include <algorithm>

#include "ops/attention/gpu/launch.hpp"
#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/matrix_attention.hpp"

namespace sporkle::attention {
namespace {
namespace matrix {

constexpr std::int64_t kSlab = 16;

std::int64_t parts_of(const Problem& p) {
  return p.dtype == DType::float16 ? 1 : 2;
}

// The words that a key and its value take in shared memory.
std::int64_t key_words(const Problem& p, const Tiling& tiling) {
  return parts_of(p) * (round_up(p.depth, kSlab) + tiling.columns) / 2;
}

// Where the layout is unknown, a left operand may be held twice.
template <bool kInRegisters>
std::int64_t registers_of(const Problem& p, const Tiling& tiling) {
  const std::int64_t lefts = parts_of(p) * (kInRegisters ? 1 : 2);
  const std::int64_t by_query = (round_up(p.depth, kSlab) * lefts / 2) + tiling.columns +
                                (tiling.keys * std::max<std::int64_t>(lefts, 2) / 2) +
                                ((kInRegisters ? 3 : 4) * kSlab / 2);
  return 32 +
         (((tiling.queries * by_query) + (tiling.keys * key_words(p, tiling))) / tiling.threads);
}

template <bool kInRegisters>
std::vector<Tiling> tilings(const Problem& p, const hal::Capabilities& device) {
  constexpr std::int64_t kMostRegisters = 288;
  std::vector<Tiling> all;
  const auto add = [&](Tiling tiling) {
    if (!device.is_software() && registers_of<kInRegisters>(p, tiling) > kMostRegisters) return;
    for (tiling.variant = 1; tiling.variant <= 2; ++tiling.variant) all.push_back(tiling);
  };
  const std::int64_t threads = engaged(device.matrix_units).subgroup_threads;
  for (const auto& [subgroups, bands] :
       {std::array<std::int64_t, 2>{2, 1}, {4, 1}, {8, 1}, {2, 2}, {4, 2}}) {
    for (const std::int64_t keys : {16, 32, 64, 128}) {
      if (keys == 16 && parts_of(p) * p.depth <= 128 && threads >= 32) continue;
      for (const std::int64_t most : {128, 64}) {
        if (most == 64 && (p.value_depth <= most || kInRegisters)) continue;
        add({.threads = subgroups * threads,
             .queries = subgroups * bands * kSlab,
             .keys = keys,
             .columns = even_columns(p, most, kSlab)});
      }
    }
  }
  return all;
}

std::int64_t most_steps(const Problem& p, const Tiling& tiling, const hal::Capabilities& device) {
  constexpr std::int64_t kMostKeys = 32768;  // The sums' error grows with the keys.
  // Should the driver unroll no loop.
  const std::int64_t iterations =
      ((2 * tiling.queries) + 32) * tiling.keys * (key_words(p, tiling) + 32) / tiling.threads / 4;
  return std::min(kMostKeys / tiling.keys, (device.max_loop_iterations / iterations) - 2);
}

template <bool kInRegisters>
plan::Workload workload(const Problem& p, const Tiling& tiling, const hal::Capabilities& device) {
  constexpr double kPerSharedWord = 4;  // In multiply-adds, as are the rest.
  constexpr double kPerScore = kInRegisters ? 8 : 24;
  constexpr double kPerMask = 12;
  constexpr double kPerResult = 12;
  const double parts = as_double(parts_of(p));
  const double words = as_double(key_words(p, tiling));
  const double keys = as_double(tiling.steps(p) * tiling.keys);
  const std::int64_t subgroup_queries =
      tiling.queries * engaged(device.matrix_units).subgroup_threads / tiling.threads;
  const double queries =
      as_double(round_up(p.queries, kInRegisters ? subgroup_queries : tiling.queries)) /
      as_double(ceil_div(p.queries, tiling.queries));
  const double products = 2 * words / parts * ((2 * parts) - 1) / device.machine.matrix_speedup;
  const double per_score =
      std::max(products, words * kPerSharedWord / as_double(subgroup_queries)) +
      (kPerScore * parts) + (kPerMask * as_double(p.count_masks())) +
      (as_double(tiling.columns + 64) / as_double(tiling.keys));
  const std::int64_t strip_words =
      kInRegisters ? 0 : tiling.queries / subgroup_queries * kSlab * (kSlab + 4);
  const std::int64_t shared_words =
      (tiling.variant * tiling.keys * (key_words(p, tiling) + 4)) + strip_words;
  return {.operations = (keys * ((queries * per_score) + (words * kPerSharedWord * parts))) +
                        (queries * words * kPerResult),
          .bytes = (keys + queries) * words * 4,
          .round_trips = 3 + (as_double(tiling.steps(p)) * (tiling.variant == 1 ? 0.6 : 0.5)),
          .registers_per_thread = registers_of<kInRegisters>(p, tiling),
          .shared_bytes = static_cast<std::size_t>(shared_words) * 4};
}

template <bool kInRegisters>
std::vector<hal::GlslSource::Constant> constants(const Problem& p, const Tiling& tiling,
                                                 const hal::Capabilities& /*device*/) {
  std::vector<hal::GlslSource::Constant> list{{"PARTS", parts_of(p)},
                                              {"IN_REGISTERS", linalg::flag(kInRegisters)},
                                              {"STAGES", tiling.variant}};
  if (parts_of(p) == 2) list.push_back({"USES_BFLOAT16", 1});
  return list;
}

template <bool kInRegisters>
constexpr TiledShader kShader{.shader = shaders::matrix_attention,
                              .variant_name = "stages",
                              .key_unit_size = 8,
                              .uses_matrix_units = true,
                              .tilings = tilings<kInRegisters>,
                              .most_steps = most_steps,
                              .workload = workload<kInRegisters>,
                              .constants = constants<kInRegisters>};

template <bool kInRegisters>
std::string refusal(const Problem& p, const hal::Capabilities& device) {
  if (!device.matrix_units || device.arithmetic.subgroup_threads == 0)
    return "the device has no matrix units, or its subgroups cannot shuffle";
  const hal::MatrixUnits& units = *device.matrix_units;
  const auto divides_slab = [](std::int64_t extent) { return extent == 8 || extent == kSlab; };
  if (!divides_slab(units.shape.rows) || !divides_slab(units.shape.columns) ||
      !divides_slab(units.shape.depth) || units.subgroup_threads < 4 || units.subgroup_threads > 64)
    return "the device's matrices do not divide 16 x 16";
  if (kInRegisters && !units.has_mma_layout)
    return "the layout of the device's matrices is unknown";
  if (p.dtype != p.key_dtype) return "the queries and the keys differ in dtype";
  if (p.dtype == DType::float32 && (p.precision == Precision::strict || !units.bfloat16))
    return "float32 needs the precision fast, and bfloat16 matrices";
  if (p.keys < kSlab) return "so few keys fill no matrix, and do not repay rounding their weights";
  if (kShader<kInRegisters>.configurations(p, device).empty())
    return fmt::format("a head of {} does not fit in the registers", p.depth);
  return {};
}

}  // namespace matrix
}  // namespace

Algorithm gpu_matrix_registers() {
  return algorithm_of<matrix::kShader<true>>("matrix-registers", matrix::refusal<true>);
}

Algorithm gpu_matrix_tiled() {
  return algorithm_of<matrix::kShader<false>>("matrix-tiled", matrix::refusal<false>);
}

}  // namespace sporkle::attention
