// A kernel's host program: one call on one device.
#include <algorithm>
#include <cstring>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "runtime/kernel/executable.hpp"
#include "runtime/kernel/prepared.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::detail {
namespace {

void scatter(const Array& dense, const ArrayView& destination) {
  const auto size = static_cast<std::int64_t>(size_of(dense.dtype()));
  auto* const origin = static_cast<std::byte*>(const_cast<void*>(destination.data()));
  for (std::int64_t index = 0; index < dense.size(); ++index) {
    std::int64_t offset = 0;
    std::int64_t rest = index;
    for (std::size_t axis = dense.shape().size(); axis-- > 0; rest /= dense.shape()[axis])
      offset += rest % dense.shape()[axis] * destination.strides()[axis];
    std::memcpy(origin + (offset * size),
                static_cast<const std::byte*>(dense.data()) + (index * size),
                static_cast<std::size_t>(size));
  }
}

class KernelRun : Pinned {
 public:
  KernelRun(const KernelBinding& binding, const Device& device, PlanCache& plans,
            PreparedKernel& prepared, int threads)
      : binding_(binding),
        program_(binding.program),
        device_(device),
        plans_(plans),
        prepared_(prepared),
        runtime_(runtime_of(device)),
        host_(device),
        variant_(variant_for(binding, runtime_.capabilities(), threads)),
        scalars_(binding.scalars),
        tracer_(
            program_, scalars_, runtime_.capabilities(), threads,
            [this](std::string_view reason, compiler::Location at) { return flush(reason, at); },
            &prepared.proofs) {}

  KernelResults run() {
    kernel::require_able(program_, variant_, runtime_.capabilities());
    ir::interpret(program_, scalars_, tracer_);
    finish();
    KernelResults results;
    for (std::size_t slot = 0; slot < binding_.operands.size(); ++slot)
      deliver(binding_.operands[slot], places_[slot], results);
    return results;
  }

 private:
  struct Place {
    Tensor tensor;
    std::optional<Array> result{};  ///< On a host, the tensor is this.
    bool is_lent = false;           ///< The tensor is the caller's own memory.
  };

  [[nodiscard]] bool may_be_overwritten(const KernelOperand& operand, const ArrayView& view) const {
    return std::ranges::any_of(binding_.operands, [&](const KernelOperand& other) {
      return &other != &operand && other.is_in_place && other.host &&
             may_overlap(view, *other.host);
    });
  }

  [[nodiscard]] bool is_overwritten(const KernelOperand& operand) const {
    return operand.argument->intent == Intent::out &&
           tracer_.audit().is_overwritten(*operand.argument->array);
  }

  // The caller waits anyway, unless all that the kernel writes stays on the device.
  [[nodiscard]] bool is_awaited() const {
    return binding_.first_tensor() == nullptr || tracer_.has_flushed() ||
           std::ranges::any_of(binding_.operands, [](const KernelOperand& operand) {
             return operand.is_in_place && operand.host;
           });
  }

  Place place_result(const KernelOperand& operand) {
    const Shape shape = binding_.result_shape(operand, scalars_);
    Place place = [&]() -> Place {
      if (binding_.first_tensor() != nullptr) return {uninitialised(device_, shape, operand.dtype)};
      if (!runtime_.capabilities().is_host || element_count(shape) == 0)
        return {in_transit(device_, shape, operand.dtype, hal::Memory::download)};
      Array result = Access::make(device_, shape, operand.dtype);
      return {lend(device_, result.view()), std::move(result)};
    }();
    if (operand.host && !is_overwritten(operand)) {
      refuse_while_recording("a kernel's argument on the host");
      store(place.tensor, *operand.host);
    }
    return place;
  }

  Place place_of(const KernelOperand& operand) {
    if (operand.tensor)
      return {require_on(device_, *operand.tensor, "a kernel", operand.argument->name)};
    if (!operand.host || operand.is_returned()) return place_result(operand);
    refuse_while_recording("a kernel's argument on the host");
    const ArrayView& view = *operand.host;
    if (view.size() > 0 && can_lend(device_, view, operand.dtype) &&
        !may_be_overwritten(operand, view))
      return {lend(device_, view), {}, true};
    const Tensor tensor =
        in_transit(device_, view.shape(), operand.dtype,
                   operand.is_written() ? hal::Memory::download : hal::Memory::upload);
    if (!is_overwritten(operand)) store(tensor, view);
    return {tensor};
  }

  // Whether new memory could show what an earlier call left in it.
  [[nodiscard]] bool needs_zeros(std::size_t slot, const ir::Array& array, bool is_last) const {
    if (slot >= binding_.operands.size()) return !is_last || tracer_.audit().is_exposed(array);
    const KernelOperand& operand = binding_.operands[slot];
    return !operand.tensor && !operand.host && !is_overwritten(operand);
  }

