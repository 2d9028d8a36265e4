// What `conv` and `stream` share: a convolution's options, and reading its files.
#pragma once

#include <cstdio>
#include <optional>
#include <string>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "sporkle/array.hpp"

namespace sporkle::cli {

struct ConvArguments {
  std::string input;
  std::string weights;
  std::string output;
  std::optional<std::string> bias;
  std::string stride = "1";
  std::string pad = "0";
  std::string dilation = "1";
  std::string groups = "1";
  std::string activation = "none";
  bool check = false;
  bool explain = false;
  bool tune = false;
  RunOptions run;

  void declare(Command& command, const char* input_help, const char* output_help);

  [[nodiscard]] Conv2dOptions options() const;
  /// A plan that reads the input, the weights and the bias.
  [[nodiscard]] FilePlan files() const;
  [[nodiscard]] Array load_weights() const;
  [[nodiscard]] std::optional<Array> load_bias() const;
};

/// Loads images converted to the channels that weights call for, if an image can have that many,
/// and says so the first time that this makes one grey. Arrays are loaded as they are.
class ImageLoader {
 public:
  static ImageLoader for_input(const Array& weights, const Conv2dOptions& options);
  static ImageLoader for_output(const Array& weights, const Conv2dOptions& options);

  Array load(const std::string& path);

 private:
  ImageLoader(Layout layout, double channels);

  Layout layout_;
  int channels_;
  bool has_warned_ = false;
};

/// Says how many values a PNG could not hold, if any.
void report_clamping(std::int64_t clamped, std::int64_t values);

}  // namespace sporkle::cli
