#include "runtime/operation/signature.hpp"

#include <algorithm>

#include "schedule/job.hpp"

namespace sporkle::detail {

std::string OperationSignature::form() const {
  return operation().form() + (options.weights == schedule::Weights::kept ? " kept " : " sent ") +
         options.algorithm;
}

std::vector<Port> OperationSignature::ports() const {
  using Role = plan::Operand::Role;
  std::vector<std::optional<plan::Operand>> operands = operation().operands();
  std::vector<Port> ports;
  ports.reserve(operands.size());
  for (plan::Slot slot = 0; slot < operands.size(); ++slot) {
    std::optional<plan::Operand>& operand = operands[slot];
    if (!operand || (operand->role == Role::weights && options.weights == schedule::Weights::kept))
      continue;
    ports.push_back({slot,
                     operand->role == Role::output ? hal::Memory::download : hal::Memory::upload,
                     std::move(operand->shape), operand->dtype});
  }
  return ports;
}

double OperationSignature::work() const {
  return std::max(operation().flops(), 1.0);
}

schedule::Outlook OperationSignature::estimate(const hal::Adapter& adapter,
                                               const std::string& device_key,
                                               hal::DiskCache& cache) const {
  return schedule::outlook_of(operation(), options.algorithm, options.weights, adapter, device_key,
                              cache);
}

}  // namespace sporkle::detail
