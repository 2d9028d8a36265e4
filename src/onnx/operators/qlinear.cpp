// ONNX Runtime's operators on codes. Each is a real operator between DequantizeLinear and
// QuantizeLinear.
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

/// A node whose inputs are codes, each followed by its one scale and zero point.
class QLinearCall {
 public:
  QLinearCall(Builder& b, const Call& call) : b_(b), call_(call) {}

  Id reals(std::size_t input) {
    dtype_ = b_.dtype(call_.input(input));
    return dequantize(b_, call_.input(input), parameters(input + 1));
  }

  /// Of the dtype of the codes that were last read.
  Id codes(Id x, std::size_t scale) {
    Quantisation how = parameters(scale);
    how.type = CodeType::of(dtype_);
    return quantize(b_, x, how);
  }

 private:
  Quantisation parameters(std::size_t scale) {
    const std::optional<Id> zero = call_.optional_input(scale + 1);
    return {.scale = b_.reshape(call_.input(scale), {}),
            .zero = zero ? b_.reshape(*zero, {}) : zero};
  }

  Builder& b_;
  const Call& call_;
  DType dtype_ = DType::uint8;
};

Operator qlinear_binary(std::string_view type, std::string_view function) {
  const auto lower = [function](Builder& b, const Call& call) {
    QLinearCall node(b, call);
    return Outputs{node.codes(b.map(function, {node.reals(0), node.reals(3)}), 6)};
  };
  return {.type = type, .lower = lower, .gives = Operator::Gives::stated};
}

Operator qlinear_unary(std::string_view type, Id (*function)(Builder&, const Call&, Id),
                       std::string_view attributes = {}) {
  const auto lower = [function](Builder& b, const Call& call) {
    QLinearCall node(b, call);
    return Outputs{node.codes(function(b, call, node.reals(0)), 3)};
  };
  return {.type = type, .lower = lower, .attributes = attributes, .gives = Operator::Gives::stated};
}

Id pool_in_layout(Builder& b, const Call& call, Id x, std::string_view type,
                  bool channels_are_last) {
  return with_channels_first(b, x, channels_are_last, [&](Id image) {
    return apply(b, type, {image}, window_attributes(call)).front();
  });
}

Id qlinear_average_pool(Builder& b, const Call& call, Id x) {
  return pool_in_layout(b, call, x, "AveragePool", call.integer("channels_last", 0) != 0);
}

Id qlinear_global_average_pool(Builder& b, const Call& call, Id x) {
  return pool_in_layout(b, call, x, "GlobalAveragePool", call.integer("channels_last", 0) != 0);
}

Id qlinear_softmax(Builder& b, const Call& call, Id x) {
  constexpr std::int64_t kFirstWithOneAxis = 13;
  const onnx::Attributes axis{{"axis", Shape{call.integer("axis", -1)}}};
  if (call.integer("opset") >= kFirstWithOneAxis) return apply(b, "Softmax", {x}, axis).front();
  return b.reshape(apply(b, "Softmax", {apply(b, "Flatten", {x}, axis).front()}).front(),
                   b.shape(x));
}

Id qlinear_leaky_relu(Builder& b, const Call& call, Id x) {
  return b.map("leaky", {x, b.scalar(call.real("alpha", 0.01F))});
}

Id qlinear_sigmoid(Builder& b, const Call& /*call*/, Id x) {
  return b.map("sigmoid", {x});
}

Outputs lower_qlinear_concat(Builder& b, const Call& call) {
  QLinearCall node(b, call);
  std::vector<std::optional<Id>> parts;
  for (std::size_t input = 2; parts.empty() || input < call.input_count(); input += 3)
    parts.emplace_back(node.codes(node.reals(input), 0));
  return apply(b, "Concat", parts, {{"axis", Shape{call.integer("axis")}}});
}

Outputs lower_qlinear_where(Builder& b, const Call& call) {
  QLinearCall node(b, call);
  return {node.codes(apply(b, "Where", {call.input(0), node.reals(1), node.reals(4)}).front(), 7)};
}

Outputs lower_nhwc_max_pool(Builder& b, const Call& call) {
  const Id x = call.input(0);
  return {b.cast(pool_in_layout(b, call, b.cast(x, DType::float32), "MaxPool", true), b.dtype(x))};
}

}  // namespace

Family qlinear_operators() {
  using enum Operator::Gives;
  static const std::string windows =
      "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode=0|1 kernel_shape pads strides";
  static const std::string of_largest = windows + " dilations";
  static const std::string of_mean = windows + " channels_last=0|1 count_include_pad=0|1";
  return {
      qlinear_binary("com.microsoft.QLinearAdd", "add"),
      qlinear_binary("com.microsoft.QLinearMul", "multiply"),
      qlinear_unary("com.microsoft.QLinearLeakyRelu", qlinear_leaky_relu, "alpha"),
      qlinear_unary("com.microsoft.QLinearSigmoid", qlinear_sigmoid),
      qlinear_unary("com.microsoft.QLinearSoftmax", qlinear_softmax, "axis opset"),
      qlinear_unary("com.microsoft.QLinearAveragePool", qlinear_average_pool, of_mean),
      qlinear_unary("com.microsoft.QLinearGlobalAveragePool", qlinear_global_average_pool,
                    "channels_last=0|1"),
      {"com.microsoft.QLinearConcat", lower_qlinear_concat, "axis", stated},
      {"com.microsoft.QLinearWhere", lower_qlinear_where, "", stated},
      {"com.microsoft.NhwcMaxPool", lower_nhwc_max_pool, of_largest, stated},
  };
}

}  // namespace sporkle::model
