// From ONNX's nodes to a graph.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "graph/builder.hpp"
#include "onnx/network.hpp"

namespace sporkle::model {

/// Every input, by name: its shape or, if it is to be a constant, its values.
using Signature = std::map<std::string, std::variant<Shape, Constant>>;

/// The dtype of an input's buffer. One of float64 is only ever cast, and so arrives as float32.
inline DType port_dtype(const ModelPort& input) {
  return input.dtype == DType::float64 ? DType::float32 : input.dtype;
}

/// Which of the sizes that a model leaves free may vary in one of its graphs. A batch is the first
/// axis of an input.
enum class Varying : std::uint8_t { all, all_but_batches_of_one, none };

/// The numbers of a signature that a graph has symbols for, in their order: each input's extents,
/// and the elements of a small one that decides shapes.
Shape symbol_values(const Network& network, const Signature& signature);
/// The rest of a signature, which all the calls of one graph share.
std::string form_of(const Network& network, const Signature& signature);

/// Lowers node after node, folding as it goes, since shapes depend on constants and these on
/// shapes. The graph serves each signature of this form that passes its guards. Throws InputError
/// if the shapes do not suit the network.
Graph lower(const Network& network, const Signature& signature, bool folds_weights,
            Varying varying);

}  // namespace sporkle::model
