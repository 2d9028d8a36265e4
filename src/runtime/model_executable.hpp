// What a Model points to: an optimised model as an Executable.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "runtime/executable.hpp"
#include "runtime/model/prepared_model.hpp"
#include "sporkle/model.hpp"

namespace sporkle::detail {

/// The shapes of one call of a model, and the values that decide other shapes.
class ModelSignature final : public Signature {
 public:
  ModelSignature(const model::OptimisedModel& model, std::uint64_t serial, model::Signature given,
                 std::string text);

  [[nodiscard]] bool equals(const PlanKey& other) const override {
    return key == static_cast<const ModelSignature&>(other).key;
  }
  [[nodiscard]] std::string form() const override { return fmt::format("model {}", serial_); }
  [[nodiscard]] std::vector<Port> ports() const override;
  [[nodiscard]] double work() const override;
  [[nodiscard]] schedule::Outlook estimate(const hal::Adapter& adapter,
                                           const std::string& device_key,
                                           hal::DiskCache& cache) const override {
    return model_.outlook(inputs, adapter, device_key, cache);
  }

  const model::Signature inputs;
  const std::string key;
  const model::Ports named;

 private:
  const model::OptimisedModel& model_;
  std::uint64_t serial_;
};

class ModelExecutable final : public Executable {
 public:
  using Call = std::shared_ptr<const ModelSignature>;

  /// `name` begins the errors of `explaining`.
  ModelExecutable(Device device, std::string name,
                  std::shared_ptr<const model::OptimisedModel> model);

  [[nodiscard]] const model::OptimisedModel& model() const { return *model_; }

  /// Checks the inputs against the model's. Those in `fixed` become constants.
  Call signature_of(const ModelShapes& inputs, const ModelInputs& fixed = {});

  using Executable::run;
  /// `inputs` has every input of the signature.
  std::map<std::string, Array> run(const Call& signature, const ModelInputs& inputs);

  ModelExplanation explain(const ModelSignature& signature, const Device& on);

  /// Names the model's file in an Error.
  template <class Action>
  [[nodiscard]] auto explaining(const Action& action) const {
    birthplace_.require_here("this model was loaded");
    return about(name_, action);
  }

 private:
  std::shared_ptr<Prepared> prepare(const Device& on) override;

  static inline std::atomic<std::uint64_t> made_ = 0;
  const std::uint64_t serial_ = ++made_;  // Unlike its address, it is never used again.
  Birthplace birthplace_;
  std::string name_;
  std::shared_ptr<const model::OptimisedModel> model_;
  std::mutex mutex_;
  Call latest_;
};

}  // namespace sporkle::detail
