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
      : binding_(binding),
        program_(binding.program),
        site_(site),
        runtime_(runtime_of(site.device)),
        variant_(state.variant_for(binding, runtime_.capabilities(), threads)),
        code_(site.code_for(program_, variant_)),
        scalars_(binding.scalars),
        tracer_(
            program_, scalars_, runtime_.capabilities(), threads,
            [this](std::string_view reason, compiler::Location at) { return flush(reason, at); }) {}

  KernelResults run() {
    ir::interpret(program_, scalars_, tracer_);
    place_operands();
    if (!tracer_.segment().dispatches.empty()) finish();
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
    if (operand.host && operand.argument->intent == Intent::inout) {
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
    return {operand.argument->intent == Intent::out ? device.empty(view.shape(), operand.dtype)
                                                    : upload(device, view, operand.dtype)};
  }

  void place_operands() {
    const std::vector<const ir::Array*> arrays = kernel::operands_of(program_);
    for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
      const auto scratch = [&] {
        return Place{
            site_.device.empty({tracer_.elements_of(*arrays[slot])}, dtype_of(arrays[slot]->type))};
      };
      const bool is_argument = slot < binding_.operands.size();
      if (slot == places_.size()) {
        places_.push_back(is_argument ? place_of(binding_.operands[slot]) : scratch());
      } else if (!is_argument &&
                 places_[slot].tensor.size() != tracer_.elements_of(*arrays[slot])) {
        places_[slot] = scratch();
      }
    }
  }

  [[nodiscard]] std::shared_ptr<plan::Plan> make_plan() const {
    return std::make_shared<plan::Plan>(runtime_, tracer_.segment().recipe(program_, *code_));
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

  std::vector<std::uint32_t> read_state(const plan::Plan& plan) {
    std::vector<std::uint32_t> state(program_.state_words);
    runtime_.read(*plan.packed(), state.data(), state.size() * sizeof(std::uint32_t));
    kernel::require_no_fault(program_, state);
    return state;
  }

  std::vector<std::uint32_t> flush(std::string_view reason, compiler::Location at) {
    try {
      refuse_while_recording(fmt::format("a kernel that {}", reason));
    } catch (const InputError& error) {
      compiler::refuse(at, "{}", error.what());
    }
    place_operands();
    const auto plan = make_plan();
    submit(plan);
    return read_state(*plan);
  }

  // A plan is kept only while its frame is as good as new: it carries no state in, and no fault
  // out.
  void finish() {
    const std::pair key(code_, tracer_.segment());
    const auto plan = tracer_.has_flushed()
                          ? make_plan()
                          : site_.plans.find_or_make(key, [this] { return make_plan(); });
    submit(plan);
    const std::function<void()> watch = loop_watch(program_, variant_, runtime_, plan);
    if (!variant_.is_checked && !watch) return;
    if (watch && check_each_replay(watch)) site_.plans.erase(key);  // A replay may leave a fault.
    try {
      read_state(*plan);
    } catch (...) {
      site_.plans.erase(key);
      throw;
    }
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
      place.tensor.wait();
      binding_.has_written = true;
      if (view.is_dense()) {
        place.tensor.read_into(const_cast<void*>(view.data()),
                               byte_count(view.shape(), view.dtype()));
      } else {
        scatter(download(place.tensor), view);
      }
    }
  }

  const KernelBinding& binding_;
  const ir::Program& program_;
  KernelSite& site_;
  hal::Runtime& runtime_;
  compiler::Variant variant_;
  std::shared_ptr<const kernel::Code> code_;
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
