#include "runtime/model/tile_planner.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "runtime/model/exact_cuts.hpp"
#include "sporkle/io.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kWidestBlend = 64;

std::int64_t& extent_along(Size2d& size, std::size_t along) {
  return along == 0 ? size.height : size.width;
}

std::int64_t length_along(Size2d size, std::size_t along) {
  return extent_along(size, along);
}

Size2d with_length(Size2d size, std::size_t along, std::int64_t length) {
  extent_along(size, along) = length;
  return size;
}

std::optional<std::size_t> rows_in(const Shape& shape) {
  if (shape.size() != 3 && shape.size() != 4) return std::nullopt;
  return shape.size() - (likely_layout(shape) == Layout::nchw ? 2 : 3);
}

// Empty if the model refuses what `ask` asks of it.
template <class Ask>
auto unless_refused(const Ask& ask) -> std::optional<decltype(ask())> try {
  return ask();
} catch (const InputError&) {
  return std::nullopt;
}

// Blended tiles begin at multiples of this, so that most models see them on the whole's grid.
std::int64_t blend_alignment(std::int64_t side) {
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(side / 8, 1, 64))));
}

/// How an output follows one axis of the image: it gains `gain` positions for every `per` there.
struct Growth {
  std::size_t axis;
  std::int64_t gain;
  std::int64_t per;
};

// From the output's shapes for two tiles that differ by `per`. With no second, it is in proportion.
Growth growth_of(const std::string& name, const Shape& shape, const Shape* shorter,
                 std::size_t along, std::int64_t per) {
  if (shorter == nullptr) {
    if (const auto rows = rows_in(shape)) return {*rows + along, shape[*rows + along], per};
  } else if (shorter->size() == shape.size()) {
    const auto [own, other] = std::ranges::mismatch(shape, *shorter);
    if (own != shape.end() && *own > *other && std::equal(own + 1, shape.end(), other + 1))
      return {static_cast<std::size_t>(own - shape.begin()), *own - *other, per};
  }
  fail("the output '{}' is no image that grows with the input, so it cannot be made in tiles",
       name);
}

// Each seam lies amid an overlap, whose outer quarters, where a tile is worst, go unused.
std::vector<OutputCuts::Seam> fading_seams(const std::vector<std::int64_t>& offsets,
                                           std::int64_t tile, bool fades) {
  std::vector<OutputCuts::Seam> seams(1);
  for (std::size_t next = 1; next < offsets.size(); ++next) {
    const std::int64_t overlap = offsets[next - 1] + tile - offsets[next];
    seams.push_back({.at = offsets[next] + (overlap / 2), .fade = fades ? overlap / 4 : 0});
  }
  seams.push_back({.at = offsets.back() + tile});
  for (std::size_t index = 1; index + 1 < seams.size(); ++index) {
    OutputCuts::Seam& seam = seams[index];
    seam.fade = std::min(
        {seam.fade, (seam.at - seams[index - 1].at) / 2, (seams[index + 1].at - seam.at) / 2});
  }
  return seams;
}

// False if the outputs of a tile are not as the cuts have them.
bool set_output_shapes(Mosaic& mosaic, std::map<std::string, Shape> shapes) {
  for (auto& [name, shape] : shapes) {
    for (const Cuts& cuts : mosaic.cuts) {
      if (cuts.outputs.empty()) continue;
      const OutputCuts& output = cuts.outputs.at(name);
      if (output.axis >= shape.size()) return false;
      shape[output.axis] += output.offsets.back();
      if (shape[output.axis] != output.seams.back().at) return false;
    }
  }
  mosaic.output_shapes = std::move(shapes);
  return true;
}

}  // namespace

const Shape& shape_given(const std::variant<Shape, ArrayView>& input) {
  const auto* const values = std::get_if<ArrayView>(&input);
  return values != nullptr ? values->shape() : std::get<Shape>(input);
}

