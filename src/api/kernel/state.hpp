// What a Kernel points to.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "api/kernel/binding.hpp"
#include "api/state.hpp"
#include "core/error.hpp"
#include "ops/kernel/tracer.hpp"

namespace sporkle::detail {

/// A segment, ready to run.
struct KernelPlan {
  struct Key {
    std::shared_ptr<const kernel::Code> code;
    kernel::Segment segment;
    std::vector<kernel::Clearing> clearings;
    bool is_awaited;  ///< The call reads its own fault, so it shares its record with no other.

    bool operator==(const Key&) const = default;
  };

  std::shared_ptr<plan::Plan> plan;
  std::shared_ptr<const hal::FaultRecord> faults;  ///< Null if there can be none.
};

/// A kernel's code and plans on one device. Whoever uses them holds the mutex.
struct KernelSite : Pinned {
  explicit KernelSite(Device own) : device(std::move(own)) {}

  /// The tuned one, if there is one.
  int threads_for(const KernelFile& file, const KernelBinding& binding);
  std::shared_ptr<const kernel::Code> code_for(const ir::Program& program,
                                               const compiler::Variant& variant);

  Device device;  // First, so that it closes last.
  std::mutex mutex;
  LruCache<std::string, int> local_sizes{16};
  LruCache<std::pair<const ir::Program*, compiler::Variant>, std::shared_ptr<const kernel::Code>>
      codes{16};
  LruCache<KernelPlan::Key, KernelPlan> plans{16};
  kernel::Proofs proofs;
};

/// Thread-safe.
class KernelState : Pinned {
 public:
  KernelState(Device own, compiler::Source source, std::string_view name,
              const KernelOptions& options)
      : device(std::move(own)),
        shared_file(std::make_shared<KernelFile>(std::move(source), name, options.is_checked)) {}

  /// `on` is not "auto".
  KernelSite& site(const Device& on);
  /// Where a call with tensors runs.
  [[nodiscard]] Device beside(const Tensor& tensor) const;
  [[nodiscard]] KernelPlan make_plan(const ir::Program& program, const KernelPlan::Key& key,
                                     hal::Runtime& runtime) const;

  /// Names the kernel in an Error, and points a Diagnostic at its line.
  template <class Action>
  [[nodiscard]] auto explaining(const Action& action) const {
    birthplace_.require_here("this kernel was loaded");
    return about(file.info().name, [&] { return file.source().explaining(action); });
  }

  const Device device;
  const std::shared_ptr<KernelFile>
      shared_file;  ///< A fault may be reported after the kernel has gone.
  KernelFile& file = *shared_file;
  const std::uint64_t serial = ++made_;  ///< Unlike its address, never used again.

 private:
  static inline std::atomic<std::uint64_t> made_ = 0;
  Birthplace birthplace_;
  std::mutex mutex_;
  std::map<const DeviceState*, KernelSite> sites_;
};

/// But for what an audit adds.
compiler::Variant variant_for(const KernelBinding& binding, const hal::Capabilities& capabilities,
                              int threads);

/// Without `threads`, the site chooses.
KernelResults run_kernel(KernelState& state, const KernelBinding& binding, const Device& device,
                         std::optional<int> threads = {});

constexpr std::string_view kLocalSize = "local_size=";  ///< Begins a tuned configuration.

}  // namespace sporkle::detail
