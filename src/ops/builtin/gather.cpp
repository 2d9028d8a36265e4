#include "ops/builtin/gather.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"

namespace sporkle::builtin {

GatherKernel::GatherKernel(Library& library, std::string node, DType data, DType indices)
    : node_(std::make_shared<std::string>(std::move(node))),
      data_(Storage::of_bits(data)),
      indices_(Storage::of_bits(indices)),
      kernel_(library, Named::gather, data_.unit, data_.unit, Trips::fixed) {
  ensure(indices == DType::int32 || indices == DType::int64, "indices are int32 or int64");
}

plan::Step GatherKernel::bind(Frame& frame, const Middle& shape, std::int64_t index_count,
                              Operand data, Operand indices, Operand output) const {
  if (shape.length == 0) fail("every index is out of range, since the axis is empty");
  data_.require_countable(shape.outer * std::max(shape.length, index_count) * shape.inner);
  indices_.require_countable(index_count);
  return kernel_.get(frame, {{"index_words", indices_.units}}, {})
      .bind(frame,
            scalars_of(shape.inner * data_.units, shape.length, index_count, shape.outer,
                       indices_.units, frame.add_indexing(node_, shape.length)),
            std::array{data, indices, Operand{plan::kPacked}, output});
}

}  // namespace sporkle::builtin
