// The operators that go between reals and their codes.
#include "core/elements.hpp"
#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

// Zero stands for the usual one.
DType dtype_or_usual(const Call& call, std::string_view attribute, DType usual) {
  return call.integer(attribute, 0) != 0 ? named_dtype(call, attribute) : usual;
}

Quantisation stated_quantisation(const Call& call, std::string_view type_attribute) {
  Quantisation how = Quantisation::at(call, 1, call.integer("axis", 1));
  how.block = call.integer("block_size", 0);
  how.type = CodeType::named_in(call, type_attribute);
  return how;
}

Outputs lower_quantize_linear(Builder& b, const Call& call) {
  constexpr std::int64_t kFirstWithPrecision = 23;
  const Quantisation how = stated_quantisation(call, "output_dtype");
  const DType usual = call.opset >= kFirstWithPrecision ? b.dtype(call.input(1)) : DType::float32;
  const DType precision = dtype_or_usual(call, "precision", usual);
  const bool is_narrow = precision == DType::float16 || precision == DType::bfloat16;
  return {quantize(b, call.input(0), how, is_narrow ? precision : DType::float32)};
}

Outputs lower_dequantize_linear(Builder& b, const Call& call) {
  const DType dtype =
      dtype_or_usual(call, "output_dtype", b.dtype(with_reals(b, call.input(1), "scale")));
  if (!is_float(dtype)) fail("its output_dtype must be real; got {}", to_string(dtype));
  return {b.cast(dequantize(b, call.input(0), stated_quantisation(call, "input_dtype")), dtype)};
}

Outputs lower_dynamic_quantize_linear(Builder& b, const Call& call) {
  const auto [codes, how] = quantize_dynamically(b, call.input(0));
  return {codes, engaged(how.scale), engaged(how.zero)};
}

}  // namespace

Family quantize_linear_operators() {
  using enum Operator::Gives;
  return {
      {"QuantizeLinear", lower_quantize_linear, "axis block_size output_dtype precision saturate",
       stated},
      {"DequantizeLinear", lower_dequantize_linear, "axis block_size input_dtype output_dtype",
       stated},
      {.type = "DynamicQuantizeLinear",
       .lower = lower_dynamic_quantize_linear,
       .gives = stated,
       .outputs = 3},
      {"com.microsoft.QuantizeLinear", lower_quantize_linear, "axis output_dtype", stated},
      {"com.microsoft.DequantizeLinear", lower_dequantize_linear, "axis input_dtype", stated},
  };
}

}  // namespace sporkle::model
