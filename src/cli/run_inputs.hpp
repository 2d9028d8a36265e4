// From the files that `run` is given to a model's inputs.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cli/image_feed.hpp"
#include "cli/photo.hpp"
#include "sporkle/model.hpp"

namespace sporkle::cli {

/// The arrays for a run. If one input is a folder, it has that folder's first good image.
class RunInputs {
 public:
  /// Each of `given` is [NAME=]FILE. The model and the options must outlive it.
  RunInputs(const Model& model, const std::vector<std::string>& given, const PhotoOptions& options);

  /// Of that image of the folder, or else of the first input that is an image, if there is one.
  [[nodiscard]] std::optional<Placement> placement(std::size_t image) const;
  [[nodiscard]] bool is_image(const std::string& input) const {
    return std::ranges::count(images_, input) > 0;
  }
  /// The arrays, with that image of the folder if it is not null.
  [[nodiscard]] ModelInputs with(const Array* image) const;
  /// What to add to the model's refusal of those; see `size_advice`.
  [[nodiscard]] std::string advice(const ModelInputs& refused) const;

  std::vector<std::string> files;
  std::map<std::string, Array> arrays;
  std::unique_ptr<ImageFeed> feed;
  std::string fed;  ///< The input that `feed` is for.

 private:
  void load(const ModelPort& port, const std::string& file);
  Array load_photo(const ModelPort& port, const std::string& file);

  const Model& model_;
  const PhotoOptions& options_;
  std::vector<std::string> images_;  // The inputs that are.
  std::string first_image_;
  mutable std::mutex mutex_;
  std::map<std::string, Placement> placements_;  // By file.
};

}  // namespace sporkle::cli
