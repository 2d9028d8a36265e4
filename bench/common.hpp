// What the comparisons share.
#pragma once

#include <algorithm>
#include <chrono>
#include <random>
#include <sporkle/sporkle.hpp>
#include <vector>

namespace sporkle::bench {

using Clock = std::chrono::steady_clock;

inline Array random_array(const Shape& shape, float deviation = 1) {
  std::minstd_rand engine(std::random_device{}());
  std::normal_distribution<float> normal(0, deviation);
  Array array(shape);
  std::ranges::generate(array.values<float>(), [&] { return normal(engine); });
  return array;
}

template <class Action>
double microseconds_of(const Action& action) {
  const auto start = Clock::now();
  action();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples.at(samples.size() / 2);
}

}  // namespace sporkle::bench
