#include "onnx/document.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"
#include "io/file.hpp"
#include "onnx/outline.hpp"
#include "onnx/tensors.hpp"

namespace sporkle::model::onnx {
namespace {

constexpr std::size_t kMostBytes = 2048 * kMiB;  // Protobuf's own limit.

enum AttributeType : std::uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7 };

[[noreturn]] void refuse_encoding(const io::Snapshot& file) {
  struct Lookalike {
    std::size_t offset;
    std::string_view start;
    std::string_view advice;
  };
  constexpr Lookalike kLookalikes[] = {
      {0, "version https://git-lfs", "a Git LFS pointer, and not the model; run git lfs pull"},
      {0, "PK\x03\x04", "a zip archive, such as PyTorch saves; export the model to ONNX"},
      {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
      {0, "<!DOCTYPE", "a web page, and not the model; download the file itself"},
      {0, "<!doctype", "a web page, and not the model; download the file itself"},
      {0, "<html", "a web page, and not the model; download the file itself"},
      {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"}};
  std::string head(std::min<std::uint64_t>(file.size(), 32), '\0');
  file.read(0, std::as_writable_bytes(std::span(head)));
  for (const auto& [offset, start, advice] : kLookalikes) {
    if (head.find(start, offset) == offset) fail("this is {}", advice);
  }
  fail("this is not an ONNX model, or it is cut short or damaged");
}

// The decoder's memory is bounded by the file's size, whatever the file claims.
std::shared_ptr<const SporkleOnnx__Model> unpack_outline(const io::Snapshot& file) {
  const std::optional<std::string> bytes = outline_of(file);
  if (!bytes) refuse_encoding(file);
  constexpr std::size_t kGrowth = 32;
  std::size_t budget = (file.size() * kGrowth) + kMiB;
  ProtobufCAllocator allocator{[](void* state, std::size_t size) -> void* {
                                 std::size_t& left = *static_cast<std::size_t*>(state);
                                 if (size > left) return nullptr;
                                 left -= size;
                                 return std::malloc(size);
                               },
                               [](void* /*state*/, void* memory) { std::free(memory); }, &budget};
  SporkleOnnx__Model* const message = sporkle_onnx__model__unpack(
      &allocator, bytes->size(), reinterpret_cast<const std::uint8_t*>(bytes->data()));
  if (message == nullptr) refuse_encoding(file);
  return {message,
          [](SporkleOnnx__Model* own) { sporkle_onnx__model__free_unpacked(own, nullptr); }};
}

Region decode_region(const SporkleOnnx__Graph& graph, Files& files);

Attribute decode_attribute(const SporkleOnnx__Attribute& field, Files& files) {
  if (!text_of(field.ref_attr_name).empty()) return Reference{field.ref_attr_name};
  if (field.g != nullptr) return std::make_shared<const Region>(decode_region(*field.g, files));
  if (field.t != nullptr) return decode_tensor(*field.t, files);
  if (field.sparse_tensor != nullptr) return decode_tensor(*field.sparse_tensor, files);
  if (field.type == kFloat || field.has_f != 0) return std::vector{field.f};
  if (field.type == kInt || field.has_i != 0) return Shape{field.i};
  if (field.type == kString || field.has_s != 0)
    return std::string(field.s.data, field.s.data + field.s.len);
  if (field.type == kFloats || field.n_floats > 0)
    return std::vector(field.floats, field.floats + field.n_floats);
  if (field.type == kInts || field.n_ints > 0) return Shape(field.ints, field.ints + field.n_ints);
  if (field.n_strings > 0) {
    std::vector<std::string> texts;
    for (const ProtobufCBinaryData& text : std::span(field.strings, field.n_strings))
      texts.emplace_back(text.data, text.data + text.len);
    return texts;
  }
  return Foreign{"not a number, a string or a tensor"};
}

bool is_default_domain(const char* domain) {
  return text_of(domain).empty() || text_of(domain) == "ai.onnx";
}

std::string qualified(const char* domain, const char* name) {
  return is_default_domain(domain) ? text_of(name) : fmt::format("{}.{}", domain, text_of(name));
}

Attributes decode_attributes(std::span<SporkleOnnx__Attribute*> fields, Files& files) {
  Attributes attributes;
  for (const auto* const field : fields)
    attributes.emplace(text_of(field->name), decode_attribute(*field, files));
  return attributes;
}

std::vector<Node> decode_nodes(std::span<SporkleOnnx__Node*> fields, Files& files) {
  std::vector<Node> nodes;
  for (const auto* const field : fields) {
    Node& node = nodes.emplace_back();
    node.type = qualified(field->domain, field->op_type);
    node.inputs.assign(field->input, field->input + field->n_input);
    node.outputs.assign(field->output, field->output + field->n_output);
    node.attributes = decode_attributes({field->attribute, field->n_attribute}, files);
    for (const auto* const attribute : std::span(field->attribute, field->n_attribute)) {
      if (attribute->t != nullptr) node.narrow_type = find_narrow_type(attribute->t->data_type);
    }
    node.overload = text_of(field->overload);
    node.name = text_of(field->name);
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs.front();
  }
  return nodes;
}

void note_narrow_type(Region& region, const char* name, std::int64_t number) {
  if (const NarrowType* const type = find_narrow_type(number))
    region.narrow_types[text_of(name)] = type;
}

ModelPort decode_port(const SporkleOnnx__ValueInfo& field, Region& region) {
  ModelPort port{text_of(field.name)};
  const SporkleOnnx__Type* whole = field.type;
  port.is_optional = whole != nullptr && whole->optional_type != nullptr;
  if (port.is_optional) whole = whole->optional_type->elem_type;
  port.is_sequence = whole != nullptr && whole->sequence_type != nullptr;
  if (port.is_sequence) whole = whole->sequence_type->elem_type;
  const SporkleOnnx__TensorType* const tensor = whole != nullptr ? whole->tensor_type : nullptr;
  const auto type = tensor != nullptr ? element_type(tensor->elem_type) : Foreign{"not a tensor"};
  if (const auto* const foreign = std::get_if<Foreign>(&type)) {
    region.foreign.emplace(port.name, *foreign);
    port.unsupported_type = foreign->type;
    return port;
  }
  port.dtype = std::get<DType>(type);
  if (tensor != nullptr) note_narrow_type(region, field.name, tensor->elem_type);
  if (tensor == nullptr || tensor->shape == nullptr) return port;
  Shape& shape = port.shape.emplace();
  for (const auto* const axis : std::span(tensor->shape->dim, tensor->shape->n_dim)) {
    const bool is_fixed = axis->has_dim_value != 0 && axis->dim_value >= 0;
    shape.push_back(is_fixed ? axis->dim_value : ModelPort::kFree);
    port.axis_names.push_back(text_of(axis->dim_param));
  }
  return port;
}

void add_initializer(Region& region, const SporkleOnnx__Tensor& field, const Attribute& tensor) {
  const std::string name = text_of(field.name);
  note_narrow_type(region, field.name, field.data_type);
  if (const auto* const foreign = std::get_if<Foreign>(&tensor)) {
    region.foreign.emplace(name, *foreign);
  } else if (!region.initializers.emplace(name, std::get<Constant>(tensor)).second) {
    fail("two initializers are named '{}'", name);
  }
}

Region decode_region(const SporkleOnnx__Graph& graph, Files& files) {
  Region region;
  for (const auto* const tensor : std::span(graph.initializer, graph.n_initializer))
    add_initializer(region, *tensor, decode_tensor(*tensor, files));
  for (const auto* const tensor : std::span(graph.sparse_initializer, graph.n_sparse_initializer)) {
    const Attribute dense = decode_tensor(*tensor, files);
    add_initializer(region, *tensor->values, dense);
  }
  region.nodes = decode_nodes({graph.node, graph.n_node}, files);
  for (const auto* const input : std::span(graph.input, graph.n_input)) {
    if (!region.initializers.contains(text_of(input->name)))
      region.inputs.push_back(decode_port(*input, region));
  }
  for (const auto* const output : std::span(graph.output, graph.n_output))
    region.outputs.push_back(decode_port(*output, region));
  return region;
}

Function decode_function(const SporkleOnnx__Function& field, Files& files) {
  Function function;
  function.defaults = decode_attributes({field.attribute_proto, field.n_attribute_proto}, files);
  function.body.nodes = decode_nodes({field.node, field.n_node}, files);
  for (const char* const name : std::span(field.input, field.n_input))
    function.body.inputs.push_back({name});
  for (const char* const name : std::span(field.output, field.n_output))
    function.body.outputs.push_back({name});
  return function;
}

// Keeps `opset` unless the sets have a version of ONNX's own operators.
void note_opset(std::span<SporkleOnnx__OperatorSet*> sets, std::int64_t& opset) {
  for (const auto* const set : sets) {
    if (is_default_domain(set->domain)) opset = set->version;
  }
}

Document decode(Files files) {
  const auto message = unpack_outline(*files.model);
  const SporkleOnnx__Model& model = *message;
  if (model.graph == nullptr) fail("this is not an ONNX model: it has no graph");
  Document document;
  static_cast<Region&>(document) = decode_region(*model.graph, files);
  // A model may name only other domains. Its functions' versions must agree with its own.
  if (model.n_opset_import > 0) document.opset = kNewestOpset;
  for (const auto* const field : std::span(model.functions, model.n_functions)) {
    note_opset({field->opset_import, field->n_opset_import}, document.opset);
    document.functions.emplace(
        std::pair(qualified(field->domain, field->name), text_of(field->overload)),
        decode_function(*field, files));
  }
  note_opset({model.opset_import, model.n_opset_import}, document.opset);
  for (const auto* const entry : std::span(model.metadata_props, model.n_metadata_props))
    document.metadata[text_of(entry->key)] = text_of(entry->value);

  for (const auto& [location, file] : files.externals) document.external_files.push_back(location);
  document.source = [files = std::move(files)] {
    ModelSource source{files.model->contents()};
    for (const auto& [location, file] : files.externals)
      source.external_files.emplace(location, file->contents());
    return source;
  };
  return document;
}

}  // namespace

Document read_document(const std::filesystem::path& path) {
  const auto model = std::make_shared<io::Snapshot>(path, kMostBytes);
  return io::about(path, [&] { return decode({.model = model, .path = path}); });
}

Document decode_document(ModelSource source) {
  if (source.onnx.size() > kMostBytes) fail("a model's own file may have at most 2 GiB");
  Files files{.model = std::make_shared<io::Snapshot>(std::move(source.onnx))};
  for (auto& [location, bytes] : source.external_files)
    files.externals.emplace(location, std::make_shared<io::Snapshot>(std::move(bytes)));
  return decode(std::move(files));
}

}  // namespace sporkle::model::onnx
