#include "tune/repeating.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "plan/pacing.hpp"
#include "tune/write_repeating.hpp"

namespace sporkle::tuning {
namespace {

using PairedAxis = RepeatingOperand::Axis;
using PairedAxes = std::span<const PairedAxis>;

constexpr std::size_t kMostDownloadedBytes = 8 * kMiB;

// Of an operand whose repetition may name no axes.
plan::Repetition repetition_of(const plan::Operation& operation, plan::Slot slot) {
  plan::Repetition repetition = operation.repetition(slot);
  if (repetition.axes.empty())
    repetition.axes = {{.extent = element_count(engaged(operation.operands().at(slot)).shape)}};
  return repetition;
}

// The elements from the first to the last.
std::int64_t reach_of(PairedAxes axes) {
  std::int64_t reach = 1;
  for (const PairedAxis& axis : axes) reach += (axis.extent - 1) * axis.stride;
  return reach;
}

Array zeros(const Shape& shape, DType dtype) {
  Array array(shape, dtype);
  std::memset(array.data(), 0, byte_count(shape, dtype));
  return array;
}

// `cell` holds one period of each axis, densely.
template <class Element>
void tile(const Element* cell, PairedAxes axes, Element* values) {
  const PairedAxis& axis = axes.front();
  const PairedAxes inner = axes.subspan(1);
  std::int64_t cell_stride = 1;
  for (const PairedAxis& each : inner) cell_stride *= each.period;
  const std::int64_t reach = reach_of(inner);
  for (std::int64_t index = 0; index < axis.extent; ++index) {
    Element* const place = values + (index * axis.stride);
    if (inner.empty()) {
      *place = index < axis.period ? cell[index] : place[-axis.period * axis.stride];
    } else if (index < axis.period) {
      tile(cell + (index * cell_stride), inner, place);
    } else {
      std::copy_n(place - (axis.period * axis.stride), reach, place);
    }
  }
}

/// Walks an output in order, so that each element's first occurrence comes before its others.
template <class Element>
class OccurrenceFinder {
 public:
  OccurrenceFinder(Element* first, Element* farthest, std::size_t count)
      : first_(first), farthest_(farthest), distances_(count, kUnseen) {}

  [[nodiscard]] bool has_differences() const {
    return std::ranges::any_of(distances_, [](double distance) { return distance > 0; });
  }

  void walk(const Element* values, PairedAxes axes, std::int64_t small_place) {
    if (axes.empty()) {
      meet(*values, static_cast<std::size_t>(small_place));
      return;
    }
    const PairedAxis& axis = axes.front();
    const std::int64_t again = axis.lead + axis.period;
    const std::int64_t cut = axis.extent - axis.small_extent;
    const auto visit = [&](std::int64_t index, std::int64_t small_index) {
      walk(values + (index * axis.stride), axes.subspan(1),
           small_place + (small_index * axis.small_stride));
    };
    for (std::int64_t index = 0; index < axis.small_extent; ++index) {
      if (index == again && cut > 0) break;
      visit(index, index);
    }
    if (cut == 0) return;
    // Most kernels repeat their results to the bit.
    const auto bytes =
        static_cast<std::size_t>(((cut - 1) * axis.stride) + reach_of(axes.subspan(1))) *
        sizeof(Element);
    const void* const first = values + (axis.lead * axis.stride);
    if (std::memcmp(values + (again * axis.stride), first, bytes) != 0) {
      for (std::int64_t index = 0; index < cut; ++index)
        visit(again + index, axis.lead + (index % axis.period));
    }
    for (std::int64_t index = again; index < axis.small_extent; ++index) visit(index + cut, index);
  }

 private:
  static constexpr double kUnseen = -1;

  static double distance(double a, double b) {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    return std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
  }

  void meet(Element value, std::size_t place) {
    if (distances_[place] == kUnseen) first_[place] = value;
    const double own = distance(static_cast<double>(first_[place]), static_cast<double>(value));
    if (own <= distances_[place]) return;
    distances_[place] = own;
    farthest_[place] = value;
  }

