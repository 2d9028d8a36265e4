#include "runtime/model/exact_cuts.hpp"

#include <algorithm>
#include <ranges>

#include "core/math.hpp"
#include "graph/fingerprints.hpp"

namespace sporkle::model {
namespace {

/// The longest stretch of an output in which a tile agrees with the whole, in the whole's
/// positions.
struct Agreement {
  std::int64_t offset = 0;  ///< Of the tile's result.
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Compares the tiles of one length with the whole.
class TileTrial {
 public:
  TileTrial(const AxisToCut& axis, const Fingerprints& whole, std::int64_t tile)
      : axis_(axis),
        whole_(whole),
        tile_(tile),
        last_(axis.length - tile),
        graph_(axis.graph_for(tile)) {}

  /// The longest step between tiles that leaves no gap, judging by two of them. Zero if none.
  [[nodiscard]] std::int64_t longest_step(std::int64_t alignment) const {
    const auto first = agreements(0);
    const auto second = agreements(alignment);
    if (first.empty() || second.empty()) return 0;
    std::int64_t steps = tile_ / alignment;
    for (const auto& [name, next] : second)
      steps = std::min(steps, (first.at(name).end - (next.begin - next.offset)) / next.offset);
    return std::max<std::int64_t>(steps, 0) * alignment;
  }

  /// Checks every tile.
  [[nodiscard]] std::optional<Cuts> cuts(std::int64_t step, std::int64_t alignment) const {
    Cuts cuts{.tile = tile_, .offsets = spread_offsets(last_, step, alignment)};
    for (const std::int64_t offset : cuts.offsets) {
      const auto found = agreements(offset);
      if (found.empty()) return std::nullopt;
      for (const auto& [name, agreement] : found) {
        OutputCuts& output = cuts.outputs[name];
        if (output.seams.empty()) output = {.axis = whole_.outputs.at(name).axis, .seams = {{}}};
        const std::int64_t reached = output.seams.back().at;
        if (agreement.begin > reached) return std::nullopt;
        output.offsets.push_back(agreement.offset);
        output.seams.push_back({.at = std::max(agreement.end, reached)});
      }
    }
    for (const auto& [name, output] : cuts.outputs) {
      if (output.seams.back().at != std::ssize(whole_.outputs.at(name).hashes)) return std::nullopt;
    }
    return cuts;
  }

 private:
  // By output. Empty if one of them agrees nowhere.
  [[nodiscard]] std::map<std::string, Agreement> agreements(std::int64_t offset) const {
    const auto own = graph_ ? fingerprints_of(*graph_, axis_.images, offset) : std::nullopt;
    if (!own) return {};
    std::map<std::string, Agreement> all;
    for (const auto& [name, output] : own->outputs) {
      const Fingerprints::Output& whole = whole_.outputs.at(name);
      const std::int64_t spare = std::ssize(whole.hashes) - std::ssize(output.hashes);
      if (output.axis != whole.axis || spare <= 0 || offset * spare % last_ != 0) return {};
      Agreement best{.offset = offset * spare / last_};
      for (std::int64_t begin = best.offset, place = begin;
           const std::uint64_t hash : output.hashes) {
        if (hash != whole.hashes[static_cast<std::size_t>(place++)]) begin = place;
        if (place - begin > best.end - best.begin) best = {best.offset, begin, place};
      }
      if (best.begin == best.end) return {};
      all.emplace(name, best);
    }
    return all;
  }

  const AxisToCut& axis_;
  const Fingerprints& whole_;
  std::int64_t tile_;
  std::int64_t last_;  // The last tile's offset.
  std::optional<Graph> graph_;
};

// Strides and block sizes are small numbers, and an alignment is a product of them.
bool is_product_of_strides(std::int64_t number) {
  for (const std::int64_t factor : {2, 3, 5, 7}) {
    while (number % factor == 0) number /= factor;
  }
  return number == 1;
}

}  // namespace

std::vector<std::int64_t> spread_offsets(std::int64_t last, std::int64_t step,
                                         std::int64_t alignment) {
  const std::int64_t steps = ceil_div(last, step);
  std::vector<std::int64_t> offsets;
  offsets.reserve(static_cast<std::size_t>(steps) + 1);
  for (std::int64_t index = 0; index < steps; ++index)
    offsets.push_back(std::min(round_up(ceil_div(index * last, steps), alignment), last));
  offsets.push_back(last);
  return offsets;
}

std::optional<Cuts> exact_cuts(const AxisToCut& axis, std::int64_t side, std::int64_t most_waste) {
  const std::optional<Graph> graph = axis.graph_for(axis.length);
  const auto whole = graph ? fingerprints_of(*graph, axis.images, 0) : std::nullopt;
  if (!whole) return std::nullopt;
  // No stride shrinks the axis further than its shortest value shows, but a ratio such as 3:2 may.
  const std::int64_t most = std::min(side / 2, 4 * ceil_div(axis.length, whole->fewest_positions));
  for (std::int64_t alignment = 1; alignment <= std::max<std::int64_t>(most, 1); ++alignment) {
    if (!is_product_of_strides(alignment)) continue;
    const std::int64_t tile = aligned_tile(axis.length, side, alignment);
    const TileTrial trial(axis, *whole, tile);
    const std::int64_t step = trial.longest_step(alignment);
    if (step * most_waste < tile) continue;

    // As many tiles may do with less overlap, if they are shorter.
    const std::int64_t count = ceil_div(axis.length - tile, step) + 1;
    const std::int64_t spare = ((count - 1) * step) + tile - axis.length;
    if (const std::int64_t less = spare / count / alignment * alignment; less > 0 && less < step) {
      if (auto cuts = TileTrial(axis, *whole, tile - less).cuts(step - less, alignment))
        return cuts;
    }
    if (auto cuts = trial.cuts(step, alignment)) return cuts;
  }
  return std::nullopt;
}

}  // namespace sporkle::model
