// A graph as launches on buffers, still for any device.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/view.hpp"
#include "ops/conv/problem.hpp"

namespace sporkle::model {

/// The elements behind views.
struct Storage {
  std::int64_t size;
  DType dtype;
  std::optional<Constant> constant{};
  std::optional<plan::Slot> port{};  ///< Of an input or an output.
  std::size_t buffer = 0;            ///< Of any other, among Schedule::buffer_bytes.

  [[nodiscard]] bool is_temporary() const { return !constant && !port; }
  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(size) * size_of(dtype);
  }
};

/// Only a chain takes views that are not dense. Its views' axes are in the order to walk them in.
struct Task {
  struct Pooling {
    builtin::Pooling pooling;
    std::int64_t images;
    std::int64_t channels;
  };
  struct Reducing {
    builtin::Reduction reduction;
    builtin::Middle shape;
    std::int64_t parts;
  };
  struct Resampling {
    builtin::Middle shape;
    float fill;
  };
  using Work = std::variant<conv::Problem, builtin::Chain, Pooling, Reducing, Resampling>;

  std::string name;
  Shape shape;  ///< For people to read: the result's, in ONNX's order.
  Work work;
  std::vector<View> inputs;
  View output;

  [[nodiscard]] const conv::Problem* problem() const { return std::get_if<conv::Problem>(&work); }
  [[nodiscard]] std::string describe() const;
};

struct Schedule {
  struct Port {
    std::string name;
    Shape shape;
    DType dtype;
    plan::Slot slot;
    std::optional<Constant> constant{};  ///< An output that no device can hold or need compute.
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Storage> storages;
  std::vector<Task> tasks;

  std::vector<std::size_t> buffer_bytes;
  std::size_t live_bytes = 0;  ///< The most that the temporaries hold at once.
};

}  // namespace sporkle::model
