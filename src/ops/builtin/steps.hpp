// Pooling, reduction and resampling, as steps of a recipe. Their arrays are dense or sliced,
// float32 or float16, and have under 2^31 elements. Each step has at least one output element.
//
// A kernel here is prepared once for a node of a model, from all but its sizes, and then bound to
// the sizes of each call. It is thread-safe and cheap to copy, and its library outlives it.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <utility>

#include "ops/builtin/chain.hpp"
#include "ops/builtin/library.hpp"
#include "ops/gemm/placement.hpp"

namespace sporkle::builtin {

/// Output `o` and tap `t` read the input at `o * stride + t * dilation - pad_before`.
struct Window {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
};

struct Pooling {
  enum class Kind : std::uint8_t { largest, mean, mean_with_padding };

  Kind kind;
  Window y;
  Window x;
};

/// A buffer seen as [outer][length][inner].
struct Middle {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
};

struct Reduction {
  /// What is made of each element x, its output's centre c and that centre's correction e.
  enum class Term : std::uint8_t {
    plain,              ///< x
    deviation,          ///< x - c, or zero unless c is finite
    squared_deviation,  ///< (x - c - e)^2
    exponential,        ///< exp(x - c)
  };
  enum class Combining : std::uint8_t { sum, product, largest, least };

  Combining combining = Combining::sum;
  Term term = Term::plain;

  /// What no elements combine to.
  [[nodiscard]] float start() const;
};

/// Whether the length of a thread's loop is the same in every call. A GPU's code is specialised to
/// a fixed one, and under plan::Sizes::constants to a free one too. The bits are the same.
enum class Trips : std::uint8_t { fixed, free };

/// Throws DeviceError if the driver would stop a thread that loops so often.
void require_loop_fits(const hal::Capabilities& device, std::int64_t trips);

/// A named kernel, in the forms that one node needs.
class NamedKernel {
 public:
  /// Scalars by name.
  using Constants = std::initializer_list<std::pair<const char*, std::int64_t>>;

  NamedKernel(Library& library, Named name, DType input, DType output, Trips trips);

  /// `options` never change. The product of the `loops` is how often a thread loops.
  [[nodiscard]] const Kernel& get(const Frame& frame, Constants options, Constants loops) const;

  /// Null unless it is for the CPU, with float32 on both sides.
  [[nodiscard]] const hal::Capabilities* host_of_floats() const;

 private:
  Library* library_;
  Named name_;
  DType input_;
  DType output_;
  Trips trips_;
  std::shared_ptr<const LazyKernel> usual_ = std::make_shared<LazyKernel>();
};

class PoolKernel {
 public:
  PoolKernel(Library& library, Pooling::Kind kind, DType input, DType output, Trips window)
      : kind_(kind), kernel_(library, Named::pool, input, output, window) {}

  /// On [images][y][x][channels].
  plan::Step bind(Frame& frame, const Pooling& pooling, std::int64_t images, std::int64_t channels,
                  Operand input, Operand output, linalg::Slice from = {},
                  linalg::Slice to = {}) const;

 private:
  Pooling::Kind kind_;
  NamedKernel kernel_;
};

/// One stage of a reduction.
class ReduceKernel {
 public:
  ReduceKernel(Library& library, const Reduction& reduction, DType input, DType output,
               Trips length)
      : reduction_(reduction), kernel_(library, Named::reduce, input, output, length) {}

  /// Into [outer][parts][inner]. `centres` and `corrections` are float32, and only read if the term
  /// has them.
  plan::Step bind(Frame& frame, const Middle& shape, std::int64_t parts, double divisor,
                  Operand input, Operand centres, Operand corrections, Operand output) const;

 private:
  Reduction reduction_;
  NamedKernel kernel_;
};

/// One stage of the mean and the variance.
class MomentsKernel {
 public:
  /// The mean as it is rounded, the true mean less that, the variance, and the count of terms.
  static constexpr std::int64_t kPlanes = 4;

  /// A later stage reads the planes of the one before.
  MomentsKernel(Library& library, DType input, bool is_later, Trips length)
      : is_later_(is_later), kernel_(library, Named::moments, input, DType::float32, length) {}

  /// Into float32 [kPlanes][outer][parts][inner]. There are no more parts than terms.
  plan::Step bind(Frame& frame, const Middle& shape, std::int64_t parts, Operand input,
                  Operand output) const;

 private:
  bool is_later_;
  NamedKernel kernel_;
};

class ResampleKernel {
 public:
  struct Table {
    Operand sources;  ///< int32 [length][taps]. A negative one stands for `fill`.
    Operand weights;  ///< float32, likewise.
    std::int64_t length;
    std::int64_t taps;
    float fill;
  };

  ResampleKernel(Library& library, DType input, DType output, Trips taps)
      : kernel_(library, Named::resample, input, output, taps) {}

  /// `to` is of the output's inner axis.
  plan::Step bind(Frame& frame, const Table& table, const Middle& shape, Operand input,
                  Operand output, linalg::Slice to = {}) const;

 private:
  NamedKernel kernel_;
};

/// A kernel's scalars, in its order.
template <class... Numbers>
std::array<double, sizeof...(Numbers)> scalars_of(Numbers... numbers) {
  return {static_cast<double>(numbers)...};
}

}  // namespace sporkle::builtin
