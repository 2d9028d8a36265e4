// The three forms of kernel, and their arguments.
#include <algorithm>
#include <utility>

#include "compiler/check/check.hpp"
#include "compiler/check/checker.hpp"

namespace sporkle::compiler {
namespace {

constexpr int kDefaultThreads = 256;
constexpr int kMostThreads = 1024;

bool lists(const std::vector<syntax::Name>& names, const std::string& name) {
  return std::ranges::count(names, name, &syntax::Name::text) > 0;
}

Intent intent_of(const syntax::Declaration& dummy) {
  if (dummy.is_value && (dummy.intent >= syntax::Intent::out || !dummy.bounds.empty()))
    refuse(dummy.name.at, "only a scalar that is not written may have the attribute 'value'");
  if (dummy.intent == syntax::Intent::out) return Intent::out;
  return dummy.intent == syntax::Intent::inout ? Intent::inout : Intent::in;
}

ir::Variable& given(ir::Program& program, const std::string& argument, std::string name,
                    ir::Type type) {
  ir::Variable& variable = program.add_variable(std::move(name), type);
  variable.argument = argument;
  variable.is_fixed = true;
  return variable;
}

// `shape` has the type, and null for each extent that is not a constant.
Value add_array_argument(ir::Program& program, const syntax::Declaration& dummy,
                         const Value& shape) {
  const std::string& name = dummy.name.text;
  ir::Array& array = program.arrays.emplace_back(program.arrays.size(), name, shape.type,
                                                 ir::Array::Storage::argument);
  ir::Argument& argument = program.arguments.emplace_back(name, dummy.name.at, shape.type,
                                                          intent_of(dummy), nullptr, &array);
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    argument.extents.push_back(
        &given(program, name, fmt::format("size({},{})", name, axis + 1), ir::Type::int32));
    const ir::Expr& declared = shape.extents[axis];
    array.extents.push_back(declared && declared->is_constant()
                                ? declared
                                : ir::read(*argument.extents.back(), dummy.name.at));
    array.lower_bounds.push_back(shape.lower_bound(axis));
  }
  Value value = Value::of(array);
  value.is_variable = dummy.intent != syntax::Intent::in && !dummy.is_value;
  return value;
}

ir::Variable& add_scalar_argument(ir::Program& program, const syntax::Declaration& dummy,
                                  ir::Type type) {
  ir::Variable& scalar = given(program, dummy.name.text, dummy.name.text, type);
  program.arguments.push_back({dummy.name.text, dummy.name.at, type, Intent::in, &scalar});
  return scalar;
}

}  // namespace

Value Checker::bind_argument(const syntax::Declaration& dummy) {
  const auto& [name, at] = dummy.name;
  const Value shape = shape_of(dummy);
  if (intent_of(dummy) == Intent::in && shape.rank() == 0) {
    ir::Variable& scalar = add_scalar_argument(program_, dummy, shape.type);
    scalar.is_fixed = !dummy.is_value || dummy.intent == syntax::Intent::in;
    return Value::of(scalar);
  }
  Value value = add_array_argument(program_, dummy, shape);
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!shape.extents[axis]) continue;
    if (ir::any_node(shape.extents[axis], [](const ir::Node& node) {
          return node.array != nullptr && node.array->is_buffer();
        }))
      refuse(at,
             "an argument's shape may depend only on sizes, and on scalars that are not written");
    build_.match(ir::read(*program_.arguments.back().extents[axis], at), shape.extents[axis],
                 fmt::format("extent {} of the argument '{}' is wrong", axis + 1, name), at);
  }
  return value;
}

void Checker::read_local_size(const syntax::Procedure& kernel) {
  if (!kernel.directive || kernel.directive->local_size.empty()) return;
  std::array<int, 3> sizes{1, 1, 1};
  std::int64_t threads = 1;
  for (std::size_t axis = 0; const Expression& size : kernel.directive->local_size) {
    const std::int64_t along = constant_of(size, "the local size");
    threads *= std::clamp<std::int64_t>(along, 0, kMostThreads + 1);
    if (threads < 1 || threads > kMostThreads)
      refuse(size.at, "a workgroup has from 1 to {} threads", kMostThreads);
    sizes.at(axis++) = static_cast<int>(along);
  }
  program_.local_size = sizes;
}

void Checker::check_elemental(const Callee& kernel, const std::set<std::string>& scalars) {
  const syntax::Procedure& procedure = *kernel.procedure;
  const Inside inside(*this, kernel.host);
  Expr count;
  declare_dummies(procedure.specification,
                  [&](const syntax::Declaration& dummy) -> std::optional<Value> {
                    if (!lists(procedure.dummies, dummy.name.text)) return std::nullopt;
                    if (!dummy.bounds.empty())
                      refuse(dummy.name.at, "an elemental subroutine's arguments are scalars");
                    const ir::Type type = type_of(dummy.type);
                    if (intent_of(dummy) == Intent::in && scalars.contains(dummy.name.text))
                      return Value::of(add_scalar_argument(program_, dummy, type));
                    Value array = add_array_argument(program_, dummy, {type, {nullptr}});
                    if (!count) count = array.extents.front();
                    return array;
                  });
  read_local_size(procedure);
  build_.concurrent({count ? count : ir::integer(1)}, procedure.name.at, [&](Offsets offsets) {
    std::vector<Value> elements;
    for (const auto& [name, at] : procedure.dummies) {
      const Value whole = value_of({Expression::Kind::name, at, name});
      elements.push_back(Value::of(whole.element(offsets.first(whole.rank()), at)));
      elements.back().is_variable = whole.is_variable;
    }
    expand(kernel, elements, procedure.name.at);
  });
}

