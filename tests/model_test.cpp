// What only C++ can see of a model. tests/models has the operators and the passes.
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;

class Models : public DeviceTest {
 protected:
  static constexpr const char* kPath = SPORKLE_SOURCE_DIR "/examples/colours.onnx";

  static std::vector<float> listed(const Array& values) {
    const Array wide(values, DType::float32);
    return {wide.values<float>().begin(), wide.values<float>().end()};
  }

  const std::vector<float> red_{1, 3, 0, 0, 0, 0};
  const std::vector<float> blue_{0, 0, 0, 0, 4, 4};
  const Shape shape_{1, 3, 1, 2};
};
SPORKLE_ON_EVERY_DEVICE(Models);

TEST_P(Models, RunAsOneSubmissionInEitherDtype) {
  for (const DType dtype : {DType::float32, DType::float16}) {
    const Model model(device_, kPath, {.dtype = dtype});
    const ModelTensors inputs{{"image", device_.tensor({red_, shape_})}};
    const ModelTensors outputs = model.run_tensors(inputs);
    for (Tensor output : outputs | std::views::values) output.write(filled(output.shape(), -99));
    const hal::Fence before = runtime_.timeline().last_submitted();
    model.run_into(outputs, inputs);
    EXPECT_EQ(runtime_.timeline().last_submitted(), before + 1);
    EXPECT_THAT(listed(outputs.at("scores").read()), ElementsAre(4, -2, -2));
    EXPECT_THAT(listed(outputs.at("edges").read()), ElementsAre(3, 1));
  }
}

TEST_P(Models, OutliveTheirHandleInASequence) {
  Tensor image = device_.tensor({red_, shape_});
  ModelTensors outputs;
  const Sequence sequence([&] { outputs = Model(device_, kPath).run_tensors({{"image", image}}); });
  image.write({blue_, shape_});
  sequence.run();
  EXPECT_THAT(listed(outputs.at("scores").read()), ElementsAre(-4, -4, 8));
}

TEST_P(Models, CompileAndPackNothingAfterTheirFirstSizes) {
  const Model encoder(device_, SPORKLE_SOURCE_DIR "/tests/models/encoder.onnx");
  const Model colours(device_, kPath);
  const auto run = [&](std::int64_t size) {
    const std::vector<std::int64_t> ids(static_cast<std::size_t>(size), size % 50);
    const ArrayView sentence(ids, {1, size});
    EXPECT_THAT(encoder.run({{"ids", sentence}, {"mask", sentence}}).at("states").shape(),
                ElementsAre(1, size, 8));
    EXPECT_THAT(
        colours.run({{"image", filled({1, 3, 1 + (size % 7), size}, 0)}}).at("edges").shape(),
        ElementsAre(1, 1, 1 + (size % 7), size));
  };
  for (const std::int64_t size : {20, 21, 22}) run(size);
  const std::int64_t shaders = runtime_.shaders_compiled();
  const std::int64_t weights = runtime_.weights_packed();
  for (std::int64_t size = 1; size <= 200; ++size) run(size);
  EXPECT_EQ(runtime_.shaders_compiled(), shaders);
  EXPECT_EQ(runtime_.weights_packed(), weights);
}

TEST_P(Models, RefuseOutputsThatDoNotFit) {
  const Model model(device_, kPath);
  const ModelTensors inputs{{"image", device_.tensor({red_, shape_})}};
  const Tensor scores = device_.empty({1, 3});
  EXPECT_THAT([&] { model.run_into({{"scores", scores}}, inputs); },
              throws<InputError>("output 'edges' must be given"));
  EXPECT_THAT([&] { model.run_into({{"scores", scores}, {"edges", scores}}, inputs); },
              throws<InputError>("must be float32 [1, 1, 1, 2]"));
}

}  // namespace
}  // namespace sporkle::testing
