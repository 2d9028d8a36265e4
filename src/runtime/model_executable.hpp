// What a Model points to: an optimised model as an Executable.
#pragma once

#include <atomic>
#include <functional>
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

/// One segment of one call of a model: its shapes, and the values that decide other shapes.
class ModelSignature final : public Signature {
 public:
  ModelSignature(std::shared_ptr<const model::SizedSegment> own, std::uint64_t serial)
      : sized(std::move(own)), serial_(serial) {}

  [[nodiscard]] bool equals(const PlanKey& other) const override {
    const model::SizedSegment& given = *static_cast<const ModelSignature&>(other).sized;
    return sized->schedule == given.schedule && sized->symbols == given.symbols;
  }
  [[nodiscard]] std::string form() const override { return fmt::format("model {}", serial_); }
  [[nodiscard]] std::size_t segment() const override { return sized->segment; }
  [[nodiscard]] std::vector<Port> ports() const override;
  [[nodiscard]] double work() const override;
  [[nodiscard]] bool is_partial() const override { return !sized->is_last(); }
  [[nodiscard]] schedule::Outlook estimate(const hal::Adapter& adapter,
                                           const std::string& device_key,
                                           hal::DiskCache& cache) const override {
    return model::outlook_of(*sized, adapter, device_key, cache);
  }

  const std::shared_ptr<const model::SizedSegment> sized;

 private:
  std::uint64_t serial_;
};

class ModelExecutable final : public Executable {
 public:
  using Call = std::shared_ptr<const ModelSignature>;

  /// `name` begins the errors of `explaining`.
  ModelExecutable(Device device, std::string name,
                  std::shared_ptr<const model::OptimisedModel> model);

  [[nodiscard]] const model::OptimisedModel& model() const { return *model_; }
  /// One that computes only those outputs, with the same weights and kernels. The latest are kept.
  std::shared_ptr<ModelExecutable> with_outputs(const std::vector<std::string>& names);

  [[nodiscard]] Call segment_at(std::size_t position, const model::Variables& variables) const;

  using Executable::run;
  /// From host arrays to host arrays. If float16 may have overflowed, it runs again in float32.
  std::map<std::string, Array> run(model::Variables variables);

  /// The executable to run again, if that output of this one may come from an overflow of float16.
  std::shared_ptr<ModelExecutable> wider_for(const ArrayView& output);

  /// Runs all the segments from `first` but the last, which it gives. `seen` is told of each.
  Call run_to_last(Call first, model::Variables& variables, const Device& on,
                   const std::function<void(const Call&)>& seen = {});
  /// The distinct segments of a call, and at the end its last. If there are several it makes the
  /// call.
  std::vector<Call> segments_of(const ModelShapes& inputs);
  /// Submits one, whose outputs are in the order of its ports.
  void submit(const Call& segment, const model::Variables& variables, const Device& on,
              const std::vector<Tensor>& outputs, FaultReader reader);
  static std::vector<Tensor> make_outputs(const ModelSignature& segment, const Device& on);

  ModelExplanation explain(const ModelSignature& signature, const Device& on);

  /// Names the model's file in an Error.
  template <class Action>
  [[nodiscard]] auto explaining(const Action& action) const {
    birthplace_.require_here("this model was loaded");
    return about(name_, action);
  }

 private:
  /// What the executables of one loaded model share.
  struct Relatives {
    std::mutex mutex;
    std::map<const DeviceState*, std::weak_ptr<model::PreparedModel>> prepared;
  };

  std::shared_ptr<Prepared> prepare(const Device& on) override;
  [[nodiscard]] std::shared_ptr<ModelExecutable> relative(
      std::shared_ptr<const model::OptimisedModel> model) const;
  std::map<std::string, Array> run_once(model::Variables& variables);
  std::map<std::string, Array> run_whole(const Call& only, const model::Variables& variables);

  static inline std::atomic<std::uint64_t> made_ = 0;
  const std::uint64_t serial_ = ++made_;  // Unlike its address, it is never used again.
  Birthplace birthplace_;
  std::string name_;
  std::shared_ptr<const model::OptimisedModel> model_;
  std::shared_ptr<Relatives> relatives_ = std::make_shared<Relatives>();
  std::mutex mutex_;
  LruCache<std::vector<std::string>, std::shared_ptr<ModelExecutable>> parts_{8};
  std::shared_ptr<ModelExecutable> wide_;
};

}  // namespace sporkle::detail
