// Where outputs go. They never replace inputs, nor each other.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sporkle::cli {

void make_output_folder(const std::filesystem::path& folder);

/// The files that a command is going to read and write.
class FilePlan {
 public:
  void reads(const std::optional<std::filesystem::path>& file);
  void reads_all(std::span<const std::filesystem::path> files);
  void writes(const std::optional<std::filesystem::path>& file);

  /// Refuses an output that is an input or another output, through any link or spelling.
  void require_apart() const;
  void require_writable() const;
  /// Does both, and between them makes the outputs' folder. If the inputs are a folder's `images`,
  /// it must be another.
  void prepare_folder(const std::filesystem::path& folder,
                      std::span<const std::filesystem::path> images) const;

 private:
  std::vector<std::filesystem::path> inputs_;
  std::vector<std::filesystem::path> outputs_;
};

/// The same check, for one output.
void require_apart(const std::filesystem::path& output, std::span<const std::string> inputs);

/// `path` if nothing has that name, and otherwise with a number before its extension.
std::filesystem::path unused_name(const std::filesystem::path& path);

/// Where writing to `path` leads, whether or not the file and its folders exist yet.
std::filesystem::path behind_links(std::filesystem::path path);

}  // namespace sporkle::cli
