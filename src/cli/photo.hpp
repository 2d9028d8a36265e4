// From an image file to a model's input.
#pragma once

#include <optional>
#include <string>

#include "cli/command.hpp"
#include "sporkle/array.hpp"
#include "sporkle/model_info.hpp"

namespace sporkle::cli {

struct PhotoOptions {
  std::optional<std::string> resize;
  std::optional<std::string> crop;
  std::optional<std::string> mean;
  std::optional<std::string> deviation;
  bool is_imagenet = false;

  void declare(Command& command);
  [[nodiscard]] bool any() const { return resize || crop || mean || deviation || is_imagenet; }

  /// Refuses what no image could suit.
  void check(const ModelPort& port) const;
  /// In the port's layout, and of its channels and size where it fixes them.
  [[nodiscard]] Array load(const std::string& path, const ModelPort& port) const;
};

/// Of three or four axes: NHWC if only that has room for the channels of an image.
Layout likely_layout(const Shape& shape);

}  // namespace sporkle::cli
