#include "device/source.hpp"

#include <iterator>
#include <utility>

#include "core/error.hpp"
#include "shaders/prelude.hpp"

namespace sporkle::hal {

bool GlslSource::operator==(const GlslSource& other) const {
  return uses_matrix_units == other.uses_matrix_units && is_whole == other.is_whole &&
         constants == other.constants &&
         (shader == other.shader || shader->text == other.shader->text);
}

GlslSource GlslSource::own(std::string name, std::string text) {
  struct Owner {
    std::string name;
    std::string text;
    Shader shader{name, text};
  };
  const auto owner = std::make_shared<const Owner>(std::move(name), std::move(text));
  return {.shader = &owner->shader, .constants = {}, .owner = owner};
}

std::string GlslSource::definitions() const {
  std::string text;
  for (const Constant& constant : constants) {
    ensure(std::in_range<std::int32_t>(constant.value), "a shader's constants fit in 32 bits");
    fmt::format_to(std::back_inserter(text), "#define {} {}\n", constant.name, constant.value);
  }
  return text;
}

std::string GlslSource::text(std::string_view preamble) const {
  if (is_whole) return std::string(shader->text);
  return fmt::format("{}{}{}{}", preamble, definitions(), shaders::prelude.text, shader->text);
}

}  // namespace sporkle::hal
