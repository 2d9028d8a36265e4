// A plan::Operation as an Executable, with weights that come with each call or that it keeps.
#pragma once

#include <memory>

#include "runtime/executable.hpp"
#include "runtime/operation/signature.hpp"
#include "runtime/operation/weights.hpp"
#include "sporkle/tune.hpp"

namespace sporkle::detail {

/// Its signatures are OperationSignatures. A convolution from host to host that is too large for
/// the device goes through in pieces.
class OperationExecutable final : public Executable {
 public:
  /// Without `weights` it has no state, and costs nothing to make for one call: each device keeps
  /// the plans of all such executables.
  explicit OperationExecutable(Device device, std::shared_ptr<LayerWeights> weights = nullptr)
      : Executable(std::move(device)), weights_(std::move(weights)) {}

  PlanCache& plans(const Device& on) override;

  /// How a call from host to host would run, if the device holds so many at once.
  Explanation explain(const OperationSignature& signature, const Device& on, int at_once = 1);

  /// Tunes each device that may well run such calls, and reports on the one for tensors.
  TuneResult tune(const std::shared_ptr<const OperationSignature>& signature,
                  const TuneOptions& options);

  /// A stream's routine for batches that must go through in pieces, or null if they need not.
  [[nodiscard]] std::shared_ptr<schedule::Routine> routine_in_pieces(
      const std::shared_ptr<const ConvSignature>& signature, const Device& on, int at_once) const;

 protected:
  std::shared_ptr<const Explanation> run_on(const SharedSignature& signature, const Device& on,
                                            Arrays arrays) override;

 private:
  std::shared_ptr<Prepared> prepare(const Device& on) override;

  std::shared_ptr<LayerWeights> weights_;
};

/// What a device prepares for each form of the operations whose weights come with each call.
std::shared_ptr<Prepared> prepare_operation(tuning::Tuner& tuner);

}  // namespace sporkle::detail
