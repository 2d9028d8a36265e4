// The protobuf decoder copies every field, and nearly all of a model is its tensors' raw data. So
// it is given the model's outline, in which each raw data field says only where its bytes are.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/snapshot.hpp"

namespace sporkle::model::onnx {

/// A range of a file's bytes.
struct Extent {
  std::uint64_t offset;
  std::uint64_t length;
};

/// The file's message, with the bytes of an Extent in place of each tensor's raw data. Nothing if
/// the encoding is damaged. Throws InputError if it is nested too deeply.
std::optional<std::string> outline_of(const io::Snapshot& file);

}  // namespace sporkle::model::onnx
