#include "fuzz/parsers.hpp"

#include <algorithm>
#include <fstream>

#include "api/kernel/shader_bindings.hpp"
#include "backends/amd/decode/decode.hpp"
#include "compiler/check/check.hpp"
#include "compiler/emit/emit.hpp"
#include "compiler/parse/parser.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "schedule/pace.hpp"
#include "sporkle/sporkle.hpp"
#include "support/temporary_folder.hpp"
#include "tune/probe/store.hpp"
#include "tune/results.hpp"

namespace sporkle::testing {
namespace {

const std::filesystem::path& scratch_folder() {
  static const TemporaryFolder folder;
  return folder.path();
}

std::filesystem::path as_file(std::string_view bytes, const std::string& name = "input") {
  std::filesystem::path path = scratch_folder() / name;
  std::filesystem::remove(path);  // To truncate it would wait for the disk.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

hal::DiskCache& emptied_cache() {
  static hal::DiskCache cache(scratch_folder(), [](std::string_view /*warning*/) {});
  cache.clear();
  return cache;
}

void parse_array(std::string_view bytes) {
  const std::filesystem::path path = as_file(bytes);
  static_cast<void>(load_array(path));
}

void parse_suite(std::string_view bytes) {
  static_cast<void>(load_suite(as_file(bytes)));
}

void parse_tuning(std::string_view bytes) {
  hal::DiskCache& cache = emptied_cache();
  tuning::import_results(cache, as_file(bytes));
  tuning::export_results(cache, scratch_folder() / "exported");
}

// As a whole entry; and, since its checksum would stop most there, as the value of a sound one.
void parse_cache_entry(std::string_view bytes) {
  using enum hal::DiskCache::Section;
  hal::DiskCache& cache = emptied_cache();
  const std::string_view value = bytes.substr(bytes.find('\0') + 1);
  cache.store(tuning, "1\ndevice\njob", value);
  cache.store(probes, "device", value);
  cache.store(probes, "probe 1\ndevice", value);
  as_file(bytes, "tuning/" + hal::digest("another"));
  schedule::Pace::load(cache, "device");
  probing::load_probe(cache, "device");
  tuning::export_results(cache, scratch_folder() / "exported");
  if (!tuning::load_result(cache, {"device", "job"})) throw InputError("a miss");
}

void parse_kernels(std::string_view text) {
  const compiler::Source source("fuzzed", text);
  source.explaining([&] {
    const compiler::syntax::File file = compiler::parse(source);
    for (const auto* const kernel : compiler::kernels_of(file)) {
      const auto program = compiler::check(file, *kernel, {}, true);
      const compiler::Variant variant{.is_checked = text.size() % 2 == 0, .threads = 64};
      emit_c(*program, variant);
      for (const auto& launch : program->launches) emit_glsl(*program, launch, variant);
    }
  });
}

// One that is small enough also runs.
void parse_model(std::string_view bytes) {
  constexpr std::int64_t kSmall = 1 << 16;
  static constexpr float kOne = 1;
  static const Device cpu("cpu");
  int polls = 0;
  const InterruptScope patience([&polls] {
    if (++polls > 4) fail("its loop may have no end");
  });
  const Model model = Model::from_source(
      cpu, {std::string(bytes)},
      {.dtype = bytes.size() % 4 == 0 ? std::optional(DType::float16) : std::nullopt});
  ModelInputs inputs;
  for (const ModelPort& port : model.inputs()) {
    Shape shape = port.shape.value_or(Shape{2, 3});
    std::ranges::replace(shape, ModelPort::kFree, 4);
    if (element_count(shape) > kSmall) return;
    inputs.emplace(port.name, ArrayView(&kOne, DType::float32, shape, Strides(shape.size())));
  }
  for (const auto& [name, shape] : model.output_shapes({inputs.begin(), inputs.end()})) {
    if (element_count(shape) > kSmall) return;
  }
  static_cast<void>(model.run(inputs));
}

void parse_shader(std::string_view text) {
  detail::count_bindings(text);
}

void parse_dump(std::string_view bytes) {
  amd::decode(bytes);
}

}  // namespace

std::span<const Parser> parsers() {
  static constexpr Parser kParsers[] = {{"arrays", "tests/released/arrays", parse_array},
                                        {"cache", "tests/released/cache/tuning", parse_cache_entry},
                                        {"dumps", "tests/amd/dumps", parse_dump},
                                        {"kernels", "examples/kernels", parse_kernels},
                                        {"models", "tests/released/models", parse_model},
                                        {"subgraphs", "tests/fuzz/subgraphs", parse_model},
                                        {"shaders", "tests/fuzz/shaders", parse_shader},
                                        {"suites", "tests/released/suites", parse_suite},
                                        {"tuning", "tests/released/tuning", parse_tuning}};
  return kParsers;
}

}  // namespace sporkle::testing
