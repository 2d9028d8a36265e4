// ONNX's types of under 8 bits. A value of one has a wider dtype, with one element in each, so the
// type itself is followed through the nodes before they are lowered.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sporkle/types.hpp"

namespace sporkle::model {

class Refusals;

namespace onnx {

struct Node;

struct NarrowType {
  std::int64_t number;  ///< ONNX's.
  std::string_view name;
  int bits;
  DType dtype;  ///< That of its values: int8, uint8 or float32.
};

/// What each code of float4e2m1 stands for.
constexpr std::array<float, 16> kFloat4{0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                        -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};

/// Null if that number is another type's.
const NarrowType* find_narrow_type(std::int64_t number);

/// Takes the narrow type of each input, or null, and writes what the node needs of those into its
/// attributes. Gives that of its first output.
const NarrowType* follow_narrow_types(Node& node, const std::vector<const NarrowType*>& inputs,
                                      Refusals& refusals);

}  // namespace onnx
}  // namespace sporkle::model
