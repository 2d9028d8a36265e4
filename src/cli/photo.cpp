#include "cli/photo.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cli/options.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

constexpr double kImagenetCropFraction = 0.875;
constexpr float kLetterboxGrey = 114.0F / 255;  // As YOLO's detectors are trained with.

Size2d parse_extents(std::string_view option, std::string_view text) {
  constexpr std::int64_t kMost = 1 << 15;
  const Size2d size = parse_size(option, text);
  if (std::min(size.height, size.width) < 1 || std::max(size.height, size.width) > kMost)
    throw InputError(fmt::format("{} must be from 1 to {} pixels; got '{}'", option, kMost, text));
  return size;
}

std::vector<double> parse_per_channel(std::string_view option, const std::string& text,
                                      std::int64_t channels) {
  std::vector<double> values = parse_reals(option, text);
  if (values.size() == 1) values.resize(static_cast<std::size_t>(channels), values.front());
  if (std::ssize(values) != channels) {
    throw InputError(fmt::format("{} needs one number, or one for each of {} channels; got '{}'",
                                 option, channels, text));
  }
  return values;
}

// The smallest of the same proportions that covers `least`.
Size2d covering(Size2d own, double least_height, double least_width) {
  const auto height = static_cast<double>(own.height);
  const auto width = static_cast<double>(own.width);
  const double scale = std::max(std::floor(least_height) / height, std::floor(least_width) / width);
  const auto scaled = [&](double extent) {
    return static_cast<std::int64_t>((extent * scale) + 1e-6);
  };
  return {scaled(height), scaled(width)};
}

Array centre_of(const Array& image, Size2d size) {
  const ArrayView whole = image.view();
  const Shape& shape = whole.shape();
  if (size.height > shape[2] || size.width > shape[3]) {
    throw InputError(
        fmt::format("a crop of {},{} does not fit in an image of {},{}; give a larger --resize",
                    size.height, size.width, shape[2], shape[3]));
  }
  const auto margin = [](std::int64_t spare) { return std::lrint(static_cast<double>(spare) / 2); };
  const std::int64_t corner =
      (margin(shape[2] - size.height) * shape[3]) + margin(shape[3] - size.width);
  return Array(ArrayView(image.values<float>().data() + corner, DType::float32,
                         {1, shape[1], size.height, size.width}, whole.strides()));
}

// Of an NCHW image. An extent of `wanted` may be free.
Array fitted(const PhotoOptions& options, Array image, Size2d wanted) {
  const Size2d own(image.shape()[2], image.shape()[3]);
  const bool is_fixed = wanted.height > 0 && wanted.width > 0;
  std::optional<Size2d> crop;
  if (options.crop) {
    crop = parse_extents("--crop", *options.crop);
  } else if (is_fixed) {
    crop = wanted;
  } else if (options.is_imagenet && !options.resize) {
    crop = 224;
  }

  Size2d size = own;
  if (options.resize) {
    size = parse_extents("--resize", *options.resize);
    const auto side = static_cast<double>(size.height);
    if (options.resize->find(',') == std::string::npos) size = covering(own, side, side);
  } else if (options.is_imagenet && crop) {
    size = covering(own, static_cast<double>(crop->height) / kImagenetCropFraction,
                    static_cast<double>(crop->width) / kImagenetCropFraction);
  } else if (!options.crop) {
    size = {wanted.height > 0 ? wanted.height : own.height,
            wanted.width > 0 ? wanted.width : own.width};
  }
  if (size != own) image = resize_image(image, size.height, size.width);
  return crop ? centre_of(image, *crop) : std::move(image);
}

Size2d parse_multiples(const PhotoOptions& options) {
  return parse_extents("--pad-to", options.pad_to.value_or("1"));
}

Size2d letterbox_canvas(const PhotoOptions& options, Size2d wanted) {
  if (options.resize) return parse_extents("--resize", *options.resize);
  if (wanted.height < 1 || wanted.width < 1)
    throw InputError("the model leaves the image's size free, so --letterbox needs --resize H[,W]");
  return wanted;
}