  Element* first_;
  Element* farthest_;
  std::vector<double> distances_;
};

}  // namespace

RepeatingOperand::RepeatingOperand(const plan::Operation& operation,
                                   const plan::Operation& miniature, plan::Slot slot)
    : whole_(engaged(operation.operands().at(slot))),
      small_shape_(engaged(miniature.operands().at(slot)).shape) {
  const plan::Repetition own = repetition_of(operation, slot);
  const plan::Repetition small = repetition_of(miniature, slot);
  origin_ = own.origin;
  small_origin_ = small.origin;
  ensure(own.axes.size() == small.axes.size(), "a miniature has its operation's axes");
  for (std::size_t index = 0; index < own.axes.size(); ++index) {
    Axis axis{own.axes[index], small.axes[index].extent, small.axes[index].stride};
    if (axis.period == 0 || axis.period > axis.extent) axis.period = axis.extent;
    const std::int64_t cut = axis.extent - axis.small_extent;
    ensure(cut >= 0 && cut % axis.period == 0 && (cut == 0 || !is_output() || axis.trail() >= 0),
           "a miniature lacks only whole periods");
    if (axis.extent > 1 && axis.stride > 0) axes_.push_back(axis);
  }
  if (axes_.empty()) axes_.push_back({{.period = 1}});
  std::ranges::sort(axes_, std::greater(), &Axis::stride);
}

std::size_t RepeatingOperand::bytes() const {
  return byte_count(whole_.shape, whole_.dtype);
}

RepeatingOperand::Values RepeatingOperand::make_values(std::uint64_t seed,
                                                       ThreadPool& threads) const {
  std::int64_t distinct = 1;
  for (const Axis& axis : axes_) distinct *= axis.period;
  const Array cell = whole_.random_values({distinct}, seed, threads);

  std::vector<Axis> start = axes_;
  start.front().extent = start.front().period;
  const std::int64_t start_size = std::min(origin_ + (start.front().period * start.front().stride),
                                           element_count(whole_.shape));
  Values values{zeros(small_shape_, whole_.dtype), zeros({start_size}, whole_.dtype)};
  visit_dtype(whole_.dtype, [&]<class Element>(Element /*zero*/) {
    const auto* const source = static_cast<const Element*>(cell.data());
    tile(source, start, static_cast<Element*>(values.start.data()) + origin_);

    // The miniature's axes may lie in another order, so it is filled element by element.
    const auto fill = [&](const auto& self, PairedAxes axes, std::int64_t from, std::int64_t to) {
      if (axes.empty()) {
        static_cast<Element*>(values.small.data())[to] = source[from];
        return;
      }
      const Axis& axis = axes.front();
      for (std::int64_t index = 0; index < axis.small_extent; ++index) {
        self(self, axes.subspan(1), (from * axis.period) + (index % axis.period),
             to + (index * axis.small_stride));
      }
    };
    fill(fill, axes_, 0, small_origin_);
  });
  return values;
}

void RepeatingOperand::upload(hal::Runtime& runtime, const hal::Buffer& buffer,
                              const Array& start) const {
  write_repeating(runtime, buffer, start, static_cast<std::size_t>(origin_) * size_of(whole_.dtype),
                  bytes());
}

void RepeatingOperand::poison(hal::Runtime& runtime, const hal::Buffer& buffer) const {
  // All ones is a NaN in every floating-point dtype.
  const std::vector<std::uint8_t> ones(std::min(bytes(), 64 * kKiB), 0xFF);
  write_repeating(runtime, buffer, {ones, {std::ssize(ones)}}, 0, bytes());
}

std::int64_t RepeatingOperand::skipped() const {
  const Axis& outer = axes_.front();
  const auto affordable =
      static_cast<std::int64_t>(kMostDownloadedBytes / size_of(whole_.dtype)) / outer.stride;
  const std::int64_t excess = outer.extent - std::max(affordable, outer.small_extent);
  // One period more than the miniature has, so that the far end is among them.
  return std::max<std::int64_t>(std::min(excess, outer.extent - outer.small_extent - 1), 0) /
         outer.period * outer.period;
}

Array RepeatingOperand::download(hal::Runtime& runtime, const hal::Buffer& buffer) const {
  const Axis& outer = axes_.front();
  Array values({element_count(whole_.shape) - (skipped() * outer.stride)}, whole_.dtype);
  if (skipped() == 0) {
    runtime.read(buffer, values);
    return values;
  }
  const auto bytes_of = [&](std::int64_t elements) {
    return static_cast<std::size_t>(elements) * size_of(whole_.dtype);
  };
  const std::int64_t spare = outer.extent - skipped() - outer.small_extent;
  const hal::Lease gathered = runtime.allocate(bytes_of(values.size()), "a first-use check");
  hal::CommandList commands = runtime.command_list();
  std::size_t done = 0;
  std::size_t left_out = 0;
  const auto gather_up_to = [&](std::size_t end) {
    plan::add_copy(commands, {&buffer, done + left_out, gathered.get(), done, end - done}, runtime);
    done = end;
  };
  // Each end gets a quarter of the spare places, and the stretches between the gaps share the rest.
  constexpr std::int64_t kGaps = 8;
  for (std::int64_t gap = 0; gap < kGaps; ++gap) {
    const std::int64_t kept = (spare / 4) + (spare * gap / (2 * (kGaps - 1)));
    gather_up_to(bytes_of(origin_ + ((outer.lead + outer.period + kept) * outer.stride)));
    const std::int64_t periods = skipped() / outer.period * (gap + 1) / kGaps;
    left_out = bytes_of(periods * outer.period * outer.stride);
  }
  gather_up_to(bytes_of(values.size()));
  const auto gathering = runtime.start(commands);
  runtime.read(*gathered, values);
  return values;
}

RepeatingOperand::Occurrences RepeatingOperand::occurrences(const Array& downloaded) const {
  std::vector<Axis> axes = axes_;
  axes.front().extent -= skipped();
  Occurrences found{zeros(small_shape_, whole_.dtype)};
  Array farthest = zeros(small_shape_, whole_.dtype);
  visit_dtype(whole_.dtype, [&]<class Element>(Element /*zero*/) {
    OccurrenceFinder<Element> finder(static_cast<Element*>(found.first.data()),
                                     static_cast<Element*>(farthest.data()),
                                     static_cast<std::size_t>(farthest.size()));
    finder.walk(static_cast<const Element*>(downloaded.data()) + origin_, axes, small_origin_);
    if (finder.has_differences()) found.farthest = std::move(farthest);
  });
  return found;
}

}  // namespace sporkle::tuning
