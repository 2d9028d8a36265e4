// A graph as launches on buffers, still for any device and any sizes.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/view.hpp"
#include "ops/attention/problem.hpp"
#include "ops/builtin/rows.hpp"
#include "ops/conv/problem.hpp"
#include "ops/matmul/problem.hpp"
#include "plan/operation.hpp"

namespace sporkle::model {

/// The elements behind views.
struct Storage {
  Dim size;
  DType dtype;
  std::optional<Constant> constant{};
  Formula formula{};
  std::optional<plan::Slot> port{};  ///< Of an input or an output.
  std::size_t buffer = 0;            ///< Of a temporary. Others that it never meets share it.

  [[nodiscard]] bool is_temporary() const { return !constant && !formula.make && !port; }
  [[nodiscard]] std::size_t bytes(const SizeValues& sizes) const {
    return static_cast<std::size_t>(sizes(size)) * size_of(dtype);
  }
};

using LayerProblem = std::variant<conv::Problem, matmul::Problem, attention::Problem>;

std::unique_ptr<plan::Operation> operation_of(const LayerProblem& problem);

/// One step of a model. Only a chain and a product take any views that are not dense. A chain's
/// views have one shape, whose axes are in the order to walk them in. Work that has a linalg::Slice
/// for a view finds the offset there, and the view's own is zero.
struct Task {
  /// A tensor seen as [outer][length][inner].
  struct Middle {
    Dim outer = 1;
    Dim length = 1;
    Dim inner = 1;

    [[nodiscard]] builtin::Middle at(const SizeValues& sizes) const {
      return {sizes(outer), sizes(length), sizes(inner)};
    }
  };

  struct Convolving {
    conv::Problem form;  ///< Its sizes are hints, which the other members replace.
    Dim batch;
    Window y;
    Window x;

    bool operator==(const Convolving&) const = default;
  };
  struct Multiplying {
    matmul::Problem form;  ///< Its sizes are hints, which the other members replace.
    Dims extents;          ///< The two batch axes, M, N and K.
    Dims a;                ///< The two batch strides and the leading one.
    Dims b;

    bool operator==(const Multiplying&) const = default;
  };
  /// Its inputs are whole storages, since it has their offsets.
  struct Attending {
    attention::Problem form;  ///< Without its sizes and its strides.
    Dims extents{};           ///< The three batch axes, the queries, the keys and the two depths.
    std::array<Dims, attention::kOutput + 1> strides{};  ///< As in attention::Strides, or empty.

    bool operator==(const Attending&) const = default;
  };
  /// Work that is tuned: a plan::Operation, whose slots the task's inputs fill in order.
  struct Layer {
    std::variant<Convolving, Multiplying, Attending> problem;
    std::size_t number = 0;  ///< Equal layers have equal numbers, which count from zero.

    [[nodiscard]] LayerProblem at(const SizeValues& sizes) const;
  };
  struct Pooling {
    Pool pool;
    Dim images;
    Dim channels;
    linalg::Slice input{};
    linalg::Slice output{};
  };
  struct Reducing {
    Reduce reduce;
    Middle shape;
  };
  /// The moments of a dense tensor, whose axes go in runs: each of these is reduced in turn.
  struct Summarising {
    std::vector<Middle> runs;
  };
  struct Resampling {
    Middle shape;
    float fill;
    linalg::Slice output{};
  };
  struct Gathering {
    Middle shape;
    Dim indices;
  };
  /// A composite node, on rows that are dense. The members are those of builtin::Rows.
  struct AlongRows {
    builtin::RowFunction function;
    Dim count;
    Dim length;
    Dim period = 1;
    Dim repeat = 1;
  };
  using Work = std::variant<Layer, builtin::Chain, Pooling, Reducing, Summarising, Resampling,
                            Gathering, Launch, AlongRows>;

  std::string name;
  Dims shape;  ///< For people to read: the result's, in ONNX's order.
  Work work;
  std::vector<View> inputs;
  std::vector<View> outputs;

  /// The first, which for most work is the only one.
  [[nodiscard]] const View& output() const { return outputs.front(); }
  [[nodiscard]] const Layer* layer() const { return std::get_if<Layer>(&work); }
  [[nodiscard]] std::string describe(const SizeValues& sizes) const;
};

/// A model, optimised for all the sizes that pass its guards. It never changes once it is made.
struct Schedule {
  struct Port {
    std::string name;
    Dims shape;
    DType dtype;
    plan::Slot slot;
  };

  std::shared_ptr<const Symbols> symbols;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Storage> storages;
  std::vector<Task> tasks;
  std::vector<std::size_t> layers;  ///< For each Layer::number, its first task.
  std::size_t buffers = 0;

  /// The most that the temporaries hold at once.
  [[nodiscard]] std::size_t live_bytes(const SizeValues& sizes) const;
};

/// When a temporary is needed.
struct Lifetime {
  std::size_t storage;
  std::size_t first;  ///< The tasks that first write and last touch it.
  std::size_t last;
};
std::vector<Lifetime> lifetimes_of(const Schedule& schedule);

}  // namespace sporkle::model
