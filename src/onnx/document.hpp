// An ONNX model, decoded into plain structs. Nothing but its encoding has been checked.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graph/constant.hpp"
#include "onnx/narrow_types.hpp"
#include "sporkle/model_info.hpp"

namespace sporkle::model::onnx {

constexpr std::int64_t kNewestOpset = 29;
/// Of subgraphs and calls of functions, within one another.
constexpr int kMostNesting = 32;

/// A value of a type that Sporkle has no dtype for.
struct Foreign {
  std::string type;
};

/// In a function's body, the attribute of that name that its caller gives.
struct Reference {
  std::string name;
};

struct Region;

/// One number is a list of one.
using Attribute =
    std::variant<Foreign, Shape, std::vector<float>, std::string, std::vector<std::string>,
                 Constant, Reference, std::shared_ptr<const Region>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name;                 ///< Its first output's, if it has none.
  std::string type;                 ///< With its domain in front, unless that is ONNX's own.
  std::vector<std::string> inputs;  ///< One that is left out is empty, as is such an output.
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string overload{};                   ///< Tells apart the functions of one name.
  const NarrowType* narrow_type = nullptr;  ///< Of a tensor among its attributes.
};

/// A graph: the model's own, a function's body, or a subgraph, which may read the values around it.
struct Region {
  std::vector<Node> nodes;
  std::map<std::string, Constant> initializers;
  std::vector<ModelPort> inputs;  ///< Apart from those that are initializers.
  std::vector<ModelPort> outputs;
  std::map<std::string, Foreign> foreign;  ///< Initializers, inputs and outputs, by name.
  std::map<std::string, const NarrowType*> narrow_types;  ///< Likewise.
};

struct Function {
  Region body;
  Attributes defaults;
};

struct Document : Region {
  std::int64_t opset = 0;
  std::map<std::pair<std::string, std::string>, Function> functions;  ///< By type and overload.
  std::map<std::string, std::string> metadata;

  std::function<ModelSource()> source;
  std::vector<std::string> external_files;
};

/// These throw InputError. Weights may be in other files, but only inside the model's folder.
Document read_document(const std::filesystem::path& path);
Document decode_document(ModelSource source);

/// By ONNX's number for it.
std::variant<Foreign, DType> element_type(std::int64_t number);

}  // namespace sporkle::model::onnx
