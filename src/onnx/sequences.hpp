// The operators that take or give sequences and optionals, and the parts that loops are made of.
// A sequence is only a list of the graph's values, so these launch nothing of their own.
#pragma once

#include <string_view>
#include <vector>

#include "onnx/environment.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// A node whose inputs need not be tensors. `call` has those that are.
struct SequenceCall {
  Builder& builder;
  Environment& environment;
  const Call& call;
  const std::vector<Item>& inputs;
  const std::string& name;

  /// These throw InputError unless that input is a sequence.
  [[nodiscard]] const Item& closed(std::size_t input) const;
  [[nodiscard]] std::vector<Id> opened(std::size_t input) const {
    return environment.open(closed(input));
  }
};

struct SequenceOperator {
  std::string_view type;
  Item (*lower)(const SequenceCall&);
  std::string_view attributes{};
  bool is_internal = false;  ///< Only the assembler writes it.
};

/// Null if there is none.
const SequenceOperator* find_sequence_operator(std::string_view type);

}  // namespace sporkle::model
