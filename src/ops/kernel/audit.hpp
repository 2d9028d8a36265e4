// Gathers what the host can prove of a call's launches: which checks are left to the device, and
// which arrays must be given values first.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "compiler/emit/emit.hpp"
#include "compiler/ir/host.hpp"
#include "compiler/ir/proof.hpp"

namespace sporkle::kernel {

namespace ir = compiler::ir;

/// Remembers proofs from call to call. Not thread-safe.
class Proofs {
 public:
  /// It lasts until the next is asked for.
  const ir::Proof& of(const ir::Program& program, const ir::Launch& launch,
                      const ir::Scalars& scalars);

 private:
  using Key = std::pair<const ir::Launch*, std::vector<std::int64_t>>;

  Key sought_;  // A member, so that a search allocates nothing.
  std::map<Key, ir::Proof> known_;
};

class Audit {
 public:
  /// In the order of the launches.
  void add(const ir::Proof& proof);
  /// A scratch array is declared anew.
  void forget(const ir::Array& scratch) { unassigned_.erase(&scratch); }

  /// With the guards and the clearing that the launches so far need.
  [[nodiscard]] compiler::Variant applied_to(compiler::Variant variant) const;

  /// Whether an element may have been read before it was assigned.
  [[nodiscard]] bool is_exposed(const ir::Array& buffer) const {
    return exposed_.contains(&buffer);
  }
  /// Whether what it held at first is certain to be unread and gone, even if a check fails.
  [[nodiscard]] bool is_overwritten(const ir::Array& buffer) const {
    return is_full(buffer) && !is_exposed(buffer);
  }

 private:
  [[nodiscard]] bool is_full(const ir::Array& buffer) const;

  bool is_abandoned_ = false;
  std::set<const ir::Check*> unproven_;
  std::set<const ir::Array*> exposed_;
  std::map<const ir::Array*, std::vector<ir::Box>> unassigned_;  // All of one that is absent.
};

}  // namespace sporkle::kernel
