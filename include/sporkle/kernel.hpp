// Users' own kernels, written in Fortran; see docs/kernels.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sporkle/array.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/kernel_info.hpp"
#include "sporkle/stream.hpp"
#include "sporkle/tensor.hpp"
#include "sporkle/tune.hpp"

namespace sporkle {

namespace detail {
class KernelExecutable;
}  // namespace detail

/// Host memory that a kernel may write.
struct InPlace {
  /// The memory behind the view must be writable.
  explicit InPlace(ArrayView writable) : view(std::move(writable)) {}
  explicit InPlace(Array& array) : view(array.view()) {}
  /// As a list.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::output_range<Range&, std::ranges::range_value_t<Range>>
  explicit InPlace(Range& values) : view(values, {std::ranges::ssize(values)}) {}

  ArrayView view;
};

/// An array of shape {m, n} is the kernel's a(m, n), whatever its strides.
struct KernelArgument {
  std::string name;
  /// A Tensor or InPlace is written where it is. The others are only read: if the kernel writes
  /// such an argument, its new value is among the results.
  std::variant<bool, std::int64_t, double, ArrayView, InPlace, Tensor> value;
  /// If so, the shape {m, n} stands for a(n, m). That is how a tensor holds Fortran's own order.
  bool is_reversed = false;
};

/// What the kernel wrote, unless that was in place, by name in lower case. They are tensors if any
/// argument was one, and otherwise arrays. A scalar has the shape {}.
struct KernelResults {
  std::map<std::string, Array> arrays;
  std::map<std::string, Tensor> tensors;
};

struct KernelOptions {
  /// Reports a subscript that is out of bounds, or an element that two iterations update, with its
  /// line. Without that, such a kernel may corrupt memory or give a wrong result.
  bool is_checked = true;
};

/// A handle, and thread-safe. An InputError about the source has its line and a caret.
class SPORKLE_API Kernel {
 public:
  /// `name` is a subroutine's, or MODULE::SUBROUTINE.
  Kernel(const Device& device, const std::filesystem::path& path, std::string_view name,
         const KernelOptions& options = {});
  /// `file_name` is only for messages.
  static Kernel from_source(const Device& device, std::string_view source, std::string_view name,
                            const KernelOptions& options = {},
                            std::string_view file_name = "kernel");

  [[nodiscard]] const KernelInfo& info() const;

  /// An output whose shape follows from the rest may be left out, and so may an integer that is the
  /// extent of an array. With tensors alone, it may return before they are computed, and the
  /// device's next wait then reports a check that fails.
  KernelResults operator()(
      const std::vector<KernelArgument>& arguments) const;  // NOLINT(*-nodiscard)

  /// Measures local sizes on copies of the arguments, and remembers the fastest for such arguments.
  /// There is nothing to measure on the CPU, or if the kernel states one.
  TuneResult tune(const std::vector<KernelArgument>& arguments, const TuneOptions& options = {});

  /// Each batch is the first intent(in) array that `fixed` leaves out, and its result is the first
  /// such intent(out) argument. `fixed` is copied.
  [[nodiscard]] Stream stream(const std::vector<KernelArgument>& fixed = {},
                              const StreamOptions& options = {}) const;

 private:
  explicit Kernel(std::shared_ptr<detail::KernelExecutable> state);

  std::shared_ptr<detail::KernelExecutable> state_;
};

}  // namespace sporkle
