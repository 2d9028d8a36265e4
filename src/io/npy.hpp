// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "io/file.hpp"
#include "sporkle/array.hpp"

namespace sporkle::io {

bool is_npy(const InputFile& file);

/// In row-major order and the host's byte order, whichever the file has.
Array read_npy(InputFile& file);

void write_npy(OutputFile& file, const ArrayView& values);

}  // namespace sporkle::io
