#include "ops/builtin/host_chain.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstdlib>
#include <utility>

#include "core/error.hpp"
#include "core/host_memory.hpp"
#include "ops/builtin/definitions.hpp"
#include "ops/builtin/host_doubles.hpp"

namespace sporkle::builtin {
namespace {

constexpr std::int64_t kUsualBlock = 1024;
constexpr std::int64_t kGroupElements = 16 * kUsualBlock;
constexpr std::int64_t kWordBytes = 4;

/// A chain with its sizes. The walk's first axis is its columns, and the rest count its rows.
class HostMap final : public hal::NativeKernel {
 public:
  HostMap(std::shared_ptr<const HostChain> chain, const Walk& walk,
          std::span<const MapInput> inputs)
      : chain_(std::move(chain)), walk_(walk) {
    fills_.reserve(chain_->fills.size());
    for (const auto& [value, target] : chain_->fills) fills_.push_back(bits_of(value, inputs));
    if (walk_.rank == 1) {
      walk_.shape[walk_.rank++] = 1;
      for (Walk::Path& path : walk_.paths()) path.strides[1] = 0;
    }
    for (std::size_t axis = 1; axis < walk_.rank; ++axis) rows_ *= walk_.shape[axis];
    choose_block();
    for (std::size_t index = 0; const Walk::Path& path : walk_.paths()) {
      is_contiguous_[index] = is_contiguous(path);
      repeats_[index++] = blocks_across_ == 1 && has_equal_rows(path);
    }
  }

  [[nodiscard]] std::int64_t elements() const { return rows_ * walk_.shape[0]; }
  [[nodiscard]] std::int64_t groups() const { return ceil_div(blocks(), blocks_per_group_); }

  // The registers' memory, and then where each register is.
  [[nodiscard]] std::size_t scratch_bytes() const override {
    return chain_->registers * (register_bytes() + sizeof(void*));
  }

  void run(const Buffers& buffers, std::int64_t group, std::byte* scratch) const override {
    const std::span registers(
        reinterpret_cast<void**>(scratch + (chain_->registers * register_bytes())),
        chain_->registers);
    for (std::size_t index = 0; index < registers.size(); ++index)
      registers[index] = scratch + (index * register_bytes());
    for (std::size_t index = 0; index < fills_.size(); ++index)
      std::fill_n(static_cast<std::uint32_t*>(registers[chain_->fills[index].target]),
                  block_[0] * block_[1], fills_[index]);
    const std::int64_t first = group * blocks_per_group_;
    for (std::int64_t number = first; number < std::min(first + blocks_per_group_, blocks());
         ++number)
      run_block(buffers, block_at(number), registers, number == first);
  }

 private:
  using Transfer = HostChain::Transfer;

  struct Block {
    Walk::Axes first;  ///< The indices of its first element.
    std::int64_t columns;
    std::int64_t rows;
  };

  static std::uint32_t bits_of(const WordChain::Value& value, std::span<const MapInput> inputs) {
    if (value.kind == WordChain::Value::Kind::constant)
      return static_cast<std::uint32_t>(value.word);
    const MapInput& scalar = inputs[value.input];
    return value.is_real ? std::bit_cast<std::uint32_t>(std::get<float>(scalar))
                         : static_cast<std::uint32_t>(word_of(scalar, value.word));
  }

  // If an input lies along another axis than the first, that axis becomes the second.
  bool bring_transposed_inwards() {
    for (const Walk::Path& path : walk_.paths()) {
      if (std::abs(path.strides[0]) <= 1) continue;
      for (std::size_t axis = 1; axis < walk_.rank; ++axis) {
        if (path.strides[axis] != 1 || walk_.shape[axis] == 1) continue;
        std::swap(walk_.shape[1], walk_.shape[axis]);
        for (Walk::Path& each : walk_.paths()) std::swap(each.strides[1], each.strides[axis]);
        return true;
      }
    }
    return false;
  }

