#include "core/elements.hpp"

#include <algorithm>
#include <cstring>

namespace sporkle {
namespace {

using CopyRun = void (*)(const std::byte* source, std::int64_t stride, std::int64_t count,
                         std::byte* destination);

// memcpy, because neither side need be aligned.
template <class From, class To>
void copy_run(const std::byte* source, std::int64_t stride, std::int64_t count,
              std::byte* destination) {
  for (std::int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, source + (i * stride * std::int64_t{sizeof(From)}), sizeof(From));
    const auto converted = static_cast<To>(value);
    std::memcpy(destination + (i * std::int64_t{sizeof(To)}), &converted, sizeof(To));
  }
}

CopyRun select_copy(DType from, DType to) {
  return visit_dtype(from, [&]<class From>(From) -> CopyRun {
    if (to == from) return copy_run<From, From>;
    if (to == DType::float32) return copy_run<From, float>;
    if (to == DType::float16) return copy_run<From, Half>;
    if (to == DType::float64) return copy_run<From, double>;
    fail("values convert only to floating-point dtypes; got {} to {}", to_string(from),
         to_string(to));
  });
}

}  // namespace

void copy_elements(const ArrayView& source, std::int64_t first, std::int64_t count,
                   void* destination, DType dtype) {
  const CopyRun copy = select_copy(source.dtype(), dtype);
  if (count == 0) return;
  const auto* const origin = static_cast<const std::byte*>(source.data());
  auto* next = static_cast<std::byte*>(destination);
  const auto source_size = static_cast<std::int64_t>(size_of(source.dtype()));

  if (source.is_dense()) {
    const std::byte* const start = origin + (first * source_size);
    if (dtype == source.dtype()) {
      std::memcpy(next, start, static_cast<std::size_t>(count * source_size));
    } else {
      copy(start, 1, count, next);
    }
    return;
  }

  const Shape& shape = source.shape();
  const Strides& strides = source.strides();
  for (const std::int64_t end = first + count; first < end;) {
    std::int64_t offset = 0;
    std::int64_t rest = first;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      offset += rest % shape[axis] * strides[axis];
    }
    const std::int64_t run = std::min(end - first, shape.back() - (first % shape.back()));
    copy(origin + (offset * source_size), strides.back(), run, next);
    next += static_cast<std::size_t>(run) * size_of(dtype);
    first += run;
  }
}

}  // namespace sporkle
