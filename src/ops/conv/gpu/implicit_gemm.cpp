// Chooses tiles for implicit_gemm.comp, which explains them.
#include <algorithm>
#include <utility>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/constants.hpp"
#include "plan/cost_model.hpp"
#include "shaders/implicit_gemm.hpp"
#include "shaders/pack_weights.hpp"
#include "shaders/sum_splits.hpp"

namespace sporkle::conv {
namespace {

struct Tile {
  std::int64_t pixels;
  std::int64_t filters;
  std::int64_t depth;
  std::int64_t thread_pixels;
  std::int64_t thread_filters;

  [[nodiscard]] std::int64_t threads() const {
    return pixels / thread_pixels * (filters / thread_filters);
  }
  [[nodiscard]] std::size_t shared_bytes() const {
    return static_cast<std::size_t>(2 * (pixels + filters) * depth) * sizeof(float);
  }
};

// Large tiles do the most arithmetic per byte; small ones fill a device with a small problem, and
// narrow ones waste less on few filters. All but the first two fit the baseline's shared memory.
constexpr Tile kTiles[] = {
    {128, 128, 16, 8, 8}, {64, 128, 16, 8, 8}, {128, 128, 8, 8, 8}, {128, 64, 8, 8, 8},
    {64, 128, 8, 8, 8},   {64, 64, 16, 4, 8},  {128, 32, 8, 8, 4},  {64, 32, 16, 4, 4},
    {32, 64, 16, 4, 4},   {32, 32, 16, 2, 4},  {128, 16, 8, 4, 4},  {128, 8, 8, 2, 4},
};

// A tile applied to a problem, with each sum shared by `splits` workgroups.
struct Tiling {
  const Problem& problem;
  Tile tile;
  std::int64_t splits = 1;

  static Tiling from(const Problem& problem, const plan::Configuration& c) {
    return {problem,
            {c["pixels"], c["filters"], c["depth"], c["thread_pixels"], c["thread_filters"]},
            c["splits"]};
  }

  [[nodiscard]] plan::Configuration configuration() const {
    return {{{"pixels", tile.pixels},
             {"filters", tile.filters},
             {"depth", tile.depth},
             {"thread_pixels", tile.thread_pixels},
             {"thread_filters", tile.thread_filters},
             {"splits", splits}}};
  }

  [[nodiscard]] std::int64_t steps() const { return ceil_div(problem.terms(), tile.depth); }
  [[nodiscard]] std::int64_t split_steps() const { return ceil_div(steps(), splits); }
  [[nodiscard]] std::int64_t filter_tiles() const {
    return problem.groups * ceil_div(problem.filters, tile.filters);
  }
  [[nodiscard]] std::int64_t tiles() const {
    return filter_tiles() * ceil_div(problem.pixels(), tile.pixels);
  }
  [[nodiscard]] std::int64_t packed_weights() const {
    return filter_tiles() * tile.filters * steps() * tile.depth;
  }
  [[nodiscard]] std::size_t packed_bytes() const {
    return static_cast<std::size_t>(packed_weights()) * sizeof(float);
  }
  [[nodiscard]] std::size_t scratch_bytes() const {
    return splits == 1 ? 0 : static_cast<std::size_t>(splits * problem.outputs()) * sizeof(float);
  }

  [[nodiscard]] plan::Workload multiplying() const {
    constexpr double kSharedLoad = 4;  // In multiply-adds, as are the next three.
    constexpr double kBarrier = 24;
    constexpr double kStore = 6;
    const double quad_fetch = problem.input_layout == Layout::nhwc ? 5 : 6;
    const double fetch = problem.channels % 4 == 0 ? quad_fetch : 16;
    const auto steps = static_cast<double>(split_steps());
    const auto terms = steps * static_cast<double>(tile.depth);
    const auto outputs = static_cast<double>(tile.pixels * tile.filters);
    const auto edge = static_cast<double>(tile.pixels + tile.filters);
    const auto quads_read =
        static_cast<double>(tile.threads() * (tile.thread_pixels + tile.thread_filters)) / 4;
    return {
        .groups = tiles() * splits,
        .operations = (terms * (outputs + (quads_read * kSharedLoad) +
                                (static_cast<double>(tile.pixels) * fetch))) +
                      (steps * static_cast<double>(tile.threads()) * kBarrier) + (outputs * kStore),
        .bytes = ((terms * edge) + outputs) * sizeof(float),
        .round_trips = steps + 2,
        .footprint = problem.image_bytes() + static_cast<double>(packed_bytes() + scratch_bytes()),
        .threads = tile.threads(),
        .registers_per_thread = (tile.thread_pixels * (tile.thread_filters + 4)) + 32,
        .shared_bytes = tile.shared_bytes()};
  }

