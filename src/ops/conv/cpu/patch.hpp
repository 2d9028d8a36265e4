// The part of the input that one tile reads, for some of the channels, copied into scratch memory
// as float32 with its padding filled in. It has a layout of its own, and is not an im2col matrix:
// overlapping windows share their elements.
//
// The element for an output pixel and a term is at pixel_offset + term_offset. So a microkernel
// needs only two tables, whatever the layout, stride, dilation and padding.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/conv/cpu/simd.hpp"
#include "ops/conv/cpu/tile.hpp"
#include "ops/conv/problem.hpp"

namespace sporkle::conv {

class Patch {
 public:
  /// With `contiguous_rows`, the elements of neighbouring output columns are neighbours too.
  Patch(const Problem& problem, const TileGrid& grid, std::int64_t channels, Layout layout,
        bool contiguous_rows = false);

  /// Whole lines, and one to spare, so that a vector may start at any element.
  [[nodiscard]] std::int64_t floats() const { return floats_; }

  [[nodiscard]] std::int64_t elements_per_channel() const { return y_.extent * x_.extent; }

  [[nodiscard]] Layout layout() const { return layout_; }
  /// Pixels from one row to the next.
  [[nodiscard]] std::int64_t columns() const { return x_.strip_length; }
  [[nodiscard]] std::int64_t channel_stride() const { return strides_.channels; }
  /// Whether loading must pick elements out of the input's rows.
  [[nodiscard]] bool gathers() const;

  /// For a position within the tile.
  [[nodiscard]] std::int64_t pixel_offset(std::int64_t y, std::int64_t x) const {
    return (y * y_.output_step * strides_.height) + (x * x_.output_step * strides_.width);
  }

  /// For the first `channels`, in the order of the weights.
  [[nodiscard]] std::vector<std::int64_t> term_offsets(std::int64_t channels) const;

  /// Once per tile. Loading leaves the padding alone.
  void clear_padding(const Tile& tile, float* patch) const;

  void load(const SimdKernels& simd, const Tile& tile, std::int64_t first_channel,
            std::int64_t channels, const void* input, float* patch) const;

  /// One of the copies that make up a load.
  struct Strip {
    Box box;
    std::int64_t source;  ///< In the first channel.
    std::int64_t target;
  };

  /// For many small loads of one tile, which would each take longer to work out than to do.
  [[nodiscard]] std::int64_t max_strips() const { return y_.strips * x_.strips; }
  std::span<const Strip> list_strips(const Tile& tile, std::int64_t channels, Strip* room) const;
  void load(const SimdKernels& simd, const Strip& strip, std::int64_t first_channel,
            const void* input, float* patch) const;

 private:
  // Along one axis.
  struct Place {
    std::int64_t strip;
    std::int64_t index;
  };

  // One axis of the patch: either the whole stretch of input that the windows cover or, where
  // strides or dilations leave that mostly unread, strips of what each tap reads. Taps that lie a
  // stride apart share a strip.
  struct Side {
    Side(const Axis& geometry, std::int64_t tile, bool needs_unit_step);

    [[nodiscard]] Place place_of(std::int64_t tap) const {
      return {tap % strips, tap / strips * axis.dilation};
    }

    Axis axis;
    bool is_cut;
    std::int64_t strips;
    std::int64_t strip_length;
    std::int64_t extent;
    std::int64_t output_step;
  };

  // The part of one strip that lies within the image.
  struct Run {
    std::int64_t source;
    std::int64_t source_step;
    Place target;
    std::int64_t count;
  };

  [[nodiscard]] std::int64_t offset_of(Place row, Place column) const;
  static Run run_of(const Side& side, std::int64_t first, std::int64_t outputs, std::int64_t strip);
  [[nodiscard]] Strip strip_of(const Tile& tile, std::int64_t channels, const Run& rows,
                               const Run& columns) const;
  template <class Visit>
  void for_each_strip(const Tile& tile, std::int64_t channels, Visit visit) const;

  Layout layout_;
  DType dtype_;
  Places input_;
  Side y_;
  Side x_;
  ImageAxes strides_;
  std::int64_t floats_;
};

}  // namespace sporkle::conv
