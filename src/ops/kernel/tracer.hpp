// Follows a kernel's host statements, and writes down the launches that they ask for.
//
// Most calls are one segment, which is submitted whole and can be replayed. A new one begins only
// where the host needs a value from the device, or after very many launches.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "compiler/ir/host.hpp"
#include "ops/kernel/audit.hpp"
#include "ops/kernel/clear.hpp"
#include "ops/kernel/code.hpp"
#include "plan/recipe.hpp"

namespace sporkle::kernel {

/// The arrays that are buffers, by their operands' slots. Throws Diagnostic if there are too many.
std::vector<const ir::Array*> operands_of(const ir::Program& program);

struct Segment {
  struct Dispatch {
    std::size_t launch;
    std::uint32_t block;
    std::int64_t groups;
    double predicted_seconds;
    std::size_t carries = 0;  ///< Words, which are cleared before it.

    bool operator==(const Dispatch&) const = default;
  };

  /// Up to the partial results. In place of where owners begin, it has how many there would be.
  std::vector<std::uint32_t> frame;
  std::vector<Dispatch> dispatches{};

  bool operator==(const Segment&) const = default;

  /// The `clearings` come before its launches.
  [[nodiscard]] plan::Recipe recipe(const ir::Program& program, const Code& code,
                                    const hal::Capabilities& device,
                                    std::span<const Clearing> clearings) const;
  [[nodiscard]] double predicted_seconds() const;
};

/// Whether its launches may report a fault in the frame's first words.
bool may_fault(const ir::Program& program, const compiler::Variant& variant);

/// Throws Diagnostic if the frame's first words report a fault.
void require_no_fault(const ir::Program& program, std::span<const std::uint32_t> state);

class Tracer final : public ir::Executor {
 public:
  /// Runs the segment so far, and returns the program's `state_words` of the frame afterwards.
  /// `reason` and `at` say why the host waits.
  using Flush =
      std::function<std::vector<std::uint32_t>(std::string_view reason, compiler::Location at)>;

  /// Without `proofs`, the audit stays empty.
  Tracer(const ir::Program& program, const ir::Scalars& scalars, const hal::Capabilities& device,
         int threads, Flush flush, Proofs* proofs = nullptr);

  [[nodiscard]] const Segment& segment() const { return segment_; }
  /// Of all the segments so far.
  [[nodiscard]] const Audit& audit() const { return audit_; }
  [[nodiscard]] bool has_flushed() const { return has_flushed_; }
  [[nodiscard]] std::int64_t elements_of(const ir::Array& buffer) const;

  void launch(const ir::Launch& launch, std::int64_t iterations) override;
  ir::Number fetch(const ir::Variable& resident, compiler::Location at) override;
  void reserve(const ir::Array& scratch, std::int64_t elements) override;

 private:
  void size_owners(const ir::Launch& launch, std::int64_t iterations);
  std::size_t place_carries(const ir::Launch& launch, std::int64_t iterations);
  void flush(std::string_view reason, compiler::Location at);

  const ir::Program& program_;
  const ir::Scalars& scalars_;
  const hal::Capabilities& device_;
  int threads_;
  Flush flush_;
  Proofs* proofs_;
  Audit audit_;
  Segment segment_;
  std::int64_t tokens_ = 0;  // That the segment has given out since its owners were cleared.
  std::map<const ir::Array*, std::int64_t> scratch_;
  bool has_flushed_ = false;
};

}  // namespace sporkle::kernel
