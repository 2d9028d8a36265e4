#include "runtime/model/overflow.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace sporkle::model {
namespace {

// It has no early exit, so that it is vectorised.
template <class Bits>
bool has_full_exponent(const ArrayView& values, Bits exponent) {
  const auto* const bytes = static_cast<const std::byte*>(values.data());
  const auto count = static_cast<std::size_t>(values.size());
  Bits found = 0;
  for (std::size_t index = 0; index < count; ++index) {
    Bits bits = 0;
    std::memcpy(&bits, bytes + (index * sizeof(Bits)), sizeof(Bits));
    found |= static_cast<Bits>((bits & exponent) == exponent);
  }
  return found != 0;
}

}  // namespace

bool has_narrow_layers(const Schedule& schedule) {
  return std::ranges::any_of(schedule.tasks, [&](const Task& task) {
    return task.layer() != nullptr &&
           schedule.storages[task.output().storage].dtype == DType::float16;
  });
}

bool may_have_overflowed(const ArrayView& output) {
  switch (output.dtype()) {
    case DType::float16:
      return has_full_exponent<std::uint16_t>(output, 0x7c00);
    case DType::bfloat16:
      return has_full_exponent<std::uint16_t>(output, 0x7f80);
    case DType::float32:
      return has_full_exponent<std::uint32_t>(output, 0x7f800000);
    case DType::float64:
      return has_full_exponent<std::uint64_t>(output, 0x7ff0000000000000);
    default:
      return false;
  }
}

}  // namespace sporkle::model
