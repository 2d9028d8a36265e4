#include "ops/builtin/definitions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "compiler/check/check.hpp"
#include "compiler/parse/parser.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "shaders/doubles.hpp"
#include "shaders/functions.hpp"
#include "shaders/gather.hpp"
#include "shaders/integers.hpp"
#include "shaders/listed_kernels.hpp"
#include "shaders/moments.hpp"
#include "shaders/pool.hpp"
#include "shaders/reduce.hpp"
#include "shaders/resample.hpp"
#include "shaders/rows.hpp"
#include "shaders/tree.hpp"

namespace sporkle::builtin {
namespace {

constexpr int kHostLanes = 64;

struct Signature {
  std::string_view arguments;
  char result;
  std::string_view functions;
};

constexpr Signature kLinks[] = {
    {"r", 'r',
     "abs sqrt exp log sin cos tanh erf expm1 log1p negate round_down round_up round_to_even "
     "signum relu sigmoid silu hardswish softplus gelu gelu_by_tanh tan asin acos atan sinh cosh "
     "asinh acosh atanh"},
    {"rr", 'r',
     "add subtract multiply divide remainder modulo power maximum minimum leaky threshold elu "
     "equal differs less at_most"},
    {"rrr", 'r', "clip hard_sigmoid choose from_code"},
    {"rrrr", 'r', "to_code"},
    {"i", 'i', "sign_word"},
    {"ii", 'i', "iand ior ieor sign_extended low_sum low_difference low_product places_of"},
    {"iiii", 'i', "high_sum high_difference high_product left_shifted_word double_of_words"},
    {"iiiii", 'i', "right_shifted_word power_word double_sum double_product double_quotient"},
    {"iiiiii", 'i', "quotient_word"},
    {"iiii", 'r', "words_equal signed_less unsigned_less doubles_equal double_less"},
    {"rii", 'i', "choose_word"},
    {"i", 'r', "real"},
    {"iii", 'r', "real_of_words"},
    {"ii", 'r', "real_of_double"},
    {"iii", 'i', "word_of_double"},
    {"ri", 'i', "word_of_real double_of_real"}};

std::string device_module(bool is_for_host) {
  return fmt::format("module device\ninteger, parameter :: lanes = {}\nend module\n",
                     is_for_host ? kHostLanes : 1);
}

// Few kernels have float64, and the others need not parse its module.
std::string_view doubles_for(std::string_view source) {
  return source.find("double") != std::string_view::npos ? shaders::doubles.text : "";
}

}  // namespace

void Definition::store_as(const std::string& array, DType dtype) {
  if (size_of(dtype) < sizeof(float) && dtype != DType::boolean) packed[array] = dtype;
}

Checked::Checked(const Definition& definition) {
  const compiler::Source source("built-in", definition.source);
  program = source.explaining([&] {
    const compiler::syntax::File file = compiler::parse(source);
    return compiler::check(file, *compiler::kernels_of(file).back());
  });
  variant.is_rough = definition.is_rough;
  for (const compiler::ir::Argument& argument : program->arguments) {
    if (definition.packed.contains(argument.name))
      variant.packed.emplace(argument.array, definition.packed.at(argument.name));
    if (definition.fixed.contains(argument.name))
      variant.fixed.emplace(argument.scalar, definition.fixed.at(argument.name));
  }
}

Definition named_kernel(Named kernel, bool is_for_host, DType input, DType output) {
  constexpr std::array kFiles{&shaders::pool,   &shaders::reduce, &shaders::resample,
                              &shaders::gather, &shaders::rows,   &shaders::moments};
  Definition definition{fmt::format("{}{}{}", device_module(is_for_host), shaders::functions.text,
                                    kFiles.at(static_cast<std::size_t>(kernel))->text)};
  definition.store_as("x", input);
  definition.store_as("y", output);
  return definition;
}

Definition listed_kernel(std::string_view name, bool is_for_host) {
  const auto* const found =
      std::ranges::find(shaders::kListedKernels, name, &shaders::Listed::name);
  ensure(found != std::end(shaders::kListedKernels), "a launch names a file of kernels/");
  return {fmt::format("{}{}{}{}{}{}", device_module(is_for_host), shaders::functions.text,
                      shaders::integers.text, doubles_for(found->text), shaders::tree.text,
                      found->text)};
}

std::vector<Definition> host_definitions() {
  std::vector<Definition> list;
  for (const DType input : {DType::float32, DType::float16}) {
    for (const DType output : {DType::float32, DType::float16}) {
      for (const Named kernel : {Named::pool, Named::reduce, Named::resample})
        list.push_back(named_kernel(kernel, true, input, output));
    }
    list.push_back(named_kernel(Named::moments, true, input, DType::float32));
  }
  for (const DType unit : {DType::uint8, DType::uint16, DType::int32})
    list.push_back(named_kernel(Named::gather, true, unit, unit));
  for (const shaders::Listed& kernel : shaders::kListedKernels)
    list.push_back(listed_kernel(kernel.name, true));
  return list;
}

std::string elementwise_source(std::string_view name, const std::vector<std::string>& arguments,
                               std::string_view specification, std::string_view body) {
  const std::string_view doubles = doubles_for(body);
  return fmt::format(
      "{}{}{}module m\nuse functions\nuse integers\n{}integer, parameter :: last = huge(0) - 1\n"
      "contains\nsubroutine {}({})\n{}{}end subroutine\nend module\n",
      shaders::functions.text, shaders::integers.text, doubles,
      doubles.empty() ? "" : "use doubles\n", name, fmt::join(arguments, ", "), specification,
      body);
}

Definition HostLink::definition() const {
  std::vector<std::string> arrays;
  std::string specification = "integer :: i\n";
  const auto declare = [&](char type, const std::string& name) {
    arrays.push_back(name);
    specification += fmt::format("{} :: {}(0:last)\n", type == 'r' ? "real" : "integer", name);
  };
  for (const char type : arguments) declare(type, fmt::format("x{}", arrays.size()));
  const std::string body = fmt::format("do concurrent (i = 0:last)\ny(i) = {}({}(i))\nend do\n",
                                       function, fmt::join(arrays, "(i), "));
  declare(result, "y");
  return {elementwise_source("link", arrays, specification, body)};
}

const std::vector<HostLink>& host_links() {
  static const std::vector<HostLink> links = [] {
    std::vector<HostLink> list;
    for (const auto& [arguments, result, functions] : kLinks) {
      for (const std::string& function : split(functions, ' '))
        list.push_back({function, arguments, result});
    }
    return list;
  }();
  return links;
}

}  // namespace sporkle::builtin
