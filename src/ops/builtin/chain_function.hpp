// A chain as a function that another kernel calls on values in its registers or its cache. Every
// form of it comes from functions.f90, as a chain's own kernel does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/pinned.hpp"
#include "device/source.hpp"
#include "ops/builtin/chain.hpp"

namespace sporkle::builtin {

struct HostChain;

/// Takes so many float32 arguments, and gives one. Thread-safe.
class ChainFunction : Pinned {
 public:
  /// What an input of the chain is: the argument of that number, or a number that `can_spell`.
  using Input = std::variant<std::size_t, float>;

  /// The chain `is_real`. Its caller stores the result as `stored`.
  ChainFunction(const Chain& chain, std::vector<Input> inputs, std::size_t arity,
                DType stored = DType::float32);
  ~ChainFunction();

  /// Whether it computes only with float32, if that is what its inputs are.
  static bool is_real(const Chain& chain);
  static bool can_spell(float number);
  /// How many of its functions take an exponential, or the like.
  static std::int64_t count_costly(const Chain& chain);

  [[nodiscard]] const Chain& chain() const { return chain_; }

  /// The module `chain_function`, with the function `chained`. It follows functions.f90. Equal
  /// texts, for one stored dtype, are equal functions.
  [[nodiscard]] const std::string& fortran() const { return fortran_; }

  /// The definition of `chained`, which may follow any shader's text.
  [[nodiscard]] std::string glsl(bool is_software) const;
  /// The shader, which declares `chained`, with that function's definition after it.
  [[nodiscard]] hal::GlslSource linked_to(const hal::GlslSource& source, bool is_software) const;

  /// Must come before `apply`, which may then run where nothing may be allocated.
  void prepare(hal::Simd simd) const;
  /// On the CPU, for `count` elements of each argument. The result may replace one of them, and
  /// one that the chain does not read may be null.
  void apply(hal::Simd simd, std::span<const float* const> arguments, float* result,
             std::int64_t count) const;

 private:
  Chain chain_;
  std::vector<Input> inputs_;
  std::size_t arity_;
  bool is_rough_;
  std::string fortran_;

  // These are made when they are first needed.
  struct OnHost {
    std::once_flag is_made;
    std::unique_ptr<const HostChain> chain;
  };
  mutable std::array<OnHost, 3> hosts_;  // By hal::Simd.
  mutable std::mutex mutex_;
  mutable std::map<std::pair<const hal::Shader*, bool>, hal::GlslSource> linked_;
};

}  // namespace sporkle::builtin
