// The operators that interpolate an image at computed positions.
#include <algorithm>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

/// The options of kernels/grid_sample.f90, with its numbers.
struct Sampler {
  enum class Units : std::uint8_t { pixels, corner_centres, corner_edges };
  enum class Outside : std::uint8_t { zeros, border, reflection };

  std::int64_t taps = 2;  ///< Along each axis.
  Units units = Units::pixels;
  Outside outside = Outside::zeros;
};

// From images of [N, C, ...] and positions of [N, points, dimensions], with the last axis's
// coordinate first, to [N, points, C].
Id sample(Builder& b, Id images, Id positions, const Sampler& how) {
  const Dims shape = b.shape(images);
  const std::size_t dimensions = dimensions_of(shape);
  if (dimensions > 3) fail("it runs in up to three dimensions; got {}", format_dims(shape));
  if (extent_of(shape, 2, shape.size()) == 0) fail("it cannot sample {}", format_dims(shape));
  Dims extents(shape.rbegin(), shape.rend() - 2);
  extents.resize(3, 1);
  const Dim points = b.shape(positions)[1];
  return b
      .launch({.kernel = "grid_sample",
               .scalars = {shape[1], extents[0], extents[1], extents[2], shape[0], points,
                           Dim(static_cast<std::int64_t>(dimensions)), Dim(how.taps),
                           Dim(static_cast<std::int64_t>(how.units)),
                           Dim(static_cast<std::int64_t>(how.outside))},
               .trips = 128},
              {as_reals(b, move_axis(b, images, 1, shape.size() - 1)), as_reals(b, positions)},
              {{{shape[0], points, shape[1]}, DType::float32}})
      .front();
}

Outputs lower_grid_sample(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Dims shape = b.shape(x);
  const auto dimensions = static_cast<std::int64_t>(dimensions_of(shape));
  Dims grid = b.shape(call.input(1));
  if (grid.size() != shape.size() || !guard_equal(grid[0], shape[0]) ||
      !guard_equal(grid.back(), dimensions))
    fail("the grid {} does not suit the input {}", format_dims(grid), format_dims(shape));
  const std::string mode = call.text("mode", "linear");
  const std::string padding = call.text("padding_mode", "zeros");
  Sampler how{.units = call.integer("align_corners", 0) != 0 ? Sampler::Units::corner_centres
                                                             : Sampler::Units::corner_edges};
  if (mode == "nearest") how.taps = 1;
  if (mode.ends_with("cubic")) how.taps = 4;
  if (padding == "border") how.outside = Sampler::Outside::border;
  if (padding == "reflection") how.outside = Sampler::Outside::reflection;
  const Dims points{grid[0], extent_of(grid, 1, grid.size() - 1), dimensions};
  const Id samples = sample(b, x, b.reshape(call.input(1), points), how);
  grid.back() = shape[1];
  return {move_axis(b, b.reshape(samples, grid), grid.size() - 1, 1)};
}

// The coordinates of the pixels along an axis, from -1 to 1.
Id normalised_coordinates(Builder& b, const Dim& length, bool aligns_corners) {
  const auto make = [aligns_corners](const Shape& sizes) {
    std::vector<Array> parts;
    const double count = as_double(sizes[0]);
    const double step = 2 / (aligns_corners ? std::max(count - 1, 1.0) : count);
    double index = aligns_corners ? 0 : 0.5;
    for (float& place : parts.emplace_back(Shape{sizes[0]}, DType::float32).values<float>())
      place = static_cast<float>((index++ * step) - 1);
    return parts;
  };
  return b.tabulate({{{length}, DType::float32}}, {length}, make).front();
}

Outputs lower_affine_grid(Builder& b, const Call& call) {
  const Id theta = call.input(0);
  const Dims size = call.required_sizes("size", 1);
  const std::size_t dimensions = dimensions_of(size);
  const auto count = static_cast<std::int64_t>(dimensions);
  require_list("size", size, size.size(), 0);
  if (!guard_equal(b.shape(theta), {size[0], count, count + 1}))
    fail("theta of {} does not suit the size {}", format_dims(b.shape(theta)), format_dims(size));
  Dims by_matrix(size.size(), 1);
  by_matrix.front() = size[0];
  by_matrix.back() = count;
  const auto column = [&](std::size_t number) {
    return b.reshape(b.slice(theta, 2, static_cast<std::int64_t>(number), 1), by_matrix);
  };
  Id grid = column(dimensions);
  for (std::size_t axis = 0; axis < dimensions; ++axis) {
    Dims along(dimensions + 1, 1);
    along[axis] = size[axis + 2];
    const Id places = normalised_coordinates(b, along[axis], call.integer("align_corners", 0) != 0);
    const Id term = b.map("multiply", {column(dimensions - 1 - axis), b.reshape(places, along)});
    grid = b.map("add", {grid, term});
  }
  return {grid};
}

