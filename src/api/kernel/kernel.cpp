#include "sporkle/kernel.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "api/kernel/arguments.hpp"
#include "core/elements.hpp"
#include "runtime/kernel/executable.hpp"
#include "runtime/operation/tuning.hpp"
#include "runtime/sequence.hpp"

namespace sporkle {
namespace {

std::shared_ptr<detail::KernelExecutable> load(const Device& device, compiler::Source source,
                                               std::string_view name,
                                               const KernelOptions& options) {
  return make_process_local<detail::KernelExecutable>(
      device, std::make_shared<detail::KernelFile>(std::move(source), name, options.is_checked));
}

// The arguments that every batch of a stream shares, as copies on the host.
struct FixedArguments : Pinned {
  explicit FixedArguments(std::vector<KernelArgument> given) : list(std::move(given)) {
    for (KernelArgument& argument : list) {
      if (const auto* const view = std::get_if<ArrayView>(&argument.value)) {
        argument.value = copies.emplace_back(*view).view();
      } else if (const auto* const place = std::get_if<InPlace>(&argument.value)) {
        argument.value = copies.emplace_back(place->view).view();
      } else if (const auto* const tensor = std::get_if<Tensor>(&argument.value)) {
        argument.value = copies.emplace_back(tensor->read()).view();
      }
    }
  }

  std::vector<KernelArgument> list;
  std::deque<Array> copies;
};

const KernelInfo::Argument& first_left_out(const KernelInfo& kernel,
                                           const std::vector<KernelArgument>& fixed,
                                           Intent intent) {
  for (const KernelInfo::Argument& argument : kernel.arguments) {
    const bool is_given = std::ranges::any_of(
        fixed, [&](const KernelArgument& each) { return lower_case(each.name) == argument.name; });
    const bool may_travel =
        intent == Intent::out || argument.rank > 0 || kernel.form == KernelForm::elemental;
    if (argument.intent == intent && may_travel && !is_given) return argument;
  }
  fail("a stream needs an intent({}) array that is not among the fixed arguments",
       to_string(intent));
}

}  // namespace

Kernel::Kernel(std::shared_ptr<detail::KernelExecutable> state) : state_(std::move(state)) {}

Kernel::Kernel(const Device& device, const std::filesystem::path& path, std::string_view name,
               const KernelOptions& options)
    : state_(load(device, detail::KernelFile::read(path), name, options)) {}

Kernel Kernel::from_source(const Device& device, std::string_view source, std::string_view name,
                           const KernelOptions& options, std::string_view file_name) {
  return Kernel(load(device, {std::string(file_name), source}, name, options));
}

const KernelInfo& Kernel::info() const {
  return state_->file().info();
}

KernelResults Kernel::operator()(const std::vector<KernelArgument>& arguments) const {
  return state_->explaining(
      [&] { return state_->run(detail::check_arguments(state_->file(), arguments)); });
}

TuneResult Kernel::tune(const std::vector<KernelArgument>& arguments, const TuneOptions& options) {
  return state_->explaining([&] {
    detail::refuse_while_recording("tuning");
    detail::require_budget(options);
    return state_->tune(detail::check_arguments(state_->file(), arguments), options);
  });
}

Stream Kernel::stream(const std::vector<KernelArgument>& fixed,
                      const StreamOptions& options) const {
  return state_->explaining([&] {
    const KernelInfo::Argument& input = first_left_out(info(), fixed, Intent::in);
    const KernelInfo::Argument& output = first_left_out(info(), fixed, Intent::out);
    const auto planner = [state = state_, shared = std::make_shared<const FixedArguments>(fixed),
                          batches = detail::KernelExecutable::Batches{input.name, output.name},
                          &input](const Device& device, const Shape& shape, DType dtype) mutable {
      return state->explaining([&] {
        if (dtype != input.dtype && (dtype != DType::float16 || input.dtype != DType::float32))
          fail("a batch is {}; got {}", to_string(input.dtype), to_string(dtype));
        if (shape.empty()) fail("a batch is an array; got a scalar");
        static constexpr std::int64_t kZero = 0;  // Stands for every element of a batch to come.
        std::vector<KernelArgument> arguments = shared->list;
        arguments.push_back(
            {input.name, ArrayView(&kZero, dtype, shape, Strides(shape.size(), 0))});
        return state->plan_stream(detail::check_arguments(state->file(), arguments), device,
                                  batches);
      });
    };
    const auto slot_dtype = [wanted = input.dtype](const ArrayView& batch) {
      return wanted == DType::float32 ? storage_dtype(batch.dtype()) : wanted;
    };
    return detail::Access::make(
        make_process_local<detail::StreamState>(planner, slot_dtype, state_->device(), options));
  });
}

}  // namespace sporkle
