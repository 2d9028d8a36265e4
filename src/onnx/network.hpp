// A document as one list of instructions over numbered variables. Its functions are expanded, and
// If, Loop and Scan become branches and jumps, so that the model can be cut at any place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onnx/document.hpp"

namespace sporkle::model {

/// A variable's place in its network.
using Register = std::size_t;
/// One that is left out is empty.
using Registers = std::vector<std::optional<Register>>;

struct Instruction {
  enum class Kind : std::uint8_t {
    apply,   ///< The node's Operator::lower, or its operator on sequences.
    finish,  ///< Its Operator::finish.
    move,    ///< Each input to its output, all at once.
    branch,  ///< To the target, unless its input is true.
    jump,    ///< To the target. One that goes back ends an iteration of a loop.
    give,    ///< The model's outputs. It comes last.
  };

  Kind kind;
  onnx::Node node;  ///< The one that it is part of, which errors name.
  Registers inputs{};
  Registers outputs{};
  std::size_t target = 0;
};

struct Variable {
  std::optional<Constant> initializer{};
  std::size_t first = 0;    ///< It may be needed before each instruction from this one,
  std::size_t end = 0;      ///< and up to this one, which is not included.
  bool is_carried = false;  ///< From one iteration of a loop to the next.

  [[nodiscard]] bool is_live_at(std::size_t position) const {
    return position >= first && position < end;
  }
};

/// It has only the nodes that its outputs need, each after those that it reads.
struct Network {
  /// Throws InputError for an inconsistent graph.
  Network(const onnx::Document& document, std::vector<ModelPort> wanted);

  /// Throws InputError with one list of all that is not supported.
  void require_supported() const;

  /// An int32 scalar that is another in each run of a segment, for the random operators.
  [[nodiscard]] Register call_number() const { return inputs.size(); }

  std::int64_t opset;
  std::vector<ModelPort> inputs;  ///< They are the first variables.
  std::vector<ModelPort> outputs;
  std::vector<Instruction> instructions;
  std::vector<Variable> variables;
  std::size_t constant_bytes = 0;
  std::vector<std::string> lacks;  ///< As ModelSummary::lacks.
};

}  // namespace sporkle::model
