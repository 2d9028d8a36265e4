// Telling images from other files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sporkle::cli {

/// By its contents, as `load_array` decides. False if it cannot be read.
bool holds_image(const std::filesystem::path& path);
bool names_image(const std::filesystem::path& path);
/// A folder's PNGs and JPEGs, with frame2 before frame10. There is at least one.
std::vector<std::filesystem::path> list_images(const std::string& path);

}  // namespace sporkle::cli
