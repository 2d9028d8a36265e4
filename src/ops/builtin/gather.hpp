// ONNX's Gather, with indices that are on the device.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ops/builtin/lowering.hpp"
#include "ops/builtin/steps.hpp"

namespace sporkle::builtin {

/// Prepared and bound as the kernels of steps.hpp are, for data of any dtype. A negative index
/// counts from the end. One that is out of range reads nothing, and is the recipe's fault.
class GatherKernel {
 public:
  /// `node` is for that fault's message. The indices are int32 or int64.
  GatherKernel(Library& library, std::string node, DType data, DType indices);

  /// Into [outer][index_count][inner]. Throws InputError if the data's length is zero.
  plan::Step bind(Frame& frame, const Middle& shape, std::int64_t index_count, Operand data,
                  Operand indices, Operand output) const;

 private:
  std::shared_ptr<const std::string> node_;
  Storage data_;
  Storage indices_;
  NamedKernel kernel_;
};

}  // namespace sporkle::builtin
