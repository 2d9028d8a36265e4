// From the C API's arguments to the C++ API's. Each throws InputError for what C cannot rule out.
#pragma once

#include <fmt/format.h>

#include <cstring>
#include <optional>
#include <string_view>

#include "sporkle/sporkle.h"
#include "sporkle/sporkle.hpp"

namespace sporkle::c {

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw InputError(fmt::format("the {} must not be null", name));
  return *pointer;
}

Shape shape_of(const sporkle_array* array, std::string_view name);
DType dtype_of(const sporkle_array* array, std::string_view name);
ArrayView view_of(const sporkle_array* array, std::string_view name);
std::optional<ArrayView> view_if_any(const sporkle_array* array, std::string_view name);

struct Destination {
  void* data;
  std::size_t bytes;

  void fill_from(const void* source) const {
    if (bytes > 0) std::memcpy(data, source, bytes);
  }
};

/// For a result of this shape and dtype.
Destination destination_of(const sporkle_array* output, const Shape& shape, DType dtype);

Conv2dOptions options_of(const sporkle_conv2d_options* given);
GemmOptions options_of(const sporkle_gemm_options* given);
ModelOptions options_of(const sporkle_model_options* given);
TileOptions tiles_of(const sporkle_model_options* given);

}  // namespace sporkle::c
