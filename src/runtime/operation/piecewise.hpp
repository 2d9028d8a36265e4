// Streams a job from host to host through a device that cannot hold it whole.
#pragma once

#include <memory>
#include <optional>

#include "ops/conv/pieces.hpp"
#include "runtime/operation/signature.hpp"
#include "sporkle/device.hpp"

namespace sporkle::detail {

struct HostOperands {
  ArrayView input;
  ArrayView weights;
  std::optional<ArrayView> bias;
  std::optional<ArrayView> residual{};
};

/// None if the device can hold the problem whole, so many times over.
std::optional<conv::Pieces> pieces_for(const Device& device, const conv::Problem& problem,
                                       int at_once = 1);

/// Every operand travels with a piece, the weights too.
std::shared_ptr<const ConvSignature> signature_of(const conv::Piece& piece,
                                                  OperationOptions options);

/// Writes to the memory of `output`, which is dense.
void run_in_pieces(const Device& device, const OperationOptions& options,
                   const conv::Pieces& pieces, const HostOperands& operands,
                   const ArrayView& output);

}  // namespace sporkle::detail
