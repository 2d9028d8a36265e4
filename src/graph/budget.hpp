#pragma once

#include <cstddef>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace sporkle::model {

/// Bounds the memory, and so the time, that a small file can make its constants take.
class Budget {
 public:
  static constexpr std::size_t kForAnyModel = std::size_t{512} << 20;

  void grant(std::size_t bytes) { left_ += bytes; }

  void spend(const Shape& shape, DType dtype) {
    const std::size_t bytes = byte_count(shape, dtype);
    if (bytes > left_)
      fail("with {} more, the constants that the model computes pass their limit",
           format_bytes(bytes));
    left_ -= bytes;
  }

 private:
  std::size_t left_ = kForAnyModel;
};

}  // namespace sporkle::model
