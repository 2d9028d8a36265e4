#include "onnx/tensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <span>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "onnx/narrow_types.hpp"
#include "onnx/outline.hpp"

namespace sporkle::model::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

constexpr std::int32_t kExternal = 1;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A model that is itself a link, as in Hugging Face's cache, may have its weights beside either
// end.
fs::path resolve_beside(const fs::path& model, const fs::path& location) {
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  const fs::path file = fs::weakly_canonical(folder / location, error);
  if (error || location.is_absolute() || std::ranges::count(location, fs::path("..")) > 0 ||
      !(is_inside(file, folder) || is_inside(file, fs::canonical(model, error).parent_path())))
    fail("its data must be in the model's folder; got the location '{}'", location.string());
  return file;
}

struct RawData {
  Files::File file;
  Extent extent;
};

RawData internal_data(const SporkleOnnx__Tensor& tensor, const Files& files) {
  RawData data{files.model, {}};
  ensure(tensor.raw_data.len == sizeof(Extent), "an outline gives an extent for all raw data");
  std::memcpy(&data.extent, tensor.raw_data.data, sizeof(Extent));
  return data;
}

RawData external_data(const SporkleOnnx__Tensor& tensor, std::size_t needed, Files& files) {
  std::map<std::string, std::string> entries;
  for (const SporkleOnnx__Entry* const entry :
       std::span(tensor.external_data, tensor.n_external_data))
    entries[text_of(entry->key)] = text_of(entry->value);
  const auto number = [&](const char* key, std::size_t otherwise) {
    const auto value = entries.contains(key) ? parse_number<std::size_t>(entries[key]) : otherwise;
    if (!value) fail("its external data's {} must be a whole number; got '{}'", key, entries[key]);
    return *value;
  };
  const std::string& location = entries["location"];
  if (location.empty()) fail("its external data has no location");
  const Files::File& file = files.external(location);
  const std::size_t offset = number("offset", 0);
  const std::size_t length = number("length", needed);
  if (offset > file->size() || length > file->size() - offset) {
    fail("it needs {} bytes at the offset {} of '{}', which has only {}", length, offset, location,
         file->size());
  }
  return {file, {.offset = offset, .length = length}};
}

Constant from_raw_data(const RawData& data, const Shape& shape, DType dtype) {
  if (const std::size_t needed = byte_count(shape, dtype); data.extent.length != needed) {
    fail("as {} {} it needs {} bytes; got {}", to_string(dtype), format_shape(shape), needed,
         data.extent.length);
  }
  return {dtype, shape, [data, shape, dtype] {
            Array values(shape, dtype);
            data.file->read(data.extent.offset,
                            {static_cast<std::byte*>(values.data()), data.extent.length});
            if (dtype == DType::boolean) values = converted(values, dtype);  // True becomes 1.
            return values;
          }};
}

// A narrower type is in the low bytes of a wider field: float16 as its bits.
template <class Field>
Constant from_fields(const Field* fields, std::size_t count, const Shape& shape, DType dtype) {
  if (std::cmp_not_equal(count, element_count(shape)))
    fail("its shape {} has {} elements; got {}", format_shape(shape), element_count(shape), count);
  Array values(shape, dtype);
  const std::size_t size = size_of(dtype);
  for (std::size_t index = 0; index < count; ++index)
    std::memcpy(static_cast<std::byte*>(values.data()) + (index * size), fields + index, size);
  return Constant(std::move(values));
}

Constant from_typed_fields(const SporkleOnnx__Tensor& tensor, const Shape& shape, DType dtype) {
  if (dtype == DType::float32)
    return from_fields(tensor.float_data, tensor.n_float_data, shape, dtype);
  if (dtype == DType::float64)
    return from_fields(tensor.double_data, tensor.n_double_data, shape, dtype);
  if (dtype == DType::int64)
    return from_fields(tensor.int64_data, tensor.n_int64_data, shape, dtype);
  if (dtype == DType::boolean) {
    const Constant wide = from_fields(tensor.int32_data, tensor.n_int32_data, shape, DType::int32);
    return Constant(converted(wide.view(), dtype));
  }
  if (dtype == DType::uint32 || dtype == DType::uint64)
    return from_fields(tensor.uint64_data, tensor.n_uint64_data, shape, dtype);
  return from_fields(tensor.int32_data, tensor.n_int32_data, shape, dtype);
}

Constant from_any_encoding(const SporkleOnnx__Tensor& tensor, const Shape& shape, DType dtype,
                           Files& files) {
  if (tensor.data_location == kExternal)
    return from_raw_data(external_data(tensor, byte_count(shape, dtype), files), shape, dtype);
  if (tensor.raw_data.len > 0) return from_raw_data(internal_data(tensor, files), shape, dtype);
  return from_typed_fields(tensor, shape, dtype);
}

