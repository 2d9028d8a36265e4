// The rarer image formats, which only ONNX's ImageDecoder takes. Leptonica reads them all. It is
// opened when one is first met, so that no other program needs it.
#pragma once

#include <span>

#include "io/image.hpp"

namespace sporkle::io {

/// Whether the bytes begin as a BMP, a PNM, a TIFF or a JPEG 2000 file does.
bool is_for_leptonica(std::span<const unsigned char> bytes);

/// As RGB of eight bits. Throws DeviceError if the library is not installed.
Image read_by_leptonica(std::span<const unsigned char> bytes);

}  // namespace sporkle::io
