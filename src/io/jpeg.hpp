#pragma once

#include "io/file.hpp"
#include "io/image.hpp"

namespace sporkle::io {

bool is_jpeg(const InputFile& file);

/// Grey or RGB.
Image read_jpeg(InputFile& file);

}  // namespace sporkle::io
