// Timing convolutions on random data, with every timed output checked.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "sporkle/conv_options.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/report.hpp"

namespace sporkle {

/// A convolution described by its shapes alone.
struct BenchLayer {
  std::string name{};
  Shape input{};    ///< [N, C, H, W], whichever layout the options ask for.
  Shape weights{};  ///< [K, C/groups, R, S].
  Conv2dOptions options{};
  DType dtype = DType::float32;
  bool bias = false;
  std::int64_t count = 1;  ///< How often the layer occurs in its network.
};

/// Reads a suite file (docs/formats.md), and validates each layer.
SPORKLE_API std::vector<BenchLayer> load_suite(const std::filesystem::path& path);

struct BenchOptions {
  double seconds = 0.25;  ///< About how long to sample for, after warming up.
};

SPORKLE_API Measurement benchmark(const Device& device, const BenchLayer& layer,
                                  const BenchOptions& options = {});

}  // namespace sporkle
