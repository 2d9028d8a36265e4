#pragma once

#include "core/pinned.hpp"
#include "tune/probe/rig.hpp"

namespace sporkle::probing {

/// The loop of multiply-adds. One workgroup takes under a millisecond at 10 GFLOP/s.
Experiment multiply_adds(const Rig& rig);

/// The loop of matrix products, if the device offers any, however slow. It starts with a few, and
/// is made only as long as keeps one workgroup brief.
std::optional<Experiment> matrix_products(const Rig& rig);

/// Measures the multiply-adds at length. Making it raises the clock, and the rig uses it to hold
/// that up.
class Arithmetic : Pinned {
 public:
  explicit Arithmetic(Rig& rig);

  double peak_flops();
  /// What a single workgroup reaches, apart from its launch.
  double one_core_flops(double launch_seconds);
  /// The peak after some seconds of little work.
  double idle_flops();

 private:
  Rig& rig_;
  Experiment experiment_;
  std::int64_t groups_;
};

/// Zero if the device has no matrix units.
double matrix_flops(Rig& rig);

}  // namespace sporkle::probing