  // Whole rows if they are short, or else part of one. A transposition takes whole cache lines both
  // ways.
  void choose_block() {
    constexpr std::int64_t kLineWords = 16;
    constexpr std::int64_t kTransposedColumns = 128;
    const std::int64_t columns = walk_.shape[0];
    if (bring_transposed_inwards()) {
      block_[0] = std::min(columns, kTransposedColumns);
      block_[1] = round_up(ceil_div(kUsualBlock, block_[0]), kLineWords);
    } else {
      block_[0] = columns <= 2 * kUsualBlock ? columns : kUsualBlock;
      block_[1] = ceil_div(kUsualBlock, block_[0]);
    }
    block_[1] = std::min(block_[1], rows_);
    blocks_across_ = ceil_div(columns, block_[0]);
    blocks_per_group_ = ceil_div(kGroupElements, block_[0] * block_[1]);
  }

  // Within each block.
  [[nodiscard]] bool is_contiguous(const Walk::Path& path) const {
    if (block_[1] > 1 && blocks_across_ > 1) return false;
    std::int64_t dense = 1;
    for (std::size_t axis = 0; axis < (block_[1] > 1 ? walk_.rank : 1); ++axis) {
      if (walk_.shape[axis] > 1 && path.strides[axis] != dense) return false;
      dense *= walk_.shape[axis];
    }
    return true;
  }

  [[nodiscard]] bool has_equal_rows(const Walk::Path& path) const {
    return std::ranges::all_of(std::span(path.strides).first(walk_.rank).subspan(1),
                               [](std::int64_t stride) { return stride == 0; });
  }

  [[nodiscard]] std::int64_t blocks() const { return blocks_across_ * ceil_div(rows_, block_[1]); }
  [[nodiscard]] std::size_t register_bytes() const {
    return round_up(static_cast<std::size_t>(block_[0] * block_[1] * kWordBytes), kHostAlignment);
  }

  [[nodiscard]] Block block_at(std::int64_t number) const {
    const std::int64_t column = number % blocks_across_ * block_[0];
    std::int64_t row = number / blocks_across_ * block_[1];
    Block block{.first = {column},
                .columns = std::min(block_[0], walk_.shape[0] - column),
                .rows = std::min(block_[1], rows_ - row)};
    for (std::size_t axis = 1; axis < walk_.rank; row /= walk_.shape[axis++])
      block.first[axis] = row % walk_.shape[axis];
    return block;
  }

  [[nodiscard]] std::int64_t place_of(const Walk::Path& path, const Walk::Axes& indices) const {
    std::int64_t place = path.first;
    for (std::size_t axis = 0; axis < walk_.rank; ++axis)
      place += indices[axis] * path.strides[axis];
    return place;
  }

  // Calls `visit(indices, rows before, rows)` for each run of a block's rows along the second axis.
  template <class Visit>
  void for_each_run(const Block& block, const Visit& visit) const {
    Walk::Axes indices = block.first;
    for (std::int64_t done = 0; done < block.rows;) {
      const std::int64_t rows = std::min(block.rows - done, walk_.shape[1] - indices[1]);
      visit(indices, done, rows);
      done += rows;
      indices[1] = 0;
      for (std::size_t axis = 2; axis < walk_.rank && ++indices[axis] == walk_.shape[axis]; ++axis)
        indices[axis] = 0;
    }
  }

  [[nodiscard]] void* address_of(const Buffers& buffers, const Transfer& array,
                                 const Walk::Axes& indices) const {
    const std::int64_t place = place_of(walk_.all_paths[array.path], indices);
    return static_cast<std::byte*>(buffers[array.path]) +
           (((place * array.storage.units) + array.unit) * array.unit_bytes);
  }

  [[nodiscard]] Tile::Pair strides_of(const Transfer& array) const {
    const Walk::Axes& strides = walk_.all_paths[array.path].strides;
    return {strides[0] * array.storage.units, strides[1] * array.storage.units};
  }

  [[nodiscard]] bool is_used_in_place(const Transfer& array) const {
    return is_contiguous_[array.path] && array.unit_bytes == kWordBytes && array.storage.units == 1;
  }

