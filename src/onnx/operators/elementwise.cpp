#include "onnx/operators/elementwise.hpp"

#include "core/elements.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {

std::vector<Id> two_inputs(const Call& call) {
  std::vector<Id> inputs = call.inputs();
  if (inputs.size() != 2) fail("it takes 2 inputs; got {}", inputs.size());
  return inputs;
}

DType named_dtype(const Call& call, std::string_view name, std::optional<DType> otherwise) {
  if (otherwise && !call.attribute<Shape>(name)) return *otherwise;
  const auto type = onnx::element_type(call.integer(name));
  if (const auto* const foreign = std::get_if<onnx::Foreign>(&type))
    fail("its attribute {} names no dtype that Sporkle has: {}", name, foreign->type);
  return std::get<DType>(type);
}

Id real_input(const Builder& b, const Call& call, std::size_t index) {
  return with_reals(b, call.input(index), fmt::format("input {}", index + 1));
}

Id integer_input(const Builder& b, const Call& call, std::size_t index) {
  return with_integers(b, call.input(index), fmt::format("input {}", index + 1));
}

Dim size_in(Builder& b, Id id, std::string_view what) {
  if (is_float(b.dtype(id)) || !guard_equal(product_of(b.shape(id)), 1)) {
    fail("its {} must be one integer; got {} of {}", what, format_dims(b.shape(id)),
         to_string(b.dtype(id)));
  }
  return b.elements(id).front().word;
}

Id compare(Builder& b, std::string_view function, Id left, Id right) {
  return b.map(function, {left, right}, DType::boolean);
}

Id where(Builder& b, Id condition, Id then, Id otherwise) {
  return b.map("choose", {condition, then, otherwise}, b.dtype(then));
}

}  // namespace sporkle::model
