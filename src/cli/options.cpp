#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <initializer_list>
#include <ranges>

#include "sporkle/error.hpp"

namespace sporkle::cli {
namespace {

// Between commas, and as many as one of `counts` unless that is empty.
template <class Number>
std::vector<Number> parse_numbers(std::string_view option, std::string_view text,
                                  std::initializer_list<std::size_t> counts,
                                  std::string_view form) {
  std::vector<Number> values;
  const char* const end = std::to_address(text.end());
  for (const char* next = std::to_address(text.begin());;) {
    next = std::find_if(next, end, [](char letter) { return letter != ' '; });
    const auto [stop, error] = std::from_chars(next, end, values.emplace_back());
    if (error != std::errc() || !std::isfinite(values.back()) || (stop != end && *stop != ','))
      break;
    if (stop == end) {
      if (counts.size() > 0 && std::ranges::count(counts, values.size()) == 0) break;
      return values;
    }
    next = stop + 1;
  }
  throw InputError(fmt::format("{} must be {}; got '{}'", option, form, text));
}

constexpr auto parse_integers = parse_numbers<std::int64_t>;

}  // namespace

void DeviceOptions::declare(Command& command, const char* help) {
  command.option("--device", name, help);
  command.option("--threads", threads, "CPU threads; by default one for each CPU");
}

Context DeviceOptions::context() const {
  if (!threads) return Context();
  const int count = parse_numbers<int>("--threads", *threads, {1}, "a whole number").front();
  if (count < 1) throw InputError(fmt::format("--threads must be 1 or more; got {}", count));
  return Context({.threads = count});
}

std::vector<Device> DeviceOptions::open_all(const Context& context) const {
  std::vector<Device> devices;
  for (const auto part : std::views::split(name, ',')) {
    std::string text(part.begin(), part.end());
    std::erase(text, ' ');
    devices.push_back(context.device(text));
  }
  if (devices.empty()) devices.push_back(context.device(name));
  return devices;
}

void RunOptions::declare(Command& command, const char* device_help) {
  device.declare(command, device_help);
  command.option("--layout", layout, "nchw (the default) or nhwc");
  command.option("--precision", precision, "strict (the default) or fast");
  command.option("--algorithm", algorithm, "Force one of those that `conv --explain` lists");
  declare_json(command, json);
}

void RunOptions::apply_to(Conv2dOptions& options) const {
  options.layout = parse_layout(layout);
  options.precision = parse_precision(precision);
  options.algorithm = algorithm;
}

void PlotOption::declare(Command& command) {
  command.option("--plot", path, "An .svg file to draw the device's roofline in");
}

void PlotOption::check(FilePlan files) const {
  if (!path) return;
  if (std::filesystem::path(*path).extension() != ".svg")
    throw InputError(fmt::format("--plot must name an .svg file; got '{}'", *path));
  files.writes(path);
  files.require_apart();
  files.require_writable();
}

FilePlan files_of(const Model& model, const std::filesystem::path& path) {
  FilePlan files;
  files.reads(path);
  for (const std::string& location : model.external_files())
    files.reads(path.parent_path() / location);
  return files;
}

void declare_json(Command& command, bool& json) {
  command.flag("--json", json, "Print the result as JSON");
}

void check_trace_name(const std::optional<std::string>& path) {
  if (path && !path->ends_with(".json"))
    throw InputError(fmt::format("--trace must name a .json file; got '{}'", *path));
}

DType parse_float_dtype(const std::string& text) {
  if (text != "float32" && text != "float16")
    throw InputError(fmt::format("--dtype must be float32 or float16; got '{}'", text));
  return parse_dtype(text);
}

ModelOptions model_options(const std::optional<std::string>& dtype, const std::string& precision) {
  return {parse_precision(precision),
          dtype ? std::optional(parse_float_dtype(*dtype)) : std::nullopt};
}

std::string lower_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

Shape parse_shape(std::string_view option, std::string_view text) {
  return parse_integers(option, text, {}, "whole numbers between commas");
}

std::vector<double> parse_reals(std::string_view option, std::string_view text) {
  return parse_numbers<double>(option, text, {}, "numbers between commas");
}

std::int64_t parse_integer(std::string_view option, std::string_view text) {
  return parse_integers(option, text, {1}, "a whole number").front();
}

Size2d parse_size(std::string_view option, std::string_view text) {
  const Shape sizes = parse_integers(option, text, {1, 2}, "H or H,W in whole numbers");
  return {sizes.front(), sizes.back()};
}

Padding parse_padding(std::string_view text) {
  if (text == "same") return Padding::same();
  const Shape pad = parse_integers("--pad", text, {1, 2, 4},
                                   "same, or P, H,W or TOP,LEFT,BOTTOM,RIGHT in pixels");
  return pad.size() == 4 ? Padding(pad[0], pad[1], pad[2], pad[3])
                         : Padding(pad.front(), pad.back());
}

}  // namespace sporkle::cli
