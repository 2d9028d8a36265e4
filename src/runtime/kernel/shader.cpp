#include "runtime/kernel/shader.hpp"

#include <numeric>

namespace sporkle::detail {
namespace {

struct GroupsKey final : PlanKey {
  explicit GroupsKey(const ShaderExecutable::Groups& counts) : groups(counts) {}

  [[nodiscard]] bool equals(const PlanKey& other) const override {
    return groups == static_cast<const GroupsKey&>(other).groups;
  }

  ShaderExecutable::Groups groups;
};

class PreparedShader final : public Prepared {
 public:
  PreparedShader(hal::GlslSource source, std::size_t bindings)
      : step_{.source = std::move(source), .bindings = std::vector<plan::Slot>(bindings)} {
    std::iota(step_.bindings.begin(), step_.bindings.end(), 0);
  }

  Binding bind(const PlanKey& key, plan::Sizes /*sizes*/) override {
    const auto [x, y, z] = static_cast<const GroupsKey&>(key).groups;
    plan::Step step = step_;
    step.groups = x;
    step.planes = {static_cast<std::uint32_t>(y), static_cast<std::uint32_t>(z)};
    return {.recipe = {.run = {std::move(step)}}, .has_two_kinds = false};
  }

 private:
  plan::Step step_;
};

}  // namespace

std::shared_ptr<Prepared> ShaderExecutable::prepare(const Device& /*on*/) {
  return std::make_shared<PreparedShader>(source_, bindings_);
}

void ShaderExecutable::run(const Groups& groups, std::span<const Tensor> tensors) {
  HostProgram program(device());
  for (plan::Slot slot = 0; const Tensor& tensor : tensors) program.place(slot++, tensor, true);
  Executable::run(std::make_shared<const GroupsKey>(groups), device(), program);
}

}  // namespace sporkle::detail
