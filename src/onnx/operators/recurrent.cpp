// RNN, GRU and LSTM. One product projects the inputs of all steps and both directions, and
// kernels/recur.f90 then takes the steps.
#include <algorithm>
#include <array>
#include <cctype>
#include <limits>

#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

/// A kind of layer, by its number of gates.
enum class Cell : std::uint8_t { plain = 1, gru = 3, lstm = 4 };

/// An activation, with the defaults of the parameters that it takes.
struct GateFunction {
  std::string_view name;
  std::optional<float> alpha{};
  std::optional<float> beta{};
};

// In the order of recur.f90.
constexpr std::array<GateFunction, 11> kGateFunctions{
    {{.name = "sigmoid"},
     {.name = "tanh"},
     {.name = "relu"},
     {.name = "affine", .alpha = 1, .beta = 0},
     {.name = "leakyrelu", .alpha = 0.01F},
     {.name = "thresholdedrelu", .alpha = 1},
     {.name = "scaledtanh", .alpha = 1, .beta = 1},
     {.name = "hardsigmoid", .alpha = 0.2F, .beta = 0.5F},
     {.name = "elu", .alpha = 1},
     {.name = "softsign"},
     {.name = "softplus"}}};

std::vector<std::string> gate_function_names(const Call& call, Cell cell, std::size_t directions) {
  std::vector<std::string> usual{"sigmoid", "tanh", "tanh"};
  if (cell != Cell::lstm) usual.pop_back();
  if (cell == Cell::plain) usual.erase(usual.begin());
  const std::size_t count = usual.size() * directions;
  auto names = call.attribute<std::vector<std::string>>("activations").value_or(usual);
  if (names == usual && directions == 2) names.insert(names.end(), usual.begin(), usual.end());
  if (cell == Cell::plain && names.size() == 2) names.resize(count);  // As ONNX's default has.
  if (names.size() != count) fail("it needs {} activations; got {}", count, names.size());
  return names;
}

// [directions, functions, 3]: each function's number, alpha and beta. The listed parameters go to
// the functions that take one, in turn.
Id gate_functions(Builder& b, const Call& call, Cell cell, std::int64_t directions) {
  const auto listed = [&](std::string_view name) {
    return [values = call.attribute<std::vector<float>>(name).value_or(std::vector<float>()),
            next = std::size_t{0}](std::optional<float> otherwise) mutable {
      return otherwise && next < values.size() ? values[next++] : otherwise.value_or(0);
    };
  };
  auto alpha = listed("activation_alpha");
  auto beta = listed("activation_beta");
  std::vector<float> rows;
  for (const std::string& name :
       gate_function_names(call, cell, static_cast<std::size_t>(directions))) {
    const auto* const found = std::ranges::find_if(kGateFunctions, [&](const GateFunction& each) {
      return std::ranges::equal(name, each.name, {},
                                [](unsigned char letter) { return std::tolower(letter); });
    });
    if (found == kGateFunctions.end()) fail("there is no activation '{}'", name);
    rows.insert(rows.end(), {static_cast<float>(found - kGateFunctions.begin()),
                             alpha(found->alpha), beta(found->beta)});
  }
  return b.constant(
      Constant::of(rows).reshaped({directions, std::ssize(rows) / directions / 3, 3}));
}

/// What differs between a layer of reals and one whose weights are quantised.
struct RecurrentOperands {
  Id x;
  Id input_weights;  ///< [directions, gates * hidden, inputs]
  Id state_weights;  ///< [directions, gates * hidden, hidden]
  bool quantises_state = false;
};

