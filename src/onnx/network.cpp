#include "onnx/network.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "onnx/assembler.hpp"
#include "onnx/summary.hpp"

namespace sporkle::model {
namespace {

// What a loop reads from before it is needed until its last iteration.
void find_lifetimes(Network& network) {
  const auto keep = [&](const Instruction& reader, std::size_t born_by, std::size_t until) {
    for (const std::optional<Register>& input : reader.inputs) {
      if (!input || network.variables[*input].first > born_by) continue;
      network.variables[*input].end = std::max(network.variables[*input].end, until + 1);
    }
  };
  for (std::size_t now = 0; now < network.instructions.size(); ++now) {
    const Instruction& instruction = network.instructions[now];
    keep(instruction, SIZE_MAX, now);
    if (instruction.kind != Instruction::Kind::jump) continue;
    for (std::size_t within = instruction.target; within < now; ++within)
      keep(network.instructions[within], instruction.target, now);
  }
}

}  // namespace

Network::Network(const onnx::Document& document, std::vector<ModelPort> wanted)
    : opset(document.opset),
      inputs(document.inputs),
      outputs(std::move(wanted)),
      constant_bytes(census_of(document).parameter_bytes) {
  if (opset < 1) fail("the model names no version of ONNX's operators; it may be cut short");
  if (outputs.empty()) fail("the model has no outputs");
  std::set<std::string> names;
  std::erase_if(outputs,
                [&](const ModelPort& output) { return !names.insert(output.name).second; });
  Assembler(document, *this).run();
  find_lifetimes(*this);
  if (opset > onnx::kNewestOpset) {
    lacks.push_back(
        fmt::format("the opset {}: this release knows those up to {}", opset, onnx::kNewestOpset));
  }
}

void Network::require_supported() const {
  if (lacks.empty()) return;
  fail("the model has what Sporkle does not support; another exporter or opset may avoid it:\n  {}",
       fmt::join(lacks, "\n  "));
}

}  // namespace sporkle::model