void Checker::check_cooperative(const syntax::Procedure& kernel,
                                const std::vector<Expression>& groups) {
  if (!program_.local_size) program_.local_size = {kDefaultThreads, 1, 1};
  program_.thread = &program_.add_variable("thread", ir::Type::int32);
  program_.variables.back().is_fixed = true;
  for (const Expression& count : groups)
    group_counts_.push_back(build_.freeze(
        ir::convert(integer_of(count, "a number of workgroups"), ir::Type::int32), "groups"));
  const std::vector<Expr> counts = group_counts_;
  group_counts_.resize(3, ir::integer(1));
  build_.concurrent(counts, kernel.name.at, [&](Offsets offsets) {
    group_offsets_.assign(offsets.begin(), offsets.end());
    group_offsets_.resize(3, ir::integer(0));
    check_procedure(kernel);
  });
}

// An array without an intent has the one that its use shows. A scalar by value that is assigned
// becomes a copy, so that what was given stays known.
void Checker::settle_arguments(const syntax::Procedure& kernel) {
  std::set<const void*> written;
  ir::for_each_statement(program_.body, [&](const ir::Statement& statement) {
    if (statement.kind > ir::Statement::Kind::atomic_add) return;
    written.insert(statement.operands[0]->array);
    written.insert(statement.operands[0]->variable);
  });
  written.erase(nullptr);
  for (ir::Argument& argument : program_.arguments) {
    if (argument.intent == Intent::in && written.contains(argument.array))
      argument.intent = Intent::inout;
    if (!written.contains(argument.scalar)) continue;
    ir::Variable& copy = program_.variables[argument.scalar->id];
    copy.argument.clear();
    argument.scalar = &given(program_, argument.name, argument.name, argument.type);
    program_.body.insert(program_.body.begin(),
                         {ir::Statement::Kind::assign,
                          argument.at,
                          {ir::read(copy), ir::read(*argument.scalar, argument.at)}});
  }
  std::ranges::sort(program_.arguments, {}, [&](const ir::Argument& argument) {
    return std::ranges::find(kernel.dummies, argument.name, &syntax::Name::text);
  });
}

void Checker::check_kernel(const syntax::Procedure& kernel, const std::set<std::string>& scalars) {
  constexpr std::size_t kMostArguments = 255;
  if (kernel.dummies.size() > kMostArguments)
    refuse(kernel.name.at, "a kernel may have at most {} arguments", kMostArguments);
  const Callee callee = enter_file(kernel);
  const bool has_groups = kernel.directive && !kernel.directive->groups.empty();
  program_.name = kernel.name.text;
  program_.at = kernel.name.at;
  if (kernel.is_elemental) {
    if (has_groups) refuse(kernel.name.at, "an elemental kernel takes no groups");
    program_.form = KernelForm::elemental;
    check_elemental(callee, scalars);
  } else {
    const Inside inside(*this, callee.host);
    declare_dummies(kernel.specification, [&](const syntax::Declaration& declaration) {
      return lists(kernel.dummies, declaration.name.text)
                 ? std::optional(bind_argument(declaration))
                 : std::nullopt;
    });
    read_local_size(kernel);
    program_.form = has_groups ? KernelForm::cooperative : KernelForm::loops;
    if (kernel.directive && has_groups) {
      check_cooperative(kernel, kernel.directive->groups);
    } else {
      check_procedure(kernel);
    }
  }
  settle_arguments(kernel);
}

std::vector<const syntax::Procedure*> kernels_of(const syntax::File& file) {
  std::vector<const syntax::Procedure*> kernels;
  const auto add = [&](const std::vector<syntax::Procedure>& procedures,
                       const syntax::Specification& access) {
    for (const syntax::Procedure& procedure : procedures) {
      const std::string& name = procedure.name.text;
      const bool is_public =
          access.is_private ? lists(access.public_names, name) : !lists(access.private_names, name);
      if (!procedure.result && (procedure.directive || is_public)) kernels.push_back(&procedure);
    }
  };
  for (const syntax::Module& module : file.modules) add(module.procedures, module.specification);
  add(file.procedures, {});
  return kernels;
}

std::shared_ptr<const ir::Program> check(const syntax::File& file, const syntax::Procedure& kernel,
                                         const std::set<std::string>& scalars, bool is_checked) {
  const auto program = std::make_shared<ir::Program>();
  program->is_checked = is_checked;
  Checker(file, *program).check_kernel(kernel, scalars);
  ir::refuse_races(*program);
  ir::zero_unassigned_scalars(*program);
  if (is_checked) {
    ir::add_checks(*program);
    ir::version_loops(*program);
  }
  ir::outline(*program);
  return program;
}

}  // namespace sporkle::compiler
