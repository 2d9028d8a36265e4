// All that the juggler knows of the work on one batch.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/shape.hpp"
#include "plan/plan.hpp"

namespace sporkle::schedule {

struct Routine {
  /// An operand that travels with each batch.
  struct Port {
    plan::Slot operand;
    hal::Memory direction;  ///< Upload or download.
    Shape shape;
    DType dtype;

    [[nodiscard]] std::size_t bytes() const { return byte_count(shape, dtype); }
  };

  std::vector<Port> ports;
  bool has_batch_axis = false;  ///< The first of every port. Its entries are independent.
  double flops = 1;             ///< Lets times be compared between batches of different sizes.

  std::shared_ptr<plan::Plan> plan{};
  plan::Operands resident{};  ///< The operands that stay on the device.

  /// Stands in for the plan where no single one can do the work. Its ports are in ordinary memory.
  std::function<void(const plan::Operands&)> on_host{};
  /// If there is one, it is cleared before each batch, and a copy comes back with the batch.
  std::shared_ptr<const hal::FaultRecord> faults{};
};

}  // namespace sporkle::schedule
