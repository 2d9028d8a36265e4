// A typed chain as operations on 32-bit words, which every device has. A bool or a float of up to
// 32 bits is one float32. An integer, or a float64, is the low and the high word of its 64 bits,
// and a word that no result depends on is dropped. So each function is written once, whatever
// dtypes there are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/builtin/chain.hpp"

namespace sporkle::builtin {

/// The dtype that a link gives for terms of these. Empty if it has no form for float64 and needs
/// one.
std::optional<DType> link_dtype(std::string_view function, std::span<const DType> terms);

/// How the elements of an array reach words.
struct Storage {
  /// float32 and int32 as they are. float16, bfloat16 and bool become a float32, and uint8 and
  /// uint16 an int32.
  DType unit;
  std::int64_t units = 1;  ///< In an element: two for 64 bits, of which the low one is first.

  static Storage of(DType dtype);
  /// For moving elements without looking at them.
  static Storage of_bits(DType dtype);

  [[nodiscard]] bool holds_reals() const;
  /// Throws InputError if so many elements have more units than a kernel can count.
  void require_countable(std::int64_t elements) const;
};

struct WordChain {
  struct Value {
    enum class Kind : std::uint8_t { input, constant, call };

    Kind kind;
    bool is_real;
    std::size_t input = 0;  ///< Among the form's.
    /// Which word of the input it is; or the constant, which for a real is zero.
    std::int32_t word = 0;
    std::string_view function{};  ///< One that host_links() lists.
    std::vector<std::size_t> arguments{};

    bool operator==(const Value&) const = default;
  };
  struct Input {
    MapForm::Input::Kind kind;
    Storage storage;
  };

  explicit WordChain(const MapForm& form);

  /// Whether a GPU's own quotients and exponentials will do. They do inside activations whose
  /// result is rounded to float16, with only continuous functions beside them.
  [[nodiscard]] bool may_be_rough() const;

  std::vector<Input> inputs;
  Storage output;
  std::vector<Value> values;         ///< Each comes after its arguments, and is needed.
  std::vector<std::size_t> results;  ///< One for each unit of the output.
};

}  // namespace sporkle::builtin
