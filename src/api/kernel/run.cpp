// One call of a kernel on one device.
#include <algorithm>
#include <cstring>

#include "api/kernel/state.hpp"
#include "api/launch.hpp"
#include "api/operands.hpp"
#include "core/elements.hpp"
#include "core/shape.hpp"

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
  KernelRun(KernelState& state, const KernelBinding& binding, KernelSite& site, int threads)
      : state_(state),
        binding_(binding),
        program_(binding.program),
        site_(site),
        runtime_(runtime_of(site.device)),
        variant_(variant_for(binding, runtime_.capabilities(), threads)),
        scalars_(binding.scalars),
        tracer_(
            program_, scalars_, runtime_.capabilities(), threads,
            [this](std::string_view reason, compiler::Location at) { return flush(reason, at); },
            &site.proofs) {}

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
    const Device& device = site_.device;
    const Shape shape = binding_.result_shape(operand, scalars_);
    Place place = [&]() -> Place {
      if (binding_.first_tensor() != nullptr || !runtime_.capabilities().is_host ||
          element_count(shape) == 0)
        return {device.empty(shape, operand.dtype)};
      Array result = Access::make(device, shape, operand.dtype);
      return {lend(device, result.view(), operand.dtype), std::move(result)};
    }();
    if (operand.host && !is_overwritten(operand)) {
      refuse_while_recording("a kernel's argument on the host");
      store(place.tensor, *operand.host);
    }
    return place;
  }

  Place place_of(const KernelOperand& operand) {
    const Device& device = site_.device;
    if (operand.tensor)
      return {*require_on(device, &*operand.tensor, "a kernel", operand.argument->name)};
    if (!operand.host || operand.is_returned()) return place_result(operand);
    refuse_while_recording("a kernel's argument on the host");
    const ArrayView& view = *operand.host;
    if (runtime_.capabilities().is_host && view.size() > 0 && view.is_dense() && is_aligned(view) &&
        view.dtype() == operand.dtype && !may_be_overwritten(operand, view))
      return {lend(device, view, operand.dtype), {}, true};
    return {is_overwritten(operand) ? device.empty(view.shape(), operand.dtype)
                                    : upload(device, view, operand.dtype)};
  }

  // Whether new memory could show what an earlier call left in it.
  [[nodiscard]] bool needs_zeros(std::size_t slot, const ir::Array& array, bool is_last,
                                 const compiler::Variant& variant) const {
    if (slot >= binding_.operands.size()) return !is_last || tracer_.audit().is_exposed(array);
    const KernelOperand& operand = binding_.operands[slot];
    if (operand.tensor || (operand.host && !is_overwritten(operand))) return false;
    // A tensor is handed out even if a check then fails.
    return !is_overwritten(operand) || (!is_awaited() && !variant.guards.empty());
  }

  // Gives each array its memory, if it has none yet. Returns what the segment's plan is made from.
  KernelPlan::Key prepare(bool is_last) {
    const compiler::Variant variant = tracer_.audit().applied_to(variant_);
    KernelPlan::Key key{
        site_.code_for(program_, variant), tracer_.segment(), {}, !is_last || is_awaited()};
    const std::vector<const ir::Array*> arrays = kernel::operands_of(program_);
    for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
      const ir::Array& array = *arrays[slot];
      const auto scratch = [&] {
        return Place{site_.device.empty({tracer_.elements_of(array)}, dtype_of(array.type))};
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
      if (made.size() > 0 && needs_zeros(slot, array, is_last, variant))
        key.clearings.push_back({slot, byte_count(made.shape(), made.dtype())});
    }
    return key;
  }

  void submit(const std::shared_ptr<plan::Plan>& plan) {
    Tensors tensors{};
    std::vector<const Tensor*> outputs;
    for (std::size_t slot = 0; slot < places_.size(); ++slot) {
      tensors.at(slot) = &places_[slot].tensor;
      binding_.has_written |= places_[slot].is_lent && binding_.operands[slot].is_written();
      if (slot < binding_.operands.size() && binding_.operands[slot].is_written())
        outputs.push_back(tensors.at(slot));
    }
    launch(plan, plan::Plan::Phases::run, site_.device, tensors, outputs);
  }

  // Its tensors may come from an earlier call that failed.
  void report_earlier_faults() {
    if (binding_.first_tensor() != nullptr) runtime_.faults().report();
  }

  std::vector<std::uint32_t> flush(std::string_view reason, compiler::Location at) {
    try {
      refuse_while_recording(fmt::format("a kernel that {}", reason));
    } catch (const InputError& error) {
      compiler::refuse(at, "{}", error.what());
    }
    const auto plan = state_.make_plan(program_, prepare(false), runtime_).plan;
    submit(plan);
    report_earlier_faults();
    std::vector<std::uint32_t> state(program_.state_words);
    runtime_.read(*plan->packed(), state.data(), state.size() * sizeof(std::uint32_t));
    kernel::require_no_fault(program_, state);
    return state;
  }

  // A plan is kept only while its frame is as good as new: it carries no state in, and no fault
  // that nobody will read.
  void finish() {
    const KernelPlan::Key key = prepare(true);
    if (key.segment.dispatches.empty() && key.clearings.empty()) return;
    const auto make = [&] { return state_.make_plan(program_, key, runtime_); };
    const auto [plan, faults] =
        tracer_.has_flushed() ? make() : site_.plans.find_or_make(key, make);
    try {
      submit(plan);
      if (key.is_awaited) report_earlier_faults();
      if (faults && key.is_awaited) runtime_.faults().require_none(*faults);
    } catch (...) {
      site_.plans.erase(key);
      throw;
    }
    if (faults && !key.is_awaited) watch_for_fault(site_.device, faults);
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
      const TensorState& tensor = Access::state(place.tensor);
      runtime_.timeline().wait(tensor.written);
      binding_.has_written = true;
      if (view.is_dense()) {
        runtime_.read(*tensor.buffer, const_cast<void*>(view.data()),
                      byte_count(view.shape(), view.dtype()));
      } else {
        scatter(download(place.tensor), view);
      }
    }
  }

  const KernelState& state_;
  const KernelBinding& binding_;
  const ir::Program& program_;
  KernelSite& site_;
  hal::Runtime& runtime_;
  compiler::Variant variant_;
  ir::Scalars scalars_;
  kernel::Tracer tracer_;
  std::vector<Place> places_;  // By slot.
};

}  // namespace

KernelResults run_kernel(KernelState& state, const KernelBinding& binding, const Device& device,
                         std::optional<int> threads) {
  KernelSite& site = state.site(device);
  const std::scoped_lock lock(site.mutex);
  return KernelRun(state, binding, site, threads ? *threads : site.threads_for(state.file, binding))
      .run();
}

}  // namespace sporkle::detail
