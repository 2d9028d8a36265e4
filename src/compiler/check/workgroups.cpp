// The module sporkle_kernel.
#include "compiler/check/checker.hpp"

namespace sporkle::compiler {

void Checker::require_cooperative(std::string_view feature, Location at) const {
  if (group_offsets_.empty())
    refuse(at,
           "{} needs a cooperative kernel: put !@kernel(groups=..., local_size=...) before the "
           "subroutine",
           feature);
}

Value Checker::workgroup_function(const std::string& name, const Expression& call) {
  if (name == "barrier" || name == "atomic_add")
    refuse(call.at, "'{}' is a subroutine, so it needs 'call'", call.text);
  require_cooperative(name, call.at);
  const Expression* const dimension = associate(call, {"dim"}, 0).front();
  const std::int64_t axis = dimension != nullptr ? constant_of(*dimension, "a dimension") - 1 : 0;
  if (axis < 0 || axis > 2) refuse(call.at, "a dimension is 1, 2 or 3");

  const std::array<int, 3> sizes = program_.local_size.value_or(std::array{1, 1, 1});
  const Expr size = ir::integer(sizes.at(axis));
  int before = 1;
  int after = 1;
  for (int other = 0; other < 3; ++other)
    (other < axis ? before : after) *= other != axis ? sizes.at(other) : 1;
  Expr thread = ir::read(*program_.thread) / ir::integer(before);
  if (after > 1) thread = ir::apply(ir::Op::remainder, {thread, size});

  const Expr one = ir::integer(1);
  if (name == "group_size") return Value::of(size);
  if (name == "group_count") return Value::of(group_counts_[axis]);
  if (name == "group_index") return Value::of(group_offsets_[axis] + one);
  return Value::of(name == "thread_index" ? thread + one
                                          : (group_offsets_[axis] * size) + thread + one);
}

void Checker::workgroup_subroutine(const std::string& name, const Expression& call) {
  if (name == "barrier") {
    require_cooperative(name, call.at);
    associate(call, {}, 0);
    build_.add({ir::Statement::Kind::barrier, call.at});
    return;
  }
  if (name != "atomic_add") refuse(call.at, "'{}' is a function", call.text);
  const Actuals actuals = associate(call, {"atom", "value"}, 2);
  const Expr amount = scalar_of(*actuals[1], "the value");
  const Value atom = variable_of(*actuals[0]);
  if (atom.rank() > 0 || atom.type != amount->type ||
      (atom.type != ir::Type::int32 && atom.type != ir::Type::real32))
    refuse(call.at, "atomic_add takes two scalars, both 32-bit integers or both 32-bit reals");
  const Expr target = atom.element({}, call.at);
  if (target->array == nullptr || target->array->storage == ir::Array::Storage::own)
    refuse(actuals[0]->at,
           "each thread has its own of this; atomic_add is for arguments and shared variables");
  build_.add({ir::Statement::Kind::atomic_add, call.at, {target, amount}});
}

}  // namespace sporkle::compiler
