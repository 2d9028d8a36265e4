// Writes a document's graphs and functions out as a network's instructions. control_flow.cpp has
// the nodes that hold subgraphs.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/pinned.hpp"
#include "onnx/network.hpp"
#include "onnx/refusals.hpp"

namespace sporkle::model {

class Assembler : Pinned {
 public:
  Assembler(const onnx::Document& document, Network& network)
      : document_(document), network_(network) {}

  /// Fills in the instructions, the variables and what Sporkle lacks.
  void run();

 private:
  /// The names that one graph sees. A function's body sees only its own.
  struct Scope {
    const Scope* outer = nullptr;
    const onnx::Attributes* arguments = nullptr;  ///< Of the function that it is part of.
    std::string path{};                           ///< The calls that it is within, for errors.
    std::map<std::string, std::optional<Register>> names{};
  };
  /// A node, with its inputs looked up and its function's attributes filled in.
  struct Site {
    onnx::Node node;
    Registers inputs;
    const Scope& scope;
  };
  /// The sequences to which each iteration of a loop adds a tensor, and the other values that it
  /// leaves.
  struct Iteration {
    Registers carried;
    Registers collected;
    std::optional<Register> goes_on{};
  };
  struct Loop {
    std::optional<Register> iterations;  ///< Without one, or a condition, it has no end.
    std::optional<Register> condition;
    Registers initial;
    std::size_t collected;
    std::function<Iteration(Register number, Register condition, const Registers& carried)> body;
  };

  Registers add_region(const onnx::Region& region, const std::vector<ModelPort>& outputs,
                       const Registers& arguments, Scope scope);
  /// Adds the node, and gives its outputs their names in the scope.
  void assign_outputs(const onnx::Node& node, Scope& scope);
  std::optional<Register> look_up(const Scope& scope, const std::string& name,
                                  const std::string& reader);
  /// These two follow the types of under 8 bits, which may not leave a subgraph.
  Registers add_node_of_any_types(Site& site);
  void note_narrow_types(const onnx::Region& region, const Scope& scope);
  Registers add_node(const Site& site);
  Registers add_operator(const Site& site);
  Registers add_call(const Site& site, const onnx::Function& function);

  Registers add_if(const Site& site);
  Registers add_loop(const Site& site);
  Registers add_scan(const Site& site);
  Registers add_sequence_map(const Site& site);
  Registers add_flex_attention(const Site& site);
  Registers add_subgraph(const Site& site, std::string_view attribute, const Registers& arguments);
  Registers scan(const Site& site, const Registers& states, const Registers& inputs,
                 const onnx::Attributes& how, const std::vector<ModelPort>& stacked,
                 const std::function<Registers(const Registers&)>& body);
  Iteration repeat(const Site& site, const Loop& loop);
  Register stack(const Site& site, std::optional<Register> sequence, const ModelPort& declared,
                 std::int64_t axis, bool reverses);

  /// Variables that the next instruction is the first to write.
  Registers add_variables(std::size_t count);
  Register add_constant(Constant values);
  /// Gives its position.
  std::size_t emit(Instruction instruction);
  /// One operator, as a part of the site's node.
  Register compute(const Site& site, std::string type, Registers inputs,
                   onnx::Attributes attributes = {});

  const onnx::Document& document_;
  Network& network_;
  Refusals refusals_;
  std::map<Register, std::pair<std::string, std::string>> lacking_;  // Refused once they are read.
  std::map<std::optional<Register>, const onnx::NarrowType*> narrow_types_;
  int depth_ = 0;
  std::size_t expanded_bytes_ = 0;
};

}  // namespace sporkle::model
