// An integer argument may bound a loop in a way that no prediction sees, as a limit on iterations
// does. So what was observed of a kernel's programs holds only for calls with similar integers.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "compiler/ir/host.hpp"
#include "core/lru_cache.hpp"
#include "plan/plan.hpp"
#include "runtime/kernel/file.hpp"

namespace sporkle::detail {

/// One kernel's observations on one device, for each magnitude of its integer arguments.
class Timings {
 public:
  /// While `submit` runs, the plan's programs are known only as far as similar calls observed them.
  void apply(const ir::Program& program, const ir::Scalars& arguments, const plan::Plan& plan,
             const std::function<void()>& submit);

 private:
  using Observations = std::map<std::shared_ptr<const hal::Program>, hal::Observation>;

  LruCache<std::vector<int>, Observations> by_magnitudes_{256};
};

}  // namespace sporkle::detail
