// Chooses configurations for tiled_attention.comp and streaming_attention.comp, which explain them.
#include <algorithm>

#include "ops/attention/gpu/launch.hpp"
#include "ops/gemm/summation.hpp"
#include "shaders/streaming_attention.hpp"
#include "shaders/tiled_attention.hpp"

namespace sporkle::attention {
namespace {

constexpr std::int64_t kTeamThreads = 8;
constexpr std::int64_t kChunkColumns = 4 * kTeamThreads;

// What a plain total takes, with room left for the additions within a step and after the last.
std::int64_t most_plain_steps(const Problem& p) {
  return linalg::block_terms(p.dtype, p.precision) * 3 / 4;
}

namespace tiled {

std::vector<Tiling> tilings(const Problem& p, const hal::Capabilities& /*device*/) {
  constexpr std::int64_t kMostSums = 128;  // A thread's.
  std::vector<Tiling> all;
  for (const auto& [threads, queries, keys] : {std::array<std::int64_t, 3>{128, 16, 32},
                                               {128, 32, 32},
                                               {128, 32, 64},
                                               {128, 64, 32},
                                               {128, 64, 64},
                                               {256, 32, 64},
                                               {256, 64, 64},
                                               {256, 128, 32}}) {
    for (std::int64_t most = 2 * kChunkColumns; most * queries / threads <= kMostSums; most *= 2) {
      Tiling tiling{threads, queries, keys, even_columns(p, most, kChunkColumns)};
      all.push_back(tiling);
      if (tiling.steps(p) > most_plain_steps(p)) {
        tiling.variant = 1;
        all.push_back(tiling);
      }
      if (most >= p.value_depth) break;
    }
  }
  return all;
}

std::int64_t chunks_in_step(const Problem& p, const Tiling& tiling) {
  return ceil_div(p.depth, kChunkColumns) + (tiling.columns / kChunkColumns);
}

std::int64_t most_steps(const Problem& p, const Tiling& tiling, const hal::Capabilities& device) {
  // Should the driver unroll no loop.
  const std::int64_t own_queries = tiling.queries * kTeamThreads / tiling.threads;
  const std::int64_t iterations =
      (chunks_in_step(p, tiling) + 1) * (own_queries + 3) * 2 * tiling.keys;
  return std::min(tiling.variant != 0 ? INT32_MAX : most_plain_steps(p),
                  (device.max_loop_iterations / iterations) - 1);
}

plan::Workload workload(const Problem& p, const Tiling& tiling,
                        const hal::Capabilities& /*device*/) {
  constexpr double kPerSharedQuad = 7;  // In multiply-adds, as are the rest.
  constexpr double kPerFetchedQuad = 16;
  constexpr double kPerScore = 16;
  constexpr double kPerMask = 10;
  const std::int64_t own_queries = tiling.queries * kTeamThreads / tiling.threads;
  const std::int64_t own_keys = tiling.keys / kTeamThreads;
  const std::int64_t own_sums = own_queries * tiling.columns / kTeamThreads;
  const double depth = as_double(round_up(p.depth, kChunkColumns));
  const double columns = as_double(tiling.columns);
  const double scores = as_double(tiling.queries * tiling.keys);
  const double shared_quads = scores / 4 *
                              ((depth / as_double(own_keys)) + (columns / 4) +
                               ((depth + columns) / as_double(own_queries)));
  const double fetched =
      (depth * as_double(tiling.queries)) + ((depth + columns) * as_double(tiling.keys));
  const double steps = as_double(tiling.steps(p));
  const double per_step =
      (scores * (depth + columns + kPerScore + (kPerMask * as_double(p.count_masks())))) +
      (shared_quads * kPerSharedQuad) + (fetched / 4 * kPerFetchedQuad) +
      (as_double(tiling.queries) * columns * (tiling.variant != 0 ? 7 : 2));
  const std::int64_t fetched_registers =
      (tiling.queries + tiling.keys) * kChunkColumns / tiling.threads;
  const std::int64_t score_registers =
      own_queries * own_keys * (p.depth > 4 * kChunkColumns ? 2 : 1);
  const std::int64_t floats =
      (tiling.queries * (tiling.keys + 4 + kTeamThreads)) + (tiling.keys * (kChunkColumns + 4));
  return {.operations = steps * per_step,
          .bytes = steps * fetched * static_cast<double>(size_of(p.key_dtype)),
          .round_trips = 2 + (steps * as_double(chunks_in_step(p, tiling)) / 2),
          .registers_per_thread = 36 + (7 * own_queries) + score_registers + fetched_registers +
                                  (own_sums * (1 + tiling.variant)),
          .shared_bytes = static_cast<std::size_t>(floats) * sizeof(float)};
}

std::vector<hal::GlslSource::Constant> constants(const Problem& /*problem*/, const Tiling& tiling,
                                                 const hal::Capabilities& device) {
  using enum linalg::Summation;
  return {{"SUMMATION", static_cast<std::int64_t>(tiling.variant != 0 ? compensated : plain)},
          {"PLAIN_BLOCKS", linalg::kPlainBlocks},
          {"IS_LEAN", plan::has_few_registers(device.machine) ? 1 : 0}};
}

constexpr TiledShader kShader{.shader = shaders::tiled_attention,
                              .variant_name = "compensated",
                              .tilings = tilings,
                              .most_steps = most_steps,
                              .workload = workload,
                              .constants = constants};

}  // namespace tiled

namespace streaming {

// What a thread has in flight.
std::int64_t fetched_words(const Problem& p, const Tiling& tiling) {
  return (round_up(p.depth, kChunkColumns) + tiling.columns) * tiling.keys / tiling.threads *
         static_cast<std::int64_t>(size_of(p.key_dtype)) / 4;
}

std::vector<Tiling> tilings(const Problem& p, const hal::Capabilities& /*device*/) {
  std::vector<Tiling> all;
  for (const std::int64_t threads : {128, 256, 512}) {
    for (const std::int64_t own_keys : {1, 2, 4, 8}) {
      const Tiling tiling{.threads = threads,
                          .queries = 1,
                          .keys = own_keys * threads / kTeamThreads,
                          .columns = even_columns(p, 8 * kChunkColumns, kChunkColumns)};
      const std::int64_t words = fetched_words(p, tiling);
      if ((words >= 32 || own_keys == 8) && words <= (own_keys == 1 ? 128 : 64))
        all.push_back(tiling);
    }
  }
  return all;
}

std::int64_t most_steps(const Problem& p, const Tiling& tiling, const hal::Capabilities& device) {
  const std::int64_t iterations = 128 + (8 * fetched_words(p, tiling));
  return std::min(most_plain_steps(p), (device.max_loop_iterations / iterations) - 2);
}

plan::Workload workload(const Problem& p, const Tiling& tiling,
                        const hal::Capabilities& /*device*/) {
  constexpr double kPerElement = 5;  // In multiply-adds, as are the rest.
  constexpr double kPerKey = 40 * kTeamThreads;
  constexpr double kPerThread = 400;
  const std::int64_t width = round_up(p.depth, kChunkColumns) + tiling.columns;
  const double keys = as_double(tiling.steps(p) * tiling.keys);
  const std::int64_t floats = (tiling.keys * kTeamThreads) + (4 * tiling.threads) + 256;
  return {.operations = (keys * ((as_double(width) * kPerElement) + kPerKey)) +
                        (as_double(tiling.threads) * kPerThread),
          .bytes = std::min(keys, as_double(p.keys)) * as_double(width) *
                   static_cast<double>(size_of(p.key_dtype)),
          .round_trips = 2 + as_double(tiling.steps(p) * (p.count_masks() > 0 ? 3 : 2)),
          .registers_per_thread =
              36 + fetched_words(p, tiling) + ((width + tiling.columns) / kTeamThreads),
          .shared_bytes = static_cast<std::size_t>(floats) * sizeof(float)};
}

constexpr TiledShader kShader{.shader = shaders::streaming_attention,
                              .tilings = tilings,
                              .most_steps = most_steps,
                              .workload = workload,
                              .constants = [](const Problem& /*problem*/, const Tiling& /*tiling*/,
                                              const hal::Capabilities& /*device*/) {
                                return std::vector<hal::GlslSource::Constant>();
                              }};

}  // namespace streaming
}  // namespace

Algorithm gpu_tiled() {
  return algorithm_of<tiled::kShader>("tiled");
}

Algorithm gpu_streaming() {
  return algorithm_of<streaming::kShader>("streaming");
}

}  // namespace sporkle::attention
