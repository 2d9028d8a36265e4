// The operators that only make or combine constants: the arithmetic that exporters write on shapes.
#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/math.hpp"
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
                   call.required_sizes("shape", 0))};
}

Outputs lower_shape(Builder& b, const Call& call) {
  const Dims shape = b.shape(call.input(0));
  const auto place = [&](std::string_view name, std::int64_t otherwise) {
    const std::int64_t axis = call.integer(name, otherwise);
    return shape.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + std::ssize(shape) : axis, 0,
                                                    std::ssize(shape));
  };
  const auto first = place("start", 0);
  const Dims part(first, std::max(first, place("end", std::ssize(shape))));
  return {b.integers(part, {std::ssize(part)})};
}

Outputs lower_size(Builder& b, const Call& call) {
  return {b.integers({product_of(b.shape(call.input(0)))}, {})};
}

// It is past every limit if the range has no end.
Dim range_length(const Element& start, const Element& limit, const Element& step) {
  if (!is_float(start.dtype)) {
    const std::int64_t stride = guard_value(step.word);
    if (stride == 0 || stride == INT64_MIN) return INT64_MAX;
    const Dim span = stride > 0 ? limit.word - start.word : start.word - limit.word;
    return max(((span - 1) / std::abs(stride)) + 1, 0);
  }
  return opaque("range", {start.word, limit.word, step.word}, [](Word first, Word end, Word delta) {
    const auto real = [](Word word) { return real_of(word, DType::float64); };
    const double count = std::ceil((real(end) - real(first)) / real(delta));
    const bool ends = real(delta) != 0 && count < 0x1p62;
    return ends ? static_cast<std::int64_t>(std::max(count, 0.0)) : INT64_MAX;
  });
}

Outputs lower_range(Builder& b, const Call& call) {
  constexpr std::int64_t kLongestTable = 1 << 24;
  constexpr std::int64_t kCheapTable = 1 << 14;
  const DType dtype = b.dtype(call.inputs().front());
  const auto number = [&](std::size_t input) {
    return b.elements(b.reshape(call.input(input), {})).front();
  };
  const Element start = number(0);
  const Element step = number(2);
  const Dim length = range_length(start, number(1), step);
  if (!guard_within(length, 0, INT32_MAX))
    fail("it must have under 2^31 elements, and a step that is not zero");
  // The two ways give the same bits. The host fills a table for each new size, and spares a launch.
  if ((!is_float(dtype) && length.hint() > kCheapTable) ||
      !guard_within(length, 0, kLongestTable)) {
    const auto wide = [&](Id id) { return b.cast(id, is_float(dtype) ? DType::float64 : dtype); };
    const auto scalar = [&](std::size_t input) { return wide(b.reshape(call.input(input), {})); };
    return {b.map("add", {scalar(0), b.map("multiply", {scalar(2), wide(b.iota(length))})})};
  }
  const auto make = [dtype](const Shape& sizes) {
    std::vector<Array> parts;
    Array& values = parts.emplace_back(Shape{sizes[0]}, dtype);
    for (std::int64_t index = 0; index < sizes[0]; ++index) {
      const auto offset = static_cast<std::uint64_t>(sizes[2]) * static_cast<std::uint64_t>(index);
      store_word(
          values, index,
          is_float(dtype)
              ? word_of(real_of(sizes[1], dtype) + (real_of(sizes[2], dtype) * as_double(index)))
              : static_cast<Word>(static_cast<std::uint64_t>(sizes[1]) + offset));
    }
    return parts;
  };
  return b.tabulate({{{length}, dtype}}, {length, start.word, step.word}, make);
}

}  // namespace

Family constants_operators() {
  using enum Operator::Gives;
  return {
      {"Constant", lower_constant,
       "value sparse_value value_int value_ints value_float value_floats", stated},
      {"ConstantOfShape", lower_constant_of_shape, "value", stated},
      {"Shape", lower_shape, "start end", stated},
      {"Size", lower_size, "", stated},
      {"Range", lower_range, "stash_type"},
  };
}

}  // namespace sporkle::model