  void transfer(const Buffers& buffers, const Block& block, const Transfer& array, void* words,
                bool stores) const {
    for_each_run(block, [&](const Walk::Axes& indices, std::int64_t before, std::int64_t rows) {
      void* const own = static_cast<std::uint32_t*>(words) + (before * block.columns);
      void* const far = address_of(buffers, array, indices);
      if (stores) {
        array.moves.store({{block.columns, rows}, own, {1, block.columns}, far, strides_of(array)});
      } else {
        array.moves.load({{block.columns, rows}, far, strides_of(array), own, {1, block.columns}});
      }
    });
  }

  void copy(const Buffers& buffers, const Block& block, const Transfer& from,
            const Transfer& to) const {
    for_each_run(block, [&](const Walk::Axes& indices, std::int64_t /*before*/, std::int64_t rows) {
      from.moves.copy({.extents = {block.columns, rows},
                       .from = address_of(buffers, from, indices),
                       .from_strides = strides_of(from),
                       .to = address_of(buffers, to, indices),
                       .to_strides = strides_of(to)});
    });
  }

  void run_block(const Buffers& buffers, const Block& block, std::span<void*> registers,
                 bool is_first) const {
    const HostChain& chain = *chain_;
    if (chain.is_copy()) {
      for (std::size_t unit = 0; unit < chain.stores.size(); ++unit)
        copy(buffers, block, chain.loads[unit], chain.stores[unit]);
      return;
    }
    for (const Transfer& load : chain.loads) {
      if (is_used_in_place(load)) {
        registers[load.target] = address_of(buffers, load, block.first);
      } else if (is_first || !repeats_[load.path]) {
        transfer(buffers, block, load, registers[load.target], false);
      }
    }
    // The last call gives the result, and nothing else shares its register.
    const Transfer& output = chain.stores.front();
    const bool is_direct = !chain.calls.empty() && is_used_in_place(output);
    if (is_direct) registers[output.target] = address_of(buffers, output, block.first);
    for (const auto& [link, used] : chain.calls) {
      Buffers arrays{};
      std::ranges::transform(used, arrays.begin() + 1,
                             [&](std::size_t index) { return registers[index]; });
      run_link(link, arrays, block.columns * block.rows);
    }
    if (is_direct) return;
    for (const Transfer& store : chain.stores)
      transfer(buffers, block, store, registers[store.target], true);
  }

