#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

namespace sporkle {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

/// For value >= 0 and divisor > 0.
template <std::integral T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value / divisor) + (value % divisor != 0 ? 1 : 0);
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Cuts total > 0 into the fewest parts of at most `most`, whose sizes differ by at most one.
template <std::integral T>
class EvenSplit {
 public:
  constexpr EvenSplit(T total, std::type_identity_t<T> most)
      : parts_(ceil_div(total, most)), least_(total / parts_), longer_(total % parts_) {}

  [[nodiscard]] constexpr T parts() const { return parts_; }
  [[nodiscard]] constexpr T size_of(T part) const { return least_ + (part < longer_ ? 1 : 0); }

 private:
  T parts_;
  T least_;
  T longer_;
};

}  // namespace sporkle
