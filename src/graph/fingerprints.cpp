#include "graph/fingerprints.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "core/error.hpp"
#include "core/interrupt.hpp"
#include "core/shape.hpp"
#include "graph/symbols.hpp"

namespace sporkle::model {
namespace {

using Hash = std::uint64_t;
using Hashes = std::vector<Hash>;

// The finaliser of SplitMix64, over both.
template <std::integral Number>
Hash mixed(Hash hash, Number number) {
  Hash x = (std::rotl(hash, 23) * 0x9e3779b97f4a7c15U) + static_cast<Hash>(number) + 1;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

Hash hash_of_text(std::string_view text) {
  return std::hash<std::string_view>()(text);
}

Hash hash_of_array(const Array& values) {
  return hash_of_text(
      {static_cast<const char*>(values.data()), byte_count(values.shape(), values.dtype())});
}

// An axis that holds all of a large image's pixels is not followed index by index.
Hashes zeros_along(std::int64_t extent) {
  constexpr std::int64_t kLongest = 1 << 24;
  if (extent > kLongest) fail("an axis of {} is too long to follow", extent);
  return Hashes(static_cast<std::size_t>(extent));
}

/// A value that the image has no part in.
struct Independent {
  Hash hash;
  /// The axes along which it only repeats. `hash` says nothing of their extents.
  std::vector<bool> is_flat;
};

/// A value whose element e, in row-major order, is at the position e / stride % hashes.size(). A
/// reshape thus changes nothing.
struct Dependent {
  std::int64_t stride;
  Hashes hashes;
};

/// The same within one axis, whose index i is at the position i / inner % hashes.size().
struct OnAxis {
  std::size_t axis;
  std::int64_t inner;
  Hashes hashes;

  /// Gives each index of the axis a position of its own.
  void spread(std::int64_t extent) {
    const std::int64_t count = std::ssize(hashes);
    if (count == extent) return;
    Hashes all = zeros_along(extent);
    for (std::int64_t index = 0; Hash& hash : all) {
      const Hash own = hashes[static_cast<std::size_t>(index / inner % count)];
      hash = mixed(mixed(own, index % inner), index / (inner * count));
      ++index;
    }
    hashes = std::move(all);
    inner = 1;
  }
};

// Positions that a reshape has split over several axes are grouped by the outermost.
std::optional<OnAxis> on_axis(const Dependent& value, const Shape& shape) {
  const std::int64_t top = value.stride * std::ssize(value.hashes);
  const Strides strides = dense_strides(shape);
  const auto found = std::ranges::find_if(strides, [&](std::int64_t step) { return step < top; });
  if (value.hashes.size() < 2 || found == strides.end()) return std::nullopt;
  const auto axis = static_cast<std::size_t>(found - strides.begin());
  const std::int64_t stride = *found;
  if (stride * shape[axis] % top != 0 || top % stride != 0) return std::nullopt;
  if (value.stride % stride == 0) return OnAxis{axis, value.stride / stride, value.hashes};
  if (stride % value.stride != 0) return std::nullopt;
  const auto group = static_cast<std::size_t>(stride / value.stride);
  Hashes grouped(value.hashes.size() / group);
  for (std::size_t index = 0; index < value.hashes.size(); ++index)
    grouped[index / group] = mixed(grouped[index / group], value.hashes[index]);
  return OnAxis{axis, 1, std::move(grouped)};
}

/// Which axis of a node's result an axis of one of its inputs becomes. Empty if the node mixes it.
class AxisMap {
 public:
  using Result = std::optional<std::size_t>;

  AxisMap(const Graph& graph, const Node& node, std::size_t input, std::size_t axis)
      : graph_(graph), node_(node), input_(input), axis_(axis) {}

  static Result of(const Graph& graph, const Node& node, std::size_t input, std::size_t axis) {
    return std::visit(AxisMap(graph, node, input, axis), node.operation);
  }

  Result operator()(const Convolve& how) const {
    return kept_if(input_ == 0 && axis_ != (how.is_product ? rank() - 1 : 1));
  }
  Result operator()(const ConvolveCodes& how) const { return (*this)(how.geometry); }
  Result operator()(const Multiply& /*how*/) const { return kept_if(axis_ != rank() - 1 - input_); }
  Result operator()(const Attention& /*how*/) const {
    const bool is_by_key = input_ == attention::kKeys || input_ == attention::kValues;
    return kept_if(axis_ < rank() - (is_by_key ? 2 : 1));
  }
  Result operator()(const Map& /*how*/) const { return broadcast(); }
  Result operator()(const Concat& /*how*/) const { return axis_; }
  Result operator()(const Pool& /*how*/) const { return axis_; }
  Result operator()(const Resample& /*how*/) const { return kept_if(input_ == 0); }
  Result operator()(const Index& how) const {
    const auto found = std::ranges::find_if(
        how.axes, [&](const Index::Axis& each) { return each.source == axis_ && each.step != 0; });
    return found != how.axes.end() ? Result(found - how.axes.begin()) : std::nullopt;
  }
  Result operator()(const Gather& how) const {
    if (input_ == 1) return how.axis + axis_;
    return axis_ > how.axis ? broadcast() : kept_if(axis_ < how.axis);
  }
  Result operator()(const Reduce& how) const { return unless_among(how.axes); }
  Result operator()(const Statistics& how) const {
    return std::ranges::count(how.axes, axis_) == 0 ? Result(axis_ + 1) : std::nullopt;
  }
  Result operator()(const Softmax& how) const { return unless_among(how.axes); }
  Result operator()(const Norm& how) const { return unless_among(how.axes); }
  Result operator()(const Reshape& /*how*/) const { return std::nullopt; }
  Result operator()(const Launch& /*how*/) const { return std::nullopt; }

 private:
  [[nodiscard]] std::size_t rank() const {
    return graph_.values[node_.inputs[input_]].shape.size();
  }
  [[nodiscard]] std::size_t broadcast() const {
    return axis_ + graph_.values[node_.output()].shape.size() - rank();
  }
  [[nodiscard]] Result kept_if(bool is_kept) const {
    return is_kept ? Result(axis_) : std::nullopt;
  }

  [[nodiscard]] Result unless_among(const Axes& mixed_axes) const {
    return std::ranges::count(mixed_axes, broadcast()) == 0 ? Result(broadcast()) : std::nullopt;
  }

  const Graph& graph_;
  const Node& node_;
  std::size_t input_;
  std::size_t axis_;
};

// The window with which a node slides along that axis of its result, if it has one.
const Window* window_along(const Node& node, std::size_t axis) {
  if (axis != 2 && axis != 3) return nullptr;
  const auto* const codes = node.as<ConvolveCodes>();
  if (const auto* const how = codes != nullptr ? &codes->geometry : node.as<Convolve>();
      how != nullptr && !how->is_product)
    return axis == 2 ? &how->y : &how->x;
  if (const auto* const how = node.as<Pool>()) return axis == 2 ? &how->y : &how->x;
  return nullptr;
}

// Of the kernels, only those that make the same list for any image, such as the channels' numbers.
bool is_understood(const Node& node) {
  const auto is_fixed = [](const std::variant<Dim, double>& scalar) {
    return std::holds_alternative<double>(scalar) || std::get<Dim>(scalar).is_constant();
  };
  const auto* const kernel = node.as<Launch>();
  return node.outputs.size() == 1 &&
         (kernel == nullptr ||
          (node.inputs.empty() && std::ranges::all_of(kernel->scalars, is_fixed)));
}

// An average counts its padding, but not what lies beyond that.
Hashes slid(const Hashes& input, const Window& window) {
  const std::int64_t length = std::ssize(input);
  Hashes result(static_cast<std::size_t>(window.output.hint()));
  for (std::int64_t first = -window.pad_before.hint(); Hash& hash : result) {
    for (std::int64_t at = first; at < first + window.reach(); at += window.dilation) {
      hash = at >= 0 && at < length ? mixed(hash, input[static_cast<std::size_t>(at)])
                                    : mixed(hash, at < length + window.pad_after.hint() ? 0 : 1);
    }
    first += window.stride;
  }
  return result;
}

// Resize works out its coordinates in float32, so weights that repeat do so only up to the rounding
// of those. They then count as the weights of the first period.
Hashes resampled(const Hashes& input, const Array& sources, const Array& weights) {
  const auto length = static_cast<std::size_t>(sources.shape()[0]);
  const auto taps = static_cast<std::size_t>(sources.shape()[1]);
  const std::size_t period = length / std::gcd(length, input.size());
  Hashes result(length);
  for (std::size_t row = 0; row < length; ++row) {
    const auto places = sources.values<std::int32_t>().subspan(row * taps, taps);
    auto shares = weights.values<float>().subspan(row * taps, taps);
    const auto first = weights.values<float>().subspan(row % period * taps, taps);
    const float rounding = 0x1p-22F * static_cast<float>(places.back() + 1);
    if (std::ranges::equal(shares, first,
                           [&](float a, float b) { return std::abs(a - b) <= rounding; }))
      shares = first;
    for (std::size_t tap = 0; tap < taps; ++tap) {
      if (shares[tap] == 0) continue;
      const Hash source = places[tap] < 0 ? 0 : input[static_cast<std::size_t>(places[tap])];
      result[row] = mixed(mixed(result[row], source), std::bit_cast<std::uint32_t>(shares[tap]));
    }
  }
  return result;
}

/// Follows one axis of the images through a graph.
class Fingerprinter {
 public:
  explicit Fingerprinter(const Graph& graph)
      : graph_(graph), sizes_(graph.symbols->at_hints()), known_(graph.values.size()) {
    for (Id id = 0; id < known_.size(); ++id) {
      if (const auto& constant = graph.values[id].constant) set_independent(id, hash_of(*constant));
    }
  }

  std::optional<Fingerprints> run(const std::map<std::string, std::size_t>& images,
                                  std::int64_t offset) {
    for (const Graph::Port& input : graph_.inputs) {
      const Hash name = hash_of_text(input.name);
      const auto image = images.find(input.name);
      if (image == images.end()) {
        set_independent(input.value, name);
        continue;
      }
      Hashes hashes = zeros_along(shape_of(input.value)[image->second]);
      for (std::int64_t place = offset; Hash& hash : hashes) hash = mixed(name, place++);
      set_dependent(input.value, {image->second, 1, std::move(hashes)});
    }
    for (const Node& node : graph_.nodes) {
      poll_for_interrupt();
      follow(node);
    }
    for (const Graph::Port& output : graph_.outputs) {
      std::optional<OnAxis> found = locate(output.value);
      if (!found) return std::nullopt;
      found->spread(shape_of(output.value)[found->axis]);
      result_.outputs.insert({output.name, {found->axis, std::move(found->hashes)}});
    }
    return std::move(result_);
  }

 private:
  // A formula stays unknown: it depends on sizes, which a tile does not share with the image.
  using Knowledge = std::variant<std::monostate, Independent, Dependent>;

  // Lowering makes some lists anew each time, such as a bias of zeros.
  static Hash hash_of(const Constant& constant) {
    if (constant.shape().size() > 1) return hash_of_text(constant.origin());
    return mixed(hash_of_array(Array(constant.loaded().view())), constant.size());
  }

  [[nodiscard]] Shape shape_of(Id id) const { return hints_of(graph_.values[id].shape); }

  [[nodiscard]] std::optional<OnAxis> locate(Id id) const {
    const auto* const dependent = std::get_if<Dependent>(&known_[id]);
    return dependent != nullptr ? on_axis(*dependent, shape_of(id)) : std::nullopt;
  }

  void set_independent(Id id, Hash hash) {
    Independent value{hash, {}};
    for (const std::int64_t extent : shape_of(id)) value.is_flat.push_back(extent == 1);
    known_[id] = std::move(value);
  }

  void set_dependent(Id id, OnAxis value) {
    const std::int64_t count = std::ssize(value.hashes);
    std::int64_t& fewest = result_.fewest_positions;
    fewest = fewest == 0 ? count : std::min(fewest, count);
    known_[id] =
        Dependent{dense_strides(shape_of(id))[value.axis] * value.inner, std::move(value.hashes)};
  }

  // A Resample's sources and weights.
  [[nodiscard]] std::vector<Array> tables_of(const Node& node) const {
    std::vector<Array> tables;
    for (const Id id : std::span(node.inputs).subspan(1)) {
      const Value& table = graph_.values[id];
      tables.push_back(table.constant
                           ? Array(table.constant->loaded().view())
                           : std::move((*table.formula.make)(sizes_)[table.formula.part]));
    }
    return tables;
  }

  // Those that are no tables.
  static std::span<const Id> operands_of(const Node& node) {
    return std::span(node.inputs).first(node.as<Resample>() != nullptr ? 1 : node.inputs.size());
  }

  // The node's name is its instruction's, and so stands for its attributes. This adds what sizes
  // may change about it, but for what it does along `axis` of its result.
  [[nodiscard]] Hash hash_of(const Node& node, std::optional<std::size_t> axis) const {
    Hash hash = mixed(hash_of_text(node.name), node.operation.index());
    for (const std::size_t other : {2U, 3U}) {
      if (const Window* const window = window_along(node, other);
          window != nullptr && other != axis)
        hash = mixed(mixed(hash, window->pad_before.hint()), window->pad_after.hint());
    }
    if (const auto* const how = node.as<Resample>()) {
      hash = mixed(hash, how->fill.word.hint());
      if (how->axis == axis) return hash;
      for (const Array& table : tables_of(node)) hash = mixed(hash, hash_of_array(table));
    }
    if (const auto* const how = node.as<Index>()) {
      for (std::size_t source = 0; source < how->start.size(); ++source) {
        if (!axis || how->axes[*axis].source != source)
          hash = mixed(hash, how->start[source].hint());
      }
    }
    if (const auto* const how = node.as<Map>()) {
      for (const auto& link : how->chain.links) hash = mixed(hash, hash_of_text(link.function));
    }
    if (const auto* const how = node.as<Launch>()) {
      hash = mixed(hash, hash_of_text(how->kernel));
      for (const auto& scalar : how->scalars) {
        const Dim* const size = std::get_if<Dim>(&scalar);
        hash = mixed(hash, size != nullptr ? size->hint()
                                           : std::bit_cast<std::int64_t>(std::get<double>(scalar)));
      }
    }
    if (const auto* const how = node.as<Reduce>()) hash = mixed(hash, how->divisor.hint());
    return hash;
  }

  void follow(const Node& node) {
    const std::span<const Id> operands = operands_of(node);
    const auto is_unknown = [&](Id id) {
      return std::holds_alternative<std::monostate>(known_[id]);
    };
    const auto is_dependent = [&](Id id) { return std::holds_alternative<Dependent>(known_[id]); };
    if (!is_understood(node) || std::ranges::any_of(operands, is_unknown)) return;
    if (std::ranges::none_of(operands, is_dependent)) {
      follow_independent(node);
    } else if (node.as<Reshape>() != nullptr) {
      known_[node.output()] = known_[operands.front()];
    } else {
      follow_dependent(node);
    }
  }

  // Only a broadcast, and elementwise work on one, may differ in size and still count as the same.
  void follow_independent(const Node& node) {
    const bool keeps_flat = node.as<Map>() != nullptr || node.as<Index>() != nullptr;
    const Shape shape = shape_of(node.output());
    Independent result{hash_of(node, std::nullopt), std::vector<bool>(shape.size(), keeps_flat)};
    for (std::size_t input = 0; const Id id : operands_of(node)) {
      const auto& operand = std::get<Independent>(known_[id]);
      result.hash = mixed(result.hash, operand.hash);
      for (std::size_t axis = 0; const std::int64_t extent : shape_of(id)) {
        if (!keeps_flat) result.hash = mixed(result.hash, extent);
        const AxisMap::Result becomes = AxisMap::of(graph_, node, input, axis);
        if (becomes && !operand.is_flat[axis]) result.is_flat[*becomes] = false;
        ++axis;
      }
      ++input;
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) result.is_flat[axis] = true;
      result.hash = mixed(result.hash, result.is_flat[axis] ? 1 : shape[axis]);
    }
    known_[node.output()] = std::move(result);
  }

  void follow_dependent(const Node& node) {
    std::vector<std::optional<OnAxis>> parts;
    std::optional<std::size_t> axis;
    for (const Id id : operands_of(node)) {
      const std::size_t input = parts.size();
      const std::optional<OnAxis>& part = parts.emplace_back(locate(id));
      if (std::holds_alternative<Independent>(known_[id])) continue;
      const auto becomes = part ? AxisMap::of(graph_, node, input, part->axis) : std::nullopt;
      if (!becomes || (axis && axis != becomes)) return;
      axis = becomes;
    }
    if (!axis) return;
    const Shape shape = shape_of(node.output());
    OnAxis result =
        moves_along(node, *axis) ? moved(node, *axis, parts) : combined(node, *axis, parts);
    Hash hash = mixed(mixed(hash_of(node, axis), *axis), result.inner);
    for (std::size_t other = 0; other < shape.size(); ++other)
      hash = mixed(hash, other != axis ? shape[other] : shape[other] / std::ssize(result.hashes));
    for (Hash& each : result.hashes) each = mixed(hash, each);
    set_dependent(node.output(), std::move(result));
  }

  // Whether a position of the result may read other positions than its own.
  [[nodiscard]] bool moves_along(const Node& node, std::size_t axis) const {
    if (const auto* const how = node.as<Index>()) {
      const auto [source, step] = how->axes[axis];
      return step != 1 || shape_of(node.inputs[0])[source] != shape_of(node.output())[axis];
    }
    if (const auto* const how = node.as<Concat>()) return how->axis == axis;
    if (const auto* const how = node.as<Resample>()) return how->axis == axis;
    return window_along(node, axis) != nullptr;
  }

  // An operand's fingerprint at each index of one of its axes.
  [[nodiscard]] Hashes along(Id id, std::optional<OnAxis>& part, std::size_t axis) const {
    const std::int64_t extent = shape_of(id)[axis];
    if (part) {
      part->spread(extent);
      return std::move(part->hashes);
    }
    const auto& value = std::get<Independent>(known_[id]);
    Hashes hashes = zeros_along(extent);
    for (std::int64_t index = 0; Hash& hash : hashes)
      hash = mixed(value.hash, value.is_flat[axis] ? 0 : index++);
    return hashes;
  }

  [[nodiscard]] OnAxis moved(const Node& node, std::size_t axis,
                             std::vector<std::optional<OnAxis>>& parts) const {
    Hashes hashes;
    if (node.as<Concat>() != nullptr) {
      for (std::size_t input = 0; input < parts.size(); ++input)
        std::ranges::copy(along(node.inputs[input], parts[input], axis),
                          std::back_inserter(hashes));
    } else if (const auto* const how = node.as<Index>()) {
      const auto [source, step] = how->axes[axis];
      const Hashes input = along(node.inputs[0], parts[0], source);
      hashes.resize(static_cast<std::size_t>(shape_of(node.output())[axis]));
      for (std::int64_t at = how->start.empty() ? 0 : how->start[source].hint();
           Hash& hash : hashes)
        hash = input[static_cast<std::size_t>(std::exchange(at, at + step))];
    } else if (const Window* const window = window_along(node, axis)) {
      hashes = slid(along(node.inputs[0], parts[0], axis), *window);
      Hash weights = 0;
      for (const Id id : std::span(node.inputs).subspan(1))
        weights = mixed(weights, std::get<Independent>(known_[id]).hash);
      for (Hash& hash : hashes) hash = mixed(hash, weights);
    } else {
      const std::vector<Array> tables = tables_of(node);
      hashes = resampled(along(node.inputs[0], parts[0], axis), tables[0], tables[1]);
    }
    return {axis, 1, std::move(hashes)};
  }

  // Each position of the result reads that position of every operand.
  [[nodiscard]] OnAxis combined(const Node& node, std::size_t axis,
                                std::vector<std::optional<OnAxis>>& parts) const {
    Hash common = 0;
    bool varies = false;  // Whether an operand that is not dependent differs along the axis.
    const OnAxis* first = nullptr;
    bool are_alike = true;
    for (std::size_t input = 0; input < parts.size(); ++input) {
      if (const std::optional<OnAxis>& part = parts[input]) {
        if (first == nullptr) first = &*part;
        are_alike =
            are_alike && part->inner == first->inner && part->hashes.size() == first->hashes.size();
        continue;
      }
      const auto& value = std::get<Independent>(known_[node.inputs[input]]);
      common = mixed(mixed(common, input), value.hash);
      for (std::size_t own = 0; own < value.is_flat.size(); ++own)
        varies = varies || (!value.is_flat[own] && AxisMap::of(graph_, node, input, own) == axis);
    }
    OnAxis result{axis, 1, {}};
    for (std::optional<OnAxis>& part : parts) {
      if (!part) continue;
      OnAxis& own = *part;
      if (varies || !are_alike) own.spread(shape_of(node.output())[axis]);
      result.inner = own.inner;
      result.hashes.resize(own.hashes.size(), common);
      for (std::size_t at = 0; at < result.hashes.size(); ++at)
        result.hashes[at] = mixed(result.hashes[at], own.hashes[at] + (varies ? at : 0));
    }
    return result;
  }

  const Graph& graph_;
  SizeValues sizes_;
  std::vector<Knowledge> known_;  // By value.
  Fingerprints result_;
};

}  // namespace

std::optional<Fingerprints> fingerprints_of(const Graph& graph,
                                            const std::map<std::string, std::size_t>& images,
                                            std::int64_t offset) try {
  return Fingerprinter(graph).run(images, offset);
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace sporkle::model