TilePlanner::TilePlanner(const OptimisedModel& model, ModelShapes inputs,
                         OutputShapes output_shapes)
    : model_(model), inputs_(std::move(inputs)), output_shapes_(std::move(output_shapes)) {
  for (const ModelPort& port : model.network().inputs) {
    if (!inputs_.contains(port.name) || !model.needs(port)) continue;
    const Shape& shape = shape_given(inputs_.at(port.name));
    const std::optional<std::size_t> rows = rows_in(shape);
    if (!rows || element_count(shape) == 0) continue;
    const Size2d own(shape[*rows], shape[*rows + 1]);
    if (own.height * own.width > size_.height * size_.width) {
      images_.clear();
      size_ = own;
      const bool is_declared = port.shape && port.shape->size() == shape.size();
      fixed_ =
          is_declared ? Size2d((*port.shape)[*rows], (*port.shape)[*rows + 1]) : ModelPort::kFree;
    }
    if (own == size_) images_.emplace(port.name, *rows);
  }
}

ModelShapes TilePlanner::resized(Size2d size) const {
  ModelShapes inputs = inputs_;
  for (const auto& [name, rows] : images_) {
    auto& input = inputs.at(name);
    if (const auto* const values = std::get_if<ArrayView>(&input)) {
      input = window_of(*values, rows, 0, size);
    } else {
      std::get<Shape>(input)[rows] = size.height;
      std::get<Shape>(input)[rows + 1] = size.width;
    }
  }
  return inputs;
}

// A stream has two or three slots, each with the inputs and the outputs.
std::optional<Room> TilePlanner::room_for(Size2d size) const {
  return unless_refused([&] {
    const Variables variables = model_.question(resized(size));
    const auto segment = model_.segment_at(0, variables);
    Room room{.total = segment->schedule->live_bytes(segment->sizes)};
    for (const Storage& storage : segment->schedule->storages) {
      if (storage.constant) continue;
      room.largest = std::max(room.largest, storage.bytes(segment->sizes));
      if (storage.port) room.total += 3 * storage.bytes(segment->sizes);
    }
    return room;
  });
}

std::optional<Graph> TilePlanner::graph_for(Size2d size) const {
  auto lowered = unless_refused([&] { return model_.lowered(model_.question(resized(size))); });
  if (!lowered || lowered->segment.next) return std::nullopt;
  return std::move(lowered->graph);
}

bool TilePlanner::is_one_tile(std::int64_t side) const {
  return size_.height <= (fixed_.height > 0 ? fixed_.height : side) &&
         size_.width <= (fixed_.width > 0 ? fixed_.width : side);
}

// The first choice is like the whole image in how its size divides. The others are round sizes, for
// a model that would refuse the whole.
std::optional<Size2d> TilePlanner::suitable_tile(std::int64_t side) const {
  for (const std::int64_t multiple : {0, 1, 8, 14, 16, 32, 64, 128}) {
    Size2d tile = fixed_;
    for (const std::size_t along : {0U, 1U}) {
      const std::int64_t length = length_along(size_, along);
      std::int64_t& extent = extent_along(tile, along);
      if (extent > length) return std::nullopt;
      if (extent > 0) continue;
      extent = multiple == 0 ? aligned_tile(length, side, blend_alignment(side))
                             : std::min(length, side) / multiple * multiple;
    }
    if (tile.height > 0 && tile.width > 0 && room_for(tile)) return tile;
  }
  return std::nullopt;
}

// It scales up from a small tile, and then down for as long as that was too hopeful.
std::int64_t TilePlanner::side_within(const Room& room) const {
  constexpr std::int64_t kShortest = 16;
  constexpr std::int64_t kFirstTry = 256;
  constexpr std::int64_t kLongest = 2048;
  const auto scale_for = [&](std::int64_t side) -> std::optional<double> {
    const std::optional<Size2d> tile = suitable_tile(side);
    const std::optional<Room> needed = tile ? room_for(*tile) : std::nullopt;
    if (!tile || !needed) return std::nullopt;
    const auto ratio = [](std::size_t a, std::size_t b) {
      return static_cast<double>(a) / static_cast<double>(b + 1);
    };
    return std::sqrt(
        std::min(ratio(room.total, needed->total), ratio(room.largest, needed->largest)));
  };
  const double hoped = std::min(kFirstTry * scale_for(kFirstTry).value_or(2), as_double(kLongest));
  auto side = static_cast<std::int64_t>(hoped);
  while (side > kShortest) {
    const double scale = scale_for(side).value_or(0.75);
    if (scale >= 1) {
      // Only the tile that was weighed is known to fit, and it may be shorter.
      const Size2d tile = suitable_tile(side).value_or(side);
      return std::min(tile.height < size_.height ? tile.height : side,
                      tile.width < size_.width ? tile.width : side);
    }
    side = static_cast<std::int64_t>(as_double(side) * std::min(scale, 0.95));
  }
  return kShortest;
}

