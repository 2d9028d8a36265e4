// A model in the few operations that all of ONNX's are lowered to. Sizes are Dims, and axes are in
// ONNX's order: where the elements lie in memory is left to assign_layouts.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/constant.hpp"
#include "graph/dim.hpp"
#include "ops/attention/problem.hpp"
#include "ops/builtin/steps.hpp"
#include "ops/conv/problem.hpp"
#include "sporkle/conv_options.hpp"

namespace sporkle::model {

/// A value's place in its graph.
using Id = std::size_t;
using Axes = std::vector<std::size_t>;

/// Whether convolutions, pools, reductions and resampling take that dtype.
constexpr bool is_storage(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16;
}

/// A tensor that the host fills in from the sizes of each call, such as a Resize's table.
struct Formula {
  using Make = std::function<std::vector<Array>(const SizeValues&)>;

  std::shared_ptr<const Make> make{};  ///< Null if there is no such tensor.
  std::size_t part = 0;                ///< Which of the results it is.
};

/// A tensor: an input, a constant, a formula, a node's result, or one that has no elements.
struct Value {
  static constexpr std::int64_t kMostSizes = 64;

  Dims shape;
  DType dtype;  ///< Up to choose_storage, the model's own.
  std::optional<Constant> constant{};
  Formula formula{};
  Dims words{};  ///< A small formula's elements, such as a shape's, so that they can be folded.

  static Value of(const Constant& constant);
  /// A constant if all the words are.
  static Value of(const Dims& words, const Shape& shape, DType dtype);

  /// Whether it has elements that the graph can compute with.
  [[nodiscard]] bool is_known() const { return constant || !words.empty(); }
  [[nodiscard]] Element element(std::int64_t index) const {
    return {constant ? Dim(constant->word(index)) : words[static_cast<std::size_t>(index)], dtype};
  }
};

/// One axis of a sliding window, as in builtin::Window.
struct Window {
  Dim input = 1;
  Dim output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Dim pad_before = 0;
  Dim pad_after = 0;

  /// From the first tap to the last.
  [[nodiscard]] std::int64_t reach() const { return ((kernel - 1) * dilation) + 1; }
  [[nodiscard]] builtin::Window at(const SizeValues& sizes) const;
  bool operator==(const Window&) const = default;
};

/// Takes an NCHW image, weights, a bias and perhaps a residual: the slots of conv::Problem. The
/// tail's operand, if there is one, comes last.
struct Convolve {
  Window y{};
  Window x{};
  std::int64_t groups = 1;
  Activation activation{};
  bool is_product = false;  ///< The input is [..., C] instead, and the kernel 1x1.
  bool is_exact = false;    ///< As in Multiply.

  // Passes add the rest.
  linalg::Shuffle shuffle{};
  /// If it has taken over views of its result: the result's axes as they lie in memory. The last
  /// one has the filters.
  Axes order{};
  conv::Tail tail{};

  /// The axis that has the filters, in a result of that rank.
  [[nodiscard]] std::size_t filter_axis(std::size_t rank) const {
    if (!order.empty()) return order.back();
    return is_product ? rank - 1 : 1;
  }
  /// At the hints.
  [[nodiscard]] Conv2dOptions options() const;
};

/// An integer layer. It takes codes and weights as conv::Problem has them, and gives int32. Passes
/// pad its channels, and add the factors, perhaps a residual, and the levels.
struct ConvolveCodes {
  Convolve geometry;  ///< Only its windows, and whether it is a product.
  linalg::Requantisation form;
};

/// The product of [..., M, K] and [..., K, N], whose other axes are equal.
struct Multiply {
  /// It sums whole numbers, and may not round them while the sums stay within 2^24.
  bool is_exact = false;
};

/// Its inputs are distinct, and are broadcast.
struct Map {
  builtin::Chain chain{};
  bool must_round = false;  ///< The model itself asks for the result's narrower dtype.

  /// Empty unless the chain has one link.
  [[nodiscard]] std::string_view function() const {
    return chain.links.size() == 1 ? chain.links.front().function : "";
  }
  [[nodiscard]] bool is_cast() const { return chain.links.empty() || function() == "cast"; }
};

/// Transposes, slices or broadcasts.
struct Index {
  struct Axis {
    std::size_t source;
    std::int64_t step;  ///< Along that axis of the input. Zero repeats it.
  };

  std::vector<Axis> axes;
  Dims start{};  ///< By the input's axes. Empty is all zeros.
};

struct Reshape {};

struct Concat {
  std::size_t axis;
};

/// Of an NCHW image.
struct Pool {
  using Kind = builtin::Pooling::Kind;

  Kind kind;
  Window y;
  Window x;
};

/// Keeps the reduced axes, with one element. Its further inputs are the centres and their
/// corrections, if its term has them.
struct Reduce {
  using Combining = builtin::Reduction::Combining;
  using Term = builtin::Reduction::Term;

