// The first-use check of the built-in kernels whose threads exchange sums, which is where drivers
// go wrong. Each has a portable kernel to stand in for it.
#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "plan/recipe.hpp"
#include "sporkle/array.hpp"

namespace sporkle::builtin {

/// A run of a kernel on test data. Its step's slots are the inputs, and then the output.
struct Trial {
  plan::Step step;
  std::vector<Array> inputs;
  DType output;
  Array expected;  ///< Float64 values, of which most are near 1 or -1.
};

/// Test data of mean 0 and deviation 1, which depends only on the seed.
Array trial_values(const Shape& shape, DType dtype, std::uint64_t seed);

/// The kernels that have been bound, and what is known of them. Not thread-safe.
class Trials {
 public:
  struct Pending {
    hal::GlslSource source;
    std::function<Trial()> make;
  };

  /// Nothing that uses the kernel may run while its trial is pending.
  void add(const hal::GlslSource& source, std::function<Trial()> make) {
    if (std::ranges::count(known_, source) > 0) return;
    known_.push_back(source);
    pending.push_back({source, std::move(make)});
  }

  std::vector<Pending> pending;
  /// One failure rules out every form of that shader.
  std::set<const hal::Shader*> failed;

 private:
  std::vector<hal::GlslSource> known_;
};

}  // namespace sporkle::builtin