/// One node of any of the three kinds.
class RecurrentLayer {
 public:
  RecurrentLayer(Builder& b, const Call& call, Cell cell, const RecurrentOperands& operands)
      : b_(b),
        call_(call),
        cell_(cell),
        gates_(static_cast<std::int64_t>(cell)),
        operands_(operands),
        is_batch_first_(call.integer("layout", 0) != 0),
        resets_first_(cell == Cell::gru && call.integer("linear_before_reset", 0) == 0),
        directions_(call.text("direction", "forward") == "bidirectional" ? 2 : 1),
        x_(relaid(with_rank(b, with_reals(b, operands.x, "X"), "X", 3))),
        steps_(b.shape(x_)[0]),
        batch_(b.shape(x_)[1]),
        hidden_(guard_value(b.shape(with_rank(b, operands.state_weights, "R", 3))[2])) {
    if (b.dtype(x_) == DType::float64) fail("it cannot be computed in float64");
    if (hidden_ < 1 || call.integer("hidden_size", hidden_) != hidden_) {
      fail("its hidden_size must be positive, and the last extent of R; got {} and {}",
           call.integer("hidden_size", hidden_), hidden_);
    }
    with_shape(b, operands.input_weights, "W", {directions_, gates_ * hidden_, b.shape(x_)[2]});
    with_shape(b, operands.state_weights, "R", {directions_, gates_ * hidden_, hidden_});
  }

  Outputs lower() {
    constexpr std::int64_t kWidestVector = 64;
    const float bound = call_.real("clip", std::numeric_limits<float>::infinity());
    if (!(bound > 0)) fail("its clip must be positive; got {}", bound);
    const std::int64_t padded = (hidden_ + kWidestVector - 1) / kWidestVector * kWidestVector;
    const Id weights = transposed_matrices(
        b_, b_.reshape(operands_.state_weights, {directions_, gates_, hidden_, hidden_}));
    const Id biases = b_.reshape(optional(3, "B", {directions_, 2 * gates_ * hidden_}),
                                 {directions_, 2 * gates_, hidden_});
    const Id state = initial_state();
    const Outputs results =
        b_.launch({.kernel = "recur",
                   .scalars = {Dim(hidden_), Dim(padded), Dim(gates_), batch_, Dim(directions_),
                               steps_, Dim(call_.text("direction", "forward") == "reverse" ? 1 : 0),
                               Dim(call_.integer("input_forget", 0)), Dim(resets_first_ ? 1 : 0),
                               Dim(operands_.quantises_state ? 1 : 0), double{bound}},
                   .updates = 1,
                   .passes = steps_ * (resets_first_ ? 2 : 1),
                   .trips = gates_ * hidden_},
                  {projected(biases), lengthened(b_, weights, 3, padded), extras(biases),
                   gate_functions(b_, call_, cell_, directions_), lengths(), state},
                  {{b_.shape(state), DType::float32},
                   {{steps_, directions_, batch_, hidden_}, DType::float32}});
    const auto final_state = [&](std::int64_t slot) {
      const Dims shape{directions_, batch_, hidden_};
      return relaid(steps_ == 0 ? b_.zeros(shape)
                                : b_.reshape(b_.slice(results[0], 0, slot, 1), shape));
    };
    Outputs outputs{is_batch_first_ ? b_.transpose(results[1], {2, 0, 1, 3}) : results[1],
                    final_state(0), final_state(2)};
    for (Id& output : outputs) output = b_.cast(output, b_.dtype(call_.input(0)));
    return outputs;
  }

 private:
  // To or from the layout whose batch is the second axis.
  Id relaid(Id x) { return is_batch_first_ ? b_.transpose(x, {1, 0, 2}) : x; }

  Id optional(std::size_t input, std::string_view name, const Dims& shape) {
    const std::optional<Id> given = call_.optional_input(input);
    return given ? b_.cast(with_shape(b_, *given, name, shape), DType::float32) : b_.zeros(shape);
  }

  [[nodiscard]] bool resets_last() const { return cell_ == Cell::gru && !resets_first_; }

  // With both biases, but for the one that a reset gate multiplies.
  Id projected(Id biases) {
    const Id state_biases = b_.slice(biases, 1, gates_, resets_last() ? gates_ - 1 : gates_);
    const Id bias =
        b_.map("add", {b_.slice(biases, 1, 0, gates_), lengthened(b_, state_biases, 1, gates_)});
    const Id x = b_.cast(join_with_next(b_, x_, 0), DType::float32);
    return apply(b_, "Gemm",
                 {x, join_with_next(b_, operands_.input_weights, 0),
                  b_.reshape(bias, {directions_ * gates_ * hidden_})},
                 {{"transB", Shape{1}}})
        .front();
  }

