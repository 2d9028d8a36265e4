#include "io/npy.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace sporkle::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = kMiB;

// In DType's order.
constexpr std::string_view kTypeCodes[] = {"f4", "f2", "f8", "i1", "i2", "i4",
                                           "i8", "u1", "u2", "u4", "u8", "b1"};

// Reads a Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : text_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) malformed("descr, fortran_order or shape, once each");
      expect(":");
      if (key == "descr") {
        read_type(header);
      } else if (key == "shape") {
        header.shape = tuple();
      } else {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      }
      accept(",");
    }
    if (!missing.empty()) fail("the .npy header has no '{}'", missing.front());
    return header;
  }

 private:
  [[noreturn]] void malformed(std::string_view expected) const {
    fail("the .npy header is damaged: expected {} near its character {}", expected, position_ + 1);
  }

  bool accept(std::string_view token) {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    if (!text_.substr(position_).starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(token);
  }

  std::string_view take_until(std::size_t end) {
    if (end == std::string_view::npos) malformed("more text");
    const std::string_view taken = text_.substr(position_, end - position_);
    position_ = end;
    return taken;
  }

  std::string_view quoted() {
    if (!accept("'") && !accept("\"")) malformed("a string");
    const std::string_view contents = take_until(text_.find(text_[position_ - 1], position_));
    ++position_;
    return contents;
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      const auto extent =
          parse_number<std::int64_t>(take_until(text_.find_first_not_of("0123456789", position_)));
      if (!extent) malformed("an extent from 0 to 2^63");
      shape.push_back(*extent);
      accept("L");  // Python 2 wrote long integers so.
      accept(",");
    }
    return shape;
  }

  void read_type(NpyHeader& header) {
    if (accept("[")) fail("the array must hold plain numbers; got a structured dtype");
    const std::string_view descr = quoted();
    const bool has_order = descr.find_first_of("<>|=") == 0;
    const auto* const code = std::ranges::find(kTypeCodes, descr.substr(has_order ? 1 : 0));
    if (code == std::end(kTypeCodes)) {
      fail(
          "the array must hold booleans, integers, or floats of 16, 32 or 64 bits; got the dtype "
          "'{:.20}'",
          descr);
    }
    header.dtype = static_cast<DType>(code - std::begin(kTypeCodes));
    header.big_endian = descr.starts_with('>');
  }

  std::string_view text_;
  std::size_t position_ = 0;
};

// A file's bytes in memory, which are read as an InputFile is.
class BytesInMemory {
 public:
  explicit BytesInMemory(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::size_t remaining() const { return rest_.size(); }
  std::string_view read(std::size_t bytes) {
    if (bytes > rest_.size()) fail("the array ends too soon");
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }
  void read(void* destination, std::size_t bytes) {
    read(bytes).copy(static_cast<char*>(destination), bytes);
  }

 private:
  std::string_view rest_;
};

template <class File>
NpyHeader header_in(File& file) {
  const int version = static_cast<unsigned char>(file.read(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail("the .npy format must be 1, 2 or 3; got {}", version);
  std::uint32_t length = 0;
  file.read(&length, version == 1 ? 2 : 4);
  if (length > kMaxHeaderBytes) fail("the .npy header is damaged: it claims {} bytes", length);
  NpyHeader header = HeaderParser(file.read(length)).parse();
  if (const std::size_t bytes = byte_count(header.shape, header.dtype); bytes > file.remaining()) {
    fail("the file is cut short: a {} array of shape {} needs {} bytes; got {}",
         to_string(header.dtype), format_shape(header.shape), bytes, file.remaining());
  }
  return header;
}

template <class File>
void elements_in(File& file, const NpyHeader& header, std::byte* destination, std::size_t bytes) {
  file.read(destination, bytes);
  const std::size_t size = size_of(header.dtype);
  for (std::size_t at = 0; header.big_endian && at < bytes; at += size) {
    std::reverse(destination + at, destination + at + size);
  }
}

template <class File>
Array array_in(File& file) {
  const NpyHeader header = header_in(file);
  Array values(header.shape, header.dtype);
  elements_in(file, header, static_cast<std::byte*>(values.data()),
              byte_count(header.shape, header.dtype));
  if (!header.fortran_order) return values;
  return Array(
      ArrayView(values.data(), header.dtype, header.shape, header.strides_of(header.shape)));
}

// The format lacks bfloat16, and float32 holds it exactly.
DType stored_dtype(DType dtype) {
  return dtype == DType::bfloat16 ? DType::float32 : dtype;
}

}  // namespace

Strides NpyHeader::strides_of(const Shape& extents) const {
  if (!fortran_order) return dense_strides(extents);
  Strides strides = dense_strides({extents.rbegin(), extents.rend()});
  std::ranges::reverse(strides);
  return strides;
}

bool is_npy(const InputFile& file) {
  return file.starts_with(kMagic);
}

NpyHeader read_npy_header(InputFile& file) {
  return header_in(file);
}

void read_npy_elements(InputFile& file, const NpyHeader& header, std::byte* destination,
                       std::size_t bytes) {
  elements_in(file, header, destination, bytes);
}

Array read_npy(InputFile& file) {
  return array_in(file);
}

Array decode_npy(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) fail("this is not a .npy array");
  BytesInMemory file(bytes);
  return array_in(file);
}

std::string encode_npy(const ArrayView& values) {
  const DType dtype = stored_dtype(values.dtype());
  std::string bytes = npy_header(values.shape(), dtype);
  const std::size_t start = bytes.size();
  bytes.resize(start + byte_count(values.shape(), dtype));
  copy_elements(values, 0, values.size(), bytes.data() + start, dtype);
  return bytes;
}

std::string npy_header(const Shape& shape, DType dtype, std::size_t least_bytes) {
  if (dtype == DType::bfloat16) fail("a .npy file cannot hold bfloat16");
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(dtype) == 1 ? '|' : '<', kTypeCodes[static_cast<std::size_t>(dtype)],
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The format ends the header with a newline, and aligns the data to 64 bytes.
  const std::size_t before = kMagic.size() + 4;  // The version and the length.
  text.resize(std::max(round_up(before + text.size() + 1, 64), least_bytes) - before - 1, ' ');
  text += '\n';
  return fmt::format("{}{}{}{}{}{}", kMagic, '\1', '\0', static_cast<char>(text.size() % 256),
                     static_cast<char>(text.size() / 256), text);
}

void write_npy_elements(OutputFile& file, const ArrayView& values) {
  const std::size_t size = size_of(values.dtype());
  if (values.is_dense()) {
    if (values.size() > 0)
      file.write(values.data(), static_cast<std::size_t>(values.size()) * size);
    return;
  }
  constexpr std::int64_t kBlock = 1 << 16;
  std::vector<std::byte> block(kBlock * size);
  for (std::int64_t first = 0; first < values.size(); first += kBlock) {
    const std::int64_t count = std::min(kBlock, values.size() - first);
    copy_elements(values, first, count, block.data(), values.dtype());
    file.write(block.data(), static_cast<std::size_t>(count) * size);
  }
}

void write_npy(OutputFile& file, const ArrayView& values) {
  if (const DType stored = stored_dtype(values.dtype()); stored != values.dtype()) {
    write_npy(file, Array(values, stored));
    return;
  }
  const std::string header = npy_header(values.shape(), values.dtype());
  file.write(header.data(), header.size());
  write_npy_elements(file, values);
}

}  // namespace sporkle::io