  Axes axes;
  Combining combining = Combining::sum;
  Term term = Term::plain;
  Dim divisor = 1;
};

/// The moments along the axes, from one read of its input. The result keeps those axes, with one
/// element, and has one more in front for the float32 planes of a builtin::MomentsKernel.
struct Statistics {
  Axes axes;
};

/// Takes the values, and then the sources and the weights of a builtin::ResampleKernel.
struct Resample {
  std::size_t axis;
  Element fill{0, DType::int64};              ///< It is constant.
  bool only_gathers = false;                  ///< It has one tap, of weight 1.
  std::optional<std::array<Dim, 2>> zeros{};  ///< If all it does is pad with so many.
  std::int64_t repeats = 0;                   ///< If all it does is repeat each element: how often.
};

/// Takes the values and then indices, which may count from the end, and whose axes replace this
/// one.
struct Gather {
  std::size_t axis;
};

/// A kernel of ops/builtin/kernels, which serves every backend from one source. Its arrays are the
/// inputs and then the outputs, dense and in row-major order. A real one is float32. An integer one
/// has the words of any dtype of 32 or 64 bits, with the low word first, or of codes in fours.
struct Launch {
  std::string_view kernel;  ///< The name of its file.
  std::vector<std::variant<Dim, double>> scalars{};
  /// So many of the last inputs are no arrays, but what the first outputs hold beforehand.
  std::size_t updates = 0;
  /// If given, it is launched so often, and gets the number of each pass, from zero, as its last
  /// scalar. A pass sees what those before it wrote.
  std::optional<Dim> passes{};
  /// How often one thread may loop, in all. A software driver that would cut that short refuses.
  Dim trips = 1;
};

class Builder;

// Softmax and Norm are composite nodes. `decompose` gives the same result from the plain
// operations, for whatever their one-launch kernels do not suit.

/// The exponentials over their sum along the axes, or the logarithm of that.
struct Softmax {
  Axes axes;
  bool takes_log = false;

  Id decompose(Builder& builder, const std::vector<Id>& inputs) const;
};

/// Divides by the root mean square along the axes. Its further inputs, if any, are a scale and then
/// a bias, of one shape with as many axes as the first.
struct Norm {
  Axes axes;
  float epsilon = 0;       ///< It is added to the mean square.
  bool is_centred = true;  ///< The mean is subtracted first.

  Id decompose(Builder& builder, const std::vector<Id>& inputs) const;
};

/// Takes queries [..., Q, D], keys [..., K, D] and values [..., K, E], and gives [..., Q, E]. Each
/// mask has a further input, for [..., Q, K]. All have as many axes as the queries, and are
/// broadcast to their batch. The scores are never stored, and `decompose` is the oracle of the
/// kernels.
struct Attention {
  float scale = 1;
  attention::Guard guard = attention::Guard::none;
  std::vector<attention::Mask> masks{};

  Id decompose(Builder& builder, const std::vector<Id>& inputs) const;
};

using Operation =
    std::variant<Convolve, ConvolveCodes, Multiply, Attention, Map, Index, Reshape, Concat, Pool,
                 Reduce, Statistics, Resample, Gather, Launch, Softmax, Norm>;

struct Node {
  std::string name;
  Operation operation;
  std::vector<Id> inputs;
  std::vector<Id> outputs;

  /// The first, which for most operations is the only one.
  [[nodiscard]] Id output() const { return outputs.front(); }
  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
  [[nodiscard]] bool is_view() const { return as<Index>() != nullptr || as<Reshape>() != nullptr; }
  [[nodiscard]] bool is_layer() const {
    return as<Convolve>() != nullptr || as<Multiply>() != nullptr;
  }
  [[nodiscard]] bool is_exact_layer() const {
    return (as<Convolve>() != nullptr && as<Convolve>()->is_exact) ||
           (as<Multiply>() != nullptr && as<Multiply>()->is_exact);
  }
  [[nodiscard]] bool is_composite() const {
    return as<Softmax>() != nullptr || as<Norm>() != nullptr;
  }
  /// The argument of that number, of a Map with one link.
  [[nodiscard]] Id argument(std::size_t number) const {
    return inputs.at(std::get<Map>(operation).chain.links.front().terms.at(number).index);
  }
};

/// The node that applies one function.
Node map_node(std::string name, std::string_view function, const std::vector<Id>& arguments,
              Id output);

struct Graph {
  struct Port {
    std::string name;
    Id value;
    DType dtype;  ///< As it travels, however the value is stored.
  };

  std::shared_ptr<const Symbols> symbols;
  std::vector<Value> values;
  std::vector<Node> nodes;  ///< Each comes after those that it reads.
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// Guards that each extent stays zero or stays positive. Throws InputError past the limits.
  Id add(Value value);
  /// The same, but that it may have too many elements, as scores that are never stored do. Unless a
  /// pass takes it away, `require_storable` then refuses it.
  Id add_transient(Value value);
  void require_storable() const;
  Id add(const Constant& constant) { return add(Value::of(constant)); }

  /// Of a constant with one element.
  [[nodiscard]] std::optional<float> scalar(Id id) const;

  /// Drops the nodes, and the constants, that no output needs.
  void sweep();
};

/// Who makes and who reads each value. A pass that replaces nodes in place keeps it valid.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// Null for an input or a constant.
  [[nodiscard]] const Node* producer(Id id) const;
  /// Null, too, unless it is of that kind, and one node alone reads the value, once.
  template <class Kind>
  [[nodiscard]] const Node* sole_producer(Id id) const {
    const Node* const node = producer(id);
    return node != nullptr && node->as<Kind>() != nullptr && is_read_once(id) ? node : nullptr;
  }
  /// Whether one node alone reads the value, once.
  [[nodiscard]] bool is_read_once(Id id) const { return id < readers_.size() && readers_[id] == 1; }
  void drop_reader(Id id) { --readers_[id]; }

 private:
  std::vector<const Node*> producers_;
  std::vector<int> readers_;
};

/// Throws InputError if no tensor of a model may have that shape.
void require_within_limits(const Dims& shape);

}  // namespace sporkle::model
