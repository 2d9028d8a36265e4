#include "plan/operation.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/random.hpp"

namespace sporkle::plan {

Array Operand::random_values(const Shape& own, std::uint64_t seed, ThreadPool& threads) const {
  Array values =
      random_normal(own, from_normals ? DType::float32 : dtype, seed, deviation, threads);
  return from_normals ? from_normals(values) : std::move(values);
}

std::int64_t Configuration::operator[](std::string_view name) const {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  ensure(found != parameters.end(), "a configuration has each parameter of its algorithm");
  return found->value;
}

std::int64_t Configuration::value_or(std::string_view name, std::int64_t fallback) const {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  return found == parameters.end() ? fallback : found->value;
}

bool Configuration::has_names_of(const Configuration& other) const {
  return std::ranges::equal(parameters, other.parameters, {}, &Parameter::name, &Parameter::name);
}

Choice Candidate::describe() const {
  std::vector<std::string> settings;
  settings.reserve(configuration.parameters.size());
  for (const auto& [name, value] : configuration.parameters) {
    settings.push_back(fmt::format("{}={}", name, value));
  }
  return {std::string(algorithm), fmt::to_string(fmt::join(settings, " "))};
}

}  // namespace sporkle::plan
