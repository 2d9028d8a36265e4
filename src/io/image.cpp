#include "io/image.hpp"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "core/elements.hpp"
#include "core/error.hpp"

namespace sporkle::io {
namespace {

constexpr std::int64_t kMaxPixels = std::int64_t{1} << 30;

using Rgba = std::array<float, 4>;

// The samples seen upright, as a view.
ArrayView upright(const Image& image) {
  Shape shape = image.samples.shape();
  Strides strides = dense_strides(shape);
  if (image.orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  const int turn = (image.orientation - 1) % 4;
  const std::array mirrored{turn >= 2, turn == 1 || turn == 2};
  std::int64_t origin = 0;
  for (const std::size_t axis : {0U, 1U}) {
    if (!mirrored.at(axis)) continue;
    origin += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  const DType dtype = image.samples.dtype();
  return {static_cast<const std::byte*>(image.samples.data()) +
              (static_cast<std::size_t>(origin) * size_of(dtype)),
          dtype, shape, strides};
}

template <class Sample>
Rgba read_pixel(const Sample* pixel, std::int64_t channels) {
  const auto at = [&](std::int64_t channel) {
    return static_cast<float>(pixel[channel]) / std::numeric_limits<Sample>::max();
  };
  const float alpha = channels % 2 == 0 ? at(channels - 1) : 1;
  return channels < 3 ? Rgba{at(0), at(0), at(0), alpha} : Rgba{at(0), at(1), at(2), alpha};
}

// Grey and alpha, by ITU-R BT.601's luma.
Rgba to_grey(const Rgba& colour) {
  const auto [red, green, blue, alpha] = colour;
  return {green + (0.299F * (red - green)) + (0.114F * (blue - green)), alpha};
}

template <class Sample>
void convert(const ArrayView& samples, const ImageAxes& extents, const ImageAxes& strides,
             float* values) {
  const auto* const origin = static_cast<const Sample*>(samples.data());
  for (std::int64_t y = 0; y < extents.height; ++y) {
    for (std::int64_t x = 0; x < extents.width; ++x) {
      Rgba pixel = read_pixel(origin + (y * samples.strides()[0]) + (x * samples.strides()[1]),
                              samples.shape()[2]);
      if (extents.channels < 3) pixel = to_grey(pixel);
      for (std::int64_t c = 0; c < extents.channels; ++c) {
        values[(c * strides.channels) + (y * strides.height) + (x * strides.width)] =
            pixel[static_cast<std::size_t>(c)];
      }
    }
  }
}

}  // namespace

Array allocate_samples(std::int64_t height, std::int64_t width, std::int64_t channels,
                       DType dtype) {
  if (height * width > kMaxPixels) {
    fail("an image may have at most 2^30 pixels; got {} by {}", width, height);
  }
  return Array({height, width, channels}, dtype);
}

int exif_orientation(std::span<const unsigned char> tiff) {
  std::vector<unsigned char> marked{'E', 'x', 'i', 'f', 0, 0};
  if (tiff.size() >= marked.size() && std::ranges::equal(tiff.first(marked.size()), marked))
    marked.clear();
  std::ranges::copy(tiff, std::back_inserter(marked));
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(marked.data(), static_cast<unsigned>(marked.size())),
      exif_data_unref);
  const ExifEntry* const entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Array to_array(const Image& image, const ImageOptions& options) {
  if (options.channels < 0 || options.channels > 4) {
    fail("an image can be read as 1 to 4 channels; got a request for {}", options.channels);
  }
  const ArrayView samples = upright(image);
  const ImageAxes extents{1, options.channels != 0 ? options.channels : samples.shape()[2],
                          samples.shape()[0], samples.shape()[1]};
  Array array(extents.in_order(options.layout));
  const auto fill =
      samples.dtype() == DType::uint8 ? convert<std::uint8_t> : convert<std::uint16_t>;
  fill(samples, extents, extents.strides(options.layout), array.values<float>().data());
  return array;
}

ImageAxes image_extents(const Shape& shape, Layout layout, std::string_view format) {
  if (shape.size() == 3 || shape.size() == 4) {
    const ImageAxes extents = ImageAxes::from(shape, layout);
    if (extents.batch == 1 && extents.channels <= 4 && element_count(shape) > 0) return extents;
  }
  fail("a {} holds one image of 1 to 4 channels; got {} (as {}), so write a .npy file instead",
       format, format_shape(shape), to_string(layout));
}

Image to_image(const ArrayView& values, Layout layout) {
  const ImageAxes extents = image_extents(values.shape(), layout);
  const ImageAxes strides = ImageAxes::from(values.strides(), layout);
  const Shape shape{extents.height, extents.width, extents.channels};
  const ArrayView interleaved(values.data(), values.dtype(), shape,
                              {strides.height, strides.width, strides.channels});
  Image image{Array(shape, DType::uint8)};
  const auto to_sample = [&](float value) {
    const float level = std::round(value * 255);
    if (level >= 0 && level <= 255) return static_cast<std::uint8_t>(level);
    ++image.clamped;
    return static_cast<std::uint8_t>(level > 0 ? 255 : 0);
  };
  std::vector<float> row(static_cast<std::size_t>(extents.width * extents.channels));
  for (std::int64_t first = 0; first < interleaved.size(); first += std::ssize(row)) {
    copy_elements(interleaved, first, std::ssize(row), row.data(), DType::float32);
    std::ranges::transform(row, image.samples.values<std::uint8_t>().begin() + first, to_sample);
  }
  return image;
}

}  // namespace sporkle::io
