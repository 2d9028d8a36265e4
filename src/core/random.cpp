#include "core/random.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "core/elements.hpp"
#include "core/math.hpp"

namespace sporkle {

Array random_normal(const Shape& shape, DType dtype, std::uint64_t seed, float deviation,
                    ThreadPool& threads) {
  constexpr std::int64_t kBlock = 1 << 16;
  Array array(shape);
  float* const values = array.values<float>().data();
  threads.run(ceil_div(array.size(), kBlock), [&](std::int64_t block, int /*thread*/) {
    std::seed_seq seeds{seed, seed >> 32U, static_cast<std::uint64_t>(block)};
    std::mt19937_64 engine(seeds);
    std::normal_distribution<float> normal(0, deviation);
    std::generate_n(values + (block * kBlock), std::min(kBlock, array.size() - (block * kBlock)),
                    [&] { return normal(engine); });
  });
  if (is_float(dtype)) return dtype == DType::float32 ? std::move(array) : Array(array, dtype);
  Array integers(shape, dtype);
  visit_dtype(dtype, [&]<class T>(T) {
    std::transform(values, values + array.size(), static_cast<T*>(integers.data()),
                   [](float value) { return static_cast<T>(static_cast<std::int64_t>(value)); });
  });
  return integers;
}

}  // namespace sporkle
