// What each position along an axis of an image is computed from, as a hash.
//
// A position of an input has its place in the whole image for a fingerprint. Any other has a hash
// of the operation that makes it, and of the fingerprints that this reads, padding included. So if
// a position in a tile's graph has the fingerprint of one in the whole image's, the two have the
// same values. That one rule covers reach, strides, shuffles and the tables of resampling alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace sporkle::model {

struct Fingerprints {
  struct Output {
    std::size_t axis;  ///< The one that follows the image's.
    std::vector<std::uint64_t> hashes;
  };

  std::map<std::string, Output> outputs;
  std::int64_t fewest_positions = 0;  ///< Of any value on the way, which bounds the strides.
};

/// For a graph that was lowered for analysis, at its hints. `images` has the axis to follow in each
/// input that is cut, and `offset` is where the cut begins. Empty if an output does not follow that
/// axis, or if an operation on the way mixes all of it, as a mean does, or is not understood.
std::optional<Fingerprints> fingerprints_of(const Graph& graph,
                                            const std::map<std::string, std::size_t>& images,
                                            std::int64_t offset);

}  // namespace sporkle::model
