#include "cli/model_results.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <set>

#include "cli/conv_inputs.hpp"
#include "cli/failure.hpp"
#include "cli/npz.hpp"
#include "os/file.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

std::string safe_name(std::string_view name) {
  constexpr std::size_t kLongest = 100;
  std::string safe;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool continues_character = (byte & 0xC0U) == 0x80U;
    const bool is_plain =
        (byte < 0x80U && std::isalnum(byte) != 0) || letter == '.' || letter == '-';
    if (!continues_character) safe += is_plain ? letter : '_';
  }
  return safe.empty() ? "_" : safe.substr(0, kLongest);
}

// A name that is already free keeps its spelling.
std::vector<std::string> made_distinct(std::vector<std::string> names) {
  std::set<std::string> taken(names.begin(), names.end());
  std::set<std::string> seen;
  for (std::string& name : names) {
    if (seen.insert(name).second) continue;
    int suffix = 2;
    while (!taken.insert(fmt::format("{}_{}", name, suffix)).second) ++suffix;
    name += fmt::format("_{}", suffix);
  }
  return names;
}

bool is_utf8(const std::string& text) {
  const auto dump = [&](Json::error_handler_t handler) {
    return Json(text).dump(-1, ' ', false, handler);
  };
  return dump(Json::error_handler_t::replace) == dump(Json::error_handler_t::ignore);
}

std::vector<std::string> read_labels(const std::string& path) {
  constexpr std::uintmax_t kMostBytes = 16 << 20;
  std::error_code error;
  const bool is_regular = std::filesystem::is_regular_file(path, error);
  if (error) throw InputError(fmt::format("{}: cannot open it: {}", path, error.message()));
  if (!is_regular || std::filesystem::file_size(path, error) > kMostBytes)
    throw InputError(fmt::format("{}: labels must be a regular file, of up to 16 MiB", path));
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw InputError(fmt::format("{}: cannot open it: {}", path, os::last_error()));
  }
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (text.find('\0') != std::string::npos)
    throw InputError(fmt::format("{}: labels must be text in UTF-8, and not UTF-16", path));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);

  std::vector<std::string> labels;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != std::string::npos;) {
    const std::string line = text.substr(at, text.find_first_of("\r\n", at) - at);
    if (!is_utf8(line)) {
      throw InputError(fmt::format("{}: label {} is not in UTF-8; save the file in that encoding",
                                   path, labels.size() + 1));
    }
    labels.push_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    at += line.size();
  }
  if (labels.empty()) throw InputError(fmt::format("{}: it has no labels", path));
  return labels;
}

// The length of each image's list of scores, or zero if the shape is not that of such lists.
std::int64_t classes_in(const Shape& shape) {
  if (shape.empty()) return 0;
  const auto first = shape.begin() + (shape.size() > 1 ? 1 : 0);
  const auto is_long = [](std::int64_t extent) { return extent != 1; };
  return std::count_if(first, shape.end(), is_long) == 1
             ? *std::find_if(first, shape.end(), is_long)
             : 0;
}

// Whether the first output looks like a list of scores for each of the batch's images.
bool are_scores(const std::vector<ArrayView>& outputs, std::optional<std::int64_t> batch) {
  const ArrayView& first = outputs.front();
  const bool is_real = to_string(first.dtype()).find("float") != std::string_view::npos;
  if (!batch || !is_real || classes_in(first.shape()) == 0) return false;
  return first.shape().size() == 1 ? outputs.size() == 1 : first.shape().front() == *batch;
}

}  // namespace

void ResultOptions::declare(Command& command) {
  command.option(
      "-o,--output", destination,
      "A folder, for a file of each output; a .npz file; or for one output, .npy, .png or .jpg");
  command.option("--format", format, "Of a folder's files: npy (the default), npz, png or jpg");
  command.option("--top", top, "Print so many of the first output's best classes; without -o, 5");
  command.option("--labels", labels, "A text file with a line for each class");
}

