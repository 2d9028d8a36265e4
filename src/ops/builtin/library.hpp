// Sporkle's own kernels for one kind of device. Making a kernel takes milliseconds, so it is done
// once. Binding it to sizes takes a fraction of a microsecond, and gives a step of a recipe.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "core/pinned.hpp"
#include "device/source.hpp"
#include "ops/builtin/definitions.hpp"
#include "ops/builtin/formulas.hpp"
#include "ops/builtin/frame.hpp"
#include "ops/builtin/trial.hpp"

namespace sporkle::builtin {

/// A definition, checked and turned into code for the device, which outlives it. Thread-safe.
class Kernel {
 public:
  Kernel(const Definition& definition, const hal::Capabilities& device);

  /// Both lists are in the kernel's order. The scalars give it at least one iteration, and agree
  /// with those that the definition has fixed.
  plan::Step bind(Frame& frame, std::span<const double> scalars,
                  std::span<const Operand> arrays) const;

 private:
  const hal::Capabilities& device_;
  Checked checked_;
  hal::Source code_;
  std::vector<std::size_t> arrays_;  // The argument for each binding after the frame.

  // The rest are registers of these.
  Formulas formulas_;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> inputs_;
  std::size_t operations_;
  std::vector<std::pair<std::size_t, std::int64_t>> fixed_;  // With their values.
};

/// Keeps each kernel that is asked of it. Thread-safe.
class Library : Pinned {
 public:
  explicit Library(const hal::Capabilities& device) : device_(device) {}

  [[nodiscard]] const hal::Capabilities& device() const { return device_; }
  [[nodiscard]] bool is_for_host() const { return device_.code == hal::Code::native; }

  const Kernel& kernel(const Definition& definition);

  /// Whoever prepares and binds kernels must do so on one thread at a time, to use these.
  Trials& trials() { return trials_; }

 private:
  const hal::Capabilities& device_;
  std::mutex mutex_;
  std::map<Definition, Kernel> kernels_;
  Trials trials_;
};

/// One of a library's kernels, which is looked up when it is first needed. Thread-safe.
class LazyKernel {
 public:
  /// `define` gives the same Definition each time.
  template <class Define>
  const Kernel& get(Library& library, const Define& define) const {
    if (kernel_.load(std::memory_order_acquire) == nullptr)
      kernel_.store(&library.kernel(define()), std::memory_order_release);
    return *kernel_.load(std::memory_order_acquire);
  }

 private:
  mutable std::atomic<const Kernel*> kernel_ = nullptr;
};

}  // namespace sporkle::builtin
