#include "device/source.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <iterator>
#include <unordered_map>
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

std::string Arithmetic::definitions() const {
  return fmt::format("#define DEFAULT_SUBGROUP_THREADS {}\n{}", subgroup_threads,
                     dot_products ? "#define HAS_DOT_PRODUCTS\n" : "");
}

Constants::Constants(std::span<const Constant> list) {
  if (list.empty()) return;
  const XXH128_hash_t hash = XXH3_128bits(list.data(), list.size_bytes());
  digest_ = {hash.low64, hash.high64};

  constexpr std::size_t kMostLists = 1024;
  thread_local std::unordered_map<std::uint64_t, Constants> recent;
  if (recent.size() == kMostLists) recent.clear();
  Constants& known = recent[hash.low64];
  if (known != *this) {
    list_ = std::make_shared<const std::vector<Constant>>(list.begin(), list.end());
    known = *this;
  }
  list_ = known.list_;
}

std::span<const Constants::Constant> Constants::list() const {
  return list_ ? std::span(*list_) : std::span<const Constant>();
}

Constants Constants::with(Constant constant) const {
  std::vector<Constant> all(list().begin(), list().end());
  all.push_back(constant);
  return Constants(all);
}

bool GlslSource::operator==(const GlslSource& other) const {
  return uses_matrix_units == other.uses_matrix_units && is_whole == other.is_whole &&
         uses_subgroups == other.uses_subgroups && constants == other.constants &&
         have_one_text(*this, other);
}

GlslSource GlslSource::own(std::string name, std::string text) {
  const auto owner = std::make_shared<const OwnedShader>(std::move(name), std::move(text));
  return {.shader = &owner->shader, .constants = {}, .owner = owner};
}

std::string GlslSource::definitions() const {
  std::string text;
  for (const Constant& constant : constants.list()) {
    ensure(std::in_range<std::int32_t>(constant.value), "a shader's constants fit in 32 bits");
    fmt::format_to(std::back_inserter(text), "#define {} {}\n", constant.name, constant.value);
  }
  return text;
}

std::string GlslSource::text(std::string_view preamble) const {
  if (is_whole) return std::string(shader->text);
  return fmt::format("{}{}{}{}{}", preamble, uses_subgroups ? "#define USES_SUBGROUPS\n" : "",
                     definitions(), shaders::prelude.text, shader->text);
}

}  // namespace sporkle::hal