// Of an NCHW image. Around it is `fill`, or else its nearest pixel.
Array placed(const Array& image, const Placement& place, std::optional<float> fill) {
  const auto [height, width] = place.size;
  Array canvas({1, image.shape()[1], place.canvas.height, place.canvas.width});
  float* to = canvas.values<float>().data();
  for (std::int64_t channel = 0; channel < image.shape()[1]; ++channel) {
    for (std::int64_t y = -place.corner.height; y < place.canvas.height - place.corner.height;
         ++y) {
      const std::int64_t nearest = std::clamp<std::int64_t>(y, 0, height - 1);
      const float* const row =
          image.values<float>().data() + (((channel * height) + nearest) * width);
      if (fill && y != nearest) {
        to = std::fill_n(to, place.canvas.width, *fill);
        continue;
      }
      to = std::fill_n(to, place.corner.width, fill.value_or(row[0]));
      to = std::copy_n(row, width, to);
      to = std::fill_n(to, place.canvas.width - place.corner.width - width,
                       fill.value_or(row[width - 1]));
    }
  }
  return canvas;
}

// Gives an NCHW image its final size.
Photo framed(const PhotoOptions& options, Array image, Size2d wanted) {
  Placement place;
  if (options.is_letterboxed) {
    place.canvas = letterbox_canvas(options, wanted);
    const auto height = static_cast<double>(image.shape()[2]);
    const auto width = static_cast<double>(image.shape()[3]);
    const double scale = std::min(static_cast<double>(place.canvas.height) / height,
                                  static_cast<double>(place.canvas.width) / width);
    place.size = {std::max(std::lrint(height * scale), 1L),
                  std::max(std::lrint(width * scale), 1L)};
    place.corner = {(place.canvas.height - place.size.height) / 2,
                    (place.canvas.width - place.size.width) / 2};
    image = resize_image(image, place.size.height, place.size.width);
  } else {
    image = fitted(options, std::move(image), wanted);
    place.canvas = place.size = {image.shape()[2], image.shape()[3]};
  }
  const Size2d multiples = parse_multiples(options);
  place.canvas = {next_multiple(place.canvas.height, multiples.height),
                  next_multiple(place.canvas.width, multiples.width)};
  if (place.canvas != place.size)
    image =
        placed(image, place, options.is_letterboxed ? std::optional(kLetterboxGrey) : std::nullopt);
  return {std::move(image), place};
}

void normalise(const PhotoOptions& options, Array& image, DType dtype) {
  if (dtype == DType::uint8) {
    if (options.mean || options.deviation)
      throw InputError("--mean and --std are not for an input of uint8");
    for (float& value : image.values<float>()) value = std::round(value * 255);
    return;
  }
  if (!options.mean && !options.deviation && !options.is_imagenet) return;
  const std::int64_t channels = image.shape()[1];
  if (options.is_imagenet && channels != 3 && !(options.mean && options.deviation))
    throw InputError("--imagenet is for three channels; give --mean and --std too");
  const std::vector<double> means = parse_per_channel(
      "--mean", options.mean.value_or(options.is_imagenet ? "0.485,0.456,0.406" : "0"), channels);
  const std::vector<double> deviations = parse_per_channel(
      "--std", options.deviation.value_or(options.is_imagenet ? "0.229,0.224,0.225" : "1"),
      channels);
  if (std::ranges::count(deviations, 0) > 0) throw InputError("--std cannot be zero");
  const auto pixels = static_cast<std::size_t>(image.size() / channels);
  for (std::size_t index = 0; float& value : image.values<float>()) {
    const std::size_t channel = index++ / pixels;
    value = static_cast<float>((value - means[channel]) / deviations[channel]);
  }
}

// An input as an image, of which an extent may be free.
struct ImagePort {
  ImagePort(const ModelPort& port, bool is_tiled)
      : declared(port.shape.value_or(Shape(4, ModelPort::kFree))) {
    if (declared.size() != 3 && declared.size() != 4) {
      throw InputError(fmt::format("the input '{}' has {} axes, so it cannot be an image",
                                   port.name, declared.size()));
    }
    is_planar = likely_layout(declared) == Layout::nchw;
    const auto last = declared.end() - 1;
    if (const std::int64_t given = is_planar ? last[-2] : last[0]; given >= 1 && given <= 4)
      channels = static_cast<int>(given);
    if (!is_tiled) size = is_planar ? Size2d(last[-1], last[0]) : Size2d(last[-2], last[-1]);
  }

