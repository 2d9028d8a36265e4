// A Fortran kernel on one device: its code, and how one segment of its host program is bound.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/lru_cache.hpp"
#include "ops/kernel/tracer.hpp"
#include "runtime/kernel/binding.hpp"
#include "runtime/kernel/timings.hpp"
#include "runtime/plan_cache.hpp"
#include "tune/workbench.hpp"

namespace sporkle::detail {

/// The launches between two waits of the host. Its sizes and scalars are words of its frame, so its
/// kernels are never specialised to them.
struct SegmentKey final : PlanKey {
  /// Who reads the fault that it may leave.
  enum class Ending : std::uint8_t {
    read_back,  ///< The host's statements, with the rest of the frame.
    awaited,    ///< The call, as it ends.
    deferred,   ///< A later wait, or a stream.
  };

  SegmentKey(const ir::Program& source, const kernel::Code& compiled, kernel::Segment launches,
             Ending then)
      : program(source), code(compiled), segment(std::move(launches)), ending(then) {}

  [[nodiscard]] bool equals(const PlanKey& other) const override;
  [[nodiscard]] bool is_empty() const { return segment.dispatches.empty() && clearings.empty(); }

  const ir::Program& program;
  const kernel::Code& code;
  kernel::Segment segment;
  std::vector<kernel::Clearing> clearings;
  Ending ending;
};

/// Whoever uses it, or binds its keys, holds its mutex.
class PreparedKernel final : public Prepared {
 public:
  PreparedKernel(std::shared_ptr<const KernelFile> file, const tuning::Workbench& bench)
      : file_(std::move(file)), bench_(bench) {}

  /// `plans` are a KernelExecutable's.
  static std::shared_ptr<PreparedKernel> in(PlanCache& plans) {
    return std::static_pointer_cast<PreparedKernel>(plans.prepared());
  }

  Binding bind(const PlanKey& key, plan::Sizes sizes) override;

  /// The local size: the tuned one, if there is one.
  int threads_for(const KernelBinding& binding);
  void set_threads(const std::string& tuning_key, int threads);

  /// It lasts as long as this.
  const kernel::Code& code_for(const ir::Program& program, const compiler::Variant& variant);

  std::mutex mutex;
  kernel::Proofs proofs;
  Timings timings;

 private:
  std::shared_ptr<const KernelFile> file_;
  const tuning::Workbench& bench_;
  LruCache<std::string, int> local_sizes_{16};  // Each saves reading a tuning result.
  std::vector<std::pair<const ir::Program*, std::unique_ptr<const kernel::Code>>> codes_;
};

/// The variant that the device needs, but for what an audit adds.
compiler::Variant variant_for(const KernelBinding& binding, const hal::Capabilities& capabilities,
                              int threads);

/// A local size, as explanations and tuning results spell it.
Choice choice_of(int threads);

}  // namespace sporkle::detail
