#pragma once

#include "io/file.hpp"
#include "io/image.hpp"

namespace sporkle::io {

bool is_webp(InputFile& file);

/// RGB, or RGBA if the file has alpha. An animation is refused.
Image read_webp(InputFile& file);

}  // namespace sporkle::io
