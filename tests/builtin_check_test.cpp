// The first-use check of a model's built-in kernels, on a driver that gets one of them wrong.
#include "ops/builtin/column_sums.hpp"
#include "runtime/context.hpp"
#include "runtime/model/builtin_checks.hpp"
#include "schedule/backends.hpp"
#include "support/arrays.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

/// The means of the shader of that name are a hundredth too large.
class MiscompilingDevice : public WrappedDevice {
 public:
  MiscompilingDevice(std::unique_ptr<hal::Device> inner, std::string_view name)
      : WrappedDevice(std::move(inner)), name_(name) {}

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    hal::GlslSource glsl = std::get<hal::GlslSource>(source);
    std::string text(glsl.shader->text);
    if (!glsl.shader->name.starts_with(name_)) return WrappedDevice::compile(source);
    text.insert(text.find("refined;"), "1.01 * ");
    const hal::Shader wrong{glsl.shader->name, text};
    glsl.shader = &wrong;
    return WrappedDevice::compile(glsl);
  }

 private:
  std::string_view name_;
};

class BuiltinCheck : public ::testing::Test {
 protected:
  void SetUp() override {
    if (SPORKLE_VULKAN == 0) GTEST_SKIP() << "the build has no Vulkan";
  }

  Device miscompiling(std::string_view name) {
    const hal::Options options{.cache = std::make_shared<hal::DiskCache>()};
    const Warn warn = [this](std::string_view text) { warnings_.emplace_back(text); };
    hal::Adapter adapter = detail::ContextState(schedule::all_backends(options), options, warn)
                               .registry()
                               .find("vulkan");
    adapter.open = [name, open = adapter.open] {
      return std::make_unique<MiscompilingDevice>(open(), name);
    };
    const auto discover = [=](const hal::Options& /*options*/) { return std::vector{adapter}; };
    detail::ContextState context({{"gpu", discover}}, options, warn);
    return context.open(context.registry().find("gpu"));
  }

  std::vector<std::string> warnings_;
};

TEST_F(BuiltinCheck, AModelGetsThePortableNormInPlaceOfAWrongOne) {
  const auto encoded_on = [](const Device& device) {
    const std::vector<std::int64_t> ids{3, 1, 4, 1, 5};
    const ArrayView sentence(ids, {1, std::ssize(ids)});
    const Model encoder(device, SPORKLE_SOURCE_DIR "/tests/models/encoder.onnx");
    return floats(encoder.run({{"ids", sentence}, {"mask", sentence}}).at("states"));
  };
  const std::vector<float> right = encoded_on(Device("cpu"));
  const Device sound = miscompiling("nothing");
  if (detail::runtime_of(sound).capabilities().arithmetic.subgroup_threads == 0)
    GTEST_SKIP() << "the device has no subgroups";
  EXPECT_THAT(encoded_on(sound), Pointwise(FloatNear(1e-5F), right));
  EXPECT_THAT(warnings_, ElementsAre());
  EXPECT_THAT(encoded_on(miscompiling("layer_norm")), Pointwise(FloatNear(1e-5F), right));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("is set aside on gpu:0: it gave a wrong result")));
}

TEST_F(BuiltinCheck, WrongColumnSumsAreNotOfferedAgain) {
  for (const bool is_wrong : {false, true}) {
    const Device device = miscompiling(is_wrong ? "column_sums" : "nothing");
    const tuning::Workbench& bench = detail::Access::state(device).tuner.bench();
    const hal::Capabilities& gpu = bench.runtime.capabilities();
    builtin::Trials trials;
    const builtin::ColumnSumsKernel kernel(20, 49, DType::float16, DType::float16, gpu, trials);
    model::run_trials(trials, {}, bench);
    EXPECT_EQ(builtin::ColumnSumsKernel::suits({}, 20, gpu, trials), !is_wrong);
    EXPECT_EQ(warnings_.size(), is_wrong ? 1 : 0);
  }
}

}  // namespace
}  // namespace sporkle::testing
