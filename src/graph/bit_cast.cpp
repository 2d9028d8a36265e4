// The part of Builder that reads one dtype's bits as another's.
#include <numeric>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/builder.hpp"

namespace sporkle::model {
namespace {

Constant reinterpreted(const Constant& values, DType dtype) {
  return Constant::derived(
      dtype, values.shape(), "bits", {values}, [dtype](const std::vector<Constant>& sources) {
        return Array(ArrayView(sources[0].view().data(), dtype, sources[0].shape()));
      });
}

// A device holds a short real as a float32, from whose bits its own are worked out.
Id bits_of_short_real(Builder& b, Id x) {
  const Id wide = b.cast(x, DType::float32);
  const Id bits = b.bit_cast(wide, DType::uint32);
  const auto with = [&](std::string_view function, Id id, std::int64_t number) {
    return b.map(function, {id, b.integer(number, DType::uint32)});
  };
  const Id upper = with("shift_right", bits, 16);
  if (b.dtype(x) == DType::bfloat16) return upper;
  constexpr std::int64_t kBiasDifference = (127 - 15) << 10;
  const Id size = b.map("abs", {wide});
  const Id shortened = with("shift_right", with("bit_and", bits, INT32_MAX), 13);
  const auto below = [&](float limit, Id then, Id otherwise) {
    const Id is_below = b.map("less", {size, b.scalar(limit)}, DType::boolean);
    return b.map("choose", {is_below, then, otherwise}, DType::uint32);
  };
  const Id subnormal = b.map("multiply", {size, b.scalar(0x1p24F)}, DType::uint32);
  const Id normal = with("subtract", shortened, kBiasDifference);
  const Id magnitude =
      below(0x1p-14F, subnormal, below(0x1p16F, normal, with("bit_and", shortened, 0x7fff)));
  return b.map("bit_or", {magnitude, with("bit_and", upper, 0x8000)});
}

}  // namespace

Id Builder::bit_cast(Id x, DType to) {
  const DType from = dtype(x);
  if (size_of(from) != size_of(to))
    fail("the bits of {} cannot be read as {}, whose width differs", to_string(from),
         to_string(to));
  if (from == to || (!is_float(from) && !is_float(to))) return cast(x, to);
  if (const std::optional<Constant>& values = graph_.values[x].constant)
    return constant(reinterpreted(*values, to));
  if (size_of(to) == 8) return emit(Map{{{{"bit_cast", {{false, 0}}, to}}}}, {x}, shape(x), to);
  if (size_of(to) == 4) {
    return launch({.kernel = "copy_words", .scalars = {product_of(shape(x))}}, {x},
                  {{shape(x), to}})
        .front();
  }
  const Id bits = cast(is_float(from) ? bits_of_short_real(*this, x) : x, DType::uint16);
  if (!is_float(to)) return cast(bits, to);
  std::vector<std::uint16_t> all(std::size_t{1} << 16);
  std::iota(all.begin(), all.end(), 0);
  return gather(constant(reinterpreted(Constant::of(all), to)), 0, cast(bits, DType::int32));
}

}  // namespace sporkle::model
