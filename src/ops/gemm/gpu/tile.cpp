#include "ops/gemm/gpu/tile.hpp"

#include <algorithm>
#include <bit>

#include "core/math.hpp"

namespace sporkle::linalg {
namespace {

// Large tiles do the most arithmetic per byte; small ones fill a device with a small problem, and
// narrow ones waste less on few columns. Multiples of three lie between the powers of two, so that
// some size shares out evenly over the cores. The smallest are sliced, and need no second launch.
constexpr Tile kTiles[] = {
    {.m = 192, .n = 128, .depth = 16, .thread_m = 12, .thread_n = 8},
    {.m = 96, .n = 128, .depth = 16, .thread_m = 6, .thread_n = 8},
    {.m = 48, .n = 128, .depth = 16, .thread_m = 6, .thread_n = 8},
    {.m = 48, .n = 64, .depth = 16, .thread_m = 3, .thread_n = 8},
    {.m = 128, .n = 128, .depth = 16, .thread_m = 8, .thread_n = 8},
    {.m = 64, .n = 128, .depth = 16, .thread_m = 8, .thread_n = 8},
    {.m = 128, .n = 128, .depth = 8, .thread_m = 8, .thread_n = 8},
    {.m = 128, .n = 64, .depth = 8, .thread_m = 8, .thread_n = 8},
    {.m = 64, .n = 128, .depth = 8, .thread_m = 8, .thread_n = 8},
    {.m = 64, .n = 64, .depth = 16, .thread_m = 4, .thread_n = 8},
    {.m = 128, .n = 32, .depth = 8, .thread_m = 8, .thread_n = 4},
    {.m = 64, .n = 32, .depth = 16, .thread_m = 4, .thread_n = 4},
    {.m = 32, .n = 64, .depth = 16, .thread_m = 4, .thread_n = 4},
    {.m = 32, .n = 32, .depth = 16, .thread_m = 2, .thread_n = 4},
    {.m = 128, .n = 16, .depth = 8, .thread_m = 4, .thread_n = 4},
    {.m = 128, .n = 8, .depth = 8, .thread_m = 2, .thread_n = 4},
    {.m = 24, .n = 64, .depth = 64, .thread_m = 6, .thread_n = 4, .slices = 4},
    {.m = 24, .n = 32, .depth = 64, .thread_m = 6, .thread_n = 4, .slices = 8},
    {.m = 32, .n = 32, .depth = 64, .thread_m = 4, .thread_n = 8, .slices = 8},
    {.m = 16, .n = 32, .depth = 64, .thread_m = 4, .thread_n = 4, .slices = 8},
    {.m = 48, .n = 64, .depth = 32, .thread_m = 6, .thread_n = 8, .slices = 4},
    {.m = 32, .n = 64, .depth = 32, .thread_m = 4, .thread_n = 4, .slices = 2},
};

// For GPUs with few registers: the larger tiles again, with more threads and less for each.
constexpr Tile kLeanTiles[] = {
    {.m = 64, .n = 128, .depth = 16, .thread_m = 4, .thread_n = 8},
    {.m = 128, .n = 64, .depth = 8, .thread_m = 4, .thread_n = 8},
    {.m = 64, .n = 64, .depth = 8, .thread_m = 4, .thread_n = 8},
    {.m = 48, .n = 128, .depth = 16, .thread_m = 3, .thread_n = 8},
    {.m = 96, .n = 64, .depth = 16, .thread_m = 3, .thread_n = 8},
    {.m = 64, .n = 64, .depth = 16, .thread_m = 4, .thread_n = 4},
    {.m = 128, .n = 32, .depth = 16, .thread_m = 4, .thread_n = 4},
    {.m = 32, .n = 32, .depth = 64, .thread_m = 4, .thread_n = 4, .slices = 4},
    {.m = 32, .n = 64, .depth = 16, .thread_m = 2, .thread_n = 4},
};

constexpr bool is_well_formed(const Tile& tile) {
  return tile.m % (2 * tile.thread_m) == 0 && tile.n % (2 * tile.thread_n) == 0 &&
         tile.depth % (4 * tile.slices) == 0 && std::has_single_bit(static_cast<unsigned>(tile.n));
}
static_assert(std::ranges::all_of(kTiles, is_well_formed));
static_assert(std::ranges::all_of(kLeanTiles, is_well_formed));

}  // namespace

std::vector<Tile> Tile::all_for(const hal::Capabilities& device) {
  std::vector<Tile> tiles(std::begin(kTiles), std::end(kTiles));
  if (plan::has_few_registers(device.machine) || device.is_software())
    tiles.insert(tiles.end(), std::begin(kLeanTiles), std::end(kLeanTiles));
  std::erase_if(tiles, [&](const Tile& tile) {
    return tile.threads() > device.max_threads || tile.shared_bytes() > device.shared_memory_bytes;
  });
  return tiles;
}

std::size_t Tile::shared_bytes(std::int64_t stagger) const {
  const std::int64_t stages = 2 * (m + stagger + n) * depth;
  const std::int64_t sums = slices == 1 ? 0 : slices * m * n;
  return static_cast<std::size_t>(std::max(stages, sums)) * sizeof(float);
}

std::int64_t Tile::most_steps(const hal::Capabilities& device) const {
  // Should the driver unroll no loop.
  const std::int64_t iterations = (depth / slices * thread_m * thread_n / 2) + 128;
  return (device.max_loop_iterations / iterations) - 2;
}

std::int64_t Tile::registers(const Loop& loop, const hal::Machine& machine) const {
  const std::int64_t sums = thread_m * thread_n;
  const std::int64_t totals = loop.summation == Summation::one_block ? 0 : sums;
  // The totals of several blocks take half as many again in passing.
  if (!plan::has_few_registers(machine)) return sums + (totals * 3 / 2) + (thread_m * 4) + 32;

  // Fitted to Intel's compiler, which keeps a second set of sums throughout an unrolled step.
  const std::int64_t a_fetches = ceil_div(m * depth / 4, threads());
  const std::int64_t b_fetches = ceil_div(n * depth / 4, threads());
  const std::int64_t kept =
      loop.summation == Summation::compensated ? totals * 3 / 2 : totals * 3 / 4;
  const std::int64_t addresses = loop.b_cost > 0 ? 36 : 28;  // More, if B is not packed.
  return (2 * sums) + kept + (thread_m * 4) + (a_fetches * 7) + (b_fetches * 4) + addresses;
}

plan::Workload Tile::workload(const Loop& loop, const hal::Machine& machine) const {
  constexpr double kSharedLoad = 4;  // In multiply-adds, as are the rest.
  constexpr double kBarrier = 24;
  constexpr double kStore = 6;
  constexpr double kPartialSum = 48;
  constexpr double kSpilling = 1.3;  // A factor.

  const double steps = as_double(loop.steps);
  const double terms = steps * as_double(depth);
  const double outputs = as_double(m * n);
  const double partial_sums = as_double(slices - 1 + flag(loop.is_split));
  const double quads_read = as_double(slice_threads() * (thread_m + thread_n)) / 4;
  const std::int64_t needed = registers(loop, machine);
  const double per_term = (outputs * (needed > hal::kNvidiaThreadRegisters ? kSpilling : 1)) +
                          (quads_read * kSharedLoad) + (as_double(m) * loop.a_cost) +
                          (as_double(n) * loop.b_cost);
  return {.operations = (terms * per_term) + (steps * as_double(threads()) * kBarrier) +
                        (outputs * (kStore + (partial_sums * kPartialSum))),
          .bytes = ((terms * as_double(m + n)) + outputs) * sizeof(float),
          .round_trips = steps + 2,
          .threads = threads(),
          .registers_per_thread = needed,
          .shared_bytes = shared_bytes()};
}

void Tile::declare_threads(Arguments& arguments, bool a_is_along_k,
                           const hal::Capabilities& device) const {
  // Along K, neighbouring threads store to different lines, which should start in different banks.
  constexpr std::int64_t kBanks = 32;
  const std::int64_t quads = ceil_div(kBanks, depth);
  const bool staggers = a_is_along_k && shared_bytes(quads) <= device.shared_memory_bytes;
  arguments.constants({{"THREADS", threads()},
                       {"THREAD_M", thread_m},
                       {"THREAD_N", thread_n},
                       {"STAGGER", staggers ? quads : 0}});
}

}  // namespace sporkle::linalg
