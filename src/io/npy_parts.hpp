// .npy files that are read and written a few entries of their first axis at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "io/file.hpp"
#include "io/npy.hpp"

namespace sporkle::io {

class NpyReader {
 public:
  explicit NpyReader(const std::filesystem::path& path);

  [[nodiscard]] const NpyHeader& header() const { return header_; }
  void read(std::int64_t first, std::int64_t count, void* destination, std::size_t bytes,
            DType dtype);

 private:
  /// From the element at `index` in the file's own order.
  void read_elements(std::int64_t index, std::int64_t count, std::byte* destination);

  InputFile file_;
  NpyHeader header_;
  std::uint64_t data_start_;
  std::vector<std::byte> unconverted_;
};

class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, Shape shape, DType dtype);

  void append(const ArrayView& entries);
  void commit();
  /// Publishes the entries so far under another name in the same folder. False if they cannot be:
  /// there are none, or they went down a pipe.
  bool commit_part(const std::filesystem::path& path);

 private:
  OutputFile file_;
  Shape shape_;
  DType dtype_;
  std::int64_t entries_ = 0;
};

}  // namespace sporkle::io
