#include "runtime/operation/executable.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "runtime/operation/piecewise.hpp"
#include "runtime/operation/tuning.hpp"
#include "tune/kernel_table.hpp"

namespace sporkle::detail {
namespace {

class PreparedOperation : public Prepared {
 public:
  explicit PreparedOperation(tuning::Tuner& tuner) : tuner_(tuner) {}

  // Every signature of a form names the same algorithm.
  tuning::KernelTable::Entry choose(const OperationSignature& signature, plan::Sizes sizes) {
    const std::scoped_lock lock(mutex_);
    if (!table_) table_.emplace(tuner_, signature.options.algorithm);
    return table_->bind(signature.operation(), sizes);
  }

  // A later size is bound without weighing every algorithm, so that is done here.
  Explanation explain(const OperationSignature& signature, plan::Sizes sizes) {
    Explanation explanation = choose(signature, sizes).decision->explanation;
    explanation.alternatives =
        tuner_.foresee(signature.operation(), signature.options.algorithm).explanation.alternatives;
    return explanation;
  }

  Binding bind(const PlanKey& key, plan::Sizes sizes) final {
    const auto& signature = static_cast<const OperationSignature&>(key);
    auto [decision, recipe] = choose(signature, sizes);
    Binding binding{std::move(recipe), {decision, &decision->explanation}};
    provide_weights(binding.recipe, signature.operation());
    return binding;
  }

  void forget_choices() final {
    const std::scoped_lock lock(mutex_);
    if (table_) table_->forget();
  }

 private:
  virtual void provide_weights(plan::Recipe& recipe, const plan::Operation& /*operation*/) {
    pack_in_each_run(recipe);
  }

  tuning::Tuner& tuner_;
  std::mutex mutex_;
  std::optional<tuning::KernelTable> table_;
};

class PreparedLayer final : public PreparedOperation {
 public:
  PreparedLayer(const Device& device, std::shared_ptr<LayerWeights> weights)
      : PreparedOperation(Access::state(device).tuner),
        device_(device),
        weights_(std::move(weights)) {}

 private:
  void provide_weights(plan::Recipe& recipe, const plan::Operation& operation) override {
    weights_->provide(recipe, device_, engaged(operation.operands().at(conv::kWeights)).dtype);
  }

  Device device_;
  std::shared_ptr<LayerWeights> weights_;
};

std::optional<conv::Pieces> pieces_of(const Signature& signature, const Device& on, int at_once) {
  if (runtime_of(on).capabilities().is_host) return std::nullopt;
  const auto* const convolution = dynamic_cast<const ConvSignature*>(&signature);
  return convolution != nullptr ? pieces_for(on, convolution->problem, at_once) : std::nullopt;
}

}  // namespace

std::shared_ptr<Prepared> prepare_operation(tuning::Tuner& tuner) {
  return std::make_shared<PreparedOperation>(tuner);
}

std::shared_ptr<Prepared> OperationExecutable::prepare(const Device& on) {
  return std::make_shared<PreparedLayer>(on, weights_);
}

PlanCache& OperationExecutable::plans(const Device& on) {
  return weights_ ? Executable::plans(on) : *Access::state(on).one_shot_plans;
}

Explanation OperationExecutable::explain(const OperationSignature& signature, const Device& on,
                                         int at_once) {
  const auto explain_in = [](PlanCache& cache, const OperationSignature& call) {
    const auto [prepared, sizes] = cache.prospect_of(call);
    return static_cast<PreparedOperation&>(*prepared).explain(call, sizes);
  };
  const std::optional<conv::Pieces> pieces = pieces_of(signature, on, at_once);
  if (!pieces) return explain_in(plans(on), signature);
  Explanation explanation = explain_in(*Access::state(on).one_shot_plans,
                                       *signature_of(pieces->at(0), signature.options));
  explanation.reason += fmt::format(", for the first of {} pieces", pieces->count());
  return explanation;
}

TuneResult OperationExecutable::tune(const std::shared_ptr<const OperationSignature>& signature,
                                     const TuneOptions& options) {
  std::vector<TuneJob> jobs;
  for (const Device& likely : likely_devices(*signature)) jobs.push_back({likely, signature});
  const TuneResult result = tune_jobs(jobs, options).front();
  forget_choices(*signature);
  return result;
}

std::shared_ptr<const Explanation> OperationExecutable::run_on(const SharedSignature& signature,
                                                               const Device& on, Arrays arrays) {
  const std::optional<conv::Pieces> pieces = pieces_of(*signature, on, 1);
  if (!pieces) return Executable::run_on(signature, on, arrays);

  const auto& whole = static_cast<const ConvSignature&>(*signature);
  const auto optional = [&](plan::Slot slot) {
    return arrays[slot] != nullptr ? std::optional(*arrays[slot]) : std::nullopt;
  };
  const auto kept = weights_ ? std::optional(weights_->to_host()) : std::nullopt;
  run_in_pieces(on, whole.options, *pieces,
                {*arrays[conv::kInput], kept ? kept->weights.view() : *arrays[conv::kWeights],
                 kept ? kept->bias_view() : optional(conv::kBias), optional(conv::kResidual)},
                *arrays[conv::kOutput]);
  return std::make_shared<const Explanation>(explain(whole, on));
}

std::shared_ptr<schedule::Routine> OperationExecutable::routine_in_pieces(
    const std::shared_ptr<const ConvSignature>& signature, const Device& on, int at_once) const {
  const std::optional<conv::Pieces> pieces = pieces_of(*signature, on, at_once);
  if (!pieces) return nullptr;
  const auto routine = std::make_shared<schedule::Routine>();
  routine->ports = signature->ports();
  routine->flops = signature->work();
  routine->on_host = [on, signature, pieces = *pieces, ports = routine->ports,
                      kept = std::make_shared<LayerWeights::OnHost>(weights_->to_host())](
                         const plan::Operands& operands) {
    const auto view = [&](const Port& port) {
      return ArrayView(operands[port.operand]->mapping(), port.dtype, port.shape);
    };
    run_in_pieces(on, signature->options, pieces,
                  {view(ports.front()), kept->weights, kept->bias_view()}, view(ports.back()));
  };
  return routine;
}

}  // namespace sporkle::detail
