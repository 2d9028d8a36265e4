#pragma once

#include "core/pinned.hpp"
#include "tune/probe/rig.hpp"

namespace sporkle::probing {

/// The loop of multiply-adds. Making it raises the clock, and the rig uses it to hold that up.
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
  hal::Lease input_;
  hal::Lease output_;
  Experiment experiment_;
  std::int64_t groups_;
};

/// Zero if the device has no matrix units.
double matrix_flops(Rig& rig);

}  // namespace sporkle::probing
