// Telling images from other files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sporkle::cli {

/// By its contents, as `load_array` decides. False if it cannot be read.
bool holds_image(const std::filesystem::path& path);
/// The same for a zip archive, such as a .npz file.
bool holds_archive(const std::filesystem::path& path);
bool names_image(const std::filesystem::path& path);
/// A folder's images, with frame2 before frame10. There is at least one.
std::vector<std::filesystem::path> list_images(const std::string& path);

}  // namespace sporkle::cli
