// ONNX Runtime's GatherBlockQuantized, an embedding whose table stays codes. Only the rows that it
// picks are dequantised.
#include "core/elements.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

/// The node's table. Either its elements have a narrow type, or it has several codes in each byte.
class QuantisedTable {
 public:
  QuantisedTable(Builder& b, const Call& call)
      : b_(b),
        stated_(CodeType::named_in(call, "input_dtype")),
        type_(stated_.value_or(CodeType{.bits = call.integer("bits", 4)})),
        data_(call.input(0)),
        shape_(b.shape(data_)),
        axis_(axis_of(call.integer("gather_axis", 0), shape_.size())) {
    if (b.dtype(data_) != type_.dtype())
      fail("its data must be uint8, or of 4 bits; got {}", to_string(b.dtype(data_)));
    if (!stated_) shape_.back() = shape_.back() * per_byte();
    if (!stated_ && per_byte() > 1 && axis_ + 1 == shape_.size())
      fail("it cannot gather along the axis that is packed");
  }

  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] std::size_t axis() const { return axis_; }

  /// As float32.
  Id codes(Id rows) {
    const bool packs = stated_ && b_.is_known(data_) && axis_ + 1 < shape_.size() &&
                       shape_.back().hint() % per_byte() == 0;
    if (!packs) return unpacked(b_.gather(data_, axis_, rows), shape_.back());
    Shape bytes = hints_of(shape_);
    bytes.back() /= per_byte();
    const Id table =
        b_.constant(packed_constant(b_.known(data_), type_, DType::uint8).reshaped(bytes));
    return unpacked_rows(b_, b_.gather(table, axis_, rows), type_, shape_.back());
  }

  /// Those of the picked rows, whose scales have the shape `blocks`. They are packed as the data
  /// is.
  Id zero_points(std::optional<Id> given, Id rows, Dims blocks) {
    if (!given) return b_.scalar(stated_ ? 0 : static_cast<float>(1 << (type_.bits - 1)));
    const Dim length = blocks.back();
    if (!stated_) blocks.back() = divide_up(length, per_byte());
    return unpacked(b_.gather(with_shape(b_, *given, "zero_points", blocks), axis_, rows), length);
  }

 private:
  [[nodiscard]] std::int64_t per_byte() const { return 8 / type_.bits; }

  Id unpacked(Id x, const Dim& length) {
    return stated_ || per_byte() == 1 ? b_.cast(x, DType::float32)
                                      : unpacked_rows(b_, x, type_, length);
  }

  Builder& b_;
  std::optional<CodeType> stated_;
  CodeType type_;
  Id data_;
  Dims shape_;
  std::size_t axis_;
};

// An index that is out of range gives zeros.
Outputs lower_gather_block_quantized(Builder& b, const Call& call) {
  QuantisedTable table(b, call);
  const std::size_t axis = table.axis();
  Dims blocks = table.shape();
  const Dim length = blocks[axis];
  const std::size_t blocked = axis_of(call.integer("quantize_axis", 1), blocks.size());
  std::int64_t block = call.integer("block_size", 128);
  if (block == 0) block = guard_value(blocks[blocked]);
  if (block < 1) fail("its block_size must be positive; got {}", block);
  blocks[blocked] = divide_up(blocks[blocked], block);

  const Id indices = with_integers(b, call.input(1), "indices");
  const Id given = b.reshape(b.cast(indices, DType::int64), {product_of(b.shape(indices))});
  const Id inside =
      b.map("clip", {given, b.integers({0 - length}, {}), b.integers({length - 1}, {})});
  const Id rows = b.map("modulo", {inside, b.integers({length}, {})});
  const Id owners = axis == blocked ? b.map("divide", {rows, b.integers({block}, {})}) : rows;
  const Id scales = within_shape(b, with_reals(b, call.input(2), "scales"), "scales", blocks);
  const Id reals = scale_codes(b, table.codes(rows),
                               {.scale = b.gather(b.expand(scales, blocks), axis, owners),
                                .zero = table.zero_points(call.optional_input(3), owners, blocks),
                                .axis = static_cast<std::int64_t>(blocked),
                                .block = axis == blocked ? 1 : block});

  Dims along(blocks.size() - axis, 1);
  along.front() = b.shape(given)[0];
  const Id is_inside = b.reshape(b.map("equal", {given, inside}, DType::boolean), along);
  const Id result = b.map("choose", {is_inside, reals, b.scalar(0)}, DType::float32);
  Dims shape = table.shape();
  const Dims arrangement = b.shape(indices);
  shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), arrangement.begin(),
               arrangement.end());
  return {b.reshape(b.narrow(result, b.dtype(scales)), shape)};
}

}  // namespace

Family block_lookup_operators() {
  return {{"com.microsoft.GatherBlockQuantized", lower_gather_block_quantized,
           "bits=2|4|8 block_size gather_axis input_dtype quantize_axis", Operator::Gives::stated}};
}

}  // namespace sporkle::model
