#include "api/kernel/arguments.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <ranges>
#include <utility>

#include "compiler/ir/arithmetic.hpp"
#include "core/elements.hpp"
#include "core/shape.hpp"
#include "runtime/device.hpp"

namespace sporkle::detail {
namespace {

Shape backwards(Shape shape) {
  std::ranges::reverse(shape);
  return shape;
}

ArrayView backwards(const ArrayView& view) {
  return {view.data(), view.dtype(), backwards(view.shape()), backwards(view.strides())};
}

// Null for a tensor. A number is an array of rank 0.
std::optional<ArrayView> view_of(const KernelArgument& given) {
  return std::visit(
      [&]<class T>(const T& value) -> std::optional<ArrayView> {
        if constexpr (std::is_arithmetic_v<T>) {
          return ArrayView(&value, sporkle::dtype_of<T>(), {});
        } else if constexpr (std::is_same_v<T, InPlace>) {
          return given.is_reversed ? backwards(value.view) : value.view;
        } else if constexpr (std::is_same_v<T, ArrayView>) {
          return given.is_reversed ? backwards(value) : value;
        } else {
          return std::nullopt;
        }
      },
      given.value);
}

template <class To>
Array narrowed(const ArrayView& values, const std::string& name) {
  const Array dense(values);
  Array result(values.shape(), sporkle::dtype_of<To>());
  if (values.dtype() == DType::boolean) {
    const auto* next = static_cast<const std::uint8_t*>(dense.data());
    for (To& value : result.values<To>()) value = *next++ != 0 ? 1 : 0;
    return result;
  }
  visit_dtype(values.dtype(), [&]<class From>(From) {
    if constexpr (std::is_integral_v<From>) {
      const auto* next = static_cast<const From*>(dense.data());
      for (To& value : result.values<To>()) {
        if (!std::in_range<To>(*next))
          fail("the argument '{}' holds {}, which does not fit in {}", name, *next,
               to_string(result.dtype()));
        value = static_cast<To>(*next++);  // NOLINT(bugprone-signed-char-misuse): it is a number.
      }
    }
  });
  return result;
}

// Any number becomes a real, and an integer another that holds it.
Array converted_for(const ir::Argument& argument, const ArrayView& values) {
  const DType wanted = dtype_of(argument.type);
  if (values.dtype() == wanted) return Array(values);
  if (is_float(wanted)) return {values, wanted};
  if (wanted == DType::boolean || is_float(values.dtype()))
    fail("the argument '{}' is {}; got {}", argument.name, name_of(argument.type),
         to_string(values.dtype()));
  return wanted == DType::int32 ? narrowed<std::int32_t>(values, argument.name)
                                : narrowed<std::int64_t>(values, argument.name);
}

ir::Number number_for(const ir::Argument& argument, const KernelArgument& given) {
  const std::optional<ArrayView> view = view_of(given);
  if (!view)
    fail("the argument '{}' is a scalar, which is given on the host; got a tensor", argument.name);
  if (!view->shape().empty())
    fail("the argument '{}' is a scalar; got the shape {}", argument.name,
         format_shape(view->shape()));
  const Array value = converted_for(argument, *view);
  std::uint64_t bits = 0;
  std::memcpy(&bits, value.data(), size_of(value.dtype()));
  return ir::from_bits(bits, argument.type);
}

using Given = std::map<std::string, const KernelArgument*>;

Given by_name(const KernelInfo& kernel, const std::vector<KernelArgument>& arguments) {
  Given given;
  for (const KernelArgument& argument : arguments) {
    const std::string name = lower_case(argument.name);
    if (std::ranges::count(kernel.arguments, name, &KernelInfo::Argument::name) == 0)
      fail("there is no argument '{}'; the arguments are: {}", argument.name,
           fmt::join(kernel.arguments | std::views::transform(&KernelInfo::Argument::name), ", "));
    if (!given.emplace(name, &argument).second) fail("the argument '{}' is given twice", name);
  }
  return given;
}

const ir::Program& program_for(KernelFile& file, const std::vector<KernelArgument>& arguments) {
  std::set<std::string> scalars;
  for (const KernelArgument& argument : arguments) {
    const std::optional<ArrayView> view =
        file.info().form == KernelForm::elemental ? view_of(argument) : std::nullopt;
    if (view && view->shape().empty()) scalars.insert(lower_case(argument.name));
  }
  std::erase_if(scalars, [&](const std::string& name) {
    return std::ranges::count(file.info().arguments, name, &KernelInfo::Argument::name) == 0;
  });
  return file.program(scalars);
}

// Its view is still in the kernel's order of axes.
KernelOperand operand_for(const ir::Argument& argument, const KernelArgument* given) {
  KernelOperand operand{&argument, dtype_of(argument.type)};
  if (given == nullptr) {
    if (argument.intent != Intent::out) fail("the argument '{}' must be given", argument.name);
    return operand;
  }
  if (const auto* const tensor = std::get_if<Tensor>(&given->value)) operand.tensor = *tensor;
  operand.host = view_of(*given);
  operand.is_in_place =
      operand.is_written() && (operand.tensor || std::holds_alternative<InPlace>(given->value));
  const DType dtype = operand.host ? operand.host->dtype() : std::get<Tensor>(given->value).dtype();
  if (dtype == DType::float16 && argument.type == ir::Type::real32) operand.dtype = dtype;
  if (dtype != operand.dtype && (operand.tensor || operand.is_in_place)) {
    fail("the argument '{}' is {}, so {} must be {}; got {}", argument.name, name_of(argument.type),
         operand.tensor ? "a tensor" : "an array that is written in place",
         to_string(operand.dtype), to_string(dtype));
  }
  if (operand.host && dtype != operand.dtype && !is_float(operand.dtype)) {
    operand.converted = std::make_shared<Array>(converted_for(argument, *operand.host));
    operand.host = operand.converted->view();
  }
  const bool is_column_major =
      operand.host ? !operand.host->is_dense() && backwards(*operand.host).is_dense()
                   : given->is_reversed;
  operand.is_row_major = !is_column_major || operand.is_returned();
  return operand;
}

std::optional<Shape> shape_of(const KernelOperand& operand) {
  if (operand.host) return operand.host->shape();
  if (!operand.tensor) return std::nullopt;
  return operand.is_row_major ? operand.tensor->shape() : backwards(operand.tensor->shape());
}

// An elemental kernel sees lists, so all its arrays must lie in one order.
Shape align_elements(std::vector<KernelOperand>& operands) {
  const auto is_tensor = [](const KernelOperand& operand) { return operand.tensor.has_value(); };
  const auto tensor = std::ranges::find_if(operands, is_tensor);
  const bool is_row_major =
      std::ranges::any_of(operands, &KernelOperand::is_returned) ||
      (tensor != operands.end() ? tensor->is_row_major
                                : std::ranges::any_of(operands, &KernelOperand::is_row_major));
  std::optional<Shape> common;
  for (KernelOperand& operand : operands) {
    const std::optional<Shape> shape = shape_of(operand);
    if (shape && common && *shape != *common)
      fail("an elemental kernel's arrays have one shape; got {} and, for '{}', {}",
           format_shape(*common), operand.argument->name, format_shape(*shape));
    if (shape) common = shape;
    if (operand.tensor && operand.tensor->shape().size() > 1 &&
        operand.is_row_major != is_row_major)
      fail(
          "if a tensor of an elemental kernel is reversed, all must be, and every output must be "
          "in place");
    operand.is_row_major = is_row_major;
  }
  return common.value_or(Shape());
}

// An array on the host that is only read, or is not dense, gets copied.
bool share_memory(const KernelOperand& written, const KernelOperand& other) {
  if (written.tensor && other.tensor)
    return &Access::state(*written.tensor) == &Access::state(*other.tensor);
  if (!written.host || !other.host || !other.is_in_place) return false;
  return written.host->is_dense() && other.host->is_dense() &&
         may_overlap(*written.host, *other.host);
}

void refuse_aliases(const std::vector<KernelOperand>& operands) {
  for (const KernelOperand& written : operands) {
    for (const KernelOperand& other : operands) {
      if (!written.is_in_place || &other == &written) continue;
      if (share_memory(written, other))
        fail("'{}' is written, so it cannot share its memory with '{}'", written.argument->name,
             other.argument->name);
    }
  }
}

// So that a loop can walk along the kernel's own arrays and its arguments at once.
void order_scratch_alike(const ir::Program& program, compiler::Variant& variant) {
  const auto with_order = std::ranges::count_if(
      program.arguments, [](const ir::Argument& argument) { return argument.extents.size() > 1; });
  if (2 * std::ssize(variant.row_major) <= with_order) return;
  for (const ir::Array& array : program.arrays) {
    if (array.storage == ir::Array::Storage::scratch) variant.row_major.insert(&array);
  }
}

void set_extents(const ir::Argument& argument, const Shape& shape, ir::Scalars& scalars) {
  if (shape.size() != argument.extents.size())
    fail("the argument '{}' has rank {}; got the shape {}", argument.name, argument.extents.size(),
         format_shape(shape));
  if (element_count(shape) > ir::kMostElements ||
      std::ranges::any_of(shape, [](std::int64_t extent) { return extent > ir::kMostElements; }))
    fail("the argument '{}' may have at most {} elements; got the shape {}", argument.name,
         ir::kMostElements, format_shape(shape));
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    scalars.set(*argument.extents[axis], {.integer = shape[axis]});
}

}  // namespace

KernelBinding check_arguments(KernelFile& file, const std::vector<KernelArgument>& arguments) {
  const ir::Program& program = program_for(file, arguments);
  KernelBinding binding(program);
  std::vector<KernelOperand>& operands = binding.operands;
  ir::Scalars& scalars = binding.scalars;
  compiler::Variant& variant = binding.variant;
  Given given = by_name(file.info(), arguments);
  for (const ir::Argument& argument : program.arguments) {
    const KernelArgument* const value = given[argument.name];
    if (argument.array != nullptr) {
      operands.push_back(operand_for(argument, value));
    } else if (value != nullptr) {
      scalars.set(*argument.scalar, number_for(argument, *value));
    } else if (!ir::is_integer(argument.type)) {
      fail("the argument '{}' must be given", argument.name);
    }
  }

  const bool is_elemental = program.form == KernelForm::elemental;
  if (is_elemental) binding.elements = align_elements(operands);
  for (KernelOperand& operand : operands) {
    const ir::Argument& argument = *operand.argument;
    if (const auto shape =
            is_elemental ? Shape{element_count(binding.elements)} : shape_of(operand))
      set_extents(argument, *shape, scalars);
    if (operand.host && !operand.is_row_major) operand.host = backwards(*operand.host);
    if (operand.is_row_major && argument.extents.size() > 1)
      variant.row_major.insert(argument.array);
    if (operand.dtype != DType::float16) continue;
    variant.packed.emplace(argument.array, DType::float16);
    if (std::ranges::any_of(program.launches, [&](const ir::Launch& launch) {
          return launch.atomic.contains(argument.array);
        }))
      fail("the argument '{}' takes atomic additions, so it cannot be float16", argument.name);
  }
  refuse_aliases(operands);
  order_scratch_alike(program, variant);
  return binding;
}

}  // namespace sporkle::detail
