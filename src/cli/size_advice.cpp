#include "cli/size_advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/failure.hpp"
#include "cli/photo.hpp"

namespace sporkle::cli {
namespace {

// The strides of networks that halve, and the patches and windows of transformers.
constexpr std::int64_t kMultiples[] = {2, 3, 4, 7, 8, 14, 16, 28, 32, 56, 64, 128, 256, 512};
// For a model that declares a free size and has only one.
constexpr std::int64_t kUsualSides[] = {28,  32,  64,  96,  112, 128, 160, 192, 224,
                                        227, 240, 256, 288, 299, 320, 336, 384, 416,
                                        448, 512, 518, 608, 640, 768, 1024};

Shape shape_in(const ModelShapes& inputs, const std::string& name) {
  const auto& input = inputs.at(name);
  return std::holds_alternative<Shape>(input) ? std::get<Shape>(input)
                                              : std::get<ArrayView>(input).shape();
}

// Asks the model about each size once.
class SizeProbe {
 public:
  SizeProbe(const Model& model, ModelShapes inputs, const std::vector<std::string>& images)
      : model_(model), inputs_(std::move(inputs)) {
    for (const std::string& name : images) rows_.emplace(name, row_axis(shape_in(inputs_, name)));
  }

  [[nodiscard]] bool suits() const {
    // Asking for the shapes of a model that reads back would run it.
    return !attempt([&] { static_cast<void>(model_.can_stream(inputs_)); }) ||
           !attempt([&] { static_cast<void>(model_.output_shapes(inputs_)); });
  }

  bool suits(Size2d size) {
    if (!refused_.emplace(size.height, size.width).second) return false;
    for (const auto& [name, rows] : rows_) {
      Shape shape = shape_in(inputs_, name);
      shape[rows] = size.height;
      shape[rows + 1] = size.width;
      inputs_.insert_or_assign(name, shape);
    }
    return suits();
  }

 private:
  const Model& model_;
  ModelShapes inputs_;
  std::map<std::string, std::size_t> rows_;
  std::set<std::pair<std::int64_t, std::int64_t>> refused_;
};

}  // namespace

std::string size_advice(const Model& model, const ModelShapes& inputs,
                        const std::vector<std::string>& images) {
  SizeProbe probe(model, inputs, images);
  if (images.empty() || probe.suits()) return "";
  const Shape shape = shape_in(inputs, images.front());
  const std::size_t rows = row_axis(shape);
  const Size2d own(shape[rows], shape[rows + 1]);
  const auto advice = [&](Size2d size, const std::string& option) {
    return fmt::format("; the image is {},{}, and {},{} would suit the model: give {}", own.height,
                       own.width, size.height, size.width, option);
  };

  const ModelPort& port = *std::ranges::find(model.inputs(), images.front(), &ModelPort::name);
  const Shape declared = port.shape.value_or(Shape(shape.size(), ModelPort::kFree));
  const auto resizing = [&](Size2d size) {
    if (declared[rows] > 0) size.height = declared[rows];
    if (declared[rows + 1] > 0) size.width = declared[rows + 1];
    return probe.suits(size) ? advice(size, fmt::format("--resize {},{}", size.height, size.width))
                             : "";
  };
  for (const std::int64_t step : kMultiples) {
    const Size2d padded(next_multiple(own.height, step), next_multiple(own.width, step));
    if (declared[rows] > 0 || declared[rows + 1] > 0) {
      if (std::string text = resizing(padded); !text.empty()) return text;
    } else if (probe.suits(padded)) {
      return advice(padded, fmt::format("--pad-to {}", step));
    }
  }
  for (const std::int64_t side : kUsualSides) {
    if (std::string text = resizing(side); !text.empty()) return text;
  }
  return "";
}

}  // namespace sporkle::cli