// The points of a lattice in row-major order, as float32 [points, dimensions].
Id lattice(Builder& b, const Dims& extents, const Dims& steps, const Dims& origins) {
  std::vector<Id> coordinates;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Id index = counting(b, extents[axis], axis, extents.size());
    const Id scaled = b.map("multiply", {index, whole_number(b, steps[axis])});
    const Id place = b.cast(b.map("add", {scaled, whole_number(b, origins[axis])}), DType::float32);
    coordinates.push_back(b.reshape(b.expand(place, extents), {product_of(extents), 1}));
  }
  return b.concat(coordinates, 1);
}

// Where each tap of each window lies, from offsets of [N, windows, taps, dimensions].
Id deformed_positions(Builder& b, Id offsets, const std::vector<Window>& windows) {
  const auto each = [&](const auto& of) {
    Dims values;
    for (const Window& window : windows) values.push_back(std::invoke(of, window));
    return values;
  };
  const Dims shape = b.shape(offsets);
  const Id taps = lattice(b, each(&Window::kernel), each(&Window::dilation), Dims(windows.size()));
  const Id starts = lattice(b, each(&Window::output), each(&Window::stride),
                            each([](const Window& window) { return 0 - window.pad_before; }));
  const Id positions =
      b.map("add", {b.map("add", {offsets, taps}), b.reshape(starts, {shape[1], 1, shape[3]})});
  return b.reshape(b.slice(positions, 3, shape[3] - 1, shape[3], -1),
                   {shape[0], shape[1] * shape[2], shape[3]});
}

// It samples every tap, and then takes a 1x1 convolution of those.
Outputs lower_deform_conv(Builder& b, const Call& call) {
  const Dims shape = b.shape(call.input(0));
  const Shape kernel = kernel_of(b, call);
  const std::vector<Window> windows = sliding_windows(call, shape, kernel);
  const std::int64_t sets = call.integer("offset_group", 1);
  const std::int64_t channels = guard_value(shape[1]);
  if (sets < 1 || channels % sets != 0)
    fail("{} channels cannot be divided with offset_group={}", channels, sets);
  const Dim taps = product_of(dims_of(kernel));
  Dims result{shape[0], b.shape(call.input(1))[0]};
  for (const Window& window : windows) result.push_back(window.output);
  const Dim points = extent_of(result, 2, result.size());
  const auto by_tap = [&](Id given, std::string_view name, std::int64_t width) {
    Dims wanted = result;
    wanted[1] = sets * taps * width;
    with_shape(b, given, name, wanted);
    return move_axis(b, b.reshape(given, {shape[0] * sets, taps, width, points}), 3, 1);
  };
  Dims images = shape;
  images[0] = shape[0] * sets;
  images[1] = channels / sets;
  const Id positions =
      deformed_positions(b, by_tap(call.input(2), "offset", std::ssize(windows)), windows);
  Id samples = b.reshape(sample(b, b.reshape(call.input(0), images), positions, {}),
                         {images[0], points, taps, images[1]});
  if (const std::optional<Id> mask = call.optional_input(4))
    samples = b.map("multiply", {samples, by_tap(*mask, "mask", 1)});
  const Id columns =
      b.reshape(b.transpose(samples, {0, 3, 2, 1}), {shape[0], channels * taps, 1, points});
  const Id weights = b.reshape(call.input(1), {result[1], b.shape(call.input(1))[1] * taps, 1, 1});
  return {b.reshape(
      b.convolve(columns, weights, call.optional_input(3), {.groups = call.integer("group", 1)}),
      result)};
}

}  // namespace

Family sampling_operators() {
  return {
      {"GridSample", lower_grid_sample,
       "align_corners mode=linear|nearest|cubic|bilinear|bicubic "
       "padding_mode=zeros|border|reflection"},
      {"AffineGrid", lower_affine_grid, "align_corners"},
      {"DeformConv", lower_deform_conv, "dilations group kernel_shape offset_group pads strides"},
  };
}

}  // namespace sporkle::model
