// Options that several subcommands take, and the values of the convolution's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "cli/command.hpp"
#include "cli/output_folder.hpp"
#include "sporkle/context.hpp"
#include "sporkle/conv_options.hpp"
#include "sporkle/model.hpp"

namespace sporkle::cli {

constexpr const char* kOneDevice = "auto (the default), cpu, vulkan[:N], opengl[:N] or amd[:N]";

/// --device and --threads.
struct DeviceOptions {
  std::string name = "auto";
  std::optional<std::string> threads;

  void declare(Command& command, const char* help = kOneDevice);
  [[nodiscard]] Context context() const;
  [[nodiscard]] Device open() const { return context().device(name); }
  /// Those that are named between commas.
  [[nodiscard]] std::vector<Device> open_all(const Context& context) const;
};

struct RunOptions {
  DeviceOptions device;
  std::string layout = "nchw";
  std::string precision = "strict";
  std::string algorithm;
  bool json = false;

  void declare(Command& command, const char* device_help = kOneDevice);
  void apply_to(Conv2dOptions& options) const;
};

struct PlotOption {
  std::optional<std::string> path;

  void declare(Command& command);
  /// Refuses a path that cannot be written, or is among `files`, before the measuring.
  void check(FilePlan files = {}) const;
};

/// A plan that reads the model at `path`, and its external data.
FilePlan files_of(const Model& model, const std::filesystem::path& path);

void declare_json(Command& command, bool& json);

void check_trace_name(const std::optional<std::string>& path);
/// From --dtype and --precision.
ModelOptions model_options(const std::optional<std::string>& dtype, const std::string& precision);
DType parse_float_dtype(const std::string& text);

std::string lower_extension(const std::filesystem::path& path);

Shape parse_shape(std::string_view option, std::string_view text);
std::vector<double> parse_reals(std::string_view option, std::string_view text);
std::int64_t parse_integer(std::string_view option, std::string_view text);
Size2d parse_size(std::string_view option, std::string_view text);
Padding parse_padding(std::string_view text);

}  // namespace sporkle::cli
