// The first of a model's three lifetimes: what is worked out once, for all devices.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/lru_cache.hpp"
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
  DType dtype;                         ///< Of its buffer.
  plan::Slot slot;                     ///< Among the recipe's operands.
  std::optional<Constant> constant{};  ///< An output that no step writes has its values here.
};

/// The inputs leave out those that the signature gives as values.
struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A distinct convolution or matrix product.
struct Layer {
  conv::Problem problem;
  std::string name;    ///< Of the first step that it serves.
  std::int64_t count;  ///< Of those steps.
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

  [[nodiscard]] std::shared_ptr<const Schedule> schedule_for(const Signature& signature) const;

 private:
  void check_declared_shapes() const;

  ModelOptions options_;
  Network network_;
  mutable std::mutex mutex_;
  mutable LruCache<std::string, std::shared_ptr<const Schedule>> schedules_{16};
  mutable std::weak_ptr<const Schedule> newest_;
};

}  // namespace sporkle::model
