// Whether a call is tiled, and how large its tiles are.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/model/tile_planner.hpp"

namespace sporkle::model {

/// Weighs what a call needs against the memory of its devices. No mosaic means the whole at once.
class TilePolicy {
 public:
  /// `side` is as in TileOptions.
  TilePolicy(TilePlanner planner, std::vector<Device> devices, std::int64_t side)
      : planner_(std::move(planner)), devices_(std::move(devices)), side_(side) {}

  [[nodiscard]] const TilePlanner& planner() const { return planner_; }

  /// Throws InputError if tiles were asked for and the model allows none.
  [[nodiscard]] std::optional<Mosaic> choose() const;
  /// What to try after `failed` has run out of memory, if anything.
  [[nodiscard]] std::optional<Mosaic> after_running_out(const std::optional<Mosaic>& failed) const;
  /// For the error of an untiled call: a clause if asking for tiles would help, or else nothing.
  [[nodiscard]] std::string advice() const;

 private:
  [[nodiscard]] Room ample_room() const;
  [[nodiscard]] Room modest_room() const;
  [[nodiscard]] bool whole_fits() const;
  [[nodiscard]] std::optional<Mosaic> with_side(std::int64_t side, std::int64_t most_waste) const;

  TilePlanner planner_;
  std::vector<Device> devices_;
  std::int64_t side_;
};

}  // namespace sporkle::model
