#include "cli/run_inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <variant>

#include "cli/image_files.hpp"
#include "cli/npz.hpp"
#include "cli/size_advice.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

// A file's name, or an array from an archive.
using InputSource = std::variant<std::string, Array>;

// Finds the source of each of a model's inputs. Those without a name take the inputs that are left,
// in order.
class InputMatcher {
 public:
  explicit InputMatcher(const std::vector<ModelPort>& ports)
      : ports_(ports),
        names_(
            fmt::format("{}", fmt::join(ports | std::views::transform(&ModelPort::name), ", "))) {}

  /// Takes [NAME=]FILE, and returns FILE.
  std::string add(const std::string& text) {
    const auto port = std::ranges::find_if(
        ports_, [&](const ModelPort& each) { return text.starts_with(each.name + '='); });
    if (port != ports_.end()) {
      std::string file = text.substr(port->name.size() + 1);
      name(port->name, holds_archive(file) ? InputSource(member_for(port->name, file)) : file);
      return file;
    }
    if (std::error_code error;
        text.find('=') != std::string::npos && !std::filesystem::exists(text, error)) {
      throw InputError(
          fmt::format("'{}' is no file, and names none of the inputs ({})", text, names_));
    }
    if (holds_archive(text)) {
      add_archive(text);
    } else {
      unnamed_.emplace_back(text);
    }
    return text;
  }

  std::map<std::string, InputSource> finish() {
    if (const std::size_t count = named_.size() + unnamed_.size(); count != ports_.size()) {
      for (const ModelPort& port : ports_) {
        if (unnamed_.empty() && count > 0 && !named_.contains(port.name))
          remarks_ += fmt::format("; '{}' is missing", port.name);
      }
      throw InputError(fmt::format("the model needs a file for each of its inputs ({}); got {}{}",
                                   names_, count, remarks_));
    }
    for (auto next = unnamed_.begin(); const ModelPort& port : ports_) {
      if (!named_.contains(port.name)) named_.emplace(port.name, std::move(*next++));
    }
    return std::move(named_);
  }

 private:
  void name(const std::string& input, InputSource source) {
    if (!named_.emplace(input, std::move(source)).second)
      throw InputError(fmt::format("the input '{}' is given twice", input));
  }

  static Array member_for(const std::string& input, const std::string& file) {
    auto members = load_npz(file);
    for (auto& [member, array] : members) {
      if (member == input || members.size() == 1) return std::move(array);
    }
    throw InputError(fmt::format("{}: it has no array named '{}'", file, input));
  }

  // numpy.savez calls the arrays that it is given without names arr_0, arr_1 and so on.
  void add_archive(const std::string& file) {
    for (auto& [member, array] : load_npz(file)) {
      if (std::ranges::count(ports_, member, &ModelPort::name) > 0) {
        name(member, std::move(array));
      } else if (member.starts_with("arr_")) {
        unnamed_.emplace_back(std::move(array));
      } else {
        remarks_ += fmt::format("; '{}' in {} is no input", member, file);
      }
    }
  }

  const std::vector<ModelPort>& ports_;
  std::string names_;
  std::map<std::string, InputSource> named_;
  std::vector<InputSource> unnamed_;
  std::string remarks_;
};

}  // namespace

RunInputs::RunInputs(const Model& model, const std::vector<std::string>& given,
                     const PhotoOptions& options)
    : model_(model), options_(options) {
  InputMatcher matcher(model.inputs());
  for (const std::string& text : given) files.push_back(matcher.add(text));
  std::map<std::string, InputSource> sources = matcher.finish();
  for (const ModelPort& port : model.inputs()) {
    InputSource& source = sources.at(port.name);
    if (auto* const array = std::get_if<Array>(&source)) {
      arrays.emplace(port.name, std::move(*array));
    } else {
      load(port, std::get<std::string>(source));
    }
  }
  if (options.any() && images_.empty()) {
    throw InputError(
        "--resize, --crop, --letterbox, --pad-to, --mean, --std, --imagenet and --bgr are for "
        ".png and .jpg files, and .webp");
  }
}

void RunInputs::load(const ModelPort& port, const std::string& file) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(file, error);
  if (!is_folder && !holds_image(file)) {
    arrays.emplace(port.name, load_array(file));
    return;
  }
  options_.check(port);
  if (images_.empty()) first_image_ = file;
  images_.push_back(port.name);
  if (!is_folder) {
    arrays.emplace(port.name, load_photo(port, file));
    return;
  }
  if (feed) throw InputError("only one input may be a folder");
  feed = std::make_unique<ImageFeed>(
      file, [this, &port](const std::string& path) { return load_photo(port, path); });
  fed = port.name;
  arrays.emplace(port.name, Array(feed->peek().view()));
}

Array RunInputs::load_photo(const ModelPort& port, const std::string& file) {
  Photo photo = options_.load(file, port);
  const std::scoped_lock lock(mutex_);
  placements_.emplace(file, photo.placement);
  return std::move(photo.values);
}

std::optional<Placement> RunInputs::placement(std::size_t image) const {
  if (images_.empty()) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  return placements_.at(feed ? feed->files()[image].string() : first_image_);
}

ModelInputs RunInputs::with(const Array* image) const {
  ModelInputs all(arrays.begin(), arrays.end());
  if (image != nullptr) all.at(fed) = image->view();
  return all;
}

std::string RunInputs::advice(const ModelInputs& refused) const {
  return size_advice(model_, {refused.begin(), refused.end()}, images_);
}

}  // namespace sporkle::cli
