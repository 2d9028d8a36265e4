// The part of Builder that scans, and that reduces what only a scan can: integers and float64.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/builder.hpp"
#include "graph/view.hpp"

namespace sporkle::model {
namespace {

constexpr int kFanBits = 6;  // As in tree.f90.
constexpr std::int64_t kMostFoldedScan = 1 << 16;

Dim levels_of_tree(const Dim& length) {
  return opaque("levels of a scan", {length}, [](Word count, Word, Word) {
    const auto last = static_cast<std::uint64_t>(std::max<Word>(count, 2) - 1);
    return ceil_div(static_cast<Word>(std::bit_width(last)), kFanBits);
  });
}

Dims scanned_on_host(const std::vector<Element>& terms, const Shape& shape, std::size_t axis,
                     Scanning how) {
  constexpr std::array kFunctions{"add", "multiply", "maximum", "minimum", "log_sum_exp"};
  const HostFunction& combine = *find_host_function(kFunctions.at(static_cast<std::size_t>(how)));
  const auto inner = static_cast<std::size_t>(View::dense(dims_of(shape)).strides[axis].hint());
  const DType dtype = is_float(terms.front().dtype) ? DType::float64 : terms.front().dtype;
  Dims totals;
  for (const Element& term : terms) {
    const bool is_first = totals.size() / inner % static_cast<std::size_t>(shape[axis]) == 0;
    totals.push_back(
        is_first ? term.word
                 : apply_function(combine, {{totals[totals.size() - inner], dtype}, term}, dtype));
  }
  for (Dim& total : totals) total = cast_element({total, dtype}, terms.front().dtype);
  return totals;
}

}  // namespace

Id Builder::scan(Id x, std::size_t axis, Scanning how) {
  const Dim count = product_of(shape(x));
  if (count == 0 || shape(x)[axis] == 1) return x;
  const bool lacks_kernel = how == Scanning::log_sum_exp && dtype(x) == DType::float64;
  if (!lacks_kernel && (!is_known(x) || count.hint() > kMostFoldedScan))
    return launch_scan(x, axis, how, false);
  const Shape extents = hints_of(shape(x));
  const Dims totals = scanned_on_host(elements(x), extents, axis, how);
  budget_.spend(extents, dtype(x));
  return graph_.add(Value::of(totals, extents, dtype(x)));
}

Id Builder::launch_scan(Id x, std::size_t axis, Scanning how, bool needs_only_last) {
  const DType own = dtype(x);
  const bool orders = how == Scanning::largest || how == Scanning::least;
  // The kernel has signed integers of whole words.
  if (own == DType::uint64 && orders) {
    const auto flipped = [this](Id id) { return map("bit_xor", {id, integer(INT64_MIN)}); };
    return cast(flipped(launch_scan(flipped(cast(x, DType::int64)), axis, how, needs_only_last)),
                own);
  }
  if (!is_float(own) && (size_of(own) < 4 || (own == DType::uint32 && orders))) {
    const DType wider = own == DType::uint32 ? DType::int64 : DType::int32;
    return cast(launch_scan(cast(x, wider), axis, how, needs_only_last), own);
  }
  const Dims extents = shape(x);
  const auto place = extents.begin() + static_cast<std::ptrdiff_t>(axis);
  const Dim levels = levels_of_tree(*place);
  Launch tree{.kernel = "scan_reals",
              .scalars = {product_of({place + 1, extents.end()}), *place,
                          product_of({extents.begin(), place}), Dim(static_cast<int>(how)), levels},
              .passes = needs_only_last ? levels : (2 * levels) - 1,
              .trips = 1 << kFanBits};
  if (is_float(own) && own != DType::float64)
    return launch(std::move(tree), {x}, {{extents, DType::float32}}).front();
  tree.kernel = "scan_words";
  tree.scalars.insert(tree.scalars.begin(),
                      {Dim(size_of(own) == 8 ? 2 : 1), Dim(is_float(own) ? 1 : 0)});
  return launch(std::move(tree), {is_float(own) ? bit_cast(x, DType::int64) : x}, {{extents, own}})
      .front();
}

Id Builder::reduction_terms(Id x, Reduce::Term term, const std::vector<Id>& centres) {
  if (term == Reduce::Term::plain) return x;
  const Id deviation = map("subtract", {x, centres.front()});
  if (term == Reduce::Term::exponential) return map("exp", {deviation});
  if (term == Reduce::Term::deviation) {
    const Id is_finite =
        map("less", {map("abs", {centres.front()}), scalar(std::numeric_limits<float>::infinity())},
            DType::boolean);
    return map("choose", {is_finite, deviation, scalar(0)}, dtype(deviation));
  }
  const Id corrected = map("subtract", {deviation, centres.back()});
  return map("multiply", {corrected, corrected});
}

Id Builder::reduce_words(Id x, const Reduce& reduce, const Dims& result) {
  const DType own = dtype(x);
  const auto how = static_cast<Scanning>(reduce.combining);
  // A float32 holds these exactly, and its kernel is quicker.
  if (size_of(own) < 4 && (how == Scanning::largest || how == Scanning::least))
    return cast(this->reduce(cast(x, DType::float32), reduce), own);
  if (reduce.axes.empty()) return x;

  // The reduced axes join the first of them.
  const auto is_reduced = [&](std::size_t axis) {
    return std::ranges::count(reduce.axes, axis) > 0;
  };
  Axes order = row_major(rank(x));
  const auto first = std::ranges::find_if(order, is_reduced);
  std::stable_partition(first, order.end(), is_reduced);
  const Dim length = product_of(in_order(shape(x), reduce.axes));
  const Dims joined{product_of(in_order(result, {order.begin(), first})), length,
                    product_of(in_order(result, {first, order.end()}))};
  const Id totals = launch_scan(reshape(transpose(x, order), joined), 1, how, true);
  const Id total = reshape(slice(totals, 1, length - 1, 1), result);
  return reduce.divisor == 1 ? total : map("divide", {total, integer(reduce.divisor)}, own);
}

}  // namespace sporkle::model
