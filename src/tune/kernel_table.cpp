#include "tune/kernel_table.hpp"

#include <utility>

namespace sporkle::tuning {

class KernelTable::State {
 public:
  Tuner& tuner;
  std::string algorithm;
};

KernelTable::KernelTable(Tuner& tuner, std::string algorithm)
    : state_(std::make_unique<State>(State{tuner, std::move(algorithm)})) {}

KernelTable::~KernelTable() = default;

KernelTable::Entry KernelTable::bind(const plan::Operation& operation, plan::Sizes /*sizes*/) {
  Tuner& tuner = state_->tuner;
  const auto decision = std::make_shared<Decision>(tuner.choose(operation, state_->algorithm));
  return {decision, operation.recipe(decision->candidate, tuner.bench().runtime.capabilities())};
}

void KernelTable::forget() {}

}  // namespace sporkle::tuning