  [[nodiscard]] plan::Workload summing() const { return per_element(problem.outputs(), splits); }
  [[nodiscard]] plan::Workload packing() const { return per_element(packed_weights(), 1); }

  static plan::Workload per_element(std::int64_t elements, std::int64_t loads) {
    const auto accesses = static_cast<double>(loads + 1);
    return {.groups = ceil_div(elements, kElementThreads),
            .operations = kElementThreads * ((accesses * 4) + 16),
            .bytes = kElementThreads * accesses * sizeof(float),
            .round_trips = 1 + (accesses / 8),
            .footprint = static_cast<double>(elements) * accesses * sizeof(float),
            .threads = kElementThreads,
            .registers_per_thread = 32};
  }
};

// The fewest splits that keep a thread within the driver's limit on loops, should it unroll none.
std::int64_t fewest_splits(const Tiling& tiling, const hal::Capabilities& device) {
  const Tile& tile = tiling.tile;
  const std::int64_t per_step = (tile.depth * tile.thread_pixels * tile.thread_filters / 2) + 128;
  return ceil_div(tiling.steps(), (device.max_loop_iterations / per_step) - 2);
}

std::vector<Tiling> tilings(const Problem& problem, const hal::Capabilities& device) {
  constexpr std::int64_t kGroupsPerCore = 8;  // Past this, splitting fills nothing more.
  // No fewer than were ever guessed for a device, or a probe could drop a stored winner from the
  // list.
  const std::int64_t cores = std::max(device.machine.cores, 32);
  std::vector<Tiling> found;
  for (const Tile& tile : kTiles) {
    Tiling tiling{problem, tile};
    if (tile.shared_bytes() > device.shared_memory_bytes) continue;
    if (tiling.packed_bytes() > device.max_buffer_bytes) continue;
    const std::int64_t fewest = fewest_splits(tiling, device);
    const std::int64_t most = std::clamp(cores * kGroupsPerCore / tiling.tiles(), fewest,
                                         std::max(fewest, tiling.steps() / 2));
    for (std::int64_t splits = fewest, previous = 0; splits <= most; splits += 1 + (splits / 4)) {
      tiling.splits = ceil_div(tiling.steps(), ceil_div(tiling.steps(), splits));  // None is empty.
      if (tiling.splits != std::exchange(previous, tiling.splits) &&
          tiling.scratch_bytes() <= device.max_buffer_bytes) {
        found.push_back(tiling);
      }
    }
  }
  return found;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  if (!tilings(problem, device).empty()) return {};
  return "its packed weights or partial sums would not fit in one buffer";
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  std::vector<plan::Estimate> estimates;
  for (const Tiling& tiling : tilings(problem, device)) {
    double seconds = plan::predict_seconds(tiling.multiplying(), device.machine);
    if (tiling.splits > 1) seconds += plan::predict_seconds(tiling.summing(), device.machine);
    estimates.push_back({tiling.configuration(), seconds});
  }
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device) {
  const Tiling tiling = Tiling::from(problem, configuration);
  const Tile& tile = tiling.tile;
  const hal::GlslSource pack{&shaders::pack_weights,
                             weight_constants(problem, {{"THREADS", kElementThreads},
                                                        {"TILE_FILTERS", tile.filters},
                                                        {"DEPTH", tile.depth}})};
  const hal::GlslSource multiply{
      &shaders::implicit_gemm, problem_constants(problem, {{"THREADS", tile.threads()},
                                                           {"TILE_PIXELS", tile.pixels},
                                                           {"TILE_FILTERS", tile.filters},
                                                           {"DEPTH", tile.depth},
                                                           {"THREAD_PIXELS", tile.thread_pixels},
                                                           {"THREAD_FILTERS", tile.thread_filters},
                                                           {"SPLITS", tiling.splits}})};
  const std::vector<plan::Slot> bindings{kInput,    plan::kPacked, kBias,
                                         kResidual, kOutput,       plan::kScratch};
  plan::Recipe recipe{
      .pack = {plan::make_step(pack, {kWeights, plan::kPacked}, tiling.packing(), device)},
      .run = {plan::make_step(multiply, bindings, tiling.multiplying(), device)},
      .packed_bytes = tiling.packed_bytes(),
      .scratch_bytes = tiling.scratch_bytes(),
      .packing = fmt::format("tiles of {} by {}", tile.depth, tile.filters)};
  if (tiling.splits > 1) {
    const hal::GlslSource sum{
        &shaders::sum_splits,
        problem_constants(problem, {{"THREADS", kElementThreads}, {"SPLITS", tiling.splits}})};
    recipe.run.push_back(plan::make_step(sum, bindings, tiling.summing(), device));
  }
  return recipe;
}

}  // namespace

Algorithm gpu_implicit_gemm() {
  return {"implicit-gemm", hal::Code::glsl, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
