#pragma once

#include "io/file.hpp"
#include "io/image.hpp"

namespace sporkle::io {

bool is_jpeg(const InputFile& file);

/// Grey or RGB.
Image read_jpeg(InputFile& file);

/// Throws InputError unless the shape is that of one grey or RGB image that a JPEG can hold.
void require_fits_jpeg(const Shape& shape, Layout layout);

/// `image` has eight bits per sample. The quality is 95, and colours keep their full resolution.
void write_jpeg(OutputFile& file, const Image& image);

}  // namespace sporkle::io
