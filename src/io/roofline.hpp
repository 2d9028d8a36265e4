#pragma once

#include <span>
#include <string>

#include "sporkle/probe.hpp"

namespace sporkle::io {

/// Speed against arithmetic per byte, on logarithmic axes.
std::string roofline_svg(const Probe& probe, std::span<const RooflinePoint> points);

}  // namespace sporkle::io
