#include "onnx/outline.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"
#include "onnx/document.hpp"
#include "onnx/schema.pb-c.h"

namespace sporkle::model::onnx {
namespace {

class Outliner {
 public:
  explicit Outliner(const io::Snapshot& file) : file_(file) {}

  std::optional<std::string> run() && {
    if (!copy_message(sporkle_onnx__model__descriptor, file_.size())) return std::nullopt;
    return std::move(outline_);
  }

 private:
  static constexpr std::size_t kWindowBytes = 16 * kKiB;
  static constexpr std::size_t kLengthBytes =
      5;  // A varint may be padded, up to this for a length.
  static constexpr std::uint64_t kMostKey = UINT32_MAX;

  bool copy_message(const ProtobufCMessageDescriptor& message, std::uint64_t end) {
    while (position_ < end) {
      const std::optional<std::uint64_t> key = read_varint(end);
      if (!key || *key > kMostKey) return false;
      write_varint(*key);
      if (!copy_value(message, *key, end)) return false;
    }
    return true;
  }

  bool copy_value(const ProtobufCMessageDescriptor& message, std::uint64_t key, std::uint64_t end) {
    const std::uint64_t wire_type = key & 7U;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT) return copy_bytes(4, end);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_64BIT) return copy_bytes(8, end);
    const std::optional<std::uint64_t> number = read_varint(end);
    if (!number) return false;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) {
      write_varint(*number);
      return true;
    }
    if (wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || *number > end - position_)
      return false;
    return copy_delimited(
        protobuf_c_message_descriptor_get_field(&message, static_cast<unsigned>(key >> 3U)),
        *number);
  }

  // `field` is null if the schema lacks it.
  bool copy_delimited(const ProtobufCFieldDescriptor* field, std::uint64_t length) {
    if (field == raw_data_ && length > 0) {
      const Extent extent{.offset = position_, .length = length};
      write_varint(sizeof(extent));
      outline_.append(reinterpret_cast<const char*>(&extent), sizeof(extent));
      position_ += length;
      return true;
    }
    if (field == nullptr || field->type != PROTOBUF_C_TYPE_MESSAGE) {
      write_varint(length);
      return copy_bytes(length, position_ + length);
    }
    outline_.append(kLengthBytes, '\0');
    const std::size_t start = outline_.size();
    const auto* const message = static_cast<const ProtobufCMessageDescriptor*>(field->descriptor);
    // Only these two hold their own kind, so this bounds the decoder's recursion too.
    const bool nests = message == &sporkle_onnx__graph__descriptor ||
                       message == &sporkle_onnx__container_type__descriptor;
    if (nests && depth_++ > kMostNesting)
      fail("its subgraphs or types are nested more than {} deep", kMostNesting);
    if (!copy_message(*message, position_ + length)) return false;
    if (nests) --depth_;
    outline_.replace(start - kLengthBytes, kLengthBytes,
                     varint(outline_.size() - start, kLengthBytes));
    return true;
  }

  bool copy_bytes(std::uint64_t count, std::uint64_t end) {
    if (count > end - position_) return false;
    for (const std::uint64_t last = position_ + count; position_ < last;)
      outline_ += take(last - position_);
    return true;
  }

  std::optional<std::uint64_t> read_varint(std::uint64_t end) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && position_ < end; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take(1).front());
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    return std::nullopt;
  }

  static std::string varint(std::uint64_t value, std::size_t least_bytes) {
    std::string bytes;
    for (; value >= 0x80 || bytes.size() + 1 < least_bytes; value >>= 7U)
      bytes += static_cast<char>(value | 0x80U);
    return bytes + static_cast<char>(value);
  }

  void write_varint(std::uint64_t value) { outline_ += varint(value, 1); }

  // The next bytes: at least one, and at most `most`.
  std::string_view take(std::uint64_t most) {
    if (position_ >= window_start_ + window_.size()) {
      window_start_ = position_;
      window_.resize(std::min<std::uint64_t>(kWindowBytes, file_.size() - position_));
      file_.read(position_, std::as_writable_bytes(std::span(window_)));
    }
    const std::string_view bytes =
        std::string_view(window_).substr(position_ - window_start_, most);
    position_ += bytes.size();
    return bytes;
  }

  const io::Snapshot& file_;
  const ProtobufCFieldDescriptor* raw_data_ = protobuf_c_message_descriptor_get_field_by_name(
      &sporkle_onnx__tensor__descriptor, "raw_data");
  int depth_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t window_start_ = 0;
  std::string window_;
  std::string outline_;
};

}  // namespace

std::optional<std::string> outline_of(const io::Snapshot& file) {
  return Outliner(file).run();
}

}  // namespace sporkle::model::onnx
