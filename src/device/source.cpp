#include "device/source.hpp"

#include <iterator>
#include <utility>

#include "core/error.hpp"
#include "device/disk_cache.hpp"
#include "shaders/prelude.hpp"

namespace sporkle::hal {
namespace {

// What GlslSource::owner points to.
struct OwnedShader {
  std::string name;
  std::string text;
  std::string text_digest = digest(text);
  Shader shader{name, text};
};

// Generated shaders are long and begin alike, and every step of a new plan is compared.
bool have_one_text(const GlslSource& a, const GlslSource& b) {
  if (a.shader == b.shader) return true;
  if (!a.owner || !b.owner) return a.shader->text == b.shader->text;
  return static_cast<const OwnedShader*>(a.owner.get())->text_digest ==
         static_cast<const OwnedShader*>(b.owner.get())->text_digest;
}

}  // namespace

bool GlslSource::operator==(const GlslSource& other) const {
  return uses_matrix_units == other.uses_matrix_units && is_whole == other.is_whole &&
         constants == other.constants && have_one_text(*this, other);
}

GlslSource GlslSource::own(std::string name, std::string text) {
  const auto owner = std::make_shared<const OwnedShader>(std::move(name), std::move(text));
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
