// What a Kernel points to: a Fortran kernel as an Executable. Its host program is the kernel's own
// host statements, which each call interprets.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "runtime/executable.hpp"
#include "runtime/kernel/binding.hpp"

namespace sporkle::detail {

class KernelExecutable final : public Executable {
 public:
  KernelExecutable(Device device, std::shared_ptr<KernelFile> file)
      : Executable(std::move(device)), file_(std::move(file)) {}

  [[nodiscard]] KernelFile& file() const { return *file_; }

  /// Runs beside its tensors or, with none, where the call is placed.
  KernelResults run(const KernelBinding& binding);
  /// Without `threads`, it takes the tuned local size.
  KernelResults run(const KernelBinding& binding, const Device& on,
                    std::optional<int> threads = {});

  /// What all the batches of one stream share.
  struct Batches {
    std::string input;  ///< These two name the arguments that travel.
    std::string output;
    std::map<std::pair<const DeviceState*, plan::Slot>, Tensor> fixed{};

    /// Uploads a fixed argument if this is the first time.
    const Tensor& fixed_on(const Device& on, plan::Slot slot, const KernelOperand& operand);
  };
  StreamPlan plan_stream(const KernelBinding& binding, const Device& device, Batches& batches);

  TuneResult tune(const KernelBinding& binding, const TuneOptions& options);

  /// Names the kernel in an Error, and points a Diagnostic at its line.
  template <class Action>
  [[nodiscard]] auto explaining(const Action& action) const {
    birthplace_.require_here("this kernel was loaded");
    return about(file_->info().name, [&] { return file_->source().explaining(action); });
  }

 private:
  std::shared_ptr<Prepared> prepare(const Device& on) override;
  [[nodiscard]] schedule::Job job_for(const KernelBinding& binding) const;

  static inline std::atomic<std::size_t> made_ = 0;
  const std::size_t serial_ = ++made_;  // Unlike its address, it is never used again.
  Birthplace birthplace_;
  std::shared_ptr<KernelFile> file_;
};

}  // namespace sporkle::detail
