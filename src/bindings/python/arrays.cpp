#include "bindings/python/arrays.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>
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

// Never released, since they may be needed while the interpreter ends.
nb::handle numpy_empty;
std::array<nb::handle, kDTypes.size()> numpy_dtypes;

nb::object copy_to_numpy(const Array& array) {
  const nb::object shape = nb::steal(PyTuple_New(std::ssize(array.shape())));
  if (!shape.is_valid()) throw nb::python_error();
  for (Py_ssize_t axis = 0; const std::int64_t extent : array.shape())
    PyTuple_SetItem(shape.ptr(), axis++, nb::int_(extent).release().ptr());
  nb::object copy = numpy_empty(shape, numpy_dtypes.at(static_cast<std::size_t>(array.dtype())));
  Py_buffer buffer;
  if (PyObject_GetBuffer(copy.ptr(), &buffer, PyBUF_WRITABLE) != 0) throw nb::python_error();
  if (buffer.len > 0) std::memcpy(buffer.buf, array.data(), static_cast<std::size_t>(buffer.len));
  PyBuffer_Release(&buffer);
  return copy;
}

}  // namespace

void import_numpy() {
  const nb::module_ numpy = nb::module_::import_("numpy");
  numpy_empty = nb::object(numpy.attr("empty")).release();
  for (const auto& [dtype, twin] : kDTypes) {
    numpy_dtypes.at(static_cast<std::size_t>(dtype)) =
        numpy.attr("dtype")(std::string(to_string(dtype)).c_str()).release();
  }
}

ArrayView view_of(const Input& array) {
  const auto* const twins = std::ranges::find(kDTypes, array.dtype(), &Twins::second);
  if (twins == kDTypes.end()) throw nb::type_error("Sporkle has no such dtype");
  return {array.data(), twins->first, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Strides(array.stride_ptr(), array.stride_ptr() + array.ndim())};
}

std::optional<ArrayView> view_if_any(const Input& array) {
  return array.is_valid() ? std::optional(view_of(array)) : std::nullopt;
}

nb::object to_numpy(Array array) {
  if (array.dtype() == DType::bfloat16) array = Array(array, DType::float32);  // NumPy lacks it.
  constexpr std::int64_t kQuickerToCopy = 1024;                                // Elements.
  if (array.size() <= kQuickerToCopy) return copy_to_numpy(array);
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const nb::dlpack::dtype dtype = std::ranges::find(kDTypes, array.dtype(), &Twins::first)->second;
  auto owned = std::make_unique<Array>(std::move(array));
  const nb::capsule owner(owned.get(),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  return nb::cast(nb::ndarray<nb::numpy>(owned.release()->data(), shape.size(), shape.data(), owner,
                                         nullptr, dtype));
}

}  // namespace sporkle::python
