#include "ops/conv/pieces.hpp"

#include <algorithm>
#include <utility>

#include "core/math.hpp"

namespace sporkle::conv {
namespace {

std::size_t bytes_of(std::int64_t elements, DType dtype) {
  return static_cast<std::size_t>(elements) * size_of(dtype);
}

std::size_t input_bytes(const Problem& p) {
  return bytes_of(p.batch * p.groups * p.channels * p.y.input * p.x.input, p.dtype);
}

std::size_t image_bytes(const Problem& p) {
  return std::max(input_bytes(p), bytes_of(p.outputs(), p.dtype));
}

// Packed, which is in the type of the sums at most.
std::size_t weight_bytes(const Problem& p) {
  return static_cast<std::size_t>(p.groups * p.filters * p.terms()) * p.sum_bytes();
}

std::int64_t reach(const Axis& axis, std::int64_t outputs) {
  return axis.source(outputs - 1, axis.kernel - 1) - axis.source(0, 0) + 1;
}

struct Stretch {
  Axis axis;
  std::int64_t first_input;
};

// The outputs from `first` on, with the input that they read: their own and a halo.
Stretch stretch_of(const Axis& whole, std::int64_t first, std::int64_t most) {
  Axis axis = whole;
  axis.output = std::min(most, whole.output - first);
  const std::int64_t start = whole.source(first, 0);
  const std::int64_t begin = std::max<std::int64_t>(start, 0);
  const std::int64_t end = std::min(start + reach(whole, axis.output), whole.input);
  // An input is never empty. Outputs that read only padding get one that lies past them all.
  axis.input = std::max<std::int64_t>(end - begin, 1);
  axis.pad = begin < end ? begin - start : reach(whole, axis.output);
  return {axis, begin < end ? begin : 0};
}

}  // namespace

std::size_t largest_operand_bytes(const Problem& problem) {
  return std::max(image_bytes(problem), bytes_of(problem.groups * problem.filters * problem.terms(),
                                                 problem.weight_dtype));
}

Pieces::Pieces(const Problem& whole, std::size_t max_bytes) : whole_(whole), largest_(whole) {
  Problem& p = largest_;
  const auto halve = [&](std::int64_t& extent, const auto& is_too_large) {
    while (true) {
      for (Axis* const axis : {&p.y, &p.x})
        axis->input = std::min(axis->input, reach(*axis, axis->output));
      if (extent == 1 || !is_too_large()) return;
      extent = ceil_div(extent, 2);
    }
  };
  const auto images = [&] { return image_bytes(p) > max_bytes; };
  const auto weights = [&] { return weight_bytes(p) > max_bytes; };
  halve(p.batch, images);
  halve(p.groups, [&] { return images() || weights(); });
  halve(p.filters, weights);
  halve(p.y.output, images);
  halve(p.x.output, images);
}

std::int64_t Pieces::count() const {
  return ceil_div(whole_.batch, largest_.batch) * ceil_div(whole_.groups, largest_.groups) *
         ceil_div(whole_.filters, largest_.filters) * ceil_div(whole_.y.output, largest_.y.output) *
         ceil_div(whole_.x.output, largest_.x.output);
}

Piece Pieces::at(std::int64_t index) const {
  const auto next_start = [&](std::int64_t total, std::int64_t part) {
    const std::int64_t parts = ceil_div(total, part);
    return std::exchange(index, index / parts) % parts * part;
  };
  const std::int64_t column = next_start(whole_.x.output, largest_.x.output);
  const std::int64_t row = next_start(whole_.y.output, largest_.y.output);
  const std::int64_t filter = next_start(whole_.filters, largest_.filters);
  const std::int64_t group = next_start(whole_.groups, largest_.groups);
  const std::int64_t image = next_start(whole_.batch, largest_.batch);
  const Stretch y = stretch_of(whole_.y, row, largest_.y.output);
  const Stretch x = stretch_of(whole_.x, column, largest_.x.output);

  Problem problem = whole_;
  problem.batch = std::min(largest_.batch, whole_.batch - image);
  problem.groups = std::min(largest_.groups, whole_.groups - group);
  problem.filters = std::min(largest_.filters, whole_.filters - filter);
  problem.y = y.axis;
  problem.x = x.axis;
  return {problem,
          {image, group * whole_.channels, y.first_input, x.first_input},
          {image, (group * whole_.filters) + filter, row, column}};
}

}  // namespace sporkle::conv
