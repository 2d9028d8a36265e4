#include "ops/builtin/walk.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace sporkle::builtin {

std::int32_t word_of(const MapInput& scalar, std::int32_t word) {
  return static_cast<std::int32_t>(std::get<std::int64_t>(scalar) >> (32 * word));
}

Walk::Walk(std::span<const std::int64_t> extents, std::span<const MapInput> inputs,
           const Strided& output)
    : rank(std::max<std::size_t>(extents.size(), 1)) {
  ensure(rank <= kMaxRank, "a map has few axes");
  std::ranges::reverse_copy(extents, shape.begin());
  const auto add = [&](const Strided& array) {
    const auto& [buffer, size, first, strides] = array;
    ensure(strides.size() == extents.size(), "a map's operand has a stride for each axis");
    Path& path = all_paths.at(path_count++);
    path.buffer = buffer;
    path.first = first;
    std::int64_t least = first;
    std::int64_t most = first;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      const std::int64_t stride = strides[strides.size() - 1 - axis];
      path.strides[axis] = shape[axis] > 1 ? stride : 0;
      (stride < 0 ? least : most) += (shape[axis] - 1) * stride;
    }
    ensure(least >= 0 && most < size, "a map stays inside its arrays");
  };
  for (const MapInput& input : inputs) {
    if (const auto* const array = std::get_if<Strided>(&input)) add(*array);
  }
  add(output);
}

void Walk::join_axes() {
  std::size_t joined = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) continue;
    const auto goes_on = [&](const Path& path) {
      return path.strides[axis] == path.strides[joined - 1] * shape[joined - 1];
    };
    if (joined > 0 && std::ranges::all_of(paths(), goes_on)) {
      shape[joined - 1] *= shape[axis];
      continue;
    }
    for (Path& path : paths()) path.strides[joined] = path.strides[axis];
    shape[joined++] = shape[axis];
  }
  rank = std::max<std::size_t>(joined, 1);
}

}  // namespace sporkle::builtin
