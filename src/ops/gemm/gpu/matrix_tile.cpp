#include "ops/gemm/gpu/matrix_tile.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/math.hpp"
#include "ops/gemm/summation.hpp"

namespace sporkle::linalg {
namespace {

constexpr std::int64_t kPartBytes = 2;
constexpr std::int64_t kOctetBytes = 16;

std::int64_t parts_for(DType dtype, DType right_dtype) {
  return dtype == DType::float16 && right_dtype == DType::float16 ? 1 : 2;
}

std::int64_t core_registers(const hal::Machine& machine) {
  return static_cast<std::int64_t>(machine.register_bytes / sizeof(float));
}

bool takes_exponentials(const Activation& activation) {
  using Kind = Activation::Kind;
  return activation.kind == Kind::sigmoid || activation.kind == Kind::silu ||
         activation.kind == Kind::tanh || activation.kind == Kind::gelu;
}

}  // namespace

std::string MatrixOperands::refusal(DType dtype, DType right_dtype, Precision precision,
                                    const hal::Capabilities& device) {
  if (!device.matrix_units) return "the device has no matrix units";
  const hal::MatrixShape& shape = device.matrix_units->shape;
  if (shape.rows % 4 != 0 || shape.columns % 4 != 0 || shape.depth % 8 != 0)
    return "the device's matrices are too small";
  if (parts_for(dtype, right_dtype) == 1) return {};
  if (precision == Precision::strict) return "float32 on matrix units needs the precision fast";
  return device.matrix_units->bfloat16 ? "" : "float32 needs matrix units that take bfloat16";
}

MatrixOperands MatrixOperands::of(DType dtype, DType right_dtype, const hal::Capabilities& device) {
  if (!device.matrix_units) fail<InternalError>("a kernel needs matrix units that are not there");
  return {.units = *device.matrix_units,
          .shared_memory_bytes = device.shared_memory_bytes,
          .parts = parts_for(dtype, right_dtype),
          .dtype = dtype};
}

// Matrix units truncate their sums. On NVIDIA's, that loses up to 1e-8 of a sum for each product,
// and the rest of the contract goes to rounding the operands or the output.
std::int64_t MatrixOperands::block_terms() const {
  if (are_codes) return kExactTerms;
  return (dtype == DType::float16 ? 24576 : 2304) / ((2 * parts) - 1);
}

std::int64_t MatrixOperands::line_bytes(std::int64_t elements) const {
  return (elements * parts * kPartBytes) + kOctetBytes;
}

void MatrixOperands::declare(Arguments& arguments) const {
  arguments.use_matrix_units().constants({{"PARTS", parts}});
  if (parts == 2) arguments.constants({{"USES_BFLOAT16", 1}});
}

MatrixTile MatrixTile::of(const MatrixGrid& grid, const MatrixOperands& operands,
                          bool output_is_along_n) {
  const hal::MatrixShape& shape = operands.units.shape;
  return {.operands = operands,
          .m = grid.tile.m * shape.rows,
          .n = grid.tile.n * shape.columns,
          .subgroup_m = grid.subgroup.m * shape.rows,
          .subgroup_n = grid.subgroup.n * shape.columns,
          .slices = grid.slices,
          .output_is_along_n = output_is_along_n};
}

std::int64_t MatrixTile::strips() const {
  const hal::MatrixShape& shape = operands.units.shape;
  return output_is_along_n ? subgroup_m / shape.rows : subgroup_n / shape.columns;
}

// One for each subgroup.
std::int64_t MatrixTile::strip_bytes() const {
  const hal::MatrixShape& shape = operands.units.shape;
  return subgroups() * (output_is_along_n ? shape.rows * ((subgroup_n * 4) + (2 * kOctetBytes))
                                          : shape.columns * ((subgroup_m * 4) + kOctetBytes));
}

// Each round waits for the loads of its epilogue. More memory for fewer rounds would keep other
// workgroups off the core, but a sliced tile is for a launch that has none to spare.
std::int64_t MatrixTile::round_strips(const Step& step) const {
  constexpr std::int64_t kMostSumsPerThread = 32;
  const auto limit = static_cast<std::int64_t>(slices > 1 ? operands.shared_memory_bytes
                                                          : hal::baseline::kSharedMemoryBytes);
  const std::int64_t most = std::min(std::max(limit, step.shared_bytes) / strip_bytes(),
                                     kMostSumsPerThread * threads() * strips() / (m * n));
  std::int64_t count = std::clamp<std::int64_t>(most, 1, strips());
  while (strips() % count != 0) --count;
  return count;
}

bool MatrixTile::fits(const Step& step, const hal::Capabilities& device) const {
  return threads() <= device.max_threads &&
         std::cmp_less_equal(std::max(step.shared_bytes, strip_bytes()),
                             device.shared_memory_bytes);
}

// Should the driver unroll no loop.
std::int64_t MatrixTile::most_steps(const Step& step, const hal::Capabilities& device) const {
  const hal::MatrixShape& shape = operands.units.shape;
  const std::int64_t right_matrices =
      subgroup_n * step.terms * operands.parts / (shape.columns * shape.depth * slices);
  const std::int64_t iterations =
      (right_matrices * ((subgroup_m / shape.rows) + 2) * 8) + (step.staged * 2 / threads());
  return device.max_loop_iterations / 2 / iterations;
}

std::int64_t MatrixTile::register_budget(const hal::Machine& machine) const {
  return std::min(machine.thread_registers, core_registers(machine) / threads());
}

std::int64_t MatrixTile::registers(const Loop& loop, const hal::Machine& machine) const {
  constexpr std::int64_t kFewestOthers = 12;
  constexpr std::int64_t kUsualOthers = 48;
  const auto words = [&](std::int64_t elements) {
    return elements * operands.parts / (2 * operands.units.subgroup_threads);
  };
  const Step& step = loop.step;
  const std::int64_t sums = m * n * slices / threads();
  const std::int64_t fetches = ceil_div(step.staged, 8 * threads());
  const std::int64_t held = (sums * (loop.has_totals ? 2 : 1)) + words(step.right_held);
  // Intel's compiler gives each product's result registers of its own, loads as early as it can,
  // and keeps an address for each load.
  if (plan::has_few_registers(machine)) {
    const std::int64_t fetch = (operands.parts == 1 ? 8 : 21) + (step.gather_cost > 0 ? 24 : 0);
    return held + sums + words(step.right_held + step.left_held) + (fetches * fetch) +
           kFewestOthers;
  }
  // Others need two left matrices at a time, and load further ahead if they have registers to
  // spare.
  const hal::MatrixShape& shape = operands.units.shape;
  const std::int64_t needed =
      held + words(2 * shape.rows * shape.depth) + (fetches * ((4 * operands.parts) + 1));
  return std::clamp(register_budget(machine), needed + kFewestOthers, needed + kUsualOthers);
}

// Here and below, costs are in float32 multiply-adds, and are fitted to times on an H100 and an
// H200.
double MatrixTile::step_operations(const Step& step, const hal::Machine& machine) const {
  constexpr double kProduct = 0.62;  // The model charges a workgroup's work again as waiting.
  constexpr double kIdleQuarter = 0.05;
  constexpr double kStage = 4.9;
  constexpr double kCutInParts = 1.6;
  constexpr double kDirect = 0.4;
  constexpr double kDirectCodes = 2.5;  // A matrix of bytes is filled one byte at a time.
  constexpr double kUnstage = 0.07;
  constexpr double kBarrier = 37;
  const double parts = as_double(operands.parts);
  // A core has four quarters, each with matrix units of its own.
  const double idle =
      as_double(round_up<std::int64_t>(subgroups(), 4) - subgroups()) / as_double(subgroups());
  const double product = kProduct * ((2 * parts) - 1) * (1 + (kIdleQuarter * idle)) /
                         (machine.matrix_speedup * step.efficiency);
  const double direct = operands.are_codes ? kDirectCodes : kDirect;
  const double stage = (parts * kStage) + ((parts - 1) * kCutInParts) + step.gather_cost;
  return (as_double(m * n * step.terms) * product) + (as_double(step.staged) * stage) +
         (parts * ((as_double(step.direct) * direct) + (as_double(step.unstaged) * kUnstage))) +
         (as_double(threads() * step.barriers) * kBarrier);
}

// Its operations, bytes and round trips. A thread finishes its outputs nearly one after another.
plan::Workload MatrixTile::finishing(const Loop& loop) const {
  constexpr double kStore = 8.9;
  constexpr double kAddSlice = 5.3;
  constexpr double kAddend = 2.8;
  constexpr double kExponential = 6.2;
  constexpr double kRoundTrips = 0.27;
  constexpr double kAddendTrips = 0.55;
  constexpr double kOutputTrips = 0.03;
  constexpr double kExponentialTrips = 0.1;
  const double outputs = as_double(m * n);
  const double addends = loop.is_split ? 0 : as_double(loop.addends);
  const double exponentials = !loop.is_split && takes_exponentials(loop.activation) ? 1 : 0;
  const std::int64_t rounds = strips() / round_strips(loop.step);
  return {
      .operations = outputs * (kStore + (as_double(slices) * kAddSlice) + (addends * kAddend) +
                               (exponentials * kExponential)),
      .bytes = outputs *
               (loop.is_split ? 4 : static_cast<double>(size_of(operands.dtype)) * (1 + addends)),
      .round_trips =
          (as_double(rounds) * (kRoundTrips + (addends * kAddendTrips))) +
          (outputs / as_double(threads()) * (kOutputTrips + (exponentials * kExponentialTrips)))};
}

plan::Workload MatrixTile::workload(const Loop& loop, const hal::Machine& machine) const {
  constexpr double kStart = 28;
  constexpr double kFinishingAlone = 1.65;  // No other workgroup multiplies meanwhile.
  constexpr double kSpilling = 2;
  constexpr double kBytesWaitedFor = 0.4;
  const Step& step = loop.step;
  const double steps = as_double(loop.steps);
  const plan::Workload finish = finishing(loop);
  const std::int64_t used = registers(loop, machine);
  const bool is_alone = 2 * used > core_registers(machine) / threads();
  // The cost model itself charges for spills only where registers are few.
  const bool spills = !plan::has_few_registers(machine) && used > register_budget(machine);
  const double operations = (as_double(threads()) * kStart) +
                            (steps * step_operations(step, machine)) +
                            (finish.operations * (is_alone ? kFinishingAlone : 1));
  const double operand_bytes = steps * as_double(step.distinct * operands.parts * kPartBytes);
  return {.operations = operations * (spills ? kSpilling : 1),
          .bytes = kBytesWaitedFor * (operand_bytes + finish.bytes),
          .round_trips = 1 + (steps * step.round_trips) + finish.round_trips,
          .threads = threads(),
          .registers_per_thread = used,
          .shared_bytes = static_cast<std::size_t>(
              std::max(step.shared_bytes, round_strips(step) * strip_bytes()))};
}

void MatrixTile::declare(Arguments& arguments, const Step& step) const {
  operands.declare(arguments);
  arguments.constants({{"THREADS", threads()},
                       {"SUBGROUP_M", subgroup_m},
                       {"SUBGROUP_N", subgroup_n},
                       {"ROUND_STRIPS", round_strips(step)}});
}

}  // namespace sporkle::linalg
