// Decoded images, and their conversion to and from arrays.
#pragma once

#include <cstdint>
#include <span>

#include "core/shape.hpp"
#include "sporkle/array.hpp"
#include "sporkle/io.hpp"

namespace sporkle::io {

struct Image {
  Array samples;             ///< [height, width, channels], uint8 or uint16.
  int orientation = 1;       ///< EXIF's number for how the samples are turned or mirrored.
  std::int64_t clamped = 0;  ///< How many values to_image found out of range.
};

/// Refuses dimensions that only a damaged or hostile file would claim, before allocating for them.
Array allocate_samples(std::int64_t height, std::int64_t width, std::int64_t channels, DType dtype);

/// From EXIF data that begins with its TIFF header, or with "Exif" before that. Gives 1, upright,
/// if there is none.
int exif_orientation(std::span<const unsigned char> tiff);

Array to_array(const Image& image, const ImageOptions& options);

/// Throws InputError unless the shape is that of one image of up to four channels.
ImageAxes image_extents(const Shape& shape, Layout layout, std::string_view format = "PNG");

/// Eight bits per sample. Values are clamped to [0, 1], and NaN becomes 0.
Image to_image(const ArrayView& values, Layout layout);

}  // namespace sporkle::io
