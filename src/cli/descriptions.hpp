// What `sporkle devices` and `sporkle probe` print, which `sporkle report` prints too.
#pragma once

#include <string>

#include "sporkle/device_info.hpp"
#include "sporkle/probe.hpp"

namespace sporkle::cli {

void print_backend(const BackendInfo& backend);
std::string describe(const Probe& probe);

}  // namespace sporkle::cli
