// Streams a job from host to host through a device that cannot hold it whole.
#pragma once

#include <optional>

#include "api/one_shot.hpp"
#include "ops/conv/pieces.hpp"

namespace sporkle::detail {

/// None if the device can hold the problem whole.
std::optional<conv::Pieces> pieces_for(const Device& device, const conv::Problem& problem);

Array run_in_pieces(const Device& device, const OneShot& whole, const conv::Pieces& pieces,
                    const Shape& output_shape, const HostOperands& operands);

}  // namespace sporkle::detail