  Shape declared;
  bool is_planar = true;
  int channels = 3;
  Size2d size = 0;
};

}  // namespace

std::size_t row_axis(const Shape& shape) {
  return shape.size() - (likely_layout(shape) == Layout::nchw ? 2 : 3);
}

Array with_red_and_blue_swapped(const ArrayView& image, Layout layout) {
  const Shape& shape = image.shape();
  const std::size_t axis = shape.size() - (layout == Layout::nchw ? 3 : 1);
  Array copy(image, DType::float32);
  if (shape[axis] != 3 && shape[axis] != 4) return copy;
  const std::int64_t plane = copy.view().strides()[axis];
  for (std::int64_t first = 0; first < copy.size(); first += plane * shape[axis]) {
    float* const red = copy.values<float>().data() + first;
    std::swap_ranges(red, red + plane, red + (2 * plane));
  }
  return copy;
}

ArrayView Placement::part_of(const ArrayView& output) const {
  Shape shape = output.shape();
  std::int64_t first = 0;
  const auto cut = [&](std::size_t axis, std::int64_t start, std::int64_t length,
                       std::int64_t whole) {
    const std::int64_t begin = start * shape[axis] / whole;
    first += begin * output.strides()[axis];
    shape[axis] = (next_multiple((start + length) * shape[axis], whole) / whole) - begin;
  };
  const std::size_t rows = row_axis(shape);
  cut(rows, corner.height, size.height, canvas.height);
  cut(rows + 1, corner.width, size.width, canvas.width);
  const auto offset = first * static_cast<std::int64_t>(size_of(output.dtype()));
  return {static_cast<const std::byte*>(output.data()) + offset, output.dtype(), shape,
          output.strides()};
}

void PhotoOptions::declare(Command& command) {
  command.option("--resize", resize, "For images: H,W, or N for the shorter side");
  command.option("--crop", crop, "Then keep the centre: H[,W]; by default the model's size");
  command.flag("--letterbox", is_letterboxed,
               "Or fit it within the model's size, or --resize, on a grey ground");
  command.option("--pad-to", pad_to, "Then pad its bottom and right to a multiple: N, or H,W");
  command.option("--mean", mean, "Then subtract from values of 0 to 1: one number, or R,G,B");
  command.option("--std", deviation, "Then divide by: one number, or R,G,B");
  command.flag("--imagenet", is_imagenet, "ImageNet's usual size, crop, mean and deviation");
  command.flag("--bgr", is_bgr, "The model's images have blue first, and red third");
  command.never_together("--letterbox", "--crop");
}

void PhotoOptions::check(const ModelPort& port) const {
  if (resize) parse_extents("--resize", *resize);
  if (crop) parse_extents("--crop", *crop);
  parse_multiples(*this);
  const ImagePort wanted(port, is_tiled);
  if (is_letterboxed) letterbox_canvas(*this, wanted.size);
  if (is_bgr && wanted.channels < 3)
    throw InputError(fmt::format("--bgr is for colour, and the input '{}' is grey", port.name));
  Array pixel({1, wanted.channels, 1, 1}, DType::float32);
  std::ranges::fill(pixel.values<float>(), 0);
  normalise(*this, pixel, port.dtype);
}

Photo PhotoOptions::load(const std::string& path, const ModelPort& port) const {
  const ImagePort wanted(port, is_tiled);
  Photo photo = framed(*this, load_array(path, {.channels = wanted.channels}), wanted.size);
  Array& image = photo.values;
  normalise(*this, image, port.dtype);
  if (is_bgr) image = with_red_and_blue_swapped(image, Layout::nchw);

  const auto arranged = [&](Shape values) {
    if (!wanted.is_planar) std::rotate(values.begin() + 1, values.begin() + 2, values.end());
    return Shape(values.end() - std::ssize(wanted.declared), values.end());
  };
  image = Array(ArrayView(image.data(), DType::float32, arranged(image.shape()),
                          arranged(image.view().strides())));
  return photo;
}

}  // namespace sporkle::cli
