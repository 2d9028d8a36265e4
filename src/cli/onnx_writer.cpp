#include "cli/onnx_writer.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace sporkle::cli {
namespace {

// The numbers of fields and types are ONNX's, as in onnx/schema.proto.
constexpr int kOnnxFloat = 1;
constexpr int kOnnxInt64 = 7;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string field(std::uint64_t number, std::int64_t value) {
  return varint(number << 3U) + varint(static_cast<std::uint64_t>(value));
}

std::string field(std::uint64_t number, std::string_view bytes) {
  return (varint((number << 3U) | 2U) + varint(bytes.size())).append(bytes);
}

template <class Number>
std::string initializer(const std::string& name, const Shape& shape, int type,
                        const std::vector<Number>& values) {
  std::string tensor;
  for (const std::int64_t extent : shape) tensor += field(1, extent);
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                               std::span(values).size_bytes());
  return field(5, tensor + field(2, type) + field(8, name) + field(9, bytes));
}

std::string value_info(const std::string& name, const std::string& shape) {
  return field(1, name) + field(2, field(1, field(1, kOnnxFloat) + shape));
}

}  // namespace

std::string OnnxWriter::new_name() {
  return "v" + std::to_string(names_++);
}

std::string OnnxWriter::input(const Shape& shape) {
  std::string axes;
  for (const std::int64_t extent : shape) axes += field(1, field(1, extent));
  std::string name = new_name();
  graph_ += field(11, value_info(name, field(2, axes)));
  return name;
}

// A prime count of numbers, over and over, since drawing millions would take seconds.
std::string OnnxWriter::weights(const Shape& shape, double deviation, double mean) {
  constexpr std::size_t kDistinct = 10007;
  std::vector<float> values(static_cast<std::size_t>(
      std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies())));
  std::normal_distribution normal(static_cast<float>(mean), static_cast<float>(deviation));
  std::generate_n(values.begin(), std::min(kDistinct, values.size()),
                  [&] { return normal(random_); });
  for (std::size_t done = kDistinct; done < values.size(); done += kDistinct)
    std::copy_n(values.data(), std::min(kDistinct, values.size() - done), values.data() + done);
  std::string name = new_name();
  graph_ += initializer(name, shape, kOnnxFloat, values);
  return name;
}

std::string OnnxWriter::integers(const Integers& values) {
  std::string name = new_name();
  graph_ += initializer(name, {std::ssize(values)}, kOnnxInt64, values);
  return name;
}

std::string OnnxWriter::node(const std::string& type, const std::vector<std::string>& inputs,
                             const Attributes& attributes) {
  constexpr int kOneInteger = 2;
  constexpr int kIntegers = 7;
  std::string name = new_name();
  std::string bytes;
  for (const std::string& each : inputs) bytes += field(1, each);
  bytes += field(2, name) + field(3, name) + field(4, type);
  for (const auto& [key, value] : attributes) {
    std::string attribute = field(1, key);
    if (const auto* const list = std::get_if<Integers>(&value)) {
      for (const std::int64_t each : *list) attribute += field(8, each);
      attribute += field(20, kIntegers);
    } else {
      attribute += field(3, std::get<std::int64_t>(value)) + field(20, kOneInteger);
    }
    bytes += field(5, attribute);
  }
  graph_ += field(1, bytes);
  return name;
}

ModelSource OnnxWriter::finish(const std::string& output) const {
  constexpr int kOperatorSet = 20;
  return {field(7, graph_ + field(12, value_info(output, ""))) + field(8, field(2, kOperatorSet))};
}

}  // namespace sporkle::cli
