#include "runtime/kernel/binding.hpp"

#include "core/error.hpp"
#include "core/shape.hpp"

namespace sporkle::detail {

Shape KernelBinding::result_shape(const KernelOperand& operand, const ir::Scalars& settled) const {
  if (program.form == KernelForm::elemental) return elements;
  Shape shape;
  for (const ir::Variable* const extent : operand.argument->extents)
    shape.push_back(settled.get(*extent, operand.argument->at).integer);
  if (element_count(shape) > ir::kMostElements)
    fail("the argument '{}' may have at most {} elements; it would have the shape {}",
         operand.argument->name, ir::kMostElements, format_shape(shape));
  return shape;
}

const Tensor* KernelBinding::first_tensor() const {
  for (const KernelOperand& operand : operands) {
    if (operand.tensor) return &*operand.tensor;
  }
  return nullptr;
}

std::string KernelBinding::tuning_key(const KernelFile& file) const {
  std::string key = file.identity();
  for (const ir::Argument& argument : program.arguments) {
    for_each_size(argument, [&](const std::string& name, std::int64_t size) {
      key += fmt::format(" {}={}", name, size);
    });
    if (variant.packed.contains(argument.array)) key += " float16";
    if (variant.row_major.contains(argument.array)) key += " row-major";
  }
  return key;
}

}  // namespace sporkle::detail
