#include "bindings/python/arrays.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

namespace sporkle::python {
namespace {

namespace nb = nanobind;

using Twins = std::pair<DType, nb::dlpack::dtype>;

template <class... T>
constexpr auto twins_of() {
  constexpr nb::dlpack::dtype kHalf{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16,
                                    1};
  return std::array{Twins(dtype_of<T>(), nb::dtype<T>())..., Twins(DType::float16, kHalf)};
}

constexpr auto kDTypes =
    twins_of<float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
             std::uint16_t, std::uint32_t, std::uint64_t, bool>();

}  // namespace

ArrayView view_of(const Input& array) {
  const auto* const twins = std::ranges::find(kDTypes, array.dtype(), &Twins::second);
  if (twins == kDTypes.end()) throw nb::type_error("Sporkle has no such dtype");
  return {array.data(), twins->first, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Strides(array.stride_ptr(), array.stride_ptr() + array.ndim())};
}

std::optional<ArrayView> view_if_any(const Input& array) {
  return array.is_valid() ? std::optional(view_of(array)) : std::nullopt;
}

NumpyArray to_numpy(Array array) {
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const nb::dlpack::dtype dtype = std::ranges::find(kDTypes, array.dtype(), &Twins::first)->second;
  auto owned = std::make_unique<Array>(std::move(array));
  const nb::capsule owner(owned.get(),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  return {owned.release()->data(), shape.size(), shape.data(), owner, nullptr, dtype};
}

}  // namespace sporkle::python