  // Gives each array its memory, if it has none yet. Returns what the segment's plan is made from.
  std::shared_ptr<const SegmentKey> prepare(SegmentKey::Ending ending) {
    const bool is_last = ending != SegmentKey::Ending::read_back;
    const compiler::Variant variant = tracer_.audit().applied_to(variant_);
    const auto key = std::make_shared<SegmentKey>(program_, prepared_.code_for(program_, variant),
                                                  tracer_.segment(), ending);
    const std::vector<const ir::Array*> arrays = kernel::operands_of(program_);
    for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
      const ir::Array& array = *arrays[slot];
      const auto scratch = [&] {
        return Place{uninitialised(device_, {tracer_.elements_of(array)}, dtype_of(array.type))};
      };
      const bool is_argument = slot < binding_.operands.size();
      if (slot == places_.size()) {
        places_.push_back(is_argument ? place_of(binding_.operands[slot]) : scratch());
      } else if (!is_argument && places_[slot].tensor.size() != tracer_.elements_of(array)) {
        places_[slot] = scratch();
      } else {
        continue;
      }
      const Tensor& made = places_[slot].tensor;
      if (made.size() > 0 && needs_zeros(slot, array, is_last))
        key->clearings.push_back({slot, byte_count(made.shape(), made.dtype())});
    }
    return key;
  }

  void submit(BoundPlan& segment, FaultReader reader) {
    // Its tensors may come from an earlier call that failed.
    for (const KernelOperand& operand : binding_.operands) {
      if (reader != FaultReader::call || !operand.tensor) continue;
      runtime_.faults().report(operand.is_written() ? nullptr
                                                    : Access::state(*operand.tensor).buffer);
    }
    for (std::size_t slot = 0; slot < places_.size(); ++slot) {
      const bool is_written =
          slot < binding_.operands.size() && binding_.operands[slot].is_written();
      host_.place(slot, places_[slot].tensor, is_written);
      binding_.has_written |= places_[slot].is_lent && is_written;
    }
    if (plan::is_paced(runtime_)) {
      prepared_.timings.apply(program_, binding_.scalars, *segment.plan,
                              [&] { host_.submit(segment); });
    } else {
      host_.submit(segment);
    }
  }

  std::vector<std::uint32_t> flush(std::string_view reason, compiler::Location at) {
    try {
      refuse_while_recording(fmt::format("a kernel that {}", reason));
    } catch (const InputError& error) {
      compiler::refuse(at, "{}", error.what());
    }
    const auto segment =
        plans_.bind_alone(prepare(SegmentKey::Ending::read_back), FaultReader::call);
    submit(*segment, FaultReader::call);
    std::vector<std::uint32_t> state = host_.read_back(*segment, program_.state_words);
    kernel::require_no_fault(program_, state);
    return state;
  }

  // A plan that carries state in from a read-back serves only once.
  void finish() {
    const bool waits = is_awaited();
    const auto key = prepare(waits ? SegmentKey::Ending::awaited : SegmentKey::Ending::deferred);
    if (key->is_empty()) return;
    const FaultReader reader = waits ? FaultReader::call : FaultReader::later_wait;
    submit(*(tracer_.has_flushed() ? plans_.bind_alone(key, reader) : plans_.find(key, reader)),
           reader);
  }

  void deliver(const KernelOperand& operand, Place& place, KernelResults& results) {
    const std::string& name = operand.argument->name;
    if (operand.is_returned() && binding_.first_tensor() != nullptr) {
      results.tensors.emplace(name, place.tensor);
    } else if (operand.is_returned()) {
      results.arrays.emplace(name,
                             place.result ? std::move(*place.result) : download(place.tensor));
    } else if (operand.is_in_place && operand.host && !place.is_lent) {
      const ArrayView& view = *operand.host;
      runtime_.timeline().wait(Access::state(place.tensor).written);
      binding_.has_written = true;
      if (view.is_dense()) {
        download(place.tensor, view);
      } else {
        scatter(download(place.tensor), view);
      }
    }
  }

  const KernelBinding& binding_;
  const ir::Program& program_;
  const Device& device_;
  PlanCache& plans_;
  PreparedKernel& prepared_;
  hal::Runtime& runtime_;
  HostProgram host_;
  compiler::Variant variant_;
  ir::Scalars scalars_;
  kernel::Tracer tracer_;
  std::vector<Place> places_;  // By slot.
};

}  // namespace

KernelResults KernelExecutable::run(const KernelBinding& binding, const Device& on,
                                    std::optional<int> threads) {
  PlanCache& cache = plans(on);
  const std::shared_ptr<PreparedKernel> prepared = PreparedKernel::in(cache);
  const std::scoped_lock lock(prepared->mutex);
  return KernelRun(binding, on, cache, *prepared,
                   threads ? *threads : prepared->threads_for(binding))
      .run();
}

}  // namespace sporkle::detail
