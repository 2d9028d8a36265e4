// Einstein's sums. The operands are contracted from left to right, each pair in one MatMul.
#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "core/elements.hpp"
#include "graph/view.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

/// A letter for each axis. Those that an ellipsis stands for are digits, which count from its end.
using Subscripts = std::string;

/// A tensor whose axes are named.
struct EinsumOperand {
  Id value;
  Subscripts axes;
};

constexpr std::string_view kEllipsis = "...";

Subscripts spelled_out(std::string term, std::size_t hidden_axes) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const std::size_t place = term.find(kEllipsis);
  if (place != std::string::npos) term.erase(place, kEllipsis.size());
  if (!std::ranges::all_of(term, is_letter))
    fail("a term of its equation may have only letters and one ellipsis");
  for (std::size_t axis = 0; place != std::string::npos && axis < hidden_axes; ++axis)
    term.insert(place, 1, static_cast<char>('0' + axis));
  return term;
}

template <class Predicate>
Subscripts subscripts_if(Subscripts all, Predicate predicate) {
  std::erase_if(all, std::not_fn(predicate));
  return all;
}

bool has_subscript(const Subscripts& axes, char axis) {
  return axes.find(axis) != Subscripts::npos;
}

class Contraction {
 public:
  explicit Contraction(Builder& builder) : b_(builder) {}

  void add(Id value, const std::string& term) {
    const std::size_t rank = b_.rank(value);
    const Subscripts axes = spelled_out(term, rank - std::min(rank, spelled_out(term, 0).size()));
    if (axes.size() != rank)
      fail("the term '{}' does not suit {}", term, format_dims(b_.shape(value)));
    for (std::size_t axis = 0; const Dim& extent : b_.shape(value)) {
      Dim& known = extents_.try_emplace(axes[axis++], 1).first->second;
      known = broadcast_shapes({known}, {extent}).front();
    }
    all_ += axes;
    operands_.push_back({value, axes});
  }

  /// Without a term it has the ellipsis, and then the letters that occur once, in order.
  [[nodiscard]] Subscripts output_axes(const std::optional<std::string>& term) const {
    std::size_t hidden = 0;
    std::string implied(kEllipsis);
    for (const auto& [axis, extent] : extents_) {
      if (axis <= '9') ++hidden;
      if (axis > '9' && std::ranges::count(all_, axis) == 1) implied += axis;
    }
    Subscripts axes = spelled_out(term.value_or(implied), hidden);
    for (const char axis : axes) {
      if (!extents_.contains(axis) || std::ranges::count(axes, axis) > 1)
        fail("the output's subscript {} must be an input's, and occur once", axis);
    }
    return axes;
  }

  Id contract(const Subscripts& output) {
    EinsumOperand result = without_repeats(operands_.front());
    for (std::size_t next = 1; next < operands_.size(); ++next) {
      Subscripts later = output;
      for (const EinsumOperand& each : operands_ | std::views::drop(next + 1)) later += each.axes;
      const EinsumOperand right = without_repeats(operands_[next]);
      result = product(summed_to(result, later + right.axes), summed_to(right, later + result.axes),
                       later);
    }
    return arranged(summed_to(result, output), output);
  }

 private:
  [[nodiscard]] Dims shape_of(const Subscripts& axes) const {
    Dims shape;
    for (const char axis : axes) shape.push_back(extents_.at(axis));
    return shape;
  }

  Id arranged(const EinsumOperand& x, const Subscripts& axes) {
    Axes order;
    for (const char axis : axes) order.push_back(x.axes.find(axis));
    return b_.transpose(x.value, order);
  }

