#include "io/png.hpp"

#include <png.h>

#include <algorithm>
#include <cstdio>
#include <new>
#include <vector>

#include "core/scope_exit.hpp"
#include "io/long_jump.hpp"

namespace sporkle::io {
namespace {

void on_error(png_structp png, png_const_charp message) {
  static_cast<LongJump*>(png_get_error_ptr(png))->escape(message);
}

// Warnings concern colour profiles and text, which are not used.
void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

void read_from_stream(png_structp png, png_bytep destination, std::size_t bytes) {
  if (std::fread(destination, 1, bytes, static_cast<std::FILE*>(png_get_io_ptr(png))) != bytes)
    png_error(png, "the file is cut short");
}

void append_to_vector(png_structp png, png_bytep source, std::size_t bytes) {
  auto& encoded = *static_cast<std::vector<png_byte>*>(png_get_io_ptr(png));
  encoded.insert(encoded.end(), source, source + bytes);
}

// libpng has this limit too, but only says that the header is invalid.
void require_short_sides(std::int64_t height, std::int64_t width) {
  constexpr std::int64_t kLongest = 1'000'000;
  if (std::max(height, width) > kLongest)
    fail("a side of a PNG may have at most {} pixels; got {}x{}", kLongest, width, height);
}

std::vector<png_bytep> rows_of(const Array& samples) {
  const Shape& shape = samples.shape();
  const std::size_t row_bytes = byte_count({shape[1], shape[2]}, samples.dtype());
  std::vector<png_bytep> rows(static_cast<std::size_t>(shape[0]));
  for (std::size_t y = 0; y < rows.size(); ++y) {
    rows[y] = static_cast<png_bytep>(const_cast<void*>(samples.data())) + (y * row_bytes);
  }
  return rows;
}

}  // namespace

bool is_png(const InputFile& file) {
  return file.starts_with("\x89PNG");
}

Image read_png(InputFile& file) {
  constexpr std::string_view kWhat = "cannot read this PNG";
  LongJump jump;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &jump, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  const ScopeExit destroy([&] { png_destroy_read_struct(&png, &info, nullptr); });
  if (info == nullptr) throw std::bad_alloc();

  jump.guard(kWhat, [&] {
    png_set_read_fn(png, file.stream(), read_from_stream);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
  });
  require_short_sides(png_get_image_height(png, info), png_get_image_width(png, info));
  jump.guard(kWhat, [&] {
    png_set_expand(png);
    png_set_swap(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Image image{allocate_samples(png_get_image_height(png, info), png_get_image_width(png, info),
                               png_get_channels(png, info),
                               png_get_bit_depth(png, info) == 16 ? DType::uint16 : DType::uint8)};
  std::vector<png_bytep> rows = rows_of(image.samples);
  jump.guard(kWhat, [&] {
    png_read_image(png, rows.data());
    png_read_end(png, info);
  });

  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &exif_bytes, &exif) != 0) {
    image.orientation = exif_orientation({exif, exif_bytes});
  }
  return image;
}

void write_png(OutputFile& file, const Image& image) {
  constexpr int kColourTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                  PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  LongJump jump;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &jump, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  const ScopeExit destroy([&] { png_destroy_write_struct(&png, &info); });
  if (info == nullptr) throw std::bad_alloc();

  const Shape& shape = image.samples.shape();
  require_short_sides(shape[0], shape[1]);
  std::vector<png_bytep> rows = rows_of(image.samples);
  std::vector<png_byte> encoded;
  jump.guard("cannot write this as a PNG", [&] {
    png_set_write_fn(png, &encoded, append_to_vector, [](png_structp /*png*/) {});
    png_set_IHDR(png, info, static_cast<png_uint_32>(shape[1]), static_cast<png_uint_32>(shape[0]),
                 8, kColourTypes[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_write_image(png, rows.data());
    png_write_end(png, info);
  });
  file.write(encoded.data(), encoded.size());
}

}  // namespace sporkle::io
