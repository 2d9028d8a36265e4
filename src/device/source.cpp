#include "device/source.hpp"

#include <iterator>
#include <utility>

#include "core/error.hpp"
#include "shaders/prelude.hpp"

namespace sporkle::hal {

std::string GlslSource::text(std::string_view preamble) const {
  std::string text(preamble);
  for (const Constant& constant : constants) {
    ensure(std::in_range<std::int32_t>(constant.value), "a shader's constants fit in 32 bits");
    fmt::format_to(std::back_inserter(text), "#define {} {}\n", constant.name, constant.value);
  }
  return text.append(shaders::prelude.text).append(shader->text);
}

}  // namespace sporkle::hal
