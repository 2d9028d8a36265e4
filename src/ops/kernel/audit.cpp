#include "ops/kernel/audit.hpp"

namespace sporkle::kernel {

const ir::Proof& Proofs::of(const ir::Program& program, const ir::Launch& launch,
                            const ir::Scalars& scalars) {
  constexpr std::size_t kMostProofs = 16384;
  auto& [subject, inputs] = sought_;
  subject = &launch;
  inputs.clear();
  for (const ir::Field& input : launch.inputs)
    inputs.push_back(scalars.get(*input.variable, launch.at).integer);
  if (const auto found = known_.find(sought_); found != known_.end()) return found->second;
  if (known_.size() == kMostProofs) known_.clear();
  return known_.emplace(sought_, ir::prove(program, launch, inputs)).first->second;
}

void Audit::add(const ir::Proof& proof) {
  constexpr std::size_t kMostBoxes = 64;
  is_abandoned_ |= proof.is_abandoned;
  unproven_.insert(proof.unproven.begin(), proof.unproven.end());
  for (const ir::Array* const array : proof.exposed) {
    if (array != nullptr && !is_full(*array)) exposed_.insert(array);
  }
  // A check that fails leaves its launch incomplete, and the later ones still run.
  if (is_abandoned_ || !unproven_.empty()) return;
  for (const auto& [array, whole, part] : proof.assigned) {
    std::vector<ir::Box>& boxes = unassigned_.try_emplace(array, 1, whole).first->second;
    if (boxes.size() < kMostBoxes) ir::take_away(boxes, part);
  }
}

compiler::Variant Audit::applied_to(compiler::Variant variant) const {
  variant.is_checked = is_abandoned_;
  variant.guards = unproven_;
  for (const ir::Array* const array : exposed_) {
    if (!array->is_buffer()) variant.cleared.insert(array);
  }
  return variant;
}

bool Audit::is_full(const ir::Array& buffer) const {
  const auto found = unassigned_.find(&buffer);
  return found != unassigned_.end() && found->second.empty();
}

}  // namespace sporkle::kernel
