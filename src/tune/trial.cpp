#include "tune/trial.hpp"

#include <cstring>
#include <utility>

#include "core/shape.hpp"

namespace sporkle::tuning {

using Role = plan::Operand::Role;

Trial::Trial(hal::Runtime& runtime, const plan::Operation& operation, ThreadPool& threads,
             std::uint64_t seed)
    : Trial(runtime, operation, threads, [&](const plan::Operand& operand, plan::Slot slot) {
        return operand.random_values(operand.shape, (seed << 5U) + slot, threads);
      }) {}

Trial::Trial(hal::Runtime& runtime, const plan::Operation& operation, ThreadPool& threads,
             const Fill& fill)
    : runtime_(runtime), operation_(operation), threads_(threads) {
  const auto operands = operation.operands();
  values_.resize(operands.size());
  buffers_.resize(operands.size());
  for (plan::Slot slot = 0; slot < operands.size(); ++slot) {
    const std::optional<plan::Operand>& operand = operands[slot];
    if (!operand) continue;
    hal::Lease device = runtime.allocate(byte_count(operand->shape, operand->dtype), operand->name);
    Array host = operand->role == Role::output ? Array(operand->shape, operand->dtype)
                                               : fill(*operand, slot);
    values_[slot] = host.view();
    buffers_.at(slot) = device.get();
    residents_.push_back({operand->role, std::move(host), std::move(device)});
  }
  upload(Role::weights);
  upload_inputs();
  poison_output();
}

std::unique_ptr<plan::Plan> Trial::plan(const plan::Candidate& candidate, plan::Sizes sizes) const {
  auto plan = std::make_unique<plan::Plan>(
      runtime_, operation_.recipe(candidate, runtime_.capabilities(), sizes));
  plan->submit(buffers_, plan::Plan::Phases::pack);
  return plan;
}

void Trial::poison_output() {
  for (Resident& resident : residents_) {
    if (resident.role != Role::output) continue;
    // All ones is a NaN in every floating-point dtype.
    std::memset(resident.host.data(), 0xFF,
                byte_count(resident.host.shape(), resident.host.dtype()));
  }
  upload(Role::output);
}

void Trial::upload_inputs() {
  upload(Role::input);
}

void Trial::upload(Role role) {
  hal::Fence last = 0;
  for (const Resident& resident : residents_) {
    if (resident.role != role) continue;
    last = runtime_.write(*resident.device, resident.host, resident.host.dtype());
  }
  runtime_.timeline().wait(last);
}

void Trial::download_output() {
  for (Resident& resident : residents_) {
    if (resident.role == Role::output) runtime_.read(*resident.device, resident.host);
  }
}

Check Trial::check() {
  download_output();
  return operation_.check(values_, threads_);
}

Check Trial::check(const plan::Candidate& candidate, plan::Sizes sizes) {
  poison_output();
  plan(candidate, sizes)->submit(buffers_);
  return check();
}

}  // namespace sporkle::tuning
