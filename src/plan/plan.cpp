#include "plan/plan.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.hpp"

namespace sporkle::plan {
namespace {

std::size_t offset_within(const hal::Buffer* buffer, std::size_t offset) {
  if (offset == 0 || buffer == nullptr) return 0;
  ensure(offset % hal::kBufferGrain == 0 && offset <= buffer->size(),
         "a binding's offset is aligned, and within its buffer");
  return offset < buffer->size() ? offset : 0;  // Drivers refuse an empty range.
}

}  // namespace

Plan::Plan(hal::Runtime& runtime, Recipe recipe, Packed packed, ThreadPool* threads,
           std::shared_ptr<Arena> arena)
    : runtime_(runtime),
      arena_(std::move(arena)),
      block_bytes_(recipe.scratch_bytes.begin(), recipe.scratch_bytes.end()),
      packed_(std::move(packed)),
      held_(std::move(recipe.held)),
      pack_(compile(std::move(recipe.pack), threads)),
      run_(compile(std::move(recipe.run), threads)) {
  if (!packed_ && recipe.packed_bytes > 0) {
    packed_ = runtime.allocate(recipe.packed_bytes, "packing the weights",
                               pack_.steps.empty() ? hal::Lifetime::brief : hal::Lifetime::lasting);
  }
  if (const auto& words = recipe.packed_words; !words.empty())
    runtime.write(*packed_, {words, {std::ssize(words)}}, DType::uint32);
  if (recipe.fault_words > 0)
    faults_ = std::make_shared<hal::FaultRecord>(
        packed_, recipe.fault_words, std::move(recipe.raise_fault), recipe.fault_spoils_outputs);

  // Even an empty block is bound, and so needs a buffer.
  for (const std::size_t bytes : recipe.arena_bytes)
    block_bytes_.push_back(std::max<std::size_t>(bytes, 1));
  if (std::ranges::max(block_bytes_) == 0) {
    arena_ = nullptr;
    return;
  }
  if (!arena_) arena_ = std::make_shared<Arena>(runtime, hal::Lifetime::brief);
  arena_->reserve(block_bytes_);
}

Plan::CompiledSteps Plan::compile(std::vector<Step> steps, ThreadPool* threads) const {
  std::vector<std::shared_ptr<const hal::Program>> programs(steps.size());
  const auto compile_step = [&](std::int64_t index, int /*thread*/) {
    const auto step = static_cast<std::size_t>(index);
    programs[step] = runtime_.compile(steps[step].source);
  };
  if (threads != nullptr) {
    threads->run(std::ssize(steps), compile_step);
  } else {
    for (std::int64_t index = 0; index < std::ssize(steps); ++index) compile_step(index, 0);
  }
  return {std::move(steps), std::move(programs)};
}

std::size_t Plan::bytes() const {
  return std::reduce(block_bytes_.begin(), block_bytes_.end(), packed_ ? packed_->size() : 0);
}

double Plan::predicted_seconds() const {
  double seconds = 0;
  for (const Step& step : run_.steps) seconds += step.predicted_seconds;
  return seconds;
}

Plan::Bound Plan::bind(OperandSpan operands) const {
  return {operands, arena_ ? arena_->reserve(block_bytes_) : nullptr};
}

const hal::Buffer* Plan::buffer_in(Slot slot, const Bound& bound) const {
  if (slot < kPacked) return slot < bound.operands.size() ? bound.operands[slot] : nullptr;
  if (slot == kPacked) return packed_.get();
  if (slot >= kHeld) return held_.at(slot - kHeld).get();
  if (slot == kAbsent || !bound.blocks) return nullptr;
  return bound.blocks->buffers.at(slot - kScratch).get();
}

void Plan::count_packing(Phases phases) const {
  if (phases == Phases::pack && !pack_.steps.empty()) runtime_.count_packing();
}

void Plan::record(hal::CommandList& commands, OperandSpan operands, Phases phases) const {
  const Bound bound = bind(operands);
  commands.keep(bound.blocks);
  count_packing(phases);
  add_steps(commands, bind_steps(bound, phases));
}

void Plan::record_part(hal::CommandList& commands, OperandSpan operands, std::size_t first,
                       std::size_t count) const {
  const Bound bound = bind(operands);
  commands.keep(bound.blocks);
  add_steps(commands, bind_steps(bound, run_, first, count));
}

void Plan::add_steps(hal::CommandList& commands, std::span<const BoundStep> steps) const {
  for (const BoundStep& step : steps) add_launches(commands, step, runtime_);
}

std::vector<BoundStep> Plan::bind_steps(const Bound& bound, Phases phases) const {
  const auto& phase = phases == Phases::pack ? pack_ : run_;
  return bind_steps(bound, phase, 0, phase.steps.size());
}

std::vector<BoundStep> Plan::bind_steps(const Bound& bound, const CompiledSteps& compiled,
                                        std::size_t first, std::size_t count) const {
  std::vector<BoundStep> steps;
  steps.reserve(count);
  for (std::size_t index = first; index < first + count; ++index) {
    const Step& step = compiled.steps[index];
    hal::Launch launch{.program = compiled.programs[index].get(),
                       .groups = step.groups,
                       .argument = step.argument,
                       .planes = step.planes,
                       .parameters = step.parameters,
                       .extents = step.extents};
    for (std::size_t binding = 0; binding < step.bindings.size(); ++binding) {
      launch.buffers.at(binding) = buffer_in(step.bindings[binding], bound);
      launch.offsets[binding] = offset_within(launch.buffers[binding], step.offsets[binding]);
    }
    steps.push_back({launch, step.predicted_seconds, step.is_guess});
  }
  return steps;
}

void Plan::observe(OperandSpan operands) const {
  const Bound bound = bind(operands);
  const std::vector<BoundStep> steps = bind_steps(bound, Phases::run);
  if (needs_observing(steps, runtime_)) run_observing(steps, runtime_);
}

bool Plan::ran_too_long() const {
  const hal::Fence overlong = runtime_.timeline().last_overlong();
  return overlong > before_replay_ && overlong <= after_replay_ && is_paced(runtime_);
}

hal::Fence Plan::submit(OperandSpan operands, Phases phases) {
  const Bound bound = bind(operands);
  count_packing(phases);

  const std::scoped_lock lock(mutex_);
  const bool was_too_long = ran_too_long();
  if (const auto& blocks = bound.blocks;
      (blocks && std::exchange(generation_, blocks->generation) != blocks->generation) ||
      was_too_long) {
    replays_.erase_if([](const auto& /*stale*/) { return true; });
  }
  key_.phases = phases;
  key_.buffers.resize(operands.size());
  std::ranges::transform(operands, key_.buffers.begin(), [](const hal::Buffer* buffer) {
    return buffer != nullptr ? buffer->id() : 0;
  });
  before_replay_ = after_replay_ = runtime_.timeline().last_submitted();
  if (const auto* const replay = replays_.find(key_)) return after_replay_ = (*replay)->submit();

  std::vector<BoundStep> steps = bind_steps(bound, phases);
  if (was_too_long) distrust(steps);
  if (needs_observing(steps, runtime_)) return run_observing(steps, runtime_);
  hal::CommandList commands = runtime_.command_list();
  if (starts_early_) commands.start_early();
  add_steps(commands, steps);
  return after_replay_ = replays_.insert(key_, runtime_.start(commands))->fence();
}

}  // namespace sporkle::plan
