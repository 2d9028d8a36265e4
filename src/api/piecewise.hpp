// Streams a job from host to host through a device that cannot hold it whole.
#pragma once

#include <optional>

#include "api/one_shot.hpp"
#include "ops/conv/pieces.hpp"

namespace sporkle::detail {

/// None if the device can hold the problem whole, so many times over.
std::optional<conv::Pieces> pieces_for(const Device& device, const conv::Problem& problem,
                                       int at_once = 1);

/// Writes to the memory of `output`, which is dense.
void run_in_pieces(const Device& device, const OneShot& whole, const conv::Pieces& pieces,
                   const HostOperands& operands, const ArrayView& output);

}  // namespace sporkle::detail
