// Chooses tiles for implicit_gemm.comp, which explains them.
#include "shaders/implicit_gemm.hpp"

#include <algorithm>

#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/blocking.hpp"
#include "ops/conv/summation.hpp"
#include "shaders/pack_weights.hpp"

namespace sporkle::conv {
namespace {

struct Tile {
  std::int64_t pixels;
  std::int64_t filters;
  std::int64_t depth;
  std::int64_t thread_pixels;
  std::int64_t thread_filters;
  std::int64_t slices = 1;

  [[nodiscard]] std::int64_t slice_threads() const {
    return pixels / thread_pixels * (filters / thread_filters);
  }
  [[nodiscard]] std::int64_t threads() const { return slice_threads() * slices; }
  [[nodiscard]] std::size_t shared_bytes(std::int64_t stagger = 0) const {
    const std::int64_t stages = 2 * (pixels + stagger + filters) * depth;
    const std::int64_t sums = slices == 1 ? 0 : slices * pixels * filters;
    return static_cast<std::size_t>(std::max(stages, sums)) * sizeof(float);
  }

  // With NHWC, neighbouring threads store to different rows, which should start in different banks.
  [[nodiscard]] std::int64_t stagger(const Problem& problem,
                                     const hal::Capabilities& device) const {
    constexpr std::int64_t kBanks = 32;
    const std::int64_t quads = ceil_div(kBanks, depth);
    const bool fits = shared_bytes(quads) <= device.shared_memory_bytes;
    return problem.input_layout == Layout::nhwc && fits ? quads : 0;
  }
};

// Large tiles do the most arithmetic per byte; small ones fill a device with a small problem, and
// narrow ones waste less on few filters. Multiples of three lie between the powers of two, so that
// some size shares out evenly over the cores. The smallest are sliced, and need no second launch.
constexpr Tile kTiles[] = {
    {192, 128, 16, 12, 8}, {96, 128, 16, 6, 8},   {48, 128, 16, 6, 8},   {48, 64, 16, 3, 8},
    {128, 128, 16, 8, 8},  {64, 128, 16, 8, 8},   {128, 128, 8, 8, 8},   {128, 64, 8, 8, 8},
    {64, 128, 8, 8, 8},    {64, 64, 16, 4, 8},    {128, 32, 8, 8, 4},    {64, 32, 16, 4, 4},
    {32, 64, 16, 4, 4},    {32, 32, 16, 2, 4},    {128, 16, 8, 4, 4},    {128, 8, 8, 2, 4},
    {24, 64, 64, 6, 4, 4}, {24, 32, 64, 6, 4, 8}, {32, 32, 64, 4, 8, 8}, {16, 32, 64, 4, 4, 8},
    {48, 64, 32, 6, 8, 4}, {32, 64, 32, 4, 4, 2},
};
static_assert(std::ranges::all_of(kTiles, [](const Tile& tile) {
  return tile.pixels % (2 * tile.thread_pixels) == 0 &&
         tile.filters % (2 * tile.thread_filters) == 0 && tile.depth % (4 * tile.slices) == 0;
}));

plan::Workload multiplying(const GpuBlocking& blocking, const Tile& tile) {
  constexpr double kSharedLoad = 4;  // In multiply-adds, as are the rest.
  constexpr double kBarrier = 24;
  constexpr double kStore = 6;
  constexpr double kPartialSum = 48;
  constexpr std::int64_t kMostRegisters = 255;
  constexpr double kSpilling = 1.3;  // A factor.
  const Problem& problem = blocking.problem;
  const double quad_fetch = problem.input_layout == Layout::nhwc ? 5 : 6;
  const double fetch = problem.channels % 4 == 0 ? quad_fetch : 16;

  const auto steps = static_cast<double>(blocking.split_steps());
  const auto terms = steps * static_cast<double>(tile.depth);
  const auto outputs = static_cast<double>(tile.pixels * tile.filters);
  const double partial_sums = as_double(tile.slices - 1 + (blocking.splits > 1 ? 1 : 0));
  const auto edge = static_cast<double>(tile.pixels + tile.filters);
  const auto quads_read =
      static_cast<double>(tile.slice_threads() * (tile.thread_pixels + tile.thread_filters)) / 4;
  // The totals of several blocks take registers of their own, and half as many again in passing.
  const std::int64_t sums = tile.thread_pixels * tile.thread_filters;
  const std::int64_t registers = sums + (tile.thread_pixels * 4) + 32 +
                                 (blocking.blocks(block_terms(problem)) > 1 ? sums * 3 / 2 : 0);
  return {.groups = blocking.tiles() * blocking.splits,
          .operations =
              (terms * ((outputs * (registers > kMostRegisters ? kSpilling : 1)) +
                        (quads_read * kSharedLoad) + (static_cast<double>(tile.pixels) * fetch))) +
              (steps * static_cast<double>(tile.threads()) * kBarrier) +
              (outputs * (kStore + (partial_sums * kPartialSum))),
          .bytes = ((terms * edge) + outputs) * sizeof(float),
          .round_trips = steps + 2,
          .footprint = problem.image_bytes() +
                       static_cast<double>(blocking.split_k().scratch_bytes()) +
                       (static_cast<double>(blocking.packed_weights()) * sizeof(float)),
          .threads = tile.threads(),
          .registers_per_thread = registers,
          .shared_bytes = tile.shared_bytes()};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (const Tile& tile : kTiles) {
    GpuBlocking blocking{problem, tile.pixels, tile.filters, tile.depth, tile.slices};
    if (tile.shared_bytes() > device.shared_memory_bytes) continue;
    if (static_cast<std::size_t>(blocking.packed_weights()) * sizeof(float) >
        device.max_buffer_bytes)
      continue;
    // Should the driver unroll no loop.
    const std::int64_t iterations =
        (tile.depth / tile.slices * tile.thread_pixels * tile.thread_filters / 2) + 128;
    for (const std::int64_t splits :
         blocking.split_choices((device.max_loop_iterations / iterations) - 2, device)) {
      blocking.splits = splits;
      estimates.push_back(
          {blocking.configuration(
               {{{"thread_pixels", tile.thread_pixels}, {"thread_filters", tile.thread_filters}}}),
           blocking.split_k().predict_seconds(multiplying(blocking, tile), device.machine)});
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!configurations(problem, device).empty()) return {};
  return "its packed weights or partial sums would not fit in one buffer";
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& c,
                    const hal::Capabilities& device) {
  const GpuBlocking blocking = GpuBlocking::of(problem, c);
  const Tile tile{blocking.pixels,    blocking.filters,    blocking.depth,
                  c["thread_pixels"], c["thread_filters"], blocking.slices};
  const hal::GlslSource pack{&shaders::pack_weights,
                             weight_constants(problem, {{"THREADS", kElementThreads},
                                                        {"TILE_FILTERS", tile.filters},
                                                        {"DEPTH", tile.depth}})};
  const hal::GlslSource multiply{
      &shaders::implicit_gemm,
      blocking.constants({{"BLOCKS", blocking.blocks(block_terms(problem))},
                          {"THREADS", tile.threads()},
                          {"THREAD_PIXELS", tile.thread_pixels},
                          {"THREAD_FILTERS", tile.thread_filters},
                          {"STAGGER", tile.stagger(problem, device)}})};
  return blocking.recipe(pack, blocking.packed_weights(), multiply, multiplying(blocking, tile),
                         device);
}

}  // namespace

Algorithm gpu_implicit_gemm() {
  return {"implicit-gemm", hal::Code::glsl, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
