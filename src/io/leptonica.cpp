#include "io/leptonica.hpp"

#include <algorithm>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "os/library.hpp"

namespace sporkle::io {
namespace {

struct Pix;

// Its versions have these three names.
void* open_leptonica() {
  std::string reason;
  for (const char* const name : {"libleptonica.so.6", "liblept.so.5", "libleptonica.so"}) {
    if (void* const library = os::open_library(name, reason)) return library;
  }
  fail<DeviceError>("BMP, PNM, TIFF and JPEG 2000 images need Leptonica to be installed: {}",
                    reason);
}

template <class Function>
Function* leptonica(const char* name) {
  static void* const library = open_leptonica();
  void* const address = os::find_symbol(library, name);
  if (address == nullptr) fail<DeviceError>("Leptonica has no function {}", name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace

bool is_for_leptonica(std::span<const unsigned char> bytes) {
  using namespace std::string_view_literals;
  constexpr std::string_view kStarts[] = {"BM",
                                          "P1",
                                          "P2",
                                          "P3",
                                          "P4",
                                          "P5",
                                          "P6",
                                          "II*\0"sv,
                                          "MM\0*"sv,
                                          "\0\0\0\x0cjP"sv,
                                          "\xff\x4f\xff\x51"};
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return std::ranges::any_of(kStarts, [&](auto start) { return text.starts_with(start); });
}

Image read_by_leptonica(std::span<const unsigned char> bytes) {
  constexpr int kNoMessages = 6;
  leptonica<int(int)>("setMsgSeverity")(kNoMessages);
  auto* const destroy = leptonica<void(Pix**)>("pixDestroy");
  auto* const convert = leptonica<Pix*(Pix*)>("pixConvertTo32");
  auto* const read_pixel = leptonica<int(Pix*, int, int, int*, int*, int*)>("pixGetRGBPixel");
  Pix* stored =
      leptonica<Pix*(const unsigned char*, std::size_t)>("pixReadMem")(bytes.data(), bytes.size());
  Pix* colours = stored != nullptr ? convert(stored) : nullptr;
  const ScopeExit release([&] {
    destroy(&colours);
    destroy(&stored);
  });
  if (colours == nullptr)
    fail("cannot read this image: it is damaged, cut short or of a rare kind");

  const int height = leptonica<int(Pix*)>("pixGetHeight")(colours);
  const int width = leptonica<int(Pix*)>("pixGetWidth")(colours);
  Image image{allocate_samples(height, width, 3, DType::uint8)};
  auto sample = image.samples.values<std::uint8_t>().begin();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      int red = 0;
      int green = 0;
      int blue = 0;
      read_pixel(colours, x, y, &red, &green, &blue);
      for (const int level : {red, green, blue}) *sample++ = static_cast<std::uint8_t>(level);
    }
  }
  return image;
}

}  // namespace sporkle::io
