// Sections, constructors, and expressions and assignments of whole arrays.
#include <algorithm>
#include <utility>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {
namespace {

// Whether an iteration may read an element that another has written. Its last statement is its
// store. If the iterations run in order, one may read ahead.
bool overlaps(const ir::Block& iteration, Offsets counters, bool is_in_order) {
  const ir::Expr store = ir::unchecked(iteration.back().operands[0]);
  const ir::Node& target = *store;
  const auto is_counter = [&](const ir::Node& node) {
    return node.variable != nullptr &&
           std::ranges::count(counters, node.variable, &ir::Node::variable) > 0;
  };
  bool found = false;
  ir::for_each_node(iteration, [&](const ir::Expr& node) {
    for (std::size_t axis = 0; node->array == target.array && axis < target.operands.size();
         ++axis) {
      const ir::Expr& stored = target.operands[axis];
      if (!ir::any_node(stored, is_counter)) continue;
      const std::optional<std::int64_t> ahead =
          ir::constant_difference(ir::unchecked(node->operands[axis]), stored);
      const bool ascends = counters.size() == 1 && is_counter(*ir::without_constant(stored));
      found |= ahead != 0 && !(is_in_order && ascends && ahead > 0);
    }
  });
  return found;
}

}  // namespace

Checker::Progression Checker::progression(const Expr& first, const Expr& last,
                                          const Expression& step) {
  const ir::Type type = first->type;
  Progression steps{build_.freeze(first, "first"), ir::integer(1, type), {}};
  if (!step.is_absent())
    steps.step = build_.freeze(ir::convert(integer_of(step, "a step"), type), "step");
  if (ir::same(steps.step, ir::integer(0, type))) refuse(step.at, "a step cannot be zero");
  const Expr zero = ir::integer(0, type);
  const Expr one = ir::integer(1, type);
  if (ir::same(steps.step, one)) {
    steps.count = build_.freeze(
        ir::apply(ir::Op::maximum, {ir::convert(last, type) - steps.first + one, zero}), "count");
    return steps;
  }
  // The distance may need all the bits.
  const Expr end = build_.freeze(ir::convert(last, type), "last");
  const Expr is_down = ir::less(steps.step, zero);
  const Expr low = ir::select(is_down, end, steps.first);
  const Expr high = ir::select(is_down, steps.first, end);
  const Expr strides = ir::apply(ir::Op::divide_unsigned,
                                 {high - low, ir::select(is_down, zero - steps.step, steps.step)});
  steps.count = build_.freeze(ir::select(ir::less(high, low), zero, strides + one), "count");
  return steps;
}

Value Checker::subscripted(const Value& array, const Expression& reference) {
  if (array.rank() != reference.operands.size() || array.rank() == 0)
    refuse(reference.at, "'{}' has rank {}; the number of subscripts is {}", reference.text,
           array.rank(), reference.operands.size());
  const auto is_range = [](const Expression& subscript) {
    return subscript.kind == Expression::Kind::range;
  };
  const bool is_section = std::ranges::any_of(reference.operands, is_range);
  Value section{.type = array.type, .is_variable = array.is_variable};
  std::vector<Progression> axes;  // One subscript has no step.
  for (const Expression& subscript : reference.operands) {
    if (!subscript.keyword.empty()) refuse(subscript.at, "a subscript takes no keyword");
    const std::size_t axis = axes.size();
    const auto offset_of = [&](const Expression& index, const Expr& otherwise) {
      if (index.is_absent()) return otherwise;
      return build_.narrowed(integer_of(index, "a subscript")) - array.lower_bound(axis);
    };
    if (!is_range(subscript)) {
      const Expr offset = offset_of(subscript, nullptr);
      axes.push_back({is_section ? build_.freeze(offset) : offset, nullptr, nullptr});
      continue;
    }
    const bool is_whole = std::ranges::all_of(subscript.operands, &Expression::is_absent);
    const Expr first = offset_of(subscript.operands[0], ir::integer(0));
    const Expr last = offset_of(subscript.operands[1], array.extents[axis] - ir::integer(1));
    axes.push_back(is_whole ? Progression{first, ir::integer(1), array.extents[axis]}
                            : progression(first, last, subscript.operands[2]));
    section.extents.push_back(axes.back().count);
  }
  section.element = [this, array, axes, name = reference.text, at = reference.at](
                        Offsets offsets, Location /*later*/) {
    std::vector<Expr> outer;
    outer.reserve(axes.size());
    auto next = offsets.begin();
    for (const auto& [first, step, count] : axes) {
      const std::size_t axis = outer.size();
      const Expr offset = step ? first + (*next++ * step) : first;
      outer.push_back(array.is_dummy
                          ? build_.checked(offset, array.extents[axis], array.lower_bound(axis),
                                           ir::subscript_name(axis, name), at)
                          : offset);
    }
    return array.element(outer, at);
  };
  return section;
}

