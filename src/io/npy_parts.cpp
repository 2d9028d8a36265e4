#include "io/npy_parts.hpp"

#include <algorithm>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"

namespace sporkle::io {
namespace {

NpyHeader read_header_with_axis(InputFile& file) {
  if (!is_npy(file)) fail("this is not a .npy file");
  NpyHeader header = read_npy_header(file);
  if (header.shape.empty()) fail("the array must have an axis; got a single number");
  return header;
}

}  // namespace

NpyReader::NpyReader(const std::filesystem::path& path)
    : file_(path),
      header_(read_header_with_axis(file_)),
      data_start_(file_.size() - file_.remaining()) {}

void NpyReader::read_elements(std::int64_t index, std::int64_t count, std::byte* destination) {
  const std::size_t size = size_of(header_.dtype);
  file_.seek(data_start_ + (static_cast<std::uint64_t>(index) * size));
  read_npy_elements(file_, header_, destination, static_cast<std::size_t>(count) * size);
}

void NpyReader::read(std::int64_t first, std::int64_t count, void* destination, std::size_t bytes,
                     DType dtype) {
  const std::int64_t entries = header_.shape.front();
  if (first < 0 || count < 0 || count > entries - first) {
    fail("the array has {} entries; {} were asked for, from number {}", entries, count, first);
  }
  Shape shape = header_.shape;
  shape.front() = count;
  require_room(destination, bytes, shape, dtype);
  if (count == 0) return;
  const std::int64_t per_entry = element_count(header_.shape) / entries;
  // The destination may be slow to read back, so bytes are never swapped there.
  if (dtype == header_.dtype && !header_.fortran_order && !header_.big_endian) {
    read_elements(first * per_entry, count * per_entry, static_cast<std::byte*>(destination));
    return;
  }

  unconverted_.resize(byte_count(shape, header_.dtype));
  if (header_.fortran_order) {  // The first axis varies fastest, so a part lies all over the file.
    const std::size_t run_bytes = static_cast<std::size_t>(count) * size_of(header_.dtype);
    for (std::int64_t run = 0; run < per_entry; ++run) {
      read_elements((run * entries) + first, count,
                    &unconverted_[static_cast<std::size_t>(run) * run_bytes]);
    }
  } else {
    read_elements(first * per_entry, count * per_entry, unconverted_.data());
  }
  const ArrayView stored(unconverted_.data(), header_.dtype, shape, header_.strides_of(shape));
  copy_elements(stored, 0, stored.size(), destination, dtype);
}

NpyWriter::NpyWriter(const std::filesystem::path& path, Shape shape, DType dtype)
    : file_(path), shape_(std::move(shape)), dtype_(dtype) {
  if (shape_.empty()) fail("an array that is written in parts must have an axis");
  element_count(shape_);
  const std::string header = npy_header(shape_, dtype_);
  file_.write(header.data(), header.size());
}

void NpyWriter::append(const ArrayView& entries) {
  const Shape& part = entries.shape();
  if (entries.dtype() != dtype_ || part.size() != shape_.size() ||
      !std::equal(part.begin() + 1, part.end(), shape_.begin() + 1) ||
      part.front() > shape_.front() - entries_) {
    fail("a {} array of shape {} that has {} entries cannot take {} {} next", to_string(dtype_),
         format_shape(shape_), entries_, to_string(entries.dtype()), format_shape(part));
  }
  write_npy_elements(file_, entries);
  file_.flush();  // So that only entries which reached the file are counted.
  entries_ += part.front();
}

void NpyWriter::commit() {
  if (entries_ != shape_.front())
    fail("only {} of the array's {} entries were written", entries_, shape_.front());
  file_.commit();
}

bool NpyWriter::commit_part(const std::filesystem::path& path) {
  if (entries_ == 0 || !file_.is_temporary()) return false;
  file_.retarget(path);
  Shape part = shape_;
  part.front() = entries_;
  const std::string header = npy_header(part, dtype_, npy_header(shape_, dtype_).size());
  file_.cut_and_rewind(header.size() + byte_count(part, dtype_));
  file_.write(header.data(), header.size());
  file_.commit();
  return true;
}

}  // namespace sporkle::io
