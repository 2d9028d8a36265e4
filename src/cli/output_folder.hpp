// A folder for outputs, which never replace inputs.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace sporkle::cli {

/// `images` are the inputs, if they are a folder's; it must be another.
void make_output_folder(const std::filesystem::path& folder,
                        std::span<const std::filesystem::path> images = {});

void require_apart(const std::filesystem::path& output, std::span<const std::string> inputs);

}  // namespace sporkle::cli
