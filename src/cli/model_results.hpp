// What `run` does with a model's outputs: files, and the best classes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/output_folder.hpp"
#include "cli/photo.hpp"
#include "sporkle/array.hpp"
#include "sporkle/model_info.hpp"
#include "sporkle/tiling.hpp"

namespace sporkle::cli {

struct ResultOptions {
  std::optional<std::string> destination;  ///< A folder, or one file.
  std::optional<std::string> format;
  std::optional<std::string> top;
  std::optional<std::string> labels;

  void declare(Command& command);
};

/// What was done to the input image. Padding and BGR are undone in an output that is saved as one.
struct Preparation {
  std::optional<Placement> placement;
  bool is_bgr = false;
  std::optional<Tiling> tiling{};
  /// How many images went in, unless the first output cannot have a row for each.
  std::optional<std::int64_t> batch{};
};

class ModelResults {
 public:
  /// Refuses bad options before the work. `images` are a folder's, or else empty. `files` are the
  /// command's others.
  ModelResults(ResultOptions options, std::vector<ModelPort> ports,
               const std::vector<std::filesystem::path>& images, FilePlan files);

  /// The outputs in the model's order, for that image or for the one run. Returns them as text. One
  /// that cannot be saved is announced, and the others still are.
  std::string add(const std::vector<ArrayView>& outputs, std::size_t image,
                  const Preparation& preparation);
  /// Says how many values the images could not hold, and gives an entry for each call of `add`.
  Json finish();
  [[nodiscard]] Exit status() const { return status_; }

 private:
  [[nodiscard]] std::string file_for(std::size_t image, std::size_t output) const;
  void choose_format();
  Json save(const std::vector<ArrayView>& outputs, std::size_t image,
            const Preparation& preparation);
  Shape save_one(const std::string& file, const ArrayView& values, const Preparation& preparation);
  [[nodiscard]] Json best_classes(const ArrayView& scores) const;

  ResultOptions options_;
  std::string format_ = "npy";
  bool is_one_file_ = false;
  std::vector<ModelPort> ports_;
  std::vector<std::filesystem::path> images_;
  std::vector<std::string> port_stems_;
  std::vector<std::string> image_stems_;
  std::int64_t top_ = 5;
  std::vector<std::string> labels_;
  Json entries_ = Json::array();
  std::int64_t clamped_ = 0;
  std::int64_t saved_ = 0;
  Exit status_ = Exit::done;
};

}  // namespace sporkle::cli
