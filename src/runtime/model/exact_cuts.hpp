// Cutting an axis into tiles whose results are provably those of the whole.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "graph/graph.hpp"
#include "runtime/model/mosaic.hpp"

namespace sporkle::model {

/// One axis of a call's images.
struct AxisToCut {
  std::int64_t length;
  std::map<std::string, std::size_t> images;  ///< The axis, in each.
  /// The model's graph if the axis had that length, or nothing if the model refuses.
  std::function<std::optional<Graph>(std::int64_t)> graph_for;
};

/// Tiles of at most `side`, of which at least one part in `most_waste` is no overlap. Empty if the
/// model's reach is too wide for that, or not finite.
std::optional<Cuts> exact_cuts(const AxisToCut& axis, std::int64_t side, std::int64_t most_waste);

/// From 0 to `last`, evenly, and at most `step` apart. All but the last are multiples of
/// `alignment`, as `step` is.
std::vector<std::int64_t> spread_offsets(std::int64_t last, std::int64_t step,
                                         std::int64_t alignment);

/// The longest tile within `side` that leaves the rest of `length` a multiple of `alignment`.
constexpr std::int64_t aligned_tile(std::int64_t length, std::int64_t side,
                                    std::int64_t alignment) {
  return length <= side ? length
                        : length - ((length - side + alignment - 1) / alignment * alignment);
}

}  // namespace sporkle::model
