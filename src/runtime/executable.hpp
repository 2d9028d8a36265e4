// A convolution, a matrix product, a model, a Fortran kernel or a shader, as the runtime runs it.
//
// A call is checked by api/, placed on a device, bound to a plan there, and submitted. A kind of
// executable says only how it is prepared for a device, and has keys that say what a call binds.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/context.hpp"
#include "runtime/host_program.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/stream.hpp"

namespace sporkle::detail {

/// Where and how a call ran.
struct Outcome {
  std::optional<Device> device{};
  std::shared_ptr<const Explanation> explanation{};  ///< As a BoundPlan's.
  schedule::Pick pick{};                             ///< Empty unless "auto" chose the device.
};

/// It is thread-safe. Every Device that its functions take was named, and is not "auto".
class Executable : Pinned {
 public:
  /// Host arrays by slot, with null for a slot that is no port. An output's memory is dense,
  /// aligned, its own, and of the port's dtype; an input is converted.
  using Arrays = std::span<const ArrayView* const>;

  virtual ~Executable() = default;

  /// The device that it was made for, which may be "auto".
  [[nodiscard]] const Device& device() const { return device_; }
  /// Null if the device was named.
  [[nodiscard]] ContextState* automatic() const { return Access::automatic(device_); }
  /// Where a call runs that has this tensor, or none: "auto" computes tensors where they are.
  [[nodiscard]] Device beside(const Tensor* tensor) const;

  /// Makes a call on host arrays on its device, or on the one that "auto" picks for the job.
  Outcome place(const std::function<schedule::Job()>& job,
                const std::function<void(const Device&)>& call);
  /// Where "auto" would place it, with every device weighed.
  Outcome foresee(const Signature& signature);
  /// Where such calls may well run, with the device for tensors first.
  [[nodiscard]] std::vector<Device> likely_devices(const Signature& signature) const;

  /// Its state on a device, which is made when it is first needed.
  virtual PlanCache& plans(const Device& on);

  /// Runs one segment from host to host.
  Outcome run(const SharedSignature& signature, Arrays arrays);
  /// Runs one segment on the tensors that the program has been given, and does not wait.
  std::shared_ptr<const Explanation> run(const PlanCache::Key& key, const Device& on,
                                         HostProgram& program);

  /// How a stream runs its batches of this signature, whose ports are one input and the outputs.
  /// The plan is for use while this lives.
  StreamPlan plan_stream(const SharedSignature& signature, const Device& on, bool has_batch_axis,
                         std::function<Explanation()> explain);

  /// Makes later calls use what tuning has found for this signature.
  void forget_choices(const Signature& signature);

 protected:
  explicit Executable(Device device) : device_(std::move(device)) {}

  virtual std::shared_ptr<const Explanation> run_on(const SharedSignature& signature,
                                                    const Device& on, Arrays arrays);

 private:
  struct Site {
    Site(const Device& on, PlanCache::Prepare prepare)
        : device(on), plans(Access::state(on), std::move(prepare)) {}

    Device device;  // First, so that it closes last.
    PlanCache plans;
  };

  /// What it returns may be used until this base is destroyed, so it shares all that it needs.
  virtual std::shared_ptr<Prepared> prepare(const Device& on) = 0;

  schedule::Job with_weights(schedule::Job job);

  Device device_;
  std::mutex mutex_;  // The chooser takes it, so nothing slow is done under it.
  std::map<const DeviceState*, Site> sites_;
};

}  // namespace sporkle::detail
