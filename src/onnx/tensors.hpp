// ONNX's encodings of a tensor's elements.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "graph/budget.hpp"
#include "io/snapshot.hpp"
#include "onnx/document.hpp"
#include "onnx/schema.pb-c.h"

namespace sporkle::model::onnx {

/// The files that a document's constants are read from. Each constant keeps its own alive.
struct Files {
  using File = std::shared_ptr<const io::Snapshot>;

  /// An external file, which is opened if there is a model's path to find it by.
  const File& external(const std::string& location);

  File model;
  std::map<std::string, File> externals{};
  std::optional<std::filesystem::path> path{};
  Budget for_sparse_tensors{};
};

/// Null is empty.
inline std::string text_of(const char* field) {
  return field != nullptr ? field : "";
}

/// These take tensors of a model's outline, and give a Constant, or else what is Foreign. Raw data
/// gives a deferred constant.
Attribute decode_tensor(const SporkleOnnx__Tensor& tensor, Files& files);
Attribute decode_tensor(const SporkleOnnx__SparseTensor& tensor, Files& files);

}  // namespace sporkle::model::onnx
