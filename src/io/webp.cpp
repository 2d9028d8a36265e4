#include "io/webp.hpp"

#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "core/scope_exit.hpp"

namespace sporkle::io {
namespace {

int orientation_of(const WebPDemuxer& chunks) {
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(&chunks, "EXIF", 1, &exif) == 0) return 1;
  const ScopeExit release([&] { WebPDemuxReleaseChunkIterator(&exif); });
  return exif_orientation({exif.chunk.bytes, exif.chunk.size});
}

}  // namespace

bool is_webp(InputFile& file) {
  constexpr std::size_t kHeaderBytes = 12;
  if (!file.starts_with("RIFF") || file.size() < kHeaderBytes) return false;
  const std::string header = file.read(kHeaderBytes);
  file.seek(0);
  return header.ends_with("WEBP");
}

Image read_webp(InputFile& file) {
  constexpr std::string_view kDamaged = "cannot read this WebP: it is damaged or cut short";
  file.require_at_most(UINT32_MAX);
  const std::string bytes = file.read(file.size());
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data),
                                                                        WebPDemuxDelete);
  WebPBitstreamFeatures features{};
  if (!chunks || WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    fail("{}", kDamaged);
  if (features.has_animation != 0) fail("a WebP must be one image; got an animation");

  const int channels = features.has_alpha != 0 ? 4 : 3;
  Image image{allocate_samples(features.height, features.width, channels, DType::uint8),
              orientation_of(*chunks)};
  const std::span<std::uint8_t> samples = image.samples.values<std::uint8_t>();
  const auto decode = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(data.bytes, data.size, samples.data(), samples.size(), features.width * channels) ==
      nullptr)
    fail("{}", kDamaged);
  return image;
}

}  // namespace sporkle::io