bool TilePlanner::suits_but_for_limits() const {
  return unless_refused([&] { return model_.lowered(model_.question(resized(size_))); })
      .has_value();
}

// A band of full width is compared with the whole image, and then a tile with such a band.
std::optional<Mosaic> TilePlanner::exact(std::int64_t side, std::int64_t most_waste) const {
  Mosaic mosaic{.images = images_, .cuts = {}, .is_exact = true};
  Size2d part = size_;
  for (const std::size_t along : {0U, 1U}) {
    const auto graph = [&](std::int64_t own) { return graph_for(with_length(part, along, own)); };
    AxisToCut axis{.length = length_along(size_, along), .images = images_, .graph_for = graph};
    for (std::size_t& rows : axis.images | std::views::values) rows += along;
    std::optional<Cuts> cuts =
        axis.length <= side ? Cuts{.tile = axis.length} : exact_cuts(axis, side, most_waste);
    if (!cuts) return std::nullopt;
    extent_along(part, along) = cuts->tile;
    mosaic.cuts.at(along) = std::move(*cuts);
  }
  const auto shapes = unless_refused([&] { return output_shapes_(resized(mosaic.tile())); });
  if (!shapes || !set_output_shapes(mosaic, *shapes)) return std::nullopt;
  return mosaic;
}

Cuts TilePlanner::blended_along(std::size_t along, Size2d tile) const {
  Cuts cuts{.tile = length_along(tile, along)};
  const std::int64_t last = length_along(size_, along) - cuts.tile;
  if (last == 0) return cuts;
  const std::map<std::string, Shape> shapes = output_shapes_(resized(tile));
  std::optional<std::map<std::string, Shape>> shorter;
  std::int64_t per = cuts.tile;
  for (const std::int64_t less : {64, 32, 16, 56, 28, 14, 8, 4, 2, 1}) {
    if (shorter || less >= cuts.tile) continue;
    shorter = unless_refused(
        [&] { return output_shapes_(resized(with_length(tile, along, cuts.tile - less))); });
    if (shorter) per = less;
  }

  // A model without padding covers less than its tile.
  std::map<std::string, Growth> growths;
  std::int64_t covered = cuts.tile;
  for (const auto& [name, shape] : shapes) {
    const Growth growth =
        growth_of(name, shape, shorter ? &shorter->at(name) : nullptr, along, per);
    covered =
        std::min(covered, shape[growth.axis] * growth.per / std::max<std::int64_t>(growth.gain, 1));
    growths.emplace(name, growth);
  }
  const std::int64_t alignment = std::min(blend_alignment(cuts.tile), blend_alignment(2 * covered));
  const std::int64_t step = (covered - std::min(covered / 4, kWidestBlend)) / alignment * alignment;
  if (step < 1) fail("a tile of {} is too small for this model", cuts.tile);
  cuts.offsets = spread_offsets(last, step, alignment);

  for (const auto& [name, growth] : growths) {
    const auto port = std::ranges::find(model_.network().outputs, name, &ModelPort::name);
    OutputCuts output{.axis = growth.axis};
    for (const std::int64_t offset : cuts.offsets)
      output.offsets.push_back(offset * growth.gain / growth.per);
    output.seams = fading_seams(output.offsets, shapes.at(name)[growth.axis],
                                port != model_.network().outputs.end() && is_float(port->dtype));
    cuts.outputs.emplace(name, std::move(output));
  }
  return cuts;
}

Mosaic TilePlanner::blended(std::int64_t side) const {
  const std::optional<Size2d> tile = suitable_tile(side);
  if (!tile) {
    const Size2d asked(std::min(fixed_.height > 0 ? fixed_.height : side, size_.height),
                       std::min(fixed_.width > 0 ? fixed_.width : side, size_.width));
    about(fmt::format("a tile of {},{}", asked.height, asked.width),
          [&] { return output_shapes_(resized(asked)); });
    fail("no tile of up to {} suits the model", side);
  }
  Mosaic mosaic{.images = images_, .cuts = {blended_along(0, *tile), blended_along(1, *tile)}};
  if (!set_output_shapes(mosaic, output_shapes_(resized(*tile))))
    fail("the rows and the columns of an output are one axis, so it cannot be made in tiles");
  return mosaic;
}

}  // namespace sporkle::model
