#include "tune/kernel_check.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "plan/plan.hpp"

namespace sporkle::tuning {

KernelCheck::KernelCheck(const plan::Operation& operation, plan::Recipe recipe)
    : recipe_(std::move(recipe)), extents_(operation.extents()), miniature_(operation.miniature()) {
  for (const std::optional<plan::Operand>& operand : operation.operands()) {
    const plan::Slot slot = operands_.size();
    std::optional<RepeatingOperand>& own = operands_.emplace_back();
    if (operand && own.emplace(operation, *miniature_, slot).is_output()) output_ = slot;
  }
}

std::size_t KernelCheck::bytes() const {
  std::size_t bytes =
      std::reduce(recipe_.scratch_bytes.begin(), recipe_.scratch_bytes.end(), recipe_.packed_bytes);
  for (const auto& operand : operands_) bytes += operand ? operand->bytes() : 0;
  return bytes;
}

Array KernelCheck::run(hal::Runtime& runtime,
                       const std::vector<std::optional<Array>>& starts) const {
  std::vector<hal::Lease> leases;
  plan::Operands buffers(operands_.size());
  for (plan::Slot slot = 0; slot < operands_.size(); ++slot) {
    const std::optional<RepeatingOperand>& operand = operands_[slot];
    if (!operand) continue;
    buffers[slot] =
        leases.emplace_back(runtime.allocate(operand->bytes(), "a first-use check")).get();
    if (const std::optional<Array>& start = starts[slot]) {
      operand->upload(runtime, *buffers[slot], *start);
    } else {
      operand->poison(runtime, *buffers[slot]);
    }
  }
  plan::Recipe whole = recipe_;
  whole.run.insert(whole.run.begin(), whole.pack.begin(), whole.pack.end());
  whole.pack.clear();
  plan::Plan plan(runtime, std::move(whole));
  plan.submit(buffers);
  return engaged(operands_[output_]).download(runtime, *buffers[output_]);
}

bool KernelCheck::passes(const Workbench& bench, std::mutex& turn) const {
  std::vector<std::optional<Array>> small(operands_.size());
  std::vector<std::optional<Array>> starts(operands_.size());
  for (plan::Slot slot = 0; slot < operands_.size(); ++slot) {
    if (!operands_[slot] || slot == output_) continue;
    RepeatingOperand::Values values = engaged(operands_[slot]).make_values(slot, *bench.threads);
    small[slot] = std::move(values.small);
    starts[slot] = std::move(values.start);
  }
  std::unique_lock lock(turn);
  const Array downloaded = run(bench.runtime, starts);
  lock.unlock();

  // The contract bounds a mean over many outputs. That of a few scatters, and the worst of several
  // roundings is larger than a typical one.
  constexpr double kScatter = 4;
  constexpr double kWorstOfSeveral = 3;
  const auto is_right = [&](Array output, double allowance) {
    allowance *= 1 + (kScatter / std::sqrt(as_double(output.size())));
    small[output_] = std::move(output);
    const std::vector<std::optional<ArrayView>> views(small.begin(), small.end());
    Check check = miniature_->check(views, *bench.threads);
    check.tolerance *= allowance;
    return check.passed();
  };
  auto [first, farthest] = engaged(operands_[output_]).occurrences(downloaded);
  return is_right(std::move(first), 1) &&
         (!farthest || is_right(*std::move(farthest), kWorstOfSeveral));
}

}  // namespace sporkle::tuning
