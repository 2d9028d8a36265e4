#pragma once

#include <cstdint>
#include <vector>

#include "core/pinned.hpp"
#include "sporkle/probe.hpp"
#include "tune/probe/rig.hpp"

namespace sporkle::probing {

/// Measures everything that moves data, on one buffer of random words that outgrows the caches.
class Traffic : Pinned {
 public:
  /// Of each kind. Mapping system memory is slow, and a card's window for the host may be just
  /// twice this.
  static constexpr std::uint64_t kMemoryBytes = 128 * kMiB;

  explicit Traffic(Rig& rig);

  void measure_copies(Probe& probe);
  void measure_launches(Probe& probe);
  std::vector<Probe::WorkingSet> working_sets();
  std::vector<Probe::Memory> memories();

 private:
  [[nodiscard]] Experiment copying() const;
  double read_gbs(const hal::Buffer& buffer, std::int64_t words);

  Rig& rig_;
  Array words_;
  std::vector<std::uint32_t> sums_;  // Of each kLeastWords.
  hal::Lease input_;
  hal::Lease output_;
};

}  // namespace sporkle::probing
