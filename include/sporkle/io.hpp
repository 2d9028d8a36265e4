// Arrays and images in files; docs/formats.md has the details.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "sporkle/array.hpp"
#include "sporkle/export.h"

namespace sporkle {

/// How an image becomes an array.
struct ImageOptions {
  Layout layout = Layout::nchw;

  /// 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA) converts the image. 0 keeps the file's.
  int channels = 0;
};

/// Reads a .npy, PNG, JPEG or WebP file, recognised by its contents. An array keeps its dtype and
/// shape. An image becomes an upright float32 batch of one, with values from 0 to 1.
SPORKLE_API Array load_array(const std::filesystem::path& path, const ImageOptions& image = {});

/// Writes an image if the name ends in .png, .jpg or .jpeg, and a .npy file if it ends in .npy or
/// has no extension. The file is replaced whole or not at all. An image has up to four channels in
/// `layout`, and its values are clamped to [0, 1]. Returns how many values were clamped.
SPORKLE_API std::int64_t save_array(const std::filesystem::path& path, const ArrayView& values,
                                    Layout layout = Layout::nchw);

/// From and to the bytes of a .npy file.
SPORKLE_API Array decode_array(std::string_view bytes);
SPORKLE_API std::string encode_array(const ArrayView& values);

/// Of an image of three or four axes: NHWC if only that has room for its one to four channels.
SPORKLE_API Layout likely_layout(const Shape& shape);

/// Bilinear, and averaging what it shrinks, as Pillow and torchvision do. The result is float32.
SPORKLE_API Array resize_image(const ArrayView& image, std::int64_t height, std::int64_t width,
                               Layout layout = Layout::nchw);

/// Replaces a file whole, or not at all.
SPORKLE_API void save_bytes(const std::filesystem::path& path, std::string_view bytes);

/// Throws an InputError if no file can be written there. It changes nothing.
SPORKLE_API void check_writable(const std::filesystem::path& path);

/// Throws what `save_array` would throw for this name and shape, so that long work need not be
/// wasted.
SPORKLE_API void check_savable(const std::filesystem::path& path, const Shape& shape,
                               Layout layout = Layout::nchw);

/// Reads a .npy file that need not fit in memory, by entries of its first axis. It is a handle, for
/// one thread at a time, as is the next.
class SPORKLE_API ArrayReader {
 public:
  explicit ArrayReader(const std::filesystem::path& path);

  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] DType dtype() const;

  /// Stores `count` entries densely as `dtype`, which is the file's or a floating-point one.
  /// `bytes` must be their size.
  void read(std::int64_t first, std::int64_t count, void* destination, std::size_t bytes,
            DType dtype) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// Writes one likewise. Nothing is replaced until it is committed.
class SPORKLE_API ArrayWriter {
 public:
  ArrayWriter(const std::filesystem::path& path, const Shape& shape, DType dtype);

  /// They have the array's dtype, and its shape but for the first axis.
  void append(const ArrayView& entries) const;
  /// Once all the entries are there.
  void commit() const;
  /// After a failure: saves the entries so far as a shorter array, under another name in the same
  /// folder. Returns false if there are none, or they went to a pipe.
  [[nodiscard]] bool commit_part(const std::filesystem::path& path) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace sporkle
