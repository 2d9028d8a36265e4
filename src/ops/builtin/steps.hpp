// The operators on tensors, other than convolutions, as steps of a recipe. Each has at least one
// output element, and buffers of under 2^31 elements.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "ops/builtin/library.hpp"
#include "plan/recipe.hpp"
#include "sporkle/types.hpp"

namespace sporkle::builtin {

/// A dense buffer of float32 or float16.
struct Operand {
  plan::Slot slot;
  DType dtype;
};

/// Elements of a buffer that has `size` of them.
struct Strided : Operand {
  std::int64_t size;
  std::int64_t offset;
  Strides strides;
};

using MapInput = std::variant<Strided, float>;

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
  double divisor = 1;

  /// What no elements combine to.
  [[nodiscard]] float start() const;
};

/// The steps share one frame, which their recipe must hold as its packed words.
class Steps {
 public:
  explicit Steps(Library& library) : library_(library) {}

  [[nodiscard]] const std::vector<std::uint32_t>& frame() const { return frame_; }

  /// Walks `shape` in row-major order. A chain with links writes a dense output.
  plan::Step map(const Chain& chain, const Shape& shape, std::vector<MapInput> inputs,
                 Strided output);

  /// On [images][y][x][channels].
  plan::Step pool(const Pooling& pooling, std::int64_t images, std::int64_t channels, Operand input,
                  Operand output);

  /// Into [outer][parts][inner]. `centres` and `corrections` are float32, and only read if the term
  /// has them.
  plan::Step reduce(const Reduction& reduction, const Middle& shape, std::int64_t parts,
                    Operand input, plan::Slot centres, plan::Slot corrections, Operand output);

  struct Table {
    plan::Slot sources;  ///< int32 [length][taps]. A negative one stands for `fill`.
    plan::Slot weights;  ///< float32, likewise.
    std::int64_t length;
    std::int64_t taps;
    float fill;
  };
  plan::Step resample(const Table& table, const Middle& shape, Operand input, Operand output);

 private:
  /// `trips` is how often a thread loops. Only a GPU's code is specialised to `fixed`.
  [[nodiscard]] Definition named(Named kernel, Operand input, Operand output, std::int64_t trips,
                                 decltype(Definition::fixed) fixed) const;
  plan::Step step_of(const Call& call, const std::vector<plan::Slot>& arrays);

  Library& library_;
  std::vector<std::uint32_t> frame_;
};

}  // namespace sporkle::builtin
