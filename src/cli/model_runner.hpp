// How `run` gets its inputs through a model: in one call, in tiles, or as a stream of images.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/run_inputs.hpp"
#include "sporkle/model.hpp"

namespace sporkle::cli {

class ModelRunner {
 public:
  /// Gets the outputs of one run, in the model's order, and the number of its image in a folder.
  using Take = std::function<void(const std::vector<ArrayView>& outputs, std::size_t image,
                                  const std::optional<Tiling>& tiling)>;

  /// It refers to the model and the inputs. The stream's options serve a folder's images too.
  ModelRunner(const Model& model, const RunInputs& inputs, TileOptions options, Take take)
      : model_(model), inputs_(inputs), options_(std::move(options)), take_(std::move(take)) {}

  void run();

 private:
  [[nodiscard]] bool can_stream(const ModelInputs& arrays) const;
  [[nodiscard]] Stream open_stream(const std::string& name) const;
  void take(const Stream::Result& result, std::size_t image);
  void run_alone(const ModelInputs& arrays, std::size_t image);
  void run_traced(const ModelInputs& arrays);
  void run_folder(ImageFeed& feed);

  const Model& model_;
  const RunInputs& inputs_;
  TileOptions options_;
  Take take_;
  std::size_t finished_ = 0;
};

}  // namespace sporkle::cli
