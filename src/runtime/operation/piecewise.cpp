#include "runtime/operation/piecewise.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "core/elements.hpp"
#include "runtime/operation/executable.hpp"
#include "schedule/juggler.hpp"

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
void paste(const ArrayView& part, const conv::Piece& piece, const ArrayView& whole,
           ThreadPool& threads) {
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
  if (run == part.size()) {
    copy_bytes(part.data(), static_cast<std::size_t>(run * size), corner, threads);
    return;
  }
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

void fill(const schedule::Slot& slot, const HostOperands& operands, ThreadPool& threads) {
  std::size_t port = 0;
  for (const std::optional<ArrayView>& values :
       {std::optional(operands.input), std::optional(operands.weights), operands.bias,
        operands.residual}) {
    if (!values) continue;
    copy_elements(*values, 0, values->size(), slot.data(port), slot.view(port).dtype(), threads);
    ++port;
  }
}

}  // namespace

std::optional<conv::Pieces> pieces_for(const Device& device, const conv::Problem& problem,
                                       int at_once) {
  constexpr std::size_t kAmplePiece = 64 * kMiB;  // Larger ones would run no faster.
  const hal::Capabilities& limits = runtime_of(device).capabilities();
  const std::uint64_t memory = device.info().memory_bytes;
  const bool fits_memory =
      memory == 0 || at_once * problem.image_bytes() <= 0.75 * static_cast<double>(memory);
  if (limits.is_host ||
      (fits_memory && conv::largest_operand_bytes(problem) <= limits.max_buffer_bytes)) {
    return std::nullopt;
  }
  const std::size_t share = memory == 0 ? kAmplePiece : memory / 16;
  return conv::Pieces(problem, std::min({kAmplePiece, share, limits.max_buffer_bytes / 2}));
}

std::shared_ptr<const ConvSignature> signature_of(const conv::Piece& piece,
                                                  OperationOptions options) {
  options.weights = schedule::Weights::sent_each_call;
  return std::make_shared<const ConvSignature>(piece.problem, std::move(options));
}

void run_in_pieces(const Device& device, const OperationOptions& options,
                   const conv::Pieces& pieces, const HostOperands& operands,
                   const ArrayView& output) {
  constexpr int kSlots = 3;  // Of four operands each, so at most three quarters of the memory.
  ThreadPool& threads = Access::state(device).host_threads();
  // Only the pieces at the edges differ from the rest, so there are few kinds.
  using Kind = std::pair<conv::Problem, std::shared_ptr<const schedule::Routine>>;
  std::vector<Kind> kinds;
  const auto routine_for = [&](const conv::Piece& piece) {
    if (const auto known = std::ranges::find(kinds, piece.problem, &Kind::first);
        known != kinds.end())
      return known->second;
    const StreamPlan plan =
        OperationExecutable(device).plan_stream(signature_of(piece, options), device, false, {});
    return kinds.emplace_back(piece.problem, plan.routine).second;
  };
  schedule::Juggler juggler(kSlots);
  const auto paste_next = [&] {
    schedule::Slot* const slot = juggler.next();
    if (slot == nullptr) return false;
    if (slot->error) std::rethrow_exception(slot->error);
    paste(slot->view(slot->routine().ports.size() - 1), pieces.at(slot->batch.value_or(0)), output,
          threads);
    juggler.release(*slot);
    return true;
  };

  for (std::int64_t index = 0; index < pieces.count(); ++index) {
    const conv::Piece piece = pieces.at(index);
    auto routine = routine_for(piece);
    if (index == 0) juggler.add_lane(runtime_of(device), *routine);
    while (!juggler.has_room()) paste_next();
    schedule::Slot& slot = juggler.acquire([&](std::size_t /*lane*/) { return routine; });
    fill(slot, operands_of(piece, operands), threads);
    juggler.submit(slot);
  }
  while (paste_next()) {
  }
}

}  // namespace sporkle::detail
