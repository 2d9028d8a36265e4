#include "compiler/check/elementals.hpp"

#include <map>

namespace sporkle::compiler {
namespace {

using Call = Elemental::Call;
using ir::apply;
using ir::Expr;
using ir::Op;
using Elementals = std::map<std::string_view, Elemental>;

Expr like(const Expr& model, std::int64_t value) {
  return ir::whole(value, model->type);
}
Expr is_negative(const Expr& x) {
  return ir::less(x, like(x, 0));
}
Expr differs(const Expr& a, const Expr& b) {
  return ir::negation(apply(Op::equal, {a, b}));
}
Expr negated(const Expr& x) {
  return apply(Op::negate, {x});
}
Expr inverted(const Expr& x) {
  return apply(Op::bit_xor, {x, like(x, -1)});
}
Expr both(const Expr& a, const Expr& b) {
  return apply(Op::bit_and, {a, b});
}
Expr either(const Expr& a, const Expr& b) {
  return apply(Op::bit_or, {a, b});
}
Expr left(const Expr& x, const Expr& by) {
  return apply(Op::shift_left, {x, by});
}
Expr right(const Expr& x, const Expr& by) {
  return apply(Op::shift_right, {x, by});
}
Expr width(const Expr& x) {
  return ir::integer(bits_of(x->type));
}
Expr low_ones(const Expr& model, const Expr& count) {
  return inverted(left(like(model, -1), count));
}
Expr as_integer(const Call& call, const Expr& x) {
  return ir::convert(x, call.kind.value_or(ir::Type::int32));
}
Expr as_real(const Call& call, const Expr& x) {
  return ir::convert(x, call.kind.value_or(x->type));
}

auto plain(Op op) {
  return [op](const Call& call) {
    return apply(op, {call.values.begin(), call.values.end()}, call.at);
  };
}

Expr magnitude(const Call& call) {
  if (ir::is_real(call.values[0]->type)) return apply(Op::abs, {call.values[0]});
  const Expr a = call[0];
  return apply(Op::maximum, {a, negated(a)});
}

Expr signed_as(const Call& call) {
  if (ir::is_real(call.values[0]->type)) return plain(Op::copysign)(call);
  const Expr size = call.build.freeze(magnitude(call));
  return ir::select(is_negative(call.values[1]), negated(size), size);
}

Expr modulo(const Call& call) {
  const Expr p = call[1];
  const Expr rest = call.build.freeze(apply(Op::remainder, {call.values[0], p}, call.at));
  const Expr zero = ir::is_real(p->type) ? apply(Op::copysign, {like(p, 0), p}) : rest;
  return ir::select(differs(rest, like(p, 0)),
                    ir::select(differs(is_negative(rest), is_negative(p)), rest + p, rest), zero);
}

Expr shifted(const Call& call) {
  const Expr i = call[0];
  const Expr by = call[1];
  return ir::select(is_negative(by), right(i, negated(by)), left(i, by));
}

Expr rotated(const Call& call) {
  const Expr i = call[0];
  const Expr shift = call[1];
  const Expr size = call.values.size() > 2 ? call[2] : width(i);
  const Expr by = call.build.freeze(ir::select(is_negative(shift), shift + size, shift));
  const Expr mask = call.build.freeze(low_ones(i, size));
  return either(both(i, inverted(mask)),
                both(mask, either(left(i, by), right(both(i, mask), size - by))));
}

// Flipping the signs turns a comparison of signed numbers into one of bit patterns.
auto unsigned_comparison(Op op, bool is_swapped) {
  return [=](const Call& call) {
    const Expr sign = ir::identity_of(Op::maximum, call.values[0]->type);
    return apply(op, {apply(Op::bit_xor, {call.values[is_swapped ? 1 : 0], sign}),
                      apply(Op::bit_xor, {call.values[is_swapped ? 0 : 1], sign})});
  };
}

void add_numeric(Elementals& all) {
  for (const Op op :
       {Op::sqrt, Op::exp, Op::log, Op::log10, Op::sin, Op::cos, Op::tan, Op::asin, Op::acos,
        Op::atan, Op::sinh, Op::cosh, Op::tanh, Op::asinh, Op::acosh, Op::atanh, Op::erf, Op::erfc})
    all[name_of(op)] = {"x", "r", plain(op)};
  all["atan2"] = {"y x", "r=", plain(Op::atan2)};
  all["hypot"] = {"x y", "r=", plain(Op::hypot)};
  all["abs"] = {"a", "n", magnitude};
  all["sign"] = {"a b", "n=", signed_as};
  all["mod"] = {"a p", "n=", plain(Op::remainder)};
  all["modulo"] = {"a p", "n=", modulo};
  all["min"] = {"a1 a2", "n=", plain(Op::minimum)};
  all["max"] = {"a1 a2", "n=", plain(Op::maximum)};
  all["dim"] = {"x y", "n=", [](const Call& c) {
                  return apply(Op::maximum, {c.values[0] - c.values[1], like(c.values[0], 0)});
                }};
  all["dprod"] = {"x y", "r=", [](const Call& c) {
                    return ir::convert(c.values[0], ir::Type::real64) *
                           ir::convert(c.values[1], ir::Type::real64);
                  }};
  all["merge"] = {"tsource fsource mask", "a=l",
                  [](const Call& c) { return ir::select(c.values[2], c.values[0], c.values[1]); }};
  all["isnan"] = {"x", "r", [](const Call& c) { return differs(c.values[0], c.values[0]); }};
}

void add_conversions(Elementals& all) {
  all["int"] = {"a kind", "n", [](const Call& c) { return as_integer(c, c.values[0]); }};
  all["nint"] = {"a kind", "r",
                 [](const Call& c) { return as_integer(c, apply(Op::round, {c.values[0]})); }};
  all["floor"] = {"a kind", "r",
                  [](const Call& c) { return as_integer(c, apply(Op::floor, {c.values[0]})); }};
  all["ceiling"] = {"a kind", "r", [](const Call& c) {
                      return as_integer(c, negated(apply(Op::floor, {negated(c.values[0])})));
                    }};
  all["aint"] = {"a kind", "r",
                 [](const Call& c) { return as_real(c, apply(Op::trunc, {c.values[0]})); }, true};
  all["anint"] = {"a kind", "r",
                  [](const Call& c) { return as_real(c, apply(Op::round, {c.values[0]})); }, true};
  all["real"] = {
      "a kind", "n",
      [](const Call& c) { return ir::convert(c.values[0], c.kind.value_or(ir::Type::real32)); },
      true};
  all["float"] = all["real"];
  all["dble"] = {"a", "n",
                 [](const Call& c) { return ir::convert(c.values[0], ir::Type::real64); }};
}

void add_bitwise(Elementals& all) {
  const auto bit = [](const Call& c) { return left(like(c.values[0], 1), c.values[1]); };
  const auto ones = [](const Expr& i) { return apply(Op::count_ones, {i}); };
  all["iand"] = {"i j", "i=", plain(Op::bit_and)};
  all["ior"] = {"i j", "i=", plain(Op::bit_or)};
  all["ieor"] = {"i j", "i=", plain(Op::bit_xor)};
  all["not"] = {"i", "i", [](const Call& c) { return inverted(c.values[0]); }};
  all["shiftl"] = {"i shift", "is", plain(Op::shift_left)};
  all["shiftr"] = {"i shift", "is", plain(Op::shift_right)};
  all["shifta"] = {"i shift", "is", plain(Op::shift_arithmetic)};
  all["ishft"] = {"i shift", "is", shifted};
  all["ishftc"] = {"i shift size", "iss", rotated};
  all["dshiftl"] = {"i j shift", "i=s", [](const Call& c) {
                      return either(left(c.values[0], c.values[2]),
                                    right(c.values[1], width(c.values[0]) - c.values[2]));
                    }};
  all["dshiftr"] = {"i j shift", "i=s", [](const Call& c) {
                      return either(left(c.values[0], width(c.values[0]) - c.values[2]),
                                    right(c.values[1], c.values[2]));
                    }};
  all["btest"] = {"i pos", "is", [=](const Call& c) {
                    return differs(both(c.values[0], bit(c)), like(c.values[0], 0));
                  }};
  all["ibset"] = {"i pos", "is", [=](const Call& c) { return either(c.values[0], bit(c)); }};
  all["ibclr"] = {"i pos", "is",
                  [=](const Call& c) { return both(c.values[0], inverted(bit(c))); }};
  all["ibits"] = {"i pos len", "iss", [](const Call& c) {
                    return both(right(c.values[0], c.values[1]),
                                low_ones(c.values[0], c.values[2]));
                  }};
  all["maskr"] = {"i kind", "s",
                  [](const Call& c) { return low_ones(as_integer(c, c.values[0]), c.values[0]); }};
  all["maskl"] = {"i kind", "s", [](const Call& c) {
                    return inverted(right(as_integer(c, ir::integer(-1)), c.values[0]));
                  }};
  all["merge_bits"] = {"i j mask", "i==", [](const Call& c) {
                         return either(both(c.values[0], c.values[2]),
                                       both(c.values[1], inverted(c.values[2])));
                       }};
  all["popcnt"] = {"i", "i", plain(Op::count_ones)};
  all["poppar"] = {"i", "i",
                   [=](const Call& c) { return both(ones(c.values[0]), ir::integer(1)); }};
  all["leadz"] = {"i", "i", plain(Op::leading_zeros)};
  all["trailz"] = {"i", "i", [=](const Call& c) {
                     return ones(inverted(either(c.values[0], negated(c.values[0]))));
                   }};
  all["blt"] = {"i j", "i=", unsigned_comparison(Op::less, false)};
  all["ble"] = {"i j", "i=", unsigned_comparison(Op::less_or_equal, false)};
  all["bgt"] = {"i j", "i=", unsigned_comparison(Op::less, true)};
  all["bge"] = {"i j", "i=", unsigned_comparison(Op::less_or_equal, true)};
}

}  // namespace

const Elemental* find_elemental(std::string_view name) {
  static const Elementals all = [] {
    Elementals table;
    add_numeric(table);
    add_conversions(table);
    add_bitwise(table);
    return table;
  }();
  const auto found = all.find(name);
  return found != all.end() ? &found->second : nullptr;
}

}  // namespace sporkle::compiler