ModelResults::ModelResults(ResultOptions options, std::vector<ModelPort> ports,
                           const std::vector<std::filesystem::path>& images, FilePlan files)
    : options_(std::move(options)), ports_(std::move(ports)), images_(images) {
  choose_format();
  if (options_.top) top_ = parse_integer("--top", *options_.top);
  if (top_ < 1) throw InputError(fmt::format("--top must be 1 or more; got {}", top_));
  if (options_.labels) labels_ = read_labels(*options_.labels);
  for (const ModelPort& port : ports_) port_stems_.push_back(safe_name(port.name));
  for (const std::filesystem::path& image : images) image_stems_.push_back(image.stem().string());
  port_stems_ = made_distinct(port_stems_);
  image_stems_ = made_distinct(image_stems_);
  files.reads(options_.labels);
  files.reads_all(images);
  if (!options_.destination) {
    files.require_apart();
    return;
  }
  for (std::size_t image = 0; image < std::max<std::size_t>(images.size(), 1); ++image) {
    for (std::size_t output = 0; output < (format_ == "npz" ? 1 : ports_.size()); ++output)
      files.writes(file_for(image, output));
  }
  if (is_one_file_) {
    files.require_apart();
    files.require_writable();
  } else {
    files.prepare_folder(*options_.destination, images);
  }
}

void ModelResults::choose_format() {
  const std::set<std::string> formats{"npy", "npz", "png", "jpg", "jpeg"};
  format_ = options_.format.value_or(format_);
  if (!formats.contains(format_))
    throw InputError(fmt::format("--format must be npy, npz, png or jpg; got '{}'", format_));
  if (!options_.destination) {
    if (format_ != "npy") throw InputError(fmt::format("--format {} needs -o FOLDER", format_));
    return;
  }
  const std::string& name = *options_.destination;
  const std::string extension = lower_extension(name).erase(0, 1);
  // Any other name is a folder's, unless it is surely meant for a file.
  const std::set<std::string> others{"avif", "bin",  "bmp",  "csv", "exr", "gif",
                                     "heic", "jp2",  "json", "pgm", "pnm", "ppm",
                                     "tif",  "tiff", "txt",  "wav", "webp"};
  if (std::error_code absent;
      others.contains(extension) && !std::filesystem::is_directory(name, absent))
    throw InputError(
        fmt::format("{}: -o takes a folder, or a .npy, .npz, .png or .jpg file", name));
  is_one_file_ = formats.contains(extension);
  if (!is_one_file_) return;
  if (!images_.empty() || (ports_.size() > 1 && extension != "npz")) {
    throw InputError(fmt::format("-o takes a folder, for a file of each {}; got '{}'",
                                 images_.empty() ? "output, or a .npz file" : "image", name));
  }
  if (options_.format && format_ != extension)
    throw InputError(fmt::format("--format {} is for a folder, and -o is '{}'", format_, name));
  format_ = extension;
}

std::string ModelResults::file_for(std::size_t image, std::size_t output) const {
  std::string destination = options_.destination.value_or("");
  if (is_one_file_) return destination;
  const bool is_shared = format_ == "npz";
  std::string stem = is_shared ? "outputs" : port_stems_[output];
  if (!images_.empty())
    stem = image_stems_[image] + (ports_.size() > 1 && !is_shared ? '.' + stem : "");
  return std::filesystem::path(destination) / (stem + '.' + format_);
}

// Returns the shape that the file has.
Shape ModelResults::save_one(const std::string& file, const ArrayView& values,
                             const Preparation& preparation) {
  const std::size_t rank = values.shape().size();
  if (format_ == "npy" || rank < 3 || rank > 4) {
    save_array(file, values);
    return values.shape();
  }
  const ArrayView part = preparation.placement ? preparation.placement->part_of(values) : values;
  const Layout layout = likely_layout(values.shape());
  clamped_ += preparation.is_bgr ? save_array(file, with_red_and_blue_swapped(part, layout), layout)
                                 : save_array(file, part, layout);
  saved_ += part.size();
  return part.shape();
}

