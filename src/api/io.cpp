#include "sporkle/io.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "core/error.hpp"
#include "io/file.hpp"
#include "io/image.hpp"
#include "io/jpeg.hpp"
#include "io/npy.hpp"
#include "io/png.hpp"

namespace sporkle {
namespace {

bool names_png(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  // Other names are refused, so that they stay free for their own formats.
  if (path == "-" || (!extension.empty() && extension != ".npy" && extension != ".png")) {
    fail("the name of an output must end in .npy or .png");
  }
  return extension == ".png";
}

}  // namespace

Array load_array(const std::filesystem::path& path, const ImageOptions& image) {
  return io::about(path, [&] {
    io::InputFile file(path);
    if (io::is_npy(file)) return io::read_npy(file);
    if (io::is_png(file)) return io::to_array(io::read_png(file), image);
    if (io::is_jpeg(file)) return io::to_array(io::read_jpeg(file), image);
    if (file.size() == 0) fail("the file is empty");
    if (file.starts_with("PK")) fail("this is a zip or .npz archive; save one array as .npy");
    fail("this is not a .npy, PNG or JPEG file");
  });
}

void check_savable(const std::filesystem::path& path, const Shape& shape, Layout layout) {
  io::about(path, [&] {
    if (names_png(path)) io::image_extents(shape, layout);
    io::OutputFile::check_writable(path);
  });
}

std::int64_t save_array(const std::filesystem::path& path, const ArrayView& values, Layout layout) {
  check_savable(path, values.shape(), layout);
  return io::about(path, [&] {
    io::OutputFile file(path);
    std::int64_t clamped = 0;
    if (names_png(path)) {
      const io::Image image = io::to_image(values, layout);
      io::write_png(file, image);
      clamped = image.clamped;
    } else {
      io::write_npy(file, values);
    }
    file.commit();
    return clamped;
  });
}

}  // namespace sporkle
