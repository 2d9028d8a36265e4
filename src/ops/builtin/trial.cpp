#include "ops/builtin/trial.hpp"

#include "core/random.hpp"

namespace sporkle::builtin {

Array trial_values(const Shape& shape, DType dtype, std::uint64_t seed) {
  ThreadPool alone(1);
  return random_normal(shape, dtype, seed, 1, alone);
}

}  // namespace sporkle::builtin
