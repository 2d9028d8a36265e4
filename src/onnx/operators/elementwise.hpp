// What the operators that work element by element share.
#pragma once

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// Of one dtype.
std::vector<Id> two_inputs(const Call& call);

/// The dtype that an attribute gives by ONNX's number for it.
DType named_dtype(const Call& call, std::string_view name, std::optional<DType> otherwise = {});

/// These give the input, or throw InputError unless it has such a dtype.
Id real_input(const Builder& b, const Call& call, std::size_t index = 0);
Id integer_input(const Builder& b, const Call& call, std::size_t index = 0);

/// The value of a known tensor with one integer.
Dim size_in(Builder& b, Id id, std::string_view what);

/// A comparison's result, as a bool.
Id compare(Builder& b, std::string_view function, Id left, Id right);
/// In the dtype of `then`.
Id where(Builder& b, Id condition, Id then, Id otherwise);

}  // namespace sporkle::model
