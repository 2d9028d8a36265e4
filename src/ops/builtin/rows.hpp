// Softmax and normalisation along dense rows, each in one launch. They compute in float32.
#pragma once

#include <array>
#include <cstdint>

#include "ops/builtin/steps.hpp"

namespace sporkle::builtin {

/// What is made of each row.
struct RowFunction {
  enum class Kind : std::uint8_t { softmax, log_softmax, norm, rms_norm };

  Kind kind;
  float epsilon = 0;
  bool has_scale = false;
  bool has_bias = false;  ///< Only with a scale.
};

/// The sizes of one call.
struct Rows {
  /// So that no thread's sum has more than 64 terms.
  static constexpr std::int64_t kLongest = 1 << 14;

  std::int64_t count;
  std::int64_t length;
  /// Element `e` of the whole array takes the scale and the bias `e / repeat % period`.
  std::int64_t period;
  std::int64_t repeat;
};

/// A kernel as those of steps.hpp are.
class RowsKernel {
 public:
  RowsKernel(Library& library, const RowFunction& function, DType input, DType output, Trips length)
      : library_(&library),
        function_(function),
        input_(input),
        output_(output),
        kernel_(library, Named::rows, input, output, length) {}

  /// `arrays` are the input, the scale, the bias and the output. The two between are float32, and
  /// only read if the function has them.
  plan::Step bind(Frame& frame, const Rows& rows, const std::array<Operand, 4>& arrays) const;

 private:
  Library* library_;
  RowFunction function_;
  DType input_;
  DType output_;
  NamedKernel kernel_;
};

}  // namespace sporkle::builtin
