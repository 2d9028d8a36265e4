// The first of a model's three lifetimes: what is worked out once, for all devices.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "graph/schedule.hpp"
#include "onnx/lowering.hpp"
#include "schedule/job.hpp"
#include "sporkle/model.hpp"

namespace sporkle::model {

/// An input or an output of one call.
struct Port {
  std::string name;
  Shape shape;
  DType dtype;      ///< Of its buffer.
  plan::Slot slot;  ///< Among the recipe's operands.
};

/// The inputs leave out those that the signature gives as values.
struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A distinct convolution or matrix product.
struct Layer {
  LayerProblem problem;
  std::string name;    ///< Of the first step that it serves.
  std::int64_t count;  ///< Of those steps.
};

/// A schedule, with the values of its sizes in one call.
struct SizedSchedule {
  std::shared_ptr<const Schedule> schedule;
  SizeValues sizes;
  std::size_t segment = 0;  ///< Of the model's host program.
};

/// Tells a signature from the others of its model.
std::string key_of(const Signature& signature);

/// A model, checked and optimised for any device. It is thread-safe, and throws InputError for a
/// signature that does not suit the model.
class OptimisedModel : Pinned {
 public:
  OptimisedModel(onnx::Document document, ModelOptions options);

  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] const ModelOptions& options() const { return options_; }

  /// Checks the inputs against the model's. Those in `fixed` become constants.
  [[nodiscard]] Signature signature_of(const ModelShapes& inputs,
                                       const ModelInputs& fixed = {}) const;

  [[nodiscard]] Ports ports(const Signature& signature) const;
  [[nodiscard]] std::vector<Layer> layers(const Signature& signature) const;
  /// What a call would ask of a device, for "auto".
  [[nodiscard]] schedule::Outlook outlook(const Signature& signature, const hal::Adapter& adapter,
                                          const std::string& device_key,
                                          hal::DiskCache& cache) const;

  /// The same model with none of the optional passes, against which this one can be checked.
  [[nodiscard]] std::unique_ptr<OptimisedModel> without_passes() const;

  /// The first signature is lowered and optimised, and so is each that fails the guards of all the
  /// schedules so far. Any other takes microseconds.
  [[nodiscard]] SizedSchedule schedule_for(const Signature& signature) const;

 private:
  void check_declared_shapes() const;
  [[nodiscard]] std::vector<std::shared_ptr<const Schedule>> optimise_for(
      const Signature& signature) const;

  ModelOptions options_;
  Network network_;
  mutable std::mutex mutex_;
  // With their forms, and the oldest first.
  mutable std::deque<std::pair<std::string, std::shared_ptr<const Schedule>>> schedules_;
};

}  // namespace sporkle::model
