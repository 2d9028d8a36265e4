#include "onnx/narrow_types.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "onnx/document.hpp"
#include "onnx/refusals.hpp"

namespace sporkle::model::onnx {
namespace {

const NarrowType* narrow_type_in(const Node& node, std::string_view attribute) {
  const auto found = node.attributes.find(attribute);
  const auto* const numbers =
      found != node.attributes.end() ? std::get_if<Shape>(&found->second) : nullptr;
  return numbers != nullptr && numbers->size() == 1 ? find_narrow_type(numbers->front()) : nullptr;
}

}  // namespace

const NarrowType* find_narrow_type(std::int64_t number) {
  static constexpr std::array<NarrowType, 5> kTypes{
      {{.number = 21, .name = "uint4", .bits = 4, .dtype = DType::uint8},
       {.number = 22, .name = "int4", .bits = 4, .dtype = DType::int8},
       {.number = 23, .name = "float4e2m1", .bits = 4, .dtype = DType::float32},
       {.number = 25, .name = "uint2", .bits = 2, .dtype = DType::uint8},
       {.number = 26, .name = "int2", .bits = 2, .dtype = DType::int8}}};
  const auto* const found = std::ranges::find(kTypes, number, &NarrowType::number);
  return found != kTypes.end() ? found : nullptr;
}

const NarrowType* follow_narrow_types(Node& node, const std::vector<const NarrowType*>& inputs,
                                      Refusals& refusals) {
  const auto input = [&](std::size_t index) {
    return index < inputs.size() ? inputs[index] : nullptr;
  };
  const auto state = [&](const char* attribute, const NarrowType* type) {
    if (type != nullptr) node.attributes.emplace(attribute, Shape{type->number});
  };
  const std::string_view type = std::string_view(node.type).substr(node.type.rfind('.') + 1);
  if (type == "Cast" || type == "CastLike") {
    state("to", input(1));
    return narrow_type_in(node, "to");
  }
  if (type == "QuantizeLinear") {
    state("output_dtype", input(2));
    return narrow_type_in(node, "output_dtype");
  }
  if (type == "DequantizeLinear" || type == "GatherBlockQuantized") {
    state("input_dtype", input(0));
    return nullptr;
  }
  static const std::vector<std::string> moves =
      split("Flatten Identity Pad Reshape Squeeze Transpose Unsqueeze", ' ');
  if (std::ranges::count(moves, type) > 0) return input(0);
  if (type == "Shape" || type == "Size") return nullptr;

  std::vector<const NarrowType*> others = inputs;
  others.insert(others.end(), {narrow_type_in(node, "to"), narrow_type_in(node, "dtype")});
  for (const NarrowType* const other : others) {
    if (other != nullptr) refusals.add(fmt::format("{} of {}", node.type, other->name), node.name);
  }
  return node.narrow_type;
}

}  // namespace sporkle::model::onnx
