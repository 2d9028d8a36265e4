// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "io/file.hpp"
#include "sporkle/array.hpp"

namespace sporkle::io {

struct NpyHeader {
  DType dtype = DType::float32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;

  /// Of dense elements in the file's order.
  [[nodiscard]] Strides strides_of(const Shape& extents) const;
};

bool is_npy(const InputFile& file);

/// In row-major order and the host's byte order, whichever the file has.
Array read_npy(InputFile& file);

void write_npy(OutputFile& file, const ArrayView& values);

/// The same two, for a file's bytes in memory.
Array decode_npy(std::string_view bytes);
std::string encode_npy(const ArrayView& values);

/// The parts of reading and writing a file. A header is refused unless all its data follows.
NpyHeader read_npy_header(InputFile& file);
void read_npy_elements(InputFile& file, const NpyHeader& header, std::byte* destination,
                       std::size_t bytes);
std::string npy_header(const Shape& shape, DType dtype, std::size_t least_bytes = 0);
void write_npy_elements(OutputFile& file, const ArrayView& values);

}  // namespace sporkle::io
