// Cutting a convolution that is too large for a device into ones that are not. Pieces share no
// output, and no sum is cut, so they can run in any order and are as accurate as the whole.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/conv/problem.hpp"

namespace sporkle::conv {

struct Piece {
  Problem problem;
  ImageAxes
      input_origin;  ///< Its first element's place in the whole. The extents are its problem's.
  ImageAxes
      output_origin;  ///< Its `channels` is the first filter of the weights and the bias, too.
};

class Pieces {
 public:
  /// Cuts by images, then groups, filters, rows and columns, until no operand of a piece is larger
  /// than `max_bytes`, or a piece is a single output.
  Pieces(const Problem& whole, std::size_t max_bytes);

  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] Piece at(std::int64_t index) const;

 private:
  Problem whole_;
  Problem largest_;
};

/// Of the input, the weights and the output.
std::size_t largest_operand_bytes(const Problem& problem);

}  // namespace sporkle::conv