Value Checker::constructed(const Expression& constructor) {
  std::vector<Expr> items;
  for (const Expression& item : constructor.operands) {
    items.push_back(build_.freeze(scalar_of(item, "an item of an array constructor")));
    if (items.back()->type != items.front()->type)
      refuse(item.at, "the items of an array constructor must have one type");
  }
  const Value list = Value::of(items);
  return std::ranges::all_of(items, &ir::Node::is_constant)
             ? table("constants", list, list, constructor.at)
             : list;
}

void Checker::conform(const Value& value, const Value& model, Location at) {
  if (value.rank() == 0) return;
  if (value.rank() != model.rank())
    refuse(at, "an array of {} dimensions meets one of {}", value.rank(), model.rank());
  for (std::size_t axis = 0; axis < value.rank(); ++axis)
    build_.match(value.extents[axis], model.extents[axis],
                 fmt::format("these arrays differ in extent {}", axis + 1), at);
}

Value Checker::elementwise(std::vector<Value> operands, Location at,
                           std::function<Expr(Offsets)> rule) {
  const auto model =
      std::ranges::find_if(operands, [](const Value& operand) { return operand.rank() > 0; });
  Value result;
  if (model != operands.end()) {
    result.extents = model->extents;
    for (Value& operand : operands) {
      conform(operand, result, at);
      if (operand.rank() == 0) operand = Value::of(build_.freeze(operand.element({}, at)));
    }
  }
  std::vector<Expr> samples;  // Of each operand's type, to find the result's.
  if (result.rank() > 0) {
    for (const Value& operand : operands)
      samples.push_back(operand.rank() == 0 ? operand.element({}, at)
                                            : ir::read(build_.variable("sample", operand.type)));
    build_.collect([&] {
      build_.concurrent({ir::integer(1)}, at,
                        [&](Offsets /*none*/) { result.type = rule(samples)->type; });
    });
  }
  // Shared, since a value is copied as it is passed on.
  result.element = [this,
                    operands = std::make_shared<const std::vector<Value>>(std::move(operands)),
                    rule = std::move(rule)](Offsets offsets, Location where) {
    build_.spend(1, where);
    std::vector<Expr> elements;
    for (const Value& operand : *operands)
      elements.push_back(operand.element(operand.rank() > 0 ? offsets : Offsets(), where));
    return rule(elements);
  };
  return result.rank() > 0 ? result : Value::of(result.element({}, at));
}

Value Checker::copy_of(const Value& value, Location at) {
  if (value.rank() == 0) return Value::of(build_.freeze(value.element({}, at)));
  Value copy = Value::of(build_.array("(temporary)", value.type, value.extents, at));
  assign(copy, value, at);
  return copy;
}

// Fortran computes the whole right side before it stores any of it.
void Checker::assign(const Value& target, const Value& value, Location at) {
  require_assignable(value.type, target.type, at);
  conform(value, target, at);
  if (target.rank() == 0) {
    const Expr computed = value.element({}, at);
    build_.assign(target.element({}, at), computed, at);
    return;
  }
  const Value source = value.rank() == 0 ? copy_of(value, at) : value;
  const bool is_in_order = build_.is_in_thread();
  bool needs_copy = false;
  ir::Block direct = build_.collect([&] {
    build_.concurrent(target.extents, at, [&](Offsets offsets) {
      ir::Block iteration = build_.collect([&] {
        const Expr computed = source.element(source.rank() > 0 ? offsets : Offsets(), at);
        build_.assign(target.element(offsets, at), computed, at);
      });
      needs_copy = overlaps(iteration, offsets, is_in_order);
      for (ir::Statement& statement : iteration) build_.add(std::move(statement));
    });
  });
  if (needs_copy) {
    assign(target, copy_of(source, at), at);
  } else {
    for (ir::Statement& statement : direct) build_.add(std::move(statement));
  }
}

ir::Expr Checker::reduced(ir::Op op, const Value& array, Location at) {
  const Builder::Fold fold = build_.fold(op, "total", array.type);
  const Expr total = ir::read(*fold.accumulator);
  const auto add_element = [&](Offsets offsets) {
    build_.assign(total, ir::apply(op, {total, array.element(offsets, at)}), at);
  };
  return build_.concurrent(array.extents, at, add_element, {&fold, 1}).front();
}

}  // namespace sporkle::compiler
