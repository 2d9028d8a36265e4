// The operators that pool regions of interest.
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// How many samples a bin takes in one pass, which keeps a thread's loop short for any region.
constexpr std::int64_t kSamplesInPass = 4096;

void require_regions(const Builder& b, const Call& call, std::int64_t columns) {
  const Dims shape = b.shape(call.input(0));
  const Dims regions = b.shape(call.input(1));
  if (shape.size() != 4 || shape[2] * shape[3] == 0 || regions.size() != 2 ||
      !guard_equal(regions[1], columns)) {
    fail("it needs images of [N, C, H, W] and regions of [R, {}]; got {} and {}", columns,
         format_dims(shape), format_dims(regions));
  }
}

// `how` has the kernel's own scalars, which follow those that both kernels take. A bin has at most
// `samples`.
Id pool_regions(Builder& b, const Call& call, Launch how, Id corners, Id images, const Dims& bins,
                const Dim& samples) {
  require_list("pooled height and width", bins, 2, 1);
  require_within_limits({samples + kSamplesInPass});
  const Id x = as_reals(b, move_axis(b, call.input(0), 1, 3));
  const Dims shape = b.shape(x);
  const Dim count = b.shape(corners)[0];
  how.scalars.insert(how.scalars.begin(),
                     {shape[3], shape[2], shape[1], shape[0], bins[1], bins[0], count,
                      Dim(kSamplesInPass), double{call.real("spatial_scale", 1)}});
  how.passes = divide_up(samples, kSamplesInPass);
  how.trips = kSamplesInPass;
  const Outputs pooled =
      b.launch(how, {x, as_reals(b, corners), checked_below(b, images, shape[0])},
               {{{count, bins[0], bins[1], shape[3]}, DType::float32}});
  return move_axis(b, pooled.front(), 3, 1);
}

Outputs lower_roi_align(Builder& b, const Call& call) {
  constexpr std::int64_t kLargestRatio = 1024;
  constexpr std::int64_t kMargin = 5;  // As in kernels/roi_align.f90.
  require_regions(b, call, 4);
  const Dims shape = b.shape(call.input(0));
  const Dim count = b.shape(call.input(1))[0];
  with_integers(b, with_shape(b, call.input(2), "batch_indices", {count}), "batch_indices");
  const std::int64_t ratio = call.integer("sampling_ratio", 0);
  if (ratio < 0 || ratio > kLargestRatio)
    fail("its sampling_ratio must be from 0 to {}; got {}", kLargestRatio, ratio);
  const std::string_view usual = call.opset < 16 ? "output_half_pixel" : "half_pixel";
  const bool shifts = call.text("coordinate_transformation_mode", usual) == "half_pixel";
  const bool takes_largest = call.text("mode", "avg") == "max";
  return {pool_regions(b, call,
                       {.kernel = "roi_align",
                        .scalars = {Dim(ratio), Dim(shifts ? 1 : 0), Dim(takes_largest ? 1 : 0)}},
                       call.input(1), call.input(2),
                       {call.integer("output_height", 1), call.integer("output_width", 1)},
                       ratio > 0 ? ratio * ratio : (shape[2] + kMargin) * (shape[3] + kMargin))};
}

Outputs lower_max_roi_pool(Builder& b, const Call& call) {
  require_regions(b, call, 5);
  const Dims shape = b.shape(call.input(0));
  const Id regions = call.input(1);
  return {pool_regions(b, call, {.kernel = "roi_pool"}, b.slice(regions, 1, 1, 4),
                       b.cast(b.slice(regions, 1, 0, 1), DType::int64),
                       dims_of(call.attribute<Shape>("pooled_shape").value_or(Shape())),
                       shape[2] * shape[3])};
}

}  // namespace

Family regions_operators() {
  return {
      {"RoiAlign", lower_roi_align,
       "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max output_height "
       "output_width sampling_ratio spatial_scale"},
      {"MaxRoiPool", lower_max_roi_pool, "pooled_shape spatial_scale"},
  };
}

}  // namespace sporkle::model
