// A barrier drains the device, and costs as much as a small launch. So a backend puts one only
// between levels of commands, within which none depends on another.
#pragma once

#include <span>
#include <vector>

#include "device/device.hpp"

namespace sporkle::hal {

/// A command's place in the order in which it is issued.
struct Issued {
  std::size_t command = 0;  ///< Its index.
  bool follows_barrier = false;
};

/// Gives the same results as the order of `commands`. A command moves up past those that write no
/// byte that it touches, and touch none that it writes.
std::vector<Issued> place_barriers(std::span<const Command> commands);

}  // namespace sporkle::hal
