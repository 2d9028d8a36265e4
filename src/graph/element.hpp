// One element of any dtype as a 64-bit word, so that constants and sizes share their arithmetic.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/dim.hpp"
#include "sporkle/array.hpp"

namespace sporkle::model {

/// An integer is itself, wrapped to 64 bits. A truth is 1 or 0, and a real has a double's bits.
using Word = std::int64_t;

inline Word word_of(double real) {
  return std::bit_cast<Word>(real);
}
double real_of(Word word, DType dtype);

Word load_word(const void* elements, DType dtype, std::int64_t index);
void store_word(Array& array, std::int64_t index, Word word);

/// These convert as ONNX's Cast does: integers wrap.
Word cast_word(Word word, DType from, DType to);
Array converted(const ArrayView& values, DType dtype);

/// This conversion throws InputError for a value that an integer dtype cannot hold. The message
/// begins with `what`.
Array converted_exactly(const ArrayView& values, DType dtype, std::string_view what);

/// A word that may depend on sizes.
struct Element {
  Dim word;
  DType dtype;
};

Dim cast_element(const Element& element, DType to);

/// A function that shapes are computed with. It is exact for integers.
struct HostFunction;
/// Takes a name as in builtin::Chain. Null if there is no such function.
const HostFunction* find_host_function(std::string_view name);
Dim apply_function(const HostFunction& function, const std::vector<Element>& arguments,
                   DType result);

}  // namespace sporkle::model
