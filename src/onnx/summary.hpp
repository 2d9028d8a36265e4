// What a document holds, for people to read.
#pragma once

#include "onnx/document.hpp"

namespace sporkle::model {

/// All of a summary but what Sporkle lacks.
ModelSummary census_of(const onnx::Document& document);

}  // namespace sporkle::model
