// The operators that only make or combine constants: the arithmetic that exporters write on shapes.
#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

Outputs lower_constant(Builder& b, const Call& call) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (const auto tensor = call.attribute<Constant>(name)) return {b.constant(*tensor)};
  }
  if (const auto list = call.attribute<Shape>("value_ints"))
    return {b.constant(Constant::of(*list))};
  if (const auto list = call.attribute<std::vector<float>>("value_floats"))
    return {b.constant(Constant::of(*list))};
  if (const auto one = call.attribute<Shape>("value_int"))
    return {b.reshape(b.constant(Constant::of(*one)), {})};
  if (!call.attribute<std::vector<float>>("value_float")) fail("it has no value");
  return {b.scalar(call.real("value_float", 0))};
}

Outputs lower_constant_of_shape(Builder& b, const Call& call) {
  const std::optional<Constant> value = call.attribute<Constant>("value");
  return {b.expand(value ? b.reshape(b.constant(*value), {}) : b.scalar(0),
                   call.required_integers("shape", 0))};
}

Outputs lower_shape(Builder& b, const Call& call) {
  const Shape shape = b.shape(call.input(0));
  const auto place = [&](std::string_view name, std::int64_t otherwise) {
    const std::int64_t axis = call.integer(name, otherwise);
    return shape.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + std::ssize(shape) : axis, 0,
                                                    std::ssize(shape));
  };
  const auto first = place("start", 0);
  return {b.constant(Constant::of(Shape(first, std::max(first, place("end", std::ssize(shape))))))};
}

Outputs lower_size(Builder& b, const Call& call) {
  return {b.constant(Constant::of(Shape{element_count(b.shape(call.input(0)))}).reshaped({}))};
}

Outputs lower_range(Builder& b, const Call& call) {
  constexpr Number kLongest = 1 << 24;
  const auto number = [&](std::size_t input) {
    return b.known(b.reshape(call.input(input), {})).at(0);
  };
  const Number start = number(0);
  const Number step = number(2);
  const Number count = std::ceil(static_cast<double>((number(1) - start) / step));
  if (step == 0 || std::isnan(count) || count > kLongest)
    fail("it must have at most 2^24 elements, and a step that is not zero");
  Array values({static_cast<std::int64_t>(std::max<Number>(count, 0))}, b.dtype(call.input(0)));
  for (std::int64_t index = 0; index < values.size(); ++index)
    store_number(values, index, start + (step * static_cast<Number>(index)));
  return {b.constant(Constant(std::move(values)))};
}

Outputs lower_mod(Builder& b, const Call& call) {
  return {b.map(call.integer("fmod", 0) != 0 ? "mod" : "modulo", {call.input(0), call.input(1)})};
}

}  // namespace

std::vector<Operator> constant_operators() {
  using enum Operator::Gives;
  constexpr auto kOnly = Operator::Runs::on_constants;
  constexpr std::size_t kNone = Operator::kAny;
  return {
      {"Constant", lower_constant,
       "value sparse_value value_int value_ints value_float value_floats", kOnly, 0, stated},
      {"ConstantOfShape", lower_constant_of_shape, "value", kOnly, 0, stated},
      {"Shape", lower_shape, "start end", kOnly, kNone, sizes},
      {"Size", lower_size, "", kOnly, kNone, sizes},
      {"Range", lower_range, "stash_type", kOnly, 0},
      {"Mod", lower_mod, "fmod=0|1", kOnly},
  };
}

}  // namespace sporkle::model
