#pragma once

#include "io/file.hpp"
#include "io/image.hpp"

namespace sporkle::io {

bool is_png(const InputFile& file);

/// The samples as stored, with no gamma applied. Palettes and transparency are expanded.
Image read_png(InputFile& file);

/// `image` has eight bits per sample.
void write_png(OutputFile& file, const Image& image);

}  // namespace sporkle::io
