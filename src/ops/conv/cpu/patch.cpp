#include "ops/conv/cpu/patch.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/math.hpp"

namespace sporkle::conv {
namespace {

std::int64_t stretch(const Axis& axis, std::int64_t outputs) {
  return ((outputs - 1) * axis.stride) + ((axis.kernel - 1) * axis.dilation) + 1;
}

std::int64_t count_strips(const Axis& axis) {
  return axis.dilation == 1 ? std::min(axis.kernel, axis.stride) : axis.kernel;
}

// Whether cutting the rows too lets a vector run on from one row into the next, and that helps.
bool gains_by_joining_rows(const Problem& problem, const TileGrid& grid) {
  return problem.y.kernel <= problem.y.stride && problem.x.kernel <= problem.x.stride &&
         grid.width == problem.x.output && grid.width % kLine != 0;
}

}  // namespace

Patch::Side::Side(const Axis& geometry, std::int64_t tile, bool needs_unit_step)
    : axis(geometry),
      is_cut(axis.kernel * tile < stretch(axis, tile) || (needs_unit_step && axis.stride > 1)),
      strips(is_cut ? count_strips(axis) : 1),
      strip_length(is_cut ? tile + ((axis.kernel - 1) / strips) : stretch(axis, tile)),
      extent(strips * strip_length),
      output_step(is_cut ? 1 : axis.stride) {}

Patch::Patch(const Problem& problem, const TileGrid& grid, std::int64_t channels, Layout layout,
             bool contiguous_rows)
    : layout_(layout),
      dtype_(problem.dtype),
      input_(problem.places(kInput)),
      y_(problem.y, grid.height, contiguous_rows && gains_by_joining_rows(problem, grid)),
      x_(problem.x, grid.width, contiguous_rows),
      strides_(ImageAxes{1, channels, x_.strips * y_.extent, x_.strip_length}.strides(layout_)) {
  if (layout_ == Layout::nchw && strides_.channels > kLine) {
    // An odd number of lines, or one pixel's channels would crowd into a few cache sets.
    strides_.channels = (ceil_div(strides_.channels, kLine) | 1) * kLine;
    strides_.batch = strides_.channels * channels;
  }
  floats_ = round_up(strides_.batch, kLine) + kLine;
}

bool Patch::gathers() const {
  return input_.strides.width == 1 && x_.is_cut && x_.axis.stride > 1;
}

std::vector<std::int64_t> Patch::term_offsets(std::int64_t channels) const {
  const auto taps = static_cast<std::size_t>(y_.axis.kernel * x_.axis.kernel);
  std::vector<std::int64_t> offsets(static_cast<std::size_t>(channels) * taps);
  std::size_t term = 0;
  for (std::int64_t r = 0; r < y_.axis.kernel; ++r) {
    for (std::int64_t s = 0; s < x_.axis.kernel; ++s)
      offsets.at(term++) = offset_of(y_.place_of(r), x_.place_of(s));
  }
  for (; term < offsets.size(); ++term) offsets[term] = offsets[term - taps] + strides_.channels;
  return offsets;
}

// The strips of columns lie one below another, so that each one's rows follow without a gap.
std::int64_t Patch::offset_of(Place row, Place column) const {
  const std::int64_t rows_above = (column.strip * y_.extent) + (row.strip * y_.strip_length);
  return ((rows_above + row.index) * strides_.height) + (column.index * strides_.width);
}

void Patch::clear_padding(const Tile& tile, float* patch) const {
  if (y_.axis.reads_padding(tile.y, tile.height) || x_.axis.reads_padding(tile.x, tile.width)) {
    std::fill_n(patch, floats_, 0.0F);
  }
}

Patch::Run Patch::run_of(const Side& side, std::int64_t first, std::int64_t outputs,
                         std::int64_t strip) {
  const Axis& axis = side.axis;
  const std::int64_t start = axis.source(first, strip);
  const std::int64_t step = side.is_cut ? axis.stride : 1;
  const std::int64_t length =
      side.is_cut ? outputs + ((axis.kernel - 1 - strip) / side.strips) : stretch(axis, outputs);
  const auto [begin, count] = axis.inside(start, step, length);
  return {start + (begin * step), step, {strip, begin}, count};
}

Patch::Strip Patch::strip_of(const Tile& tile, std::int64_t channels, const Run& rows,
                             const Run& columns) const {
  const ImageAxes& in = input_.strides;
  // A step that is never taken may be too large to multiply.
  const ImageAxes steps{0, in.channels, rows.count > 1 ? in.height * rows.source_step : 0,
                        in.width * (columns.count > 1 ? columns.source_step : 1)};
  return {make_box(layout_, {1, channels, rows.count, columns.count}, steps, strides_),
          input_.at(tile.image, 0, rows.source, columns.source),
          offset_of(rows.target, columns.target)};
}

template <class Visit>
void Patch::for_each_strip(const Tile& tile, std::int64_t channels, Visit visit) const {
  for (std::int64_t r = 0; r < y_.strips; ++r) {
    const Run rows = run_of(y_, tile.y, tile.height, r);
    for (std::int64_t s = 0; s < x_.strips; ++s) {
      const Run columns = run_of(x_, tile.x, tile.width, s);
      if (rows.count > 0 && columns.count > 0) visit(strip_of(tile, channels, rows, columns));
    }
  }
}

void Patch::load(const SimdKernels& simd, const Tile& tile, std::int64_t first_channel,
                 std::int64_t channels, const void* input, float* patch) const {
  for_each_strip(tile, channels,
                 [&](const Strip& strip) { load(simd, strip, first_channel, input, patch); });
}

std::span<const Patch::Strip> Patch::list_strips(const Tile& tile, std::int64_t channels,
                                                 Strip* room) const {
  std::size_t count = 0;
  for_each_strip(tile, channels, [&](const Strip& strip) { room[count++] = strip; });
  return {room, count};
}

void Patch::load(const SimdKernels& simd, const Strip& strip, std::int64_t first_channel,
                 const void* input, float* patch) const {
  const std::int64_t first = strip.source + (first_channel * input_.strides.channels);
  simd.load(strip.box, element_at(input, dtype_, first), dtype_, patch + strip.target);
}

}  // namespace sporkle::conv
