#include "cli/image_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "cli/options.hpp"
#include "sporkle/error.hpp"

namespace sporkle::cli {
namespace {

namespace fs = std::filesystem;

// Puts frame2 before frame10, by padding every number to one length.
std::string sort_key(const fs::path& path) {
  constexpr std::size_t kDigits = 20;
  const std::string name = path.filename().string();
  std::string key;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
    if (digits > 0) key.append(kDigits - std::min(digits, kDigits), '0');
    key.append(name, at, std::max<std::size_t>(digits, 1));
    at += std::max<std::size_t>(digits, 1);
  }
  return key + '\0' + name;
}

std::string start_of(const fs::path& path) {
  std::string start(12, '\0');
  if (std::error_code error; fs::is_regular_file(path, error))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start;
}

}  // namespace

bool holds_image(const fs::path& path) {
  const std::string start = start_of(path);
  return start.starts_with("\x89PNG") || start.starts_with("\xFF\xD8") ||
         (start.starts_with("RIFF") && start.ends_with("WEBP"));
}

bool holds_archive(const fs::path& path) {
  return start_of(path).starts_with("PK");
}

bool names_image(const fs::path& path) {
  const std::string extension = lower_extension(path);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".webp";
}

std::vector<fs::path> list_images(const std::string& path) {
  std::vector<fs::path> files;
  std::map<std::string, fs::path> by_name;
  int passed_over = 0;
  std::error_code error;
  for (fs::directory_iterator next(path, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    if (next->path().filename().string().starts_with('.')) continue;
    if (names_image(next->path())) {
      by_name.emplace(sort_key(next->path()), next->path());
    } else {
      ++passed_over;
    }
  }
  files.reserve(by_name.size());
  for (const auto& [key, file] : by_name) files.push_back(file);
  if (error) throw InputError(fmt::format("{}: cannot list it: {}", path, error.message()));
  if (files.empty())
    throw InputError(fmt::format("{}: the folder has no .png, .jpg, .jpeg or .webp file", path));
  if (passed_over > 0) {
    fmt::print(stderr,
               "sporkle: passing over what is not a PNG, JPEG or WebP in {}: {} of its entries\n",
               path, passed_over);
  }
  return files;
}

}  // namespace sporkle::cli
