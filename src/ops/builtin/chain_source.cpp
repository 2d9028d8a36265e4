// The scalars are the extents; then for each input and the output, either its value, or its first
// element and its strides.
#include "ops/builtin/chain_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <utility>

namespace sporkle::builtin {
namespace {

using Texts = std::vector<std::string>;

class ChainWriter {
 public:
  ChainWriter(const WordChain& chain, std::size_t rank) : chain_(chain), rank_(rank) {}

  Definition write() && {
    Texts ranges;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      specification_ += fmt::format("integer :: i{}\n", axis);
      ranges.push_back(
          fmt::format("i{} = 0:{} - 1", axis, scalar("integer", fmt::format("extent_{}", axis))));
    }
    for (const WordChain::Input& input : chain_.inputs)
      inputs_.push_back(words_of(input, fmt::format("x{}", inputs_.size())));
    std::string body = fmt::format("do concurrent ({})\n", fmt::join(ranges, ", "));
    for (std::size_t index = 0; const WordChain::Value& value : chain_.values) {
      specification_ += fmt::format("{} :: v{}\n", value.is_real ? "real" : "integer", index);
      body += fmt::format("v{} = {}\n", index++, text_of(value));
    }
    for (std::size_t unit = 0; const std::string& element : elements("y", chain_.output))
      body += fmt::format("{} = v{}{}\n", element, chain_.results[unit++],
                          chain_.output.unit == DType::boolean ? " /= 0" : "");
    arrays_.insert(arrays_.end(), scalars_.begin(), scalars_.end());
    definition_.source = elementwise_source("chain", arrays_, specification_, body + "end do\n");
    definition_.is_rough = chain_.may_be_rough();
    return std::move(definition_);
  }

 private:
  std::string scalar(std::string_view type, const std::string& name) {
    specification_ += fmt::format("{}, value :: {}\n", type, name);
    return scalars_.emplace_back(name);
  }

  // Of the iteration (i0, i1, ...).
  std::string place(const std::string& name) {
    std::string sum = scalar("integer", name + "_first");
    for (std::size_t axis = 0; axis < rank_; ++axis)
      sum += fmt::format(" + i{}*{}", axis, scalar("integer", fmt::format("{}_{}", name, axis)));
    return sum;
  }

  // Declares an array, and returns each unit of the iteration's element.
  Texts elements(const std::string& name, const Storage& storage) {
    const std::string_view type = storage.holds_reals() ? "real" : "integer";
    specification_ +=
        fmt::format("{} :: {}(0:last)\n", storage.unit == DType::boolean ? "logical" : type, name);
    arrays_.push_back(name);
    definition_.store_as(name, storage.unit);
    const std::string at = place(name);
    if (storage.units == 1) return {fmt::format("{}({})", name, at)};
    return {fmt::format("{}(2*({}))", name, at), fmt::format("{}(2*({}) + 1)", name, at)};
  }

  Texts words_of(const WordChain::Input& input, const std::string& name) {
    if (input.kind == MapForm::Input::Kind::scalar) {
      if (input.storage.holds_reals()) return {scalar("real", name)};
      return {scalar("integer", name + "_low"), scalar("integer", name + "_high")};
    }
    Texts units = elements(name, input.storage);
    if (input.storage.unit == DType::boolean) return {fmt::format("merge(1.0, 0.0, {})", units[0])};
    return units;
  }

  [[nodiscard]] std::string text_of(const WordChain::Value& value) const {
    using enum WordChain::Value::Kind;
    if (value.kind == input) return inputs_[value.input].at(static_cast<std::size_t>(value.word));
    // Fortran has no literal for the least integer.
    if (value.kind == constant)
      return value.word == INT32_MIN ? "ibset(0, 31)" : std::to_string(value.word);
    return fmt::format("{}(v{})", value.function, fmt::join(value.arguments, ", v"));
  }

  const WordChain& chain_;
  std::size_t rank_;
  Definition definition_;
  Texts arrays_;
  Texts scalars_;
  std::string specification_;
  std::vector<Texts> inputs_;  // The words of each.
};

}  // namespace

Definition chain_definition(const WordChain& chain, std::size_t rank) {
  return ChainWriter(chain, rank).write();
}

void list_chain_scalars(const WordChain& chain, const Walk& walk, std::span<const MapInput> inputs,
                        std::vector<double>& scalars) {
  scalars.clear();
  const auto add_axes = [&](const Walk::Axes& values) {
    for (const std::int64_t value : std::span(values).first(walk.rank))
      scalars.push_back(static_cast<double>(value));
  };
  const Walk::Path* path = walk.all_paths.data();
  const auto add_path = [&] {
    scalars.push_back(static_cast<double>(path->first));
    add_axes(path++->strides);
  };
  add_axes(walk.shape);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (chain.inputs[index].kind != MapForm::Input::Kind::scalar) {
      add_path();
    } else if (chain.inputs[index].storage.holds_reals()) {
      scalars.push_back(std::get<float>(inputs[index]));
    } else {
      for (const std::int32_t word : {0, 1}) scalars.push_back(word_of(inputs[index], word));
    }
  }
  add_path();
}

}  // namespace sporkle::builtin
