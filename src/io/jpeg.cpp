#include "io/jpeg.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>
#include <vector>

#include <jpeglib.h>

#include <jerror.h>

#include "core/scope_exit.hpp"
#include "io/long_jump.hpp"

namespace sporkle::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

void on_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  static_cast<LongJump*>(codec->client_data)->escape(message.data());
}

// libjpeg only warns of damaged data, and invents the pixels that are lost.
void on_message(j_common_ptr codec, int level) {
  const int code = codec->err->msg_code;
  const bool loses_nothing =
      code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !loses_nothing) on_error(codec);
}

int orientation_of(const jpeg_decompress_struct& codec) {
  constexpr std::string_view kMark("Exif\0\0", 6);
  for (jpeg_saved_marker_ptr marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view text(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (text.starts_with(kMark)) {
      return exif_orientation(std::span(marker->data, marker->data_length).subspan(kMark.size()));
    }
  }
  return 1;
}

// Collects what libjpeg writes.
struct JpegSink : jpeg_destination_mgr {
  JpegSink()
      : jpeg_destination_mgr{.next_output_byte = nullptr,
                             .free_in_buffer = 0,
                             .init_destination = [](j_compress_ptr codec) { grow(codec); },
                             .empty_output_buffer = grow,
                             .term_destination = [](j_compress_ptr /*codec*/) {}} {}

  static boolean grow(j_compress_ptr codec) {
    constexpr std::size_t kStep = 1 << 16;
    JpegSink& sink = *static_cast<JpegSink*>(codec->dest);
    sink.bytes.resize(sink.bytes.size() + kStep);
    sink.next_output_byte = &sink.bytes[sink.bytes.size() - kStep];
    sink.free_in_buffer = kStep;
    return TRUE;
  }

  std::vector<JOCTET> bytes;
};

}  // namespace

bool is_jpeg(const InputFile& file) {
  return file.starts_with("\xFF\xD8\xFF");
}

Image read_jpeg(InputFile& file) {
  constexpr std::string_view kWhat = "cannot read this JPEG";
  LongJump jump;
  jpeg_error_mgr errors{};
  jpeg_decompress_struct codec{};
  codec.client_data = &jump;
  codec.err = jpeg_std_error(&errors);
  errors.error_exit = on_error;
  errors.emit_message = on_message;
  const ScopeExit destroy([&] { jpeg_destroy_decompress(&codec); });

  jump.guard(kWhat, [&] {
    jpeg_create_decompress(&codec);
    jpeg_stdio_src(&codec, file.stream());
    jpeg_save_markers(&codec, kExifMarker, 0xFFFF);
    jpeg_read_header(&codec, TRUE);
  });
  if (codec.out_color_space != JCS_GRAYSCALE && codec.out_color_space != JCS_RGB) {
    fail("a JPEG must be grey or RGB; got one of {} channels, as CMYK has", codec.num_components);
  }

  Image image{
      allocate_samples(codec.image_height, codec.image_width, codec.num_components, DType::uint8),
      orientation_of(codec)};
  JSAMPLE* const samples = image.samples.values<std::uint8_t>().data();
  const std::size_t row_bytes =
      std::size_t{codec.image_width} * static_cast<std::size_t>(codec.num_components);
  jump.guard(kWhat, [&] {
    jpeg_start_decompress(&codec);
    while (codec.output_scanline < codec.output_height) {
      JSAMPROW row = samples + (codec.output_scanline * row_bytes);
      jpeg_read_scanlines(&codec, &row, 1);
    }
  });
  return image;
}

void require_fits_jpeg(const Shape& shape, Layout layout) {
  const ImageAxes extents = image_extents(shape, layout, "JPEG");
  if (extents.channels % 2 == 0)
    fail("a JPEG has no alpha; got {} channels, so write a PNG instead", extents.channels);
  if (std::max(extents.height, extents.width) > JPEG_MAX_DIMENSION) {
    fail("a side of a JPEG may have at most {} pixels; got {}x{}", JPEG_MAX_DIMENSION,
         extents.width, extents.height);
  }
}

void write_jpeg(OutputFile& file, const Image& image) {
  constexpr int kQuality = 95;
  LongJump jump;
  JpegSink sink;
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{};
  codec.client_data = &jump;
  codec.err = jpeg_std_error(&errors);
  errors.error_exit = on_error;
  const ScopeExit destroy([&] { jpeg_destroy_compress(&codec); });

  const Shape& shape = image.samples.shape();
  auto* const samples = const_cast<JSAMPLE*>(image.samples.values<std::uint8_t>().data());
  jump.guard("cannot write this as a JPEG", [&] {
    jpeg_create_compress(&codec);
    codec.dest = &sink;
    codec.image_height = static_cast<JDIMENSION>(shape[0]);
    codec.image_width = static_cast<JDIMENSION>(shape[1]);
    codec.input_components = static_cast<int>(shape[2]);
    codec.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, kQuality, TRUE);
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&codec, TRUE);
    while (codec.next_scanline < codec.image_height) {
      JSAMPROW row = samples + (codec.next_scanline * shape[1] * shape[2]);
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  file.write(sink.bytes.data(), sink.bytes.size() - sink.free_in_buffer);
}

}  // namespace sporkle::io
