#include "ops/builtin/host_moves.hpp"

#include <utility>

#include "core/elements.hpp"
#include "device/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/builtin/host_moves.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sporkle::builtin::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Source rows become target columns, four by four. It leaves the edges.
void transpose_words(const Tile& tile) {
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::Full128<std::uint32_t> kTag;
  const auto [columns, rows] = tile.extents;
  const std::int64_t from_pitch = tile.from_strides[0];
  const std::int64_t to_pitch = tile.to_strides[1];
  for (std::int64_t column = 0; column + 4 <= columns; column += 4) {
    for (std::int64_t row = 0; row + 4 <= rows; row += 4) {
      const auto* const from =
          static_cast<const std::uint32_t*>(tile.from) + (column * from_pitch) + row;
      auto* const to = static_cast<std::uint32_t*>(tile.to) + (row * to_pitch) + column;
      const auto line = [&](int index)
                            HWY_ATTR { return LoadU(kTag, from + (index * from_pitch)); };
      const auto even_low = InterleaveLower(kTag, line(0), line(2));
      const auto odd_low = InterleaveLower(kTag, line(1), line(3));
      const auto even_high = InterleaveUpper(kTag, line(0), line(2));
      const auto odd_high = InterleaveUpper(kTag, line(1), line(3));
      StoreU(InterleaveLower(kTag, even_low, odd_low), kTag, to);
      StoreU(InterleaveUpper(kTag, even_low, odd_low), kTag, to + to_pitch);
      StoreU(InterleaveLower(kTag, even_high, odd_high), kTag, to + (2 * to_pitch));
      StoreU(InterleaveUpper(kTag, even_high, odd_high), kTag, to + (3 * to_pitch));
    }
  }
#endif
}

// Each element passes through a `Value`.
template <class From, class Value, class To>
void move_rows(const From* __restrict from, To* __restrict to, Tile tile) {
  constexpr std::int64_t kShortRow = 4;
  if (tile.extents[0] < kShortRow && tile.extents[0] < tile.extents[1]) {
    for (Tile::Pair* const pair : {&tile.extents, &tile.from_strides, &tile.to_strides})
      std::swap((*pair)[0], (*pair)[1]);
  }
  const auto convert = [](From x) HWY_ATTR { return static_cast<To>(static_cast<Value>(x)); };
  const auto [columns, rows] = tile.extents;
  const std::int64_t from_step = tile.from_strides[0];
  const std::int64_t to_step = tile.to_strides[0];
  for (std::int64_t row = 0; row < rows; ++row) {
    const From* const source = from + (row * tile.from_strides[1]);
    To* const target = to + (row * tile.to_strides[1]);
    if (to_step == 1 && from_step == 1) {
      for (std::int64_t i = 0; i < columns; ++i) target[i] = convert(source[i]);
    } else if (to_step == 1 && from_step == 0) {
      const To value = convert(*source);
      for (std::int64_t i = 0; i < columns; ++i) target[i] = value;
    } else {
      for (std::int64_t i = 0; i < columns; ++i)
        target[i * to_step] = convert(source[i * from_step]);
    }
  }
}

template <class From, class Value, class To>
void move(const Tile& tile) {
  move_rows<From, Value>(static_cast<const From*>(tile.from), static_cast<To*>(tile.to), tile);
}

void move_words(const Tile& tile) {
  const auto move_part = [&](Tile::Pair first, Tile::Pair end) HWY_ATTR {
    const auto place = [&](const Tile::Pair& strides) {
      return (first[0] * strides[0]) + (first[1] * strides[1]);
    };
    if (first[0] == end[0] || first[1] == end[1]) return;
    move<std::uint32_t, std::uint32_t, std::uint32_t>(
        {.extents = {end[0] - first[0], end[1] - first[1]},
         .from = static_cast<const std::uint32_t*>(tile.from) + place(tile.from_strides),
         .from_strides = tile.from_strides,
         .to = static_cast<std::uint32_t*>(tile.to) + place(tile.to_strides),
         .to_strides = tile.to_strides});
  };
  Tile::Pair done{};
  if (HWY_TARGET != HWY_SCALAR && tile.from_strides[0] > 1 && tile.from_strides[1] == 1 &&
      tile.to_strides[0] == 1) {
    transpose_words(tile);
    done = {tile.extents[0] / 4 * 4, tile.extents[1] / 4 * 4};
  }
  move_part({done[0], 0}, {tile.extents[0], done[1]});
  move_part({0, done[1]}, tile.extents);
}

template <class Unit, class Value, class Held>
Moves moves_of() {
  return {move<Unit, Value, Held>, move<Held, Value, Unit>, move<Unit, Value, Unit>};
}

Moves moves_for(DType unit) {
  if (unit == DType::float16) return moves_of<Half, float, float>();
  if (unit == DType::bfloat16) return moves_of<BFloat16, float, float>();
  if (unit == DType::boolean) return moves_of<std::uint8_t, bool, float>();
  if (unit == DType::uint8) return moves_of<std::uint8_t, std::uint8_t, std::uint32_t>();
  if (unit == DType::uint16) return moves_of<std::uint16_t, std::uint16_t, std::uint32_t>();
  return {move_words, move_words, move_words};
}

}  // namespace
}  // namespace sporkle::builtin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sporkle::builtin {

Moves host_moves(DType unit, hal::Simd simd) {
  return SPORKLE_FOR_SIMD(simd, moves_for)(unit);
}

}  // namespace sporkle::builtin
#endif
