#pragma once

#include <cstdint>

#include "device/runtime.hpp"
#include "graph/constant.hpp"
#include "runtime/shared_weights.hpp"

namespace sporkle::model {

/// A model's constants on one device. Each is found by its origin, so all the model's graphs share
/// one copy, which lasts while somebody holds it. It is thread-safe.
class Weights {
 public:
  using Buffer = detail::SharedWeights::Buffer;

  explicit Weights(hal::Runtime& runtime) : runtime_(runtime) {}

  /// Dense, and stored as `dtype`.
  Buffer plain(const Constant& values, DType dtype);
  /// As the recipe's pack steps leave them. The plain ones are in memory only meanwhile.
  Buffer packed(const Constant& filters, const Constant& bias, DType dtype, std::int64_t groups,
                const plan::Recipe& recipe);

 private:
  Buffer upload(const Constant& values, DType dtype, hal::Lifetime lifetime);

  hal::Runtime& runtime_;
  detail::SharedWeights shared_;
};

}  // namespace sporkle::model
