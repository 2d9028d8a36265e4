#include "api/piecewise.hpp"

#include <algorithm>
#include <cstring>

#include "api/state.hpp"

namespace sporkle::detail {
namespace {

ArrayView slice(const ArrayView& view, std::size_t axis, std::int64_t first, std::int64_t count) {
  Shape shape = view.shape();
  shape[axis] = count;
  const std::int64_t offset =
      first * view.strides()[axis] * static_cast<std::int64_t>(size_of(view.dtype()));
  return {static_cast<const std::byte*>(view.data()) + offset, view.dtype(), shape, view.strides()};
}

// `images` may lack its batch axis, or be a matrix, which is an image of one row.
ArrayView crop(const ArrayView& images, Layout layout, const ImageAxes& origin,
               const ImageAxes& extents) {
  Shape shape = images.shape();
  Strides strides = images.strides();
  while (shape.size() < 4) {
    const std::ptrdiff_t axis = shape.size() == 2 && layout == Layout::nchw ? 1 : 0;
    shape.insert(shape.begin() + axis, 1);
    strides.insert(strides.begin() + axis, 0);
  }
  ArrayView view(images.data(), images.dtype(), shape, strides);
  for (std::size_t axis = 0; axis < 4; ++axis) {
    view = slice(view, axis, origin.in_order(layout)[axis], extents.in_order(layout)[axis]);
  }
  return view;
}

HostOperands operands_of(const conv::Piece& piece, const HostOperands& whole) {
  const conv::Problem& p = piece.problem;
  const auto filters = [&](const ArrayView& view, std::size_t axis) {
    return slice(view, axis, piece.output_origin.channels, p.groups * p.filters);
  };
  HostOperands operands{crop(whole.input, p.input_layout, piece.input_origin, p.input()),
                        filters(whole.weights, p.weights_transposed ? 1 : 0), std::nullopt};
  if (whole.bias) operands.bias = filters(*whole.bias, 0);
  if (whole.residual)
    operands.residual = crop(*whole.residual, p.output_layout, piece.output_origin, p.output());
  return operands;
}

// Copies a piece's output to its place in the whole, in runs as long as both keep contiguous.
void paste(const Array& part, const conv::Piece& piece, Array& whole, ThreadPool& threads) {
  const ArrayView place =
      crop(whole, piece.problem.output_layout, piece.output_origin, piece.problem.output());
  const Shape& shape = place.shape();
  const Strides& strides = place.strides();
  std::size_t outer_axes = shape.size();
  std::int64_t run = 1;
  while (outer_axes > 0 && (shape[outer_axes - 1] == 1 || strides[outer_axes - 1] == run))
    run *= shape[--outer_axes];

  const auto size = static_cast<std::int64_t>(size_of(whole.dtype()));
  auto* const corner = static_cast<std::byte*>(const_cast<void*>(place.data()));
  threads.run_without_waiting(part.size() / run, [&](std::int64_t index, int /*thread*/) {
    std::int64_t offset = 0;
    std::int64_t rest = index;
    for (std::size_t axis = outer_axes; axis-- > 0; rest /= shape[axis])
      offset += rest % shape[axis] * strides[axis];
    std::memcpy(corner + (offset * size),
                static_cast<const std::byte*>(part.data()) + (index * run * size),
                static_cast<std::size_t>(run * size));
  });
}

}  // namespace

std::optional<conv::Pieces> pieces_for(const Device& device, const conv::Problem& problem) {
  constexpr std::size_t kAmplePiece = 256 * kMiB;  // Larger ones would run no faster.
  const hal::Capabilities& limits = runtime_of(device).capabilities();
  const std::uint64_t memory = device.info().memory_bytes;
  const bool fits_memory =
      memory == 0 || problem.image_bytes() <= 0.75 * static_cast<double>(memory);
  if (limits.is_host ||
      (fits_memory && conv::largest_operand_bytes(problem) <= limits.max_buffer_bytes)) {
    return std::nullopt;
  }
  const std::size_t share = memory == 0 ? kAmplePiece : memory / 16;
  return conv::Pieces(problem, std::min({kAmplePiece, share, limits.max_buffer_bytes / 2}));
}

Array run_in_pieces(const Device& device, const OneShot& whole, const conv::Pieces& pieces,
                    const Shape& output_shape, const HostOperands& operands) {
  Array output = Access::make(device, output_shape, whole.problem.dtype);
  ThreadPool& threads = Access::state(device).host_threads();
  std::optional<Array> previous;
  for (std::int64_t index = 0; index < pieces.count(); ++index) {
    const conv::Piece piece = pieces.at(index);
    const Tensor part = device.empty({piece.problem.outputs()}, piece.problem.dtype);
    OneShot{piece.problem, whole.name, whole.algorithm}.run(part, operands_of(piece, operands));
    if (previous)
      paste(*previous, pieces.at(index - 1), output, threads);  // While the device works.
    previous.reset();
    previous = part.read();
  }
  if (previous) paste(*previous, pieces.at(pieces.count() - 1), output, threads);
  return output;
}

}  // namespace sporkle::detail