Json ModelResults::save(const std::vector<ArrayView>& outputs, std::size_t image,
                        const Preparation& preparation) {
  Json entries = Json::array();
  std::vector<std::pair<std::string, ArrayView>> named;
  for (const ArrayView& values : outputs) {
    const std::string& name = named.emplace_back(ports_[entries.size()].name, values).first;
    entries.push_back(
        {{"name", name}, {"dtype", to_string(values.dtype())}, {"shape", values.shape()}});
  }
  if (!options_.destination) return entries;

  std::optional<Failure> failure;
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const std::string file = file_for(image, output);
    if (format_ != "npz" || output == 0) {
      failure = attempt([&] {
        if (format_ == "npz") {
          save_npz(file, named);
        } else {
          entries[output]["shape"] = save_one(file, outputs[output], preparation);
        }
      });
      if (failure) status_ = std::max(status_, failure->announce());
    }
    entries[output][failure ? "failure" : "file"] = failure ? failure->message : file;
  }
  return entries;
}

Json ModelResults::best_classes(const ArrayView& scores) const {
  const auto classes = static_cast<std::size_t>(classes_in(scores.shape()));
  if (classes == 0) {
    throw InputError(fmt::format(
        "the first output is {}, which is not a list of scores for each image", scores.shape()));
  }
  if (!labels_.empty() && labels_.size() != classes) {
    throw InputError(fmt::format("{} has {} labels, and the model has {} classes",
                                 options_.labels.value_or(""), labels_.size(), classes));
  }
  const Array wide(scores, DType::float64);
  Json images = Json::array();
  for (auto rest = wide.values<double>(); !rest.empty(); rest = rest.subspan(classes)) {
    std::vector<std::size_t> order(classes);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) {
      return std::isnan(rest[index]) ? -HUGE_VAL : rest[index];
    });
    order.resize(std::min(classes, static_cast<std::size_t>(top_)));
    Json& best = images.emplace_back(Json::array());
    for (const std::size_t index : order) {
      best.push_back({{"class", index}, {"score", rest[index]}});
      if (!labels_.empty()) best.back()["label"] = labels_[index];
    }
  }
  return images;
}

std::string ModelResults::add(const std::vector<ArrayView>& outputs, std::size_t image,
                              const Preparation& preparation) {
  Json entry{{"outputs", Json::array()}};
  std::string text;
  if (!images_.empty()) entry["input"] = images_[image];
  const bool ranks = options_.top || options_.labels ||
                     (!options_.destination && are_scores(outputs, preparation.batch));
  if (ranks) entry["top"] = best_classes(outputs.front());  // It may refuse, so before any saving.
  if (const auto& place = preparation.placement; place && place->size != place->canvas) {
    entry["placement"] = {{"top", place->corner.height},
                          {"left", place->corner.width},
                          {"height", place->size.height},
                          {"width", place->size.width}};
  }
  if (const auto& tiling = preparation.tiling) {
    entry["tiling"] = {{"tile", {tiling->tile.height, tiling->tile.width}},
                       {"counts", {tiling->counts.height, tiling->counts.width}},
                       {"exact", tiling->is_exact}};
  }
  entry["outputs"] = save(outputs, image, preparation);
  for (const Json& saved : entry["outputs"]) {
    if (saved.contains("failure") || (!options_.destination && ranks && outputs.size() == 1))
      continue;
    const std::string name = saved["name"];
    text +=
        fmt::format("{}: {}{} {}\n", saved.value("file", name), format_ == "npz" ? name + ", " : "",
                    saved["dtype"].get<std::string>(), saved["shape"].get<Shape>());
  }
  if (ranks && outputs.size() > 1) text += fmt::format("the best of {}:\n", ports_.front().name);
  for (std::size_t row = 0; ranks && row < entry["top"].size(); ++row) {
    if (entry["top"].size() > 1) text += fmt::format("image {}:\n", row);
    for (const Json& best : entry["top"][row]) {
      text += fmt::format("{:>10.4g}  {:>5}{}{}\n", best["score"].get<double>(),
                          best["class"].get<std::size_t>(), labels_.empty() ? "" : "  ",
                          best.value("label", ""));
    }
  }
  if (!images_.empty()) text = fmt::format("{}:\n{}", images_[image].string(), text);
  entries_.push_back(std::move(entry));
  return text;
}

Json ModelResults::finish() {
  report_clamping(clamped_, saved_);
  return std::move(entries_);
}

}  // namespace sporkle::cli