  std::shared_ptr<const HostChain> chain_;
  Walk walk_;
  std::vector<std::uint32_t> fills_;
  std::int64_t rows_ = 1;
  Tile::Pair block_{};  // Its columns and rows.
  std::int64_t blocks_across_ = 1;
  std::int64_t blocks_per_group_ = 1;
  // By path. One that repeats gives every block the same.
  std::bitset<Walk::kMostPaths> is_contiguous_;
  std::bitset<Walk::kMostPaths> repeats_;
};

// A call's register is taken again after its last reader, so that a long chain stays in the cache.
// Returns the register of each value.
std::vector<std::size_t> assign_registers(const WordChain& chain) {
  const std::vector<WordChain::Value>& values = chain.values;
  const auto is_temporary = [&](std::size_t index) {
    return values[index].kind == WordChain::Value::Kind::call &&
           std::ranges::count(chain.results, index) == 0;
  };
  std::vector<std::size_t> last_readers(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    for (const std::size_t argument : values[index].arguments) last_readers[argument] = index;
  }
  std::vector<std::size_t> registers;
  std::vector<std::size_t> idle;
  for (std::size_t index = 0, count = 0; index < values.size(); ++index) {
    if (idle.empty() || !is_temporary(index)) idle.push_back(count++);
    registers.push_back(idle.back());
    idle.pop_back();
    for (const std::size_t argument : values[index].arguments) {
      if (is_temporary(argument) && last_readers[argument] == index) {
        idle.push_back(registers[argument]);
        last_readers[argument] = 0;
      }
    }
  }
  return registers;
}

}  // namespace

Precompiled host_link(std::string_view function, std::size_t arity, hal::Simd simd) {
  if (const Precompiled native = native_double_link(function)) return native;
  const std::vector<HostLink>& links = host_links();
  const auto found = std::ranges::find(links, function, &HostLink::function);
  ensure(found != links.end() && found->arguments.size() == arity,
         "the build has compiled each function of a chain");
  return precompiled(static_cast<std::size_t>(found - links.begin()), simd);
}

void run_link(Precompiled link, hal::NativeKernel::Buffers& buffers, std::int64_t elements) {
  std::array<std::uint32_t, compiler::ir::frame::kInputs> block{};
  block[compiler::ir::frame::kIterations] = static_cast<std::uint32_t>(elements);
  block[compiler::ir::frame::kSpan] = static_cast<std::uint32_t>(elements);
  buffers[0] = block.data();
  link(buffers.data(), 0, 0, nullptr);
}

HostChain::HostChain(const WordChain& chain, hal::Simd simd) {
  using enum MapForm::Input::Kind;
  const std::vector<std::size_t> assigned = assign_registers(chain);
  registers = std::ranges::max(assigned) + 1;
  // The output is as an input after the last.
  const auto transfer = [&](std::size_t input, Storage storage, std::int64_t unit,
                            std::size_t target) {
    const auto path =
        std::ranges::count(std::span(chain.inputs).first(input), array, &WordChain::Input::kind);
    return Transfer{.path = static_cast<std::size_t>(path),
                    .storage = storage,
                    .unit_bytes = static_cast<std::int64_t>(size_of(storage.unit)),
                    .unit = unit,
                    .moves = host_moves(storage.unit, simd),
                    .target = target};
  };
  for (std::size_t index = 0; const WordChain::Value& value : chain.values) {
    const std::size_t target = assigned[index++];
    if (value.kind == WordChain::Value::Kind::call) {
      Call& call = calls.emplace_back(host_link(value.function, value.arguments.size(), simd));
      for (const std::size_t argument : value.arguments)
        call.registers.push_back(assigned[argument]);
      call.registers.push_back(target);
    } else if (value.kind == WordChain::Value::Kind::constant ||
               chain.inputs[value.input].kind == scalar) {
      fills.push_back({value, target});
    } else {
      loads.push_back(transfer(value.input, chain.inputs[value.input].storage, value.word, target));
    }
  }
  for (const std::size_t result : chain.results)
    stores.push_back(
        transfer(chain.inputs.size(), chain.output, std::ssize(stores), assigned[result]));
}

bool HostChain::is_copy() const {
  return calls.empty() && std::ranges::equal(loads, stores, [](const auto& from, const auto& to) {
           return from.target == to.target && from.storage.unit == to.storage.unit;
         });
}

plan::Step host_step(std::shared_ptr<const HostChain> chain, const Walk& walk,
                     std::span<const MapInput> inputs, const hal::Machine& machine) {
  constexpr double kCyclesPerVector = 8;  // Of a pass over a block.
  const auto passes = static_cast<double>(chain->calls.size() + 1);
  const auto bytes = static_cast<double>(walk.path_count * kWordBytes);
  auto kernel = std::make_shared<HostMap>(std::move(chain), walk, inputs);
  const std::int64_t groups = kernel->groups();
  const auto lanes =
      static_cast<double>(machine.lanes * std::min<std::int64_t>(groups, machine.cores));
  const double seconds = static_cast<double>(kernel->elements()) *
                         std::max(passes * kCyclesPerVector / lanes / machine.cycles_per_second,
                                  bytes / machine.memory_bytes_per_second);
  plan::Step step{.source = std::move(kernel),
                  .bindings = {},
                  .groups = groups,
                  .predicted_seconds = machine.launch_seconds + seconds};
  step.bindings.reserve(walk.path_count);
  for (const Walk::Path& path : walk.paths()) add_binding(step, path.buffer);
  return step;
}

Array apply_on_host(std::string_view function, const std::vector<Array>& arguments) {
  Array result(arguments.front().shape());
  const Precompiled link = host_link(function, arguments.size(), hal::Simd::baseline);
  hal::NativeKernel::Buffers buffers{};
  std::ranges::transform(arguments, buffers.begin() + 1,
                         [](const Array& array) { return const_cast<void*>(array.data()); });
  buffers.at(arguments.size() + 1) = result.data();
  run_link(link, buffers, result.size());
  return result;
}

}  // namespace sporkle::builtin
