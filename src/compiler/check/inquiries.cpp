// The intrinsics that ask about a shape or a type.
#include <algorithm>
#include <limits>
#include <map>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {
namespace {

template <class T>
std::map<std::string_view, ir::Expr> model_of(ir::Type type) {
  using Limits = std::numeric_limits<T>;
  std::map<std::string_view, ir::Expr> facts{{"kind", ir::integer(sizeof(T))},
                                             {"storage_size", ir::integer(8 * sizeof(T))},
                                             {"digits", ir::integer(Limits::digits)},
                                             {"radix", ir::integer(2)},
                                             {"huge", largest_of(type)}};
  if constexpr (Limits::is_integer) {
    facts.insert(
        {{"bit_size", ir::integer(8 * sizeof(T), type)}, {"range", ir::integer(Limits::digits10)}});
  } else {
    facts.insert({{"tiny", ir::constant(type, {.real = Limits::min()})},
                  {"epsilon", ir::constant(type, {.real = Limits::epsilon()})},
                  {"precision", ir::integer(Limits::digits10)},
                  {"range", ir::integer(-Limits::min_exponent10)},
                  {"minexponent", ir::integer(Limits::min_exponent)},
                  {"maxexponent", ir::integer(Limits::max_exponent)}});
  }
  return facts;
}

std::map<std::string_view, ir::Expr> facts_of(ir::Type type) {
  if (type == ir::Type::logical) return {};  // Its kind is not kept.
  if (ir::is_real(type))
    return type == ir::Type::real32 ? model_of<float>(type) : model_of<double>(type);
  return type == ir::Type::int32 ? model_of<std::int32_t>(type) : model_of<std::int64_t>(type);
}

ir::Expr bound_of(const std::string& inquiry, const Value& array, std::size_t axis) {
  const ir::Expr& extent = array.extents[axis];
  if (inquiry == "size" || inquiry == "shape") return extent;
  const ir::Expr one = ir::integer(1);
  const ir::Expr declared = array.lower_bound(axis);
  const ir::Expr lower =
      ir::same(declared, one) ? one : ir::select(ir::less(extent, one), one, declared);
  return inquiry == "lbound" ? lower : lower + extent - one;
}

}  // namespace

ir::Expr largest_of(ir::Type type) {
  if (ir::is_integer(type)) return ir::identity_of(ir::Op::minimum, type);
  return ir::constant(type,
                      {.real = type == ir::Type::real32 ? std::numeric_limits<float>::max()
                                                        : std::numeric_limits<double>::max()});
}

Value Checker::bounds_inquiry(const Expression& call) {
  const Actuals actuals = call.text == "shape"
                              ? Actuals{associate(call, {"source"}, 1).front(), nullptr, nullptr}
                              : associate(call, {"array", "dim", "kind"}, 1);
  const Value array = value_of(*actuals[0]);
  if (array.rank() == 0) refuse(actuals[0]->at, "'{}' takes an array", call.text);
  const ir::Type type = actuals[2] == nullptr
                            ? ir::Type::int32
                            : kind_of(syntax::TypeName::Base::integer,
                                      scalar_of(*actuals[2], "a kind"), actuals[2]->at);
  std::vector<Expr> bounds;
  bounds.reserve(array.rank());
  for (std::size_t axis = 0; axis < array.rank(); ++axis)
    bounds.push_back(ir::convert(bound_of(call.text, array, axis), type));

  if (actuals[1] == nullptr && call.text == "size") {
    Expr size = bounds.front();
    for (const Expr& extent : std::span(bounds).subspan(1)) size = size * extent;
    return Value::of(size);
  }
  Value list = Value::of(bounds);
  if (actuals[1] == nullptr) return list;
  const Expr axis = build_.freeze(
      ir::convert(integer_of(*actuals[1], "a dimension"), ir::Type::int32) - ir::integer(1));
  if (axis->is_constant() && (axis->value.integer < 0 || axis->value.integer >= std::ssize(bounds)))
    refuse(actuals[1]->at, "the array has {} dimensions", bounds.size());
  return Value::of(list.element({&axis, 1}, call.at));
}

std::optional<Value> Checker::inquiry(const Expression& call) {
  const std::string& name = call.text;
  if (name == "size" || name == "shape" || name == "lbound" || name == "ubound")
    return bounds_inquiry(call);
  const auto wanted = [this](const Expression* actual) {
    return actual != nullptr ? constant_of(*actual, "a precision or a range") : 0;
  };
  // The first kind that is enough, as gfortran numbers them.
  const auto first_of = [](std::initializer_list<std::pair<bool, int>> kinds) {
    const auto* const found = std::ranges::find(kinds, true, &std::pair<bool, int>::first);
    return Value::of(ir::integer(found != kinds.end() ? found->second : 16));
  };
  if (name == "selected_int_kind") {
    const std::int64_t range = wanted(associate(call, {"r"}, 1).front());
    return first_of({{range <= 2, 1}, {range <= 4, 2}, {range <= 9, 4}, {range <= 18, 8}});
  }
  if (name == "selected_real_kind") {
    const Actuals actuals = associate(call, {"p", "r"}, 0);
    const std::int64_t digits = wanted(actuals[0]);
    const std::int64_t range = wanted(actuals[1]);
    return first_of({{digits <= 6 && range <= 37, 4}, {digits <= 15 && range <= 307, 8}});
  }
  if (name != "rank" && name != "bit_size" && !facts_of(ir::Type::real32).contains(name))
    return std::nullopt;

  Value subject;
  build_.collect(
      [&] { subject = value_of(*associate(call, {name == "bit_size" ? "i" : "x"}, 1).front()); });
  if (name == "rank") return Value::of(ir::integer(std::ssize(subject.extents)));
  const auto facts = facts_of(subject.type);
  if (!facts.contains(name)) refuse(call.at, "'{}' does not take {}", name, name_of(subject.type));
  return Value::of(facts.at(name));
}

}  // namespace sporkle::compiler
