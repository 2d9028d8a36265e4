// A call's arguments, checked against the kernel's, and before any device is involved.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/emit/emit.hpp"
#include "compiler/ir/host.hpp"
#include "runtime/kernel/file.hpp"
#include "sporkle/kernel.hpp"

namespace sporkle::detail {

/// An argument that is an array, or a scalar that is written.
struct KernelOperand {
  const ir::Argument* argument;
  DType dtype;  ///< On the device.
  /// At most one of these. The view's axes are in the order of the device's memory.
  std::optional<Tensor> tensor{};
  std::optional<ArrayView> host{};
  bool is_in_place = false;
  bool is_row_major = true;
  std::shared_ptr<const Array> converted{};  ///< Behind `host`.

  [[nodiscard]] bool is_written() const { return argument->intent != Intent::in; }
  /// Whether it is among the results.
  [[nodiscard]] bool is_returned() const { return is_written() && !is_in_place; }
};

struct KernelBinding {
  explicit KernelBinding(const ir::Program& checked) : program(checked), scalars(program) {}

  /// Of an operand that is returned. `settled` has been through the host's statements.
  [[nodiscard]] Shape result_shape(const KernelOperand& operand, const ir::Scalars& settled) const;
  [[nodiscard]] const Tensor* first_tensor() const;
  /// Tuning results are stored under it, so its spelling never changes.
  [[nodiscard]] std::string tuning_key(const KernelFile& file) const;
  /// Calls `visit` with the name and the value of each integer that decides how long it takes.
  template <class Visit>
  void for_each_size(const ir::Argument& argument, const Visit& visit) const {
    const auto offer = [&](const ir::Variable* variable) {
      if (ir::is_integer(variable->type) && !scalars.is_missing(variable))
        visit(variable->name, scalars.get(*variable, {}).integer);
    };
    if (argument.scalar != nullptr && program.sizing.contains(argument.scalar))
      offer(argument.scalar);
    for (const ir::Variable* const extent : argument.extents) offer(extent);
  }

  const ir::Program& program;
  ir::Scalars scalars;
  std::vector<KernelOperand> operands;  ///< By slot.
  compiler::Variant variant;            ///< But for what the device decides.
  Shape elements;                       ///< An elemental kernel's shape.
  /// A run has begun to change the caller's memory, so it must not be tried again.
  mutable bool has_written = false;
};

}  // namespace sporkle::detail
