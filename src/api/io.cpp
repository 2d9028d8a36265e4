#include "sporkle/io.hpp"

#include <algorithm>
#include <string>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/file.hpp"
#include "io/image.hpp"
#include "io/jpeg.hpp"
#include "io/npy.hpp"
#include "io/npy_parts.hpp"
#include "io/png.hpp"
#include "io/resize.hpp"
#include "io/webp.hpp"

namespace sporkle {
namespace {

enum class FileFormat : std::uint8_t { npy, png, jpeg };

FileFormat format_named(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".png") return FileFormat::png;
  if (extension == ".jpg" || extension == ".jpeg") return FileFormat::jpeg;
  // Other names are refused, so that they stay free for their own formats.
  if (path == "-" || (!extension.empty() && extension != ".npy"))
    fail("the name of an output must end in .npy, .png or .jpg");
  return FileFormat::npy;
}

}  // namespace

Layout likely_layout(const Shape& shape) {
  const auto could_be_channels = [](std::int64_t extent) { return extent >= 1 && extent <= 4; };
  const bool is_last = shape.size() >= 3 && !could_be_channels(shape[shape.size() - 3]) &&
                       could_be_channels(shape.back());
  return is_last ? Layout::nhwc : Layout::nchw;
}

Array resize_image(const ArrayView& image, std::int64_t height, std::int64_t width, Layout layout) {
  const std::size_t rank = image.shape().size();
  if ((rank != 3 && rank != 4) || image.size() == 0 || height < 1 || width < 1) {
    fail("an image of three or four axes can be resized to 1 by 1 or more; got {}, to {} by {}",
         format_shape(image.shape()), height, width);
  }
  const std::size_t rows = rank - (layout == Layout::nchw ? 2 : 3);
  return io::resize_axis(io::resize_axis({image, DType::float32}, rows, height), rows + 1, width);
}

Array load_array(const std::filesystem::path& path, const ImageOptions& image) {
  return io::about(path, [&] {
    io::InputFile file(path);
    if (io::is_npy(file)) return io::read_npy(file);
    if (io::is_png(file)) return io::to_array(io::read_png(file), image);
    if (io::is_jpeg(file)) return io::to_array(io::read_jpeg(file), image);
    if (io::is_webp(file)) return io::to_array(io::read_webp(file), image);
    if (file.size() == 0) fail("the file is empty");
    if (file.starts_with("PK")) fail("this is a zip or .npz archive; save one array as .npy");
    fail("this is not a .npy, PNG, JPEG or WebP file");
  });
}

Array decode_array(std::string_view bytes) {
  return io::decode_npy(bytes);
}

std::string encode_array(const ArrayView& values) {
  return io::encode_npy(values);
}

void save_bytes(const std::filesystem::path& path, std::string_view bytes) {
  io::write_bytes(path, bytes);
}

void check_writable(const std::filesystem::path& path) {
  io::about(path, [&] { io::OutputFile::check_writable(path); });
}

void check_savable(const std::filesystem::path& path, const Shape& shape, Layout layout) {
  io::about(path, [&] {
    const FileFormat format = format_named(path);
    if (format == FileFormat::png) io::image_extents(shape, layout);
    if (format == FileFormat::jpeg) io::require_fits_jpeg(shape, layout);
    io::OutputFile::check_writable(path);
  });
}

std::int64_t save_array(const std::filesystem::path& path, const ArrayView& values, Layout layout) {
  check_savable(path, values.shape(), layout);
  return io::about(path, [&] {
    io::OutputFile file(path);
    std::int64_t clamped = 0;
    if (const FileFormat format = format_named(path); format != FileFormat::npy) {
      const io::Image image = io::to_image(values, layout);
      (format == FileFormat::png ? io::write_png : io::write_jpeg)(file, image);
      clamped = image.clamped;
    } else {
      io::write_npy(file, values);
    }
    file.commit();
    return clamped;
  });
}

struct ArrayReader::Impl {
  explicit Impl(const std::filesystem::path& name) : path(name), reader(name) {}

  std::filesystem::path path;
  io::NpyReader reader;
};

ArrayReader::ArrayReader(const std::filesystem::path& path)
    : impl_(io::about(path, [&] { return std::make_shared<Impl>(path); })) {}

const Shape& ArrayReader::shape() const {
  return impl_->reader.header().shape;
}

DType ArrayReader::dtype() const {
  return impl_->reader.header().dtype;
}

void ArrayReader::read(std::int64_t first, std::int64_t count, void* destination, std::size_t bytes,
                       DType dtype) const {
  io::about(impl_->path, [&] { impl_->reader.read(first, count, destination, bytes, dtype); });
}

struct ArrayWriter::Impl {
  Impl(const std::filesystem::path& name, const Shape& shape, DType dtype)
      : path(name), writer(name, shape, dtype) {}

  std::filesystem::path path;
  io::NpyWriter writer;
};

ArrayWriter::ArrayWriter(const std::filesystem::path& path, const Shape& shape, DType dtype) {
  io::about(path, [&] {
    if (path == "-" || (path.has_extension() && lower_case(path.extension().string()) != ".npy")) {
      fail("the name of an array must end in .npy");
    }
    io::OutputFile::check_writable(path);
    impl_ = std::make_shared<Impl>(path, shape, dtype);
  });
}

void ArrayWriter::append(const ArrayView& entries) const {
  io::about(impl_->path, [&] { impl_->writer.append(entries); });
}

void ArrayWriter::commit() const {
  io::about(impl_->path, [&] { impl_->writer.commit(); });
}

bool ArrayWriter::commit_part(const std::filesystem::path& path) const {
  return io::about(path, [&] { return impl_->writer.commit_part(path); });
}

}  // namespace sporkle
