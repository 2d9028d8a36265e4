#include "io/suite.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/math.hpp"
#include "io/json.hpp"

namespace sporkle::io {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse(std::string_view key, std::string_view rule, const Json& value) {
  fail("\"{}\" must be {}; got {:.60}", key, rule, value.dump());
}

// Tools that have only one kind of number write 3 as 3.0.
bool is_whole(const Json& value) {
  return value.is_number() && std::abs(value.get<double>()) < 0x1p53 &&
         std::trunc(value.get<double>()) == value.get<double>();
}

// A lone number counts as a list of one.
Shape integers(std::string_view key, const Json& value, const std::set<std::size_t>& lengths,
               std::string_view rule) {
  const Json list = value.is_array() ? value : Json::array({value});
  if (!lengths.contains(list.size()) || !std::ranges::all_of(list, is_whole)) {
    refuse(key, rule, value);
  }
  return list.get<Shape>();
}

Size2d size_of(std::string_view key, const Json& value) {
  const Shape sizes = integers(key, value, {1, 2}, "a whole number, or [height, width]");
  return {sizes.front(), sizes.back()};
}

Padding padding_of(const Json& value) {
  if (value == "same") return Padding::same();
  const Shape pad =
      integers("pad", value, {1, 2, 4},
               R"(a whole number, [height, width], [top, left, bottom, right] or "same")");
  return pad.size() == 4 ? Padding(pad[0], pad[1], pad[2], pad[3])
                         : Padding(pad.front(), pad.back());
}

std::string text_of(std::string_view key, const Json& value) {
  if (!value.is_string()) refuse(key, "a string", value);
  return value.get<std::string>();
}

void set_field(BenchLayer& layer, const std::string& key, const Json& value) {
  if (key == "name") {
    layer.name = text_of(key, value);
  } else if (key == "input") {
    layer.input = integers(key, value, {4}, "[N, C, H, W] in whole numbers");
  } else if (key == "weights") {
    layer.weights = integers(key, value, {4}, "[K, C/groups, R, S] in whole numbers");
  } else if (key == "stride") {
    layer.options.stride = size_of(key, value);
  } else if (key == "dilation") {
    layer.options.dilation = size_of(key, value);
  } else if (key == "pad") {
    layer.options.padding = padding_of(value);
  } else if (key == "groups") {
    layer.options.groups = integers(key, value, {1}, "a whole number").front();
  } else if (key == "count") {
    layer.count = integers(key, value, {1}, "a whole number").front();
    if (layer.count < 1) refuse(key, "1 or more", value);
  } else if (key == "activation") {
    layer.options.activation = parse_activation(text_of(key, value));
  } else if (key == "bias") {
    if (!value.is_boolean()) refuse(key, "true or false", value);
    layer.bias = value.get<bool>();
  } else {
    fail(
        "a key must be one of name, input, weights, stride, pad, dilation, groups, bias, "
        "activation, count; got \"{:.60}\"",
        key);
  }
}

}  // namespace

std::vector<BenchLayer> read_suite(const std::filesystem::path& path,
                                   const std::function<void(const BenchLayer&)>& validate) {
  return about(path, [&] {
    InputFile file(path);
    const Json list = read_json(file, 16 * kMiB);
    if (!list.is_array() || list.empty()) {
      fail("a suite must be a JSON list of one or more layers; got {:.60}", list.dump());
    }
    std::vector<BenchLayer> layers;
    for (const Json& entry : list) {
      const std::string place = fmt::format("layer {}", layers.size() + 1);
      BenchLayer& layer = layers.emplace_back(BenchLayer{.name = place});
      try {
        if (!entry.contains("input") || !entry.contains("weights")) {
          fail(R"(a layer must be an object with "input" and "weights"; got {:.60})", entry.dump());
        }
        for (const auto& field : entry.items()) set_field(layer, field.key(), field.value());
        validate(layer);
      } catch (const InputError& error) {
        const bool named = entry.contains("name");
        fail("{}{}: {}", place, named ? fmt::format(" ({:.60})", entry["name"].dump()) : "",
             error.what());
      }
    }
    return layers;
  });
}

}  // namespace sporkle::io
