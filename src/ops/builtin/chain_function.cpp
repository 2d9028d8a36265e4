#include "ops/builtin/chain_function.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/error.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "ops/builtin/definitions.hpp"
#include "ops/builtin/host_chain.hpp"
#include "shaders/functions.hpp"

namespace sporkle::builtin {
namespace {

WordChain words_of_reals(const Chain& chain, std::size_t inputs, DType output = DType::float32) {
  return WordChain({chain, {inputs, {MapForm::Input::Kind::array, DType::float32}}, output});
}

std::vector<std::string> argument_names(std::size_t arity) {
  std::vector<std::string> names;
  while (names.size() < arity) names.push_back(fmt::format("x{}", names.size()));
  return names;
}

std::string spelled(const ChainFunction::Input& input) {
  const float* const number = std::get_if<float>(&input);
  return number != nullptr ? fmt::format("{:.8e}", *number)
                           : fmt::format("x{}", std::get<std::size_t>(input));
}

// A copy has no links, and its one value is a word.
std::string module_of(const WordChain& words, std::span<const ChainFunction::Input> inputs,
                      std::size_t arity) {
  std::string specification;
  std::string body;
  for (std::size_t index = 0; const WordChain::Value& value : words.values) {
    using enum WordChain::Value::Kind;
    std::string text = value.kind == input ? spelled(inputs[value.input]) : "0";
    if (value.kind == call)
      text = fmt::format("{}(v{})", value.function, fmt::join(value.arguments, ", v"));
    specification += fmt::format("real :: v{}\n", index);
    body += fmt::format("v{} = {}\n", index++, text);
  }
  return fmt::format(
      "module chain_function\nuse functions\ncontains\npure real function chained({0})\n"
      "real, intent(in) :: {0}\n{1}{2}chained = v{3}\nend function\nend module\n",
      fmt::join(argument_names(arity), ", "), specification, body, words.results.front());
}

}  // namespace

ChainFunction::ChainFunction(const Chain& chain, std::vector<Input> inputs, std::size_t arity,
                             DType stored)
    : chain_(chain),
      inputs_(std::move(inputs)),
      arity_(arity),
      is_rough_(words_of_reals(chain, inputs_.size(), stored).may_be_rough()),
      fortran_(module_of(words_of_reals(chain, inputs_.size()), inputs_, arity)) {
  ensure(is_real(chain), "a chain's function computes with reals");
}

ChainFunction::~ChainFunction() = default;

bool ChainFunction::is_real(const Chain& chain) {
  return std::ranges::all_of(chain.links, [](const Chain::Link& link) {
    if (link.function == "cast")
      return link.dtype == DType::float32 || link.dtype == DType::float16;
    const auto found = std::ranges::find(host_links(), link.function, &HostLink::function);
    return found != host_links().end() && found->result == 'r' &&
           found->arguments.find('i') == std::string_view::npos;
  });
}

std::int64_t ChainFunction::count_costly(const Chain& chain) {
  static const std::vector<std::string> kCheap = split(
      "cast add subtract multiply negate abs maximum minimum relu clip leaky hard_sigmoid "
      "hardswish divide power from_code to_code",
      ' ');
  return std::ranges::count_if(chain.links, [](const Chain::Link& link) {
    return std::ranges::count(kCheap, link.function) == 0;
  });
}

bool ChainFunction::can_spell(float number) {
  return std::isnormal(number) || (number == 0 && !std::signbit(number));
}

std::string ChainFunction::glsl(bool is_software) const {
  std::vector<std::string> elements;
  while (elements.size() < arity_) elements.push_back(fmt::format("x({})", elements.size() + 1));
  Checked caller({fmt::format(
      "{}{}module m\nuse chain_function\ncontains\nsubroutine caller(x, y)\n"
      "real :: x({}), y(1)\ninteger :: i\ndo concurrent (i = 1:1)\ny(i) = chained({})\n"
      "end do\nend subroutine\nend module\n",
      shaders::functions.text, fortran_, arity_, fmt::join(elements, ", "))});
  caller.variant.is_software = is_software;
  caller.variant.is_rough = is_rough_;
  return compiler::emit_glsl_function(*caller.program, "chained", caller.variant);
}

hal::GlslSource ChainFunction::linked_to(const hal::GlslSource& source, bool is_software) const {
  ensure(!source.owner, "a chain's function is linked to an embedded shader");
  const std::scoped_lock lock(mutex_);
  hal::GlslSource& known = linked_[{source.shader, is_software}];
  if (known.shader == nullptr) {
    known = hal::GlslSource::own(std::string(source.shader->name),
                                 std::string(source.shader->text) + glsl(is_software));
  }
  hal::GlslSource linked = source;
  linked.shader = known.shader;
  linked.owner = known.owner;
  return linked;
}

void ChainFunction::prepare(hal::Simd simd) const {
  OnHost& own = hosts_.at(static_cast<std::size_t>(simd));
  std::call_once(own.is_made, [&] {
    own.chain = std::make_unique<HostChain>(words_of_reals(chain_, inputs_.size()), simd);
  });
}

void ChainFunction::apply(hal::Simd simd, std::span<const float* const> arguments, float* result,
                          std::int64_t count) const {
  constexpr std::int64_t kRoom = 8192;
  constexpr std::int64_t kLine = kHostAlignment / sizeof(float);
  constexpr std::size_t kMostRegisters = 4 * Chain::kMostLinks;
  const HostChain& host = *hosts_.at(static_cast<std::size_t>(simd)).chain;

  alignas(kHostAlignment) std::array<float, kRoom> room;
  const std::int64_t block = kRoom / static_cast<std::int64_t>(host.registers) / kLine * kLine;
  std::array<float*, kMostRegisters> registers{};
  for (std::size_t index = 0; index < host.registers; ++index)
    registers.at(index) = room.data() + (static_cast<std::int64_t>(index) * block);
  for (const HostChain::Fill& zero : host.fills) std::fill_n(registers[zero.target], block, 0.0F);

  for (std::int64_t done = 0; done < count; done += block) {
    const std::int64_t length = std::min(block, count - done);
    for (const HostChain::Transfer& load : host.loads) {
      if (const auto* const argument = std::get_if<std::size_t>(&inputs_[load.path])) {
        registers[load.target] = const_cast<float*>(arguments[*argument]) + done;
      } else if (done == 0) {
        std::fill_n(registers[load.target], length, std::get<float>(inputs_[load.path]));
      }
    }
    for (const auto& [link, used] : host.calls) {
      hal::NativeKernel::Buffers arrays{};
      std::ranges::transform(used, arrays.begin() + 1,
                             [&](std::size_t index) { return registers[index]; });
      run_link(link, arrays, length);
    }
    std::memmove(result + done, registers[host.stores.front().target],
                 static_cast<std::size_t>(length) * sizeof(float));
  }
}

}  // namespace sporkle::builtin
