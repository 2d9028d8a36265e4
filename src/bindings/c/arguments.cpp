#include "bindings/c/arguments.hpp"

#include <fmt/ranges.h>

#include <cstddef>

namespace sporkle::c {
namespace {

static_assert(static_cast<int>(DType::float16) == SPORKLE_FLOAT16 &&
              static_cast<int>(DType::uint8) == SPORKLE_UINT8 &&
              static_cast<int>(DType::bfloat16) == SPORKLE_BFLOAT16);

// When fields are added, an older program's smaller size is to be accepted, and the rest defaulted.
template <class Options>
void check_size(const Options& options, std::string_view defaults) {
  if (options.size != sizeof(Options)) {
    throw InputError(fmt::format(
        "options must begin as {}, from this release or an earlier one; got the size {}", defaults,
        options.size));
  }
}

template <class COptions, class Options>
void read_names(const COptions& given, Options& options) {
  if (given.activation != nullptr) options.activation = parse_activation(given.activation);
  if (given.precision != nullptr) options.precision = parse_precision(given.precision);
  if (given.algorithm != nullptr) options.algorithm = given.algorithm;
}

}  // namespace

Shape shape_of(const sporkle_array* array, std::string_view name) {
  constexpr std::int32_t kMostAxes = 32;
  const std::int32_t rank = required(array, name).rank;
  if (rank < 0 || rank > kMostAxes)
    throw InputError(
        fmt::format("the {}'s rank must be from 0 to {}; got {}", name, kMostAxes, rank));
  if (rank == 0) return {};
  if (array->shape == nullptr)
    throw InputError(fmt::format("the {}'s shape must not be null", name));
  return {array->shape, array->shape + rank};
}

DType dtype_of(const sporkle_array* array, std::string_view name) {
  const std::int32_t dtype = required(array, name).dtype;
  if (dtype < 0 || dtype > SPORKLE_BFLOAT16) {
    throw InputError(
        fmt::format("the {}'s dtype must be SPORKLE_FLOAT32 or the like; got {}", name, dtype));
  }
  return static_cast<DType>(dtype);
}

ArrayView view_of(const sporkle_array* array, std::string_view name) {
  const Shape shape = shape_of(array, name);
  const DType dtype = dtype_of(array, name);
  if (array->strides == nullptr) return {array->data, dtype, shape};
  return {array->data, dtype, shape, Strides(array->strides, array->strides + array->rank)};
}

std::optional<ArrayView> view_if_any(const sporkle_array* array, std::string_view name) {
  return array != nullptr ? std::optional(view_of(array, name)) : std::nullopt;
}

Destination destination_of(const sporkle_array* output, const Shape& shape, DType dtype) {
  const ArrayView view = view_of(output, "output");
  if (view.shape() != shape || view.dtype() != dtype || !view.is_dense()) {
    throw InputError(
        fmt::format("the output must be dense {} of shape [{}]; got {}{} of shape [{}]",
                    to_string(dtype), fmt::join(shape, ", "), view.is_dense() ? "" : "strided ",
                    to_string(view.dtype()), fmt::join(view.shape(), ", ")));
  }
  return {const_cast<void*>(view.data()), static_cast<std::size_t>(view.size()) * size_of(dtype)};
}

Conv2dOptions options_of(const sporkle_conv2d_options* given) {
  if (given == nullptr) return {};
  check_size(*given, "SPORKLE_CONV2D_DEFAULTS");
  const auto& [top, left, bottom, right] = given->padding;
  Conv2dOptions options{
      .stride = {given->stride[0], given->stride[1]},
      .padding = given->same_padding != 0 ? Padding::same() : Padding(top, left, bottom, right),
      .dilation = {given->dilation[0], given->dilation[1]},
      .groups = given->groups};
  if (given->layout != nullptr) options.layout = parse_layout(given->layout);
  read_names(*given, options);
  return options;
}

GemmOptions options_of(const sporkle_gemm_options* given) {
  if (given == nullptr) return {};
  check_size(*given, "SPORKLE_GEMM_DEFAULTS");
  GemmOptions options{.transpose_a = given->transpose_a != 0,
                      .transpose_b = given->transpose_b != 0};
  read_names(*given, options);
  return options;
}

ModelOptions options_of(const sporkle_model_options* given) {
  if (given == nullptr) return {};
  if (given->size != offsetof(sporkle_model_options, tile))
    check_size(*given, "SPORKLE_MODEL_DEFAULTS");
  ModelOptions options;
  if (given->dtype != nullptr) options.dtype = parse_dtype(given->dtype);
  if (given->precision != nullptr) options.precision = parse_precision(given->precision);
  return options;
}

TileOptions tiles_of(const sporkle_model_options* given) {
  static_assert(SPORKLE_TILE_AUTO == TileOptions::kAuto);
  if (given == nullptr || given->size < sizeof(*given)) return {};
  return {.side = given->tile};
}

}  // namespace sporkle::c