  // By gate: an LSTM's peepholes, or a GRU's biases of the state.
  Id extras(Id biases) {
    if (cell_ != Cell::lstm) return b_.slice(biases, 1, gates_, gates_);
    return split_axis(b_, optional(7, "P", {directions_, 3 * hidden_}), 1, gates_, hidden_);
  }

  Id lengths() {
    const std::optional<Id> given = call_.optional_input(4);
    if (!given) return b_.expand(whole_number(b_, steps_), {batch_});
    with_shape(b_, with_integers(b_, *given, "sequence_lens"), "sequence_lens", {batch_});
    return checked_below(b_, *given, steps_ + 1);
  }

  Id initial_state() {
    const Dims shape{1, directions_, batch_, hidden_};
    const auto given = [&](std::size_t input, std::string_view name) {
      const Dims own =
          is_batch_first_ ? Dims{batch_, directions_, hidden_} : Dims{directions_, batch_, hidden_};
      return b_.reshape(relaid(optional(input, name, own)), shape);
    };
    const Id h = given(5, "initial_h");
    return b_.concat({h, h, cell_ == Cell::lstm ? given(6, "initial_c") : h}, 0);
  }

  Builder& b_;
  const Call& call_;
  Cell cell_;
  std::int64_t gates_;
  RecurrentOperands operands_;
  bool is_batch_first_;
  bool resets_first_;
  std::int64_t directions_;
  Id x_;
  Dim steps_;
  Dim batch_;
  std::int64_t hidden_;
};

template <Cell kCell>
Outputs lower_recurrent(Builder& b, const Call& call) {
  const RecurrentOperands operands{.x = call.input(0),
                                   .input_weights = with_reals(b, call.input(1), "W"),
                                   .state_weights = with_reals(b, call.input(2), "R")};
  return RecurrentLayer(b, call, kCell, operands).lower();
}

// Its weights are transposed, with a scale for each direction, or for each of their columns.
Outputs lower_dynamic_quantize_lstm(Builder& b, const Call& call) {
  const auto weights = [&](std::size_t input, std::string_view name, std::size_t scale) {
    const Id codes = with_rank(b, call.input(input), name, 3);
    const Dims shape = b.shape(codes);
    const auto by_column = [&](Id values) {
      const Id columns = b.rank(values) == 1 ? b.reshape(values, {shape[0], 1}) : values;
      return b.reshape(b.expand(columns, {shape[0], shape[2]}), {shape[0], 1, shape[2]});
    };
    return transposed_matrices(b, dequantize(b, codes,
                                             {.scale = by_column(call.input(scale)),
                                              .zero = by_column(call.input(scale + 1)),
                                              .block = guard_value(shape[1])}));
  };
  const auto [codes, how] = quantize_dynamically(b, call.input(0));
  const RecurrentOperands operands{.x = dequantize(b, codes, how),
                                   .input_weights = weights(1, "W", 8),
                                   .state_weights = weights(2, "R", 10),
                                   .quantises_state = true};
  return RecurrentLayer(b, call, Cell::lstm, operands).lower();
}

}  // namespace

Family recurrent_operators() {
  static const std::string shared =
      "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional "
      "hidden_size layout=0|1";
  static const std::string of_gru = shared + " linear_before_reset";
  static const std::string of_lstm = shared + " input_forget=0|1";
  const auto layer = [](std::string_view type, const Operator::Lower& lower,
                        std::string_view attributes, std::size_t outputs) {
    return Operator{.type = type, .lower = lower, .attributes = attributes, .outputs = outputs};
  };
  return {layer("RNN", lower_recurrent<Cell::plain>, shared, 2),
          layer("GRU", lower_recurrent<Cell::gru>, of_gru, 2),
          layer("LSTM", lower_recurrent<Cell::lstm>, of_lstm, 3),
          layer("com.microsoft.DynamicQuantizeLSTM", lower_dynamic_quantize_lstm, of_lstm, 3)};
}

}  // namespace sporkle::model
