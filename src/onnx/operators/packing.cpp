// Pack and Unpack. A group of digits makes one number, and the numbers' bits follow one another
// along an axis, from the lowest up.
#include <algorithm>
#include <bit>

#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

struct DigitGroups {
  explicit DigitGroups(const Call& call) {
    constexpr std::int64_t kByteValues = 256;
    const bool has_bits = call.attribute<Shape>("bits").has_value();
    if (has_bits == (call.attribute<Shape>("radix") || call.attribute<Shape>("group_size")))
      fail("it takes either bits, or radix and group_size");
    radix = has_bits
                ? std::int64_t{1} << std::min<std::int64_t>(positive_attribute(call, "bits"), 32)
                : call.integer("radix");
    digits = has_bits ? 1 : positive_attribute(call, "group_size");
    if (radix < 2 || radix > kByteValues) fail("its radix must be from 2 to 256; got {}", radix);
    std::int64_t numbers = 1;
    for (std::int64_t digit = 0; digit < digits; ++digit) {
      if (numbers > INT64_MAX / radix)
        fail("{} digits of the radix {} pass 63 bits", digits, radix);
      numbers *= radix;
    }
    bits = 64 - std::countl_zero(static_cast<std::uint64_t>(numbers - 1));
  }

  /// How many units of that dtype hold so many digits.
  [[nodiscard]] Dim units_for(const Dim& count, DType unit) const {
    const Dim total = divide_up(count, digits) * bits;
    if (unit != DType::uint8 && unit != DType::uint32)
      fail("packed digits are uint8 or uint32; got {}", to_string(unit));
    if (!guard_within(total, 0, INT32_MAX - 64))
      fail("{} digits in a row are too many", count.hint());
    return divide_up(total, 8 * static_cast<std::int64_t>(size_of(unit)));
  }

  std::int64_t radix;
  std::int64_t digits;
  std::int64_t bits;
};

// `convert` gets a matrix whose rows run along the node's axis, and gives another.
Id along_packed_axis(Builder& b, const Call& call, const std::function<Id(Id)>& convert) {
  const Id x = call.input(0);
  Axes order = axes_from(0, b.rank(x));
  const std::size_t axis = axis_of(call.integer("axis", -1), order.size());
  std::swap(order[axis], order.back());
  const Id turned = b.transpose(x, order);
  Dims shape = b.shape(turned);
  const Id rows =
      convert(b.reshape(turned, {product_of({shape.begin(), shape.end() - 1}), shape.back()}));
  shape.back() = b.shape(rows).back();
  return b.transpose(b.reshape(rows, shape), order);
}

Outputs lower_pack(Builder& b, const Call& call) {
  const DigitGroups groups(call);
  const DType unit = named_dtype(call, "output_type", DType::uint8);
  return {along_packed_axis(b, call, [&](Id x) {
    const Dims shape = b.shape(with_integers(b, x, "X"));
    const Dim units = groups.units_for(shape[1], unit);
    const Outputs packed = b.launch(
        {.kernel = "pack_digits",
         .scalars = {shape[1], units, shape[0], Dim(8 * static_cast<std::int64_t>(size_of(unit))),
                     Dim(groups.radix), Dim(groups.digits), Dim(groups.bits)}},
        {checked_below(b, x, groups.radix)}, {{{shape[0], units}, DType::int32}});
    return b.cast(packed[0], unit);
  })};
}

Outputs lower_unpack(Builder& b, const Call& call) {
  const DigitGroups groups(call);
  const Dim count = size_in(b, call.input(1), "count");
  require_list("count", {count}, 1, 0);
  return {along_packed_axis(b, call, [&](Id x) {
    const Dims shape = b.shape(x);
    const Dim units = groups.units_for(count, b.dtype(x));
    if (!guard_equal(shape[1], units))
      fail("{} digits take {} units of its axis; got {}", count.hint(), units.hint(),
           shape[1].hint());
    const Dim bytes = units * static_cast<std::int64_t>(size_of(b.dtype(x)));
    require_within_limits({shape[0], bytes});
    const Id words = b.dtype(x) == DType::uint8 ? words_of_bytes(b, x) : x;
    const Id digits =
        b.launch({.kernel = "unpack_digits",
                  .scalars = {product_of(b.shape(words)), count, bytes, shape[0], Dim(groups.radix),
                              Dim(groups.digits), Dim(groups.bits)}},
                 {words}, {{{shape[0], count}, DType::int32}})
            .front();
    const bool may_be_invalid = !std::has_single_bit(static_cast<std::uint64_t>(groups.radix));
    return b.cast(may_be_invalid ? checked_below(b, digits, groups.radix) : digits, DType::uint8);
  })};
}

}  // namespace

Family packing_operators() {
  using enum Operator::Gives;
  return {{"Pack", lower_pack, "axis bits group_size output_type=2|12 radix", stated},
          {"Unpack", lower_unpack, "axis bits group_size radix", stated}};
}

}  // namespace sporkle::model
