#include "ops/builtin/host_doubles.hpp"

#include <bit>
#include <cstddef>
#include <functional>

#include "compiler/ir/program.hpp"

namespace sporkle::builtin {
namespace {

/// A link's arrays, as run_link gives them. They are numbered from its first argument.
class LinkArrays {
 public:
  explicit LinkArrays(void* const* buffers) : buffers_(buffers) {}

  [[nodiscard]] std::size_t size() const {
    return static_cast<const std::uint32_t*>(buffers_[0])[compiler::ir::frame::kIterations];
  }
  template <class T>
  [[nodiscard]] T* array(std::size_t number) const {
    return static_cast<T*>(buffers_[number + 1]);
  }

  /// Gives the function from a place to the float64 whose words are in this array and the next.
  [[nodiscard]] auto doubles(std::size_t number) const {
    return [low = array<std::uint32_t>(number),
            high = array<std::uint32_t>(number + 1)](std::size_t at) {
      return std::bit_cast<double>(std::uint64_t{high[at]} << 32 | low[at]);
    };
  }

  /// The argument of that number is the last. It asks for one word, the same for every element.
  template <class Result>
  void store_word(std::size_t number, Result result) const {
    const unsigned places = *array<std::uint32_t>(number) * 32;
    auto* const words = array<std::uint32_t>(number + 1);
    for (std::size_t at = 0, count = size(); at < count; ++at)
      words[at] = static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(result(at)) >> places);
  }

 private:
  void* const* buffers_;
};

template <class Operation>
void combine_doubles(void* const* buffers, std::uint32_t /*block*/, std::int64_t /*group*/,
                     void* /*scratch*/) {
  const LinkArrays link(buffers);
  link.store_word(4, [a = link.doubles(0), b = link.doubles(2)](std::size_t at) {
    return Operation()(a(at), b(at));
  });
}

void widen_reals(void* const* buffers, std::uint32_t /*block*/, std::int64_t /*group*/,
                 void* /*scratch*/) {
  const LinkArrays link(buffers);
  link.store_word(1, [x = link.array<float>(0)](std::size_t at) { return double{x[at]}; });
}

void narrow_doubles(void* const* buffers, std::uint32_t /*block*/, std::int64_t /*group*/,
                    void* /*scratch*/) {
  const LinkArrays link(buffers);
  const auto x = link.doubles(0);
  auto* const reals = link.array<float>(2);
  for (std::size_t at = 0, count = link.size(); at < count; ++at)
    reals[at] = static_cast<float>(x(at));
}

}  // namespace

Precompiled native_double_link(std::string_view function) {
  if (function == "double_sum") return combine_doubles<std::plus<>>;
  if (function == "double_product") return combine_doubles<std::multiplies<>>;
  if (function == "double_quotient") return combine_doubles<std::divides<>>;
  if (function == "double_of_real") return widen_reals;
  return function == "real_of_double" ? narrow_doubles : nullptr;
}

}  // namespace sporkle::builtin
