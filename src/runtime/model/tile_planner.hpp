// Choosing the tiles for one call of an image-to-image model.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runtime/model/mosaic.hpp"
#include "runtime/model/optimised_model.hpp"

namespace sporkle::model {

/// Memory that a call needs, or that it may have.
struct Room {
  std::size_t total = 0;
  std::size_t largest = 0;  ///< In one buffer.

  [[nodiscard]] bool fits(const Room& room) const {
    return total <= room.total && largest <= room.largest;
  }
};

const Shape& shape_given(const std::variant<Shape, ArrayView>& input);

/// The image is the input of three or four axes that has the most pixels, with any others of its
/// size.
class TilePlanner {
 public:
  using OutputShapes = std::function<std::map<std::string, Shape>(const ModelShapes&)>;

  /// Refers to the model, and to the inputs' arrays. `output_shapes` is that of an untiled call.
  TilePlanner(const OptimisedModel& model, ModelShapes inputs, OutputShapes output_shapes);

  /// Zero if there is no image.
  [[nodiscard]] Size2d size() const { return size_; }
  /// The inputs, with the top left of each image.
  [[nodiscard]] ModelShapes resized(Size2d size) const;
  /// For an image of that size. Empty if the model refuses it.
  [[nodiscard]] std::optional<Room> room_for(Size2d size) const;
  /// About the longest side of a tile that needs no more than that.
  [[nodiscard]] std::int64_t side_within(const Room& room) const;
  [[nodiscard]] bool takes_whole() const { return room_for(size_).has_value(); }
  /// Whether the model would take the whole image if there were no limits on a tensor's size.
  [[nodiscard]] bool suits_but_for_limits() const;
  /// Whether tiles of that side are fewer than two.
  [[nodiscard]] bool is_one_tile(std::int64_t side) const;

  /// Tiles that give the untiled result, or nothing. `most_waste` is as for exact_cuts.
  [[nodiscard]] std::optional<Mosaic> exact(std::int64_t side, std::int64_t most_waste) const;
  /// Tiles that fade into each other. Throws InputError if no tile suits the model, or an output is
  /// no image.
  [[nodiscard]] Mosaic blended(std::int64_t side) const;

 private:
  [[nodiscard]] std::optional<Graph> graph_for(Size2d size) const;
  [[nodiscard]] std::optional<Size2d> suitable_tile(std::int64_t side) const;
  [[nodiscard]] Cuts blended_along(std::size_t along, Size2d tile) const;

  const OptimisedModel& model_;
  ModelShapes inputs_;
  OutputShapes output_shapes_;
  std::map<std::string, std::size_t> images_;
  Size2d size_ = 0;
  Size2d fixed_ = ModelPort::kFree;  // As the model declares its image.
};

}  // namespace sporkle::model
