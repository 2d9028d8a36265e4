// A model for one set of input shapes, in eight operations that all of ONNX's are lowered to. Axes
// are in ONNX's order: where the elements lie in memory is left to assign_layouts.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/constant.hpp"
#include "ops/builtin/steps.hpp"
#include "sporkle/conv_options.hpp"

namespace sporkle::model {

/// A value's place in its graph.
using Id = std::size_t;
using Axes = std::vector<std::size_t>;

struct Value {
  Shape shape;
  DType dtype;  ///< float32 or float16, unless it is a constant. Up to choose_storage, the model's
                ///< own.
  std::optional<Constant> constant{};
};

/// Takes an NCHW image, weights, a bias and perhaps a residual: the slots of conv::Problem.
struct Convolve {
  Conv2dOptions options{};
  bool is_product = false;  ///< The input is [..., C] instead, and the kernel 1x1.
};

/// Its inputs are distinct, and are broadcast.
struct Map {
  builtin::Chain chain{};
  bool must_round = false;  ///< The model itself asks for the result's narrower dtype.

  /// Empty unless the chain has one link.
  [[nodiscard]] std::string_view function() const {
    return chain.links.size() == 1 ? chain.links.front().function : "";
  }
};

/// Transposes, slices or broadcasts.
struct Index {
  struct Axis {
    std::size_t source;
    std::int64_t step;  ///< Along that axis of the input. Zero repeats it.
  };

  std::vector<Axis> axes;
  Shape start{};  ///< By the input's axes. Empty is all zeros.
};

struct Reshape {};

struct Concat {
  std::size_t axis;
};

/// Of an NCHW image.
struct Pool : builtin::Pooling {};

/// Keeps the reduced axes, with one element. Its further inputs are the centres and their
/// corrections, if its term has them.
struct Reduce : builtin::Reduction {
  Axes axes;
};

/// Takes the values, and then constant sources and weights as builtin::Steps::Table has them.
struct Resample {
  std::size_t axis;
  Number fill = 0;
  bool only_gathers = false;                           ///< It has one tap, of weight 1.
  std::optional<std::array<std::int64_t, 2>> zeros{};  ///< If all it does is pad with so many.
};

using Operation = std::variant<Convolve, Map, Index, Reshape, Concat, Pool, Reduce, Resample>;

struct Node {
  std::string name;
  Operation operation;
  std::vector<Id> inputs;
  Id output;

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
  [[nodiscard]] bool is_view() const { return as<Index>() != nullptr || as<Reshape>() != nullptr; }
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

  std::vector<Value> values;
  std::vector<Node> nodes;  ///< Each comes after those that it reads.
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// Throws InputError for a shape past the limits.
  Id add(Value value);
  Id add(const Constant& constant) { return add({constant.shape(), constant.dtype(), constant}); }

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
    return node != nullptr && node->as<Kind>() != nullptr && readers_[id] == 1 ? node : nullptr;
  }
  void drop_reader(Id id) { --readers_[id]; }

 private:
  std::vector<const Node*> producers_;
  std::vector<int> readers_;
};

/// Throws InputError if no tensor of a model may have that shape.
void require_within_limits(const Shape& shape);

}  // namespace sporkle::model