  // Broadcasts it, and takes the diagonal wherever a letter is repeated.
  EinsumOperand without_repeats(EinsumOperand x) {
    x.value = b_.expand(x.value, shape_of(x.axes));
    for (std::size_t second = x.axes.size(); second-- > 0;) {
      const char axis = x.axes[second];
      const std::size_t first = x.axes.find(axis);
      if (first == second) continue;
      Axes order = row_major(x.axes.size());
      order.erase(order.begin() + static_cast<std::ptrdiff_t>(second));
      order.insert(order.begin() + static_cast<std::ptrdiff_t>(first), second);
      Dims joined = shape_of(x.axes.erase(second, 1));
      const Dim length = joined[first];
      joined[first] = length * length;
      const Id places = b_.map("multiply", {b_.iota(length), b_.integer(length + 1, DType::int32)});
      x.value = b_.gather(b_.reshape(b_.transpose(x.value, order), joined), first, places);
    }
    return x;
  }

  EinsumOperand summed_to(const EinsumOperand& x, const Subscripts& needed) {
    const auto is_needed = [&](char axis) { return has_subscript(needed, axis); };
    Axes summed = row_major(x.axes.size());
    std::erase_if(summed, [&](std::size_t axis) { return is_needed(x.axes[axis]); });
    if (summed.empty()) return x;
    const Subscripts kept = subscripts_if(x.axes, is_needed);
    return {b_.reshape(b_.reduce(x.value, {summed}), shape_of(kept)), kept};
  }

  // Each axis is in both, or is needed later.
  EinsumOperand product(const EinsumOperand& left, const EinsumOperand& right,
                        const Subscripts& later) {
    const auto is_shared = [&](char axis) {
      return has_subscript(left.axes, axis) && has_subscript(right.axes, axis);
    };
    const Subscripts shared = subscripts_if(left.axes, is_shared);
    const auto is_later = [&](char axis) { return has_subscript(later, axis); };
    const Subscripts batch = subscripts_if(shared, is_later);
    const Subscripts depth = subscripts_if(shared, std::not_fn(is_later));
    const Subscripts rows = subscripts_if(left.axes, std::not_fn(is_shared));
    const Subscripts columns = subscripts_if(right.axes, std::not_fn(is_shared));
    // Two batch axes stay apart, since a product reads those where they lie.
    const Dims batches = batch.size() <= 2 ? shape_of(batch) : Dims{product_of(shape_of(batch))};
    const auto matrices = [&](const EinsumOperand& x, const Subscripts& down,
                              const Subscripts& across) {
      Dims shape = batches;
      shape.insert(shape.end(), {product_of(shape_of(down)), product_of(shape_of(across))});
      return b_.reshape(arranged(x, batch + down + across), shape);
    };
    const Id a = matrices(left, rows, depth);
    const Id c = matrices(right, depth, columns);
    const Id result =
        depth.empty() ? b_.map("multiply", {a, c}) : apply(b_, "MatMul", {a, c}).front();
    const Subscripts axes = batch + rows + columns;
    return {b_.reshape(result, shape_of(axes)), axes};
  }

  Builder& b_;
  std::vector<EinsumOperand> operands_;
  std::map<char, Dim> extents_;
  Subscripts all_;  // The operands', one after another.
};

Outputs lower_einsum(Builder& b, const Call& call) {
  const std::vector<Id> inputs = call.inputs();
  if (b.dtype(inputs.front()) == DType::boolean) fail("it cannot take truths");
  const std::optional<std::string> given = call.attribute<std::string>("equation");
  if (!given) fail("the attribute equation is missing");
  std::string equation = *given;
  std::erase(equation, ' ');
  std::optional<std::string> output;
  if (const std::size_t arrow = equation.find("->"); arrow != std::string::npos) {
    output = equation.substr(arrow + 2);
    equation.resize(arrow);
  }
  if (const auto terms = std::ranges::count(equation, ',') + 1; terms != std::ssize(inputs))
    fail("its equation has {} terms, for {} inputs", terms, inputs.size());
  Contraction contraction(b);
  for (std::size_t first = 0; const Id input : inputs) {
    const std::size_t end = equation.find(',', first);
    contraction.add(input, equation.substr(first, end - first));
    first = end + 1;
  }
  return {contraction.contract(contraction.output_axes(output))};
}

}  // namespace

Family einsum_operators() {
  return {{"Einsum", lower_einsum, "equation"}};
}

}  // namespace sporkle::model