// Each byte has several elements, the first in its low bits.
Constant from_narrow_codes(const Constant& bytes, const Shape& shape, const NarrowType& type) {
  const auto unpack = [shape, &type](const std::vector<Constant>& sources) {
    const auto* const given = static_cast<const std::uint8_t*>(sources[0].view().data());
    const int sign = type.dtype == DType::int8 ? 1 << (type.bits - 1) : 0;
    Array values(shape, type.dtype);
    void* const elements = values.data();
    for (std::int64_t index = 0, count = values.size(); index < count; ++index) {
      const std::int64_t place = index * type.bits;
      const int code = (given[place / 8] >> (place % 8)) & ((1 << type.bits) - 1);
      if (type.dtype == DType::float32) {
        static_cast<float*>(elements)[index] = kFloat4.at(static_cast<std::size_t>(code));
      } else {
        static_cast<std::int8_t*>(elements)[index] = static_cast<std::int8_t>((code ^ sign) - sign);
      }
    }
    return values;
  };
  return Constant::derived(type.dtype, shape, type.name, {bytes}, unpack);
}

}  // namespace

const Files::File& Files::external(const std::string& location) {
  if (const auto found = externals.find(location); found != externals.end()) return found->second;
  if (!path)
    fail("its data is in '{}', which is not among the external files; load the model by its path",
         location);
  return externals[location] = std::make_shared<io::Snapshot>(
             resolve_beside(*path, location), std::numeric_limits<std::size_t>::max());
}

std::variant<Foreign, DType> element_type(std::int64_t number) {
  using enum DType;
  static const std::map<std::int64_t, std::variant<Foreign, DType>> types{
      {1, float32},
      {2, uint8},
      {3, int8},
      {4, uint16},
      {5, int16},
      {6, int32},
      {7, int64},
      {8, Foreign{"string"}},
      {9, boolean},
      {10, float16},
      {11, float64},
      {12, uint32},
      {13, uint64},
      {16, bfloat16},
      {14, Foreign{"complex64"}},
      {15, Foreign{"complex128"}},
      {17, Foreign{"float8e4m3fn"}},
      {18, Foreign{"float8e4m3fnuz"}},
      {19, Foreign{"float8e5m2"}},
      {20, Foreign{"float8e5m2fnuz"}},
      {24, Foreign{"float8e8m0"}}};
  if (const NarrowType* const narrow = find_narrow_type(number)) return narrow->dtype;
  const auto found = types.find(number);
  return found != types.end() ? found->second : Foreign{fmt::format("ONNX's type {}", number)};
}

Attribute decode_tensor(const SporkleOnnx__Tensor& tensor, Files& files) {
  const std::variant<Foreign, DType> type = element_type(tensor.data_type);
  if (const auto* const foreign = std::get_if<Foreign>(&type)) return *foreign;
  if (tensor.has_segment != 0) return Foreign{"a segment of a tensor"};
  return about(fmt::format("the tensor '{}'", text_of(tensor.name)), [&] {
    const DType dtype = std::get<DType>(type);
    const Shape shape(tensor.dims, tensor.dims + tensor.n_dims);
    const NarrowType* const narrow = find_narrow_type(tensor.data_type);
    if (narrow == nullptr) return from_any_encoding(tensor, shape, dtype, files);
    const Shape bytes{ceil_div(element_count(shape), std::int64_t{8 / narrow->bits})};
    return from_narrow_codes(from_any_encoding(tensor, bytes, DType::uint8, files), shape, *narrow);
  });
}

Attribute decode_tensor(const SporkleOnnx__SparseTensor& tensor, Files& files) {
  if (tensor.values == nullptr || tensor.indices == nullptr)
    fail("a sparse tensor lacks its values or its indices");
  const Attribute parts[] = {decode_tensor(*tensor.values, files),
                             decode_tensor(*tensor.indices, files)};
  const auto* const values = std::get_if<Constant>(&parts[0]);
  const auto* const indices = std::get_if<Constant>(&parts[1]);
  if (values == nullptr || indices == nullptr) return parts[values == nullptr ? 0 : 1];

  const std::string name = text_of(tensor.values->name);
  const Shape shape(tensor.dims, tensor.dims + tensor.n_dims);
  const std::size_t bytes = byte_count(shape, values->dtype());
  const Shape extents = indices->shape().size() == 1 ? Shape{element_count(shape)} : shape;
  if (bytes == 0 || indices->dtype() != DType::int64 ||
      indices->size() != values->size() * std::ssize(extents))
    fail("the sparse tensor '{}' must have an int64 index for each value", name);
  files.for_sparse_tensors.spend(shape, values->dtype());
  Array dense(shape, values->dtype());
  std::memset(dense.data(), 0, bytes);
  for (std::int64_t value = 0, next = 0; value < values->size(); ++value) {
    std::int64_t place = 0;
    for (const std::int64_t extent : extents) {
      const auto index = static_cast<std::int64_t>(indices->at(next++));
      if (index < 0 || index >= extent)
        fail("the sparse tensor '{}' has the index {}", name, index);
      place = (place * extent) + index;
    }
    store_word(dense, place, values->word(value));
  }
  return Constant(std::move(dense));
}

}  // namespace sporkle::model::onnx
