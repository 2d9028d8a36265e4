#include "ops/kernel/tracer.hpp"

#include <algorithm>
#include <utility>

#include "compiler/ir/arithmetic.hpp"

namespace sporkle::kernel {

namespace frame = ir::frame;

std::vector<const ir::Array*> operands_of(const ir::Program& program) {
  std::vector<const ir::Array*> operands;
  for (const ir::Argument& argument : program.arguments) {
    if (argument.array != nullptr) operands.push_back(argument.array);
  }
  for (const ir::Launch& launch : program.launches) {
    for (const ir::Array* const array : launch.buffers) {
      if (operands.size() <= plan::kMaxOperands && std::ranges::count(operands, array) == 0)
        operands.push_back(array);
    }
  }
  if (operands.size() > plan::kMaxOperands)
    compiler::refuse(program.at,
                     "a kernel may have at most {} arrays, its own and temporary ones included",
                     plan::kMaxOperands);
  return operands;
}

plan::Recipe Segment::recipe(const ir::Program& program, const Code& code) const {
  const std::vector<const ir::Array*> operands = operands_of(program);
  plan::Recipe recipe{.packed_words = frame};
  std::size_t reductions = 0;
  for (const auto& [number, block, groups, seconds] : dispatches) {
    const ir::Launch& launch = program.launches[number];
    std::vector<plan::Slot> bindings{plan::kPacked};
    for (const ir::Array* const array : launch.buffers)
      bindings.push_back(std::ranges::find(operands, array) - operands.begin());
    recipe.run.push_back({code.source(number, block), std::move(bindings), groups, seconds, block});
    reductions = std::max(reductions, launch.reductions.size());
  }
  recipe.packed_words[frame::kPartials] = static_cast<std::uint32_t>(frame.size());
  recipe.packed_bytes =
      (frame.size() + (reductions * frame::kMostPartials * 2)) * sizeof(std::uint32_t);
  return recipe;
}

double Segment::predicted_seconds() const {
  double seconds = 0;
  for (const Dispatch& dispatch : dispatches) seconds += dispatch.predicted_seconds;
  return seconds;
}

void require_no_fault(const ir::Program& program, std::span<const std::uint32_t> state) {
  const auto number = [&](int word) { return static_cast<std::int32_t>(state[word]); };
  if (const std::uint32_t place = state[frame::kFaultPlace]; place != 0) {
    const std::uint32_t subject = state[frame::kFaultSubject];
    ir::refuse_subscript(
        {static_cast<int>(place / frame::kColumns), static_cast<int>(place % frame::kColumns)},
        program.arrays.at(subject / frame::kDimensions), subject % frame::kDimensions,
        number(frame::kFaultOffset), number(frame::kFaultLowerBound), number(frame::kFaultExtent));
  }
  if (state[frame::kLoopsWereCut] != 0) compiler::refuse(program.at, "{}", kLoopsWereCutMessage);
}

Tracer::Tracer(const ir::Program& program, const ir::Scalars& scalars,
               const hal::Capabilities& device, int threads, Flush flush)
    : program_(program),
      scalars_(scalars),
      device_(device),
      threads_(threads),
      flush_(std::move(flush)),
      segment_{std::vector<std::uint32_t>(program.state_words)} {
  segment_.frame[frame::kFour] = 4;
}

std::int64_t Tracer::elements_of(const ir::Array& scratch) const {
  const auto found = scratch_.find(&scratch);
  return found != scratch_.end() ? found->second : 0;
}

std::int64_t Tracer::span_of(const ir::Launch& launch, std::int64_t iterations,
                             double operations) const {
  if (program_.form == KernelForm::cooperative) return 1;
  const bool reduces = !launch.reductions.empty();
  constexpr std::int64_t kGroupsPerCore = 8;
  const std::int64_t filling = device_.machine.cores * kGroupsPerCore;
  if (device_.code == hal::Code::native) {
    // Worth a thread's waking, and short enough to be shared out and interrupted. Taking a group
    // waits for the last one's stores, so groups grow where there are plenty; but not a sum's,
    // whose bits must not depend on the threads.
    constexpr double kGroupOperations = 1 << 17;
    constexpr std::int64_t kMostGrowth = 16;
    constexpr std::int64_t kLine = 64;
    const auto least = static_cast<std::int64_t>(kGroupOperations / operations) + 1;
    const std::int64_t span =
        reduces ? least : std::clamp(iterations / filling, least, least * kMostGrowth);
    return std::max(span > kLine ? round_up(span, kLine) : span,
                    reduces ? ceil_div(iterations, frame::kMostPartials) : 1);
  }
  const std::int64_t batch = std::int64_t{threads_} * compiler::batch_of(launch);
  if (reduces)
    return round_up(ceil_div(iterations, std::min<std::int64_t>(filling, frame::kMostPartials)),
                    batch);
  return iterations >= batch * filling ? batch : threads_;
}

double Tracer::predict(const ir::Launch& launch, double iterations, std::int64_t groups,
                       double operations) const {
  const hal::Machine& machine = device_.machine;
  const bool is_cooperative = program_.form == KernelForm::cooperative;
  const double threads = is_cooperative ? iterations * threads_ : iterations;
  // A CPU runs a cooperative kernel's threads one by one, and vectorises the rest at best in part.
  const double host_width = is_cooperative ? 1 : machine.lanes / 4.0;
  const double width = device_.is_host ? host_width : machine.lanes;
  const double lanes =
      std::min(threads, width * static_cast<double>(std::min<std::int64_t>(groups, machine.cores)));
  const double bytes = threads * static_cast<double>(launch.buffers.size() * sizeof(float));
  return machine.launch_seconds + std::max(threads * operations / lanes / machine.cycles_per_second,
                                           bytes / machine.memory_bytes_per_second);
}

void Tracer::launch(const ir::Launch& launch, std::int64_t iterations) {
  constexpr std::size_t kMostDispatches = 65536;
  if (segment_.dispatches.size() >= kMostDispatches) flush("has over 65,536 launches", launch.at);
  const double operations = std::clamp(scalars_.evaluate(launch.operations).real, 1.0, 1e18);
  const std::int64_t span = span_of(launch, iterations, operations);
  const std::int64_t groups = ceil_div(iterations, span);

  std::vector<std::uint32_t>& words = segment_.frame;
  const auto add = [&](std::int64_t count, std::int64_t parts, double seconds) {
    const auto block = static_cast<std::uint32_t>(words.size());
    words.insert(words.end(), {static_cast<std::uint32_t>(count), static_cast<std::uint32_t>(span),
                               static_cast<std::uint32_t>(parts)});
    for (const auto& [variable, word] : launch.inputs) {
      const std::uint64_t bits = ir::to_bits(scalars_.get(*variable, launch.at), variable->type);
      words.push_back(static_cast<std::uint32_t>(bits));
      if (bits_of(variable->type) == 64) words.push_back(static_cast<std::uint32_t>(bits >> 32));
    }
    segment_.dispatches.push_back({static_cast<std::size_t>(&launch - program_.launches.data()),
                                   block, parts > 0 ? 1 : groups, seconds});
  };
  add(iterations, 0, predict(launch, static_cast<double>(iterations), groups, operations));
  if (!launch.reductions.empty()) add(0, groups, device_.machine.launch_seconds);
}

void Tracer::flush(std::string_view reason, compiler::Location at) {
  if (segment_.dispatches.empty()) return;
  segment_ = {flush_(reason, at)};
  has_flushed_ = true;
}

ir::Number Tracer::fetch(const ir::Variable& resident, compiler::Location at) {
  flush("decides here by a value from the device", at);
  const auto word = static_cast<std::size_t>(program_.resident_words.at(&resident));
  return ir::from_bits(segment_.frame[word] | (std::uint64_t{segment_.frame[word + 1]} << 32),
                       resident.type);
}

void Tracer::reserve(const ir::Array& scratch, std::int64_t elements) {
  if (elements <= elements_of(scratch)) return;
  if (has_flushed_) flush("needs a larger array", program_.at);  // The smaller may still be in use.
  scratch_[&scratch] = elements;
}

}  // namespace sporkle::kernel
