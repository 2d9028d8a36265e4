#include "runtime/model/tile_policy.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "runtime/device.hpp"

namespace sporkle::model {
namespace {

// Exact tiles are worth it while one part in so many of a side is no overlap. The second is for
// when the side is the user's, or the call would otherwise fail.
constexpr std::int64_t kCheapWaste = 4;
constexpr std::int64_t kBearableWaste = 8;

// Of tensors alive at once. Their buffers may take half as much again.
constexpr std::size_t kModestBytes = 1280 * kMiB;
constexpr std::size_t kBytesIfUnknown = 4096 * kMiB;

}  // namespace

Room TilePolicy::ample_room() const {
  Room room{.total = SIZE_MAX, .largest = SIZE_MAX};
  for (const Device& device : devices_) {
    const hal::Runtime& runtime = detail::runtime_of(device);
    const std::size_t memory = runtime.info().memory_bytes;
    room.total = std::min(room.total, (memory > 0 ? memory : kBytesIfUnknown) / 2);
    room.largest = std::min(room.largest, runtime.capabilities().max_buffer_bytes);
  }
  return room;
}

Room TilePolicy::modest_room() const {
  const Room ample = ample_room();
  return {.total = std::min(kModestBytes, ample.total / 2), .largest = ample.largest};
}

bool TilePolicy::whole_fits() const {
  const std::optional<Room> needed = planner_.room_for(planner_.size());
  if (!needed) return false;
  // "auto" would have to open a GPU to say what room it has.
  if (std::ranges::any_of(devices_, detail::Access::automatic) && needed->total <= kModestBytes)
    return true;
  return needed->fits(ample_room());
}

std::optional<Mosaic> TilePolicy::with_side(std::int64_t side, std::int64_t most_waste) const {
  if (planner_.is_one_tile(side)) return std::nullopt;
  std::optional<Mosaic> mosaic = planner_.exact(side, most_waste);
  if (mosaic && mosaic->count() > 1) return mosaic;
  if (side_ == TileOptions::kWhenNeeded) return std::nullopt;
  return planner_.blended(side);
}

std::optional<Mosaic> TilePolicy::choose() const {
  if (planner_.size() == 0) {
    if (side_ == TileOptions::kWhenNeeded) return std::nullopt;
    fail("tiles need an input that is an image, of three or four axes");
  }
  if (side_ > 0) return with_side(side_, kBearableWaste);
  if (side_ == TileOptions::kAuto) {
    const std::optional<Room> needed = planner_.room_for(planner_.size());
    if (needed && needed->fits(modest_room())) return std::nullopt;
    return with_side(planner_.side_within(modest_room()), kCheapWaste);
  }
  if (whole_fits() || !planner_.suits_but_for_limits()) return std::nullopt;
  if (auto mosaic = with_side(planner_.side_within(modest_room()), kCheapWaste)) return mosaic;
  // Large tiles repeat much work, so an image that may just fit is tried whole.
  const Room ample = ample_room();
  const std::optional<Room> needed = planner_.room_for(planner_.size());
  if (needed && needed->fits({.total = ample.total / 4 * 5, .largest = ample.largest}))
    return std::nullopt;
  return with_side(planner_.side_within(ample), kBearableWaste);
}

std::optional<Mosaic> TilePolicy::after_running_out(const std::optional<Mosaic>& failed) const {
  constexpr std::int64_t kShortestSide = 32;
  const Size2d size = failed ? failed->tile() : planner_.size();
  const std::int64_t side = std::max(size.height, size.width) * 2 / 3;
  if (side_ > 0 || side < kShortestSide) return std::nullopt;
  std::optional<Mosaic> mosaic =
      with_side(std::min(side, planner_.side_within(ample_room())), kBearableWaste);
  return mosaic && mosaic->tile() != size ? mosaic : std::nullopt;
}

std::string TilePolicy::advice() const try {
  if (side_ != TileOptions::kWhenNeeded || planner_.size() == 0 || !planner_.suits_but_for_limits())
    return "";
  const Mosaic mosaic = planner_.blended(planner_.side_within(modest_room()));
  return mosaic.count() > 1 ? "; it can run in blended tiles, which are approximate: ask with "
                              "tile=\"auto\" or --tile auto"
                            : "";
} catch (const InputError&) {
  return "";
}

}  // namespace sporkle::model
