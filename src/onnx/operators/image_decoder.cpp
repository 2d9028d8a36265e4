// ImageDecoder, which runs on the host.
#include <algorithm>
#include <cmath>
#include <span>

#include "core/elements.hpp"
#include "io/jpeg.hpp"
#include "io/leptonica.hpp"
#include "io/png.hpp"
#include "io/webp.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

io::Image decoded_image(const Constant& bytes) {
  const std::span encoded(static_cast<const unsigned char*>(bytes.view().data()),
                          static_cast<std::size_t>(bytes.size()));
  if (io::is_for_leptonica(encoded)) return io::read_by_leptonica(encoded);
  io::InputFile file(std::as_bytes(encoded));
  if (io::is_png(file)) return io::read_png(file);
  if (io::is_jpeg(file)) return io::read_jpeg(file);
  if (io::is_webp(file)) return io::read_webp(file);
  fail("its input is no PNG, JPEG, WebP, BMP, PNM, TIFF or JPEG 2000 image");
}

Outputs lower_image_decoder(Builder& b, const Call& call) {
  const Id stream = call.input(0);
  if (b.dtype(stream) != DType::uint8 || b.rank(stream) != 1 || b.shape(stream)[0] == 0)
    fail("it takes a list of bytes; got {} of {}", to_string(b.dtype(stream)),
         format_dims(b.shape(stream)));
  const std::string format = call.text("pixel_format", "RGB");
  io::Image image = decoded_image(b.known(stream));
  image.orientation = 1;  // ONNX takes the pixels as they are stored.
  const Array levels =
      io::to_array(image, {.layout = Layout::nhwc, .channels = format == "Grayscale" ? 1 : 3});
  const Shape shape(levels.shape().end() - 3, levels.shape().end());
  Array pixels(shape, DType::uint8);
  std::ranges::transform(
      levels.values<float>(), pixels.values<std::uint8_t>().begin(),
      [](float level) { return static_cast<std::uint8_t>(std::lround(level * 255)); });
  const Id result = b.constant(Constant::named_by_contents(std::move(pixels)));
  return {format == "BGR" ? b.slice(result, 2, 2, 3, -1) : result};
}

}  // namespace

Family image_decoder_operators() {
  return {{"ImageDecoder", lower_image_decoder, "pixel_format=RGB|BGR|Grayscale"}};
}

}  // namespace sporkle::model
