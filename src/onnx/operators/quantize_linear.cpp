// The operators that go between reals and their codes.
#include "core/elements.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

// Empty if the attribute is left out, or zero.
std::optional<DType> dtype_attribute(const Call& call, std::string_view name) {
  const std::int64_t number = call.integer(name, 0);
  if (number == 0) return std::nullopt;
  const auto type = onnx::element_type(number);
  if (const auto* const foreign = std::get_if<onnx::Foreign>(&type))
    fail("Sporkle does not support its {}, {}", name, foreign->type);
  return std::get<DType>(type);
}

Quantisation stated_quantisation(const Call& call) {
  Quantisation how = Quantisation::at(call, 1, call.integer("axis", 1));
  how.block = call.integer("block_size", 0);
  return how;
}

Outputs lower_quantize_linear(Builder& b, const Call& call) {
  constexpr std::int64_t kFirstWithPrecision = 23;
  Quantisation how = stated_quantisation(call);
  if (const auto dtype = dtype_attribute(call, "output_dtype")) how.type = CodeType::of(*dtype);
  const DType usual = call.opset >= kFirstWithPrecision ? b.dtype(call.input(1)) : DType::float32;
  const DType precision = dtype_attribute(call, "precision").value_or(usual);
  const bool is_narrow = precision == DType::float16 || precision == DType::bfloat16;
  return {quantize(b, call.input(0), how, is_narrow ? precision : DType::float32)};
}

Outputs lower_dequantize_linear(Builder& b, const Call& call) {
  const DType dtype = dtype_attribute(call, "output_dtype")
                          .value_or(b.dtype(with_reals(b, call.input(1), "scale")));
  if (!is_float(dtype)) fail("its output_dtype must be real; got {}", to_string(dtype));
  return {b.cast(dequantize(b, call.input(0), stated_quantisation(call)), dtype)};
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
      {"DequantizeLinear", lower_dequantize_linear, "axis block_size output_dtype", stated},
      {.type = "DynamicQuantizeLinear",
       .lower = lower_dynamic_quantize_linear,
       .gives = stated,
       .outputs = 3},
      {"com.microsoft.QuantizeLinear", lower_quantize_linear, "axis", stated},
      {"com.microsoft.DequantizeLinear", lower_dequantize_linear, "axis", stated},
  };
}

}  // namespace sporkle::model
