// Elementwise functions, applied one after another in a single pass over memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sporkle/types.hpp"

namespace sporkle::builtin {

constexpr std::size_t kMaxRank = 8;

/// A chain's result is its last link's. With no links, it is its one input.
///
/// Its values take their dtypes from its inputs. All floats but float64 are computed as float32,
/// and a bool is 1 or 0. A link whose terms differ in dtype converts them to the widest float if
/// one is a float, or else to the widest. Integers wrap at their own width, and dividing one by
/// zero gives zero.
struct Chain {
  /// What one launch can bind, beside its frame and its output.
  static constexpr std::size_t kMostArrays = 6;
  static constexpr std::size_t kMostLinks = 24;

  struct Term {
    bool is_link;  ///< The result of an earlier link; or else an input.
    std::size_t index;

    bool operator==(const Term&) const = default;
  };
  struct Link {
    /// One of functions.f90's, an intrinsic, "cast", "bit_cast" between dtypes of 64 bits, or one
    /// of lowering.cpp's on bits. Those that lowering.cpp has no integer form of convert their
    /// terms to float32.
    std::string_view function;
    std::vector<Term> terms;
    DType dtype = DType::float32;  ///< What a cast gives. It rounds to no less than float32.
  };

  std::vector<Link> links;
};

/// A chain with the dtypes of its operands: all that is known of a map before its sizes.
struct MapForm {
  struct Input {
    enum class Kind : std::uint8_t { array, scalar };

    Kind kind;
    DType dtype;
  };

  Chain chain;
  std::vector<Input> inputs;
  DType output;  ///< The result is cast to it, as ONNX's Cast does.
};

}  // namespace sporkle::builtin
