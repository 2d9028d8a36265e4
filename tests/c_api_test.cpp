#include <thread>

#include "sporkle.h"
#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Floats {
  std::vector<float> values;
  Shape shape;
  sporkle_array array{values.data(), SPORKLE_FLOAT32, static_cast<std::int32_t>(shape.size()),
                      shape.data(), nullptr};
};

void expect_refusal(sporkle_status status, const std::string& message) {
  EXPECT_EQ(status, SPORKLE_ERROR_INPUT);
  EXPECT_THAT(sporkle_last_error(), HasSubstr(message));
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    const Floats weights{{1, 10}, {1, 1, 1, 2}};
    ASSERT_EQ(sporkle_device_open("cpu", &device_), SPORKLE_OK);
    ASSERT_EQ(sporkle_conv2d_create(device_, &weights.array, nullptr, nullptr, &conv_), SPORKLE_OK);
  }
  void TearDown() override {
    sporkle_device_free(device_);
    sporkle_conv2d_free(conv_);
  }

  sporkle_device* device_ = nullptr;
  sporkle_conv2d* conv_ = nullptr;
  Floats x_{{1, 2, 3}, {1, 1, 3}};
  Floats y_{{0, 0}, {1, 1, 2}};
};

TEST_F(CApi, ReadsAnyStrides) {
  const Strides backwards{0, 0, -1};
  x_.array.data = &x_.values.back();
  x_.array.strides = backwards.data();
  ASSERT_EQ(sporkle_conv2d_run(conv_, &x_.array, nullptr, &y_.array), SPORKLE_OK);
  EXPECT_THAT(y_.values, ElementsAre(23, 12));
}

TEST_F(CApi, TheOutputsDtypeChoosesThePrecisionOfAFloat64Input) {
  std::vector<double> x{1, 2, 3 + 0x1p-40};
  std::vector<double> y(2);
  const sporkle_array input{x.data(), SPORKLE_FLOAT64, 3, x_.shape.data(), nullptr};
  const sporkle_array output{y.data(), SPORKLE_FLOAT64, 3, y_.shape.data(), nullptr};
  ASSERT_EQ(sporkle_conv2d_run(conv_, &input, nullptr, &output), SPORKLE_OK);
  EXPECT_THAT(y, ElementsAre(21, 32 + (10 * 0x1p-40)));
  ASSERT_EQ(sporkle_conv2d_run(conv_, &input, nullptr, &y_.array), SPORKLE_OK);
  EXPECT_THAT(y_.values, ElementsAre(21, 32));

  const Floats product{{0}, {1, 1}};
  const sporkle_array one{&x[1], SPORKLE_FLOAT64, 2, product.shape.data(), nullptr};
  ASSERT_EQ(sporkle_gemm(device_, &one, &one, nullptr, nullptr, &product.array), SPORKLE_OK);
  EXPECT_THAT(product.values, ElementsAre(4));

  sporkle_stream* stream = nullptr;
  y_.values[0] = y_.values[1] = 0;
  ASSERT_EQ(sporkle_stream_create(conv_, nullptr, 0, 0, &stream), SPORKLE_OK);
  EXPECT_EQ(sporkle_stream_push(stream, &input), SPORKLE_OK);
  EXPECT_EQ(sporkle_stream_pop(stream, &y_.array), SPORKLE_OK);
  EXPECT_THAT(y_.values, ElementsAre(21, 32));
  sporkle_stream_free(stream);
}

TEST_F(CApi, MultipliesTensors) {
  const Floats a{{1, 2, 3, 4}, {2, 2}};
  const Floats c{{0, 0, 0, 0}, {2, 2}};
  sporkle_gemm_options options = SPORKLE_GEMM_DEFAULTS;
  options.transpose_b = 1;
  sporkle_tensor* operand = nullptr;
  sporkle_tensor* product = nullptr;
  sporkle_array description{};
  EXPECT_EQ(sporkle_tensor_create(device_, &a.array, &operand), SPORKLE_OK);
  EXPECT_EQ(sporkle_tensor_create(device_, &c.array, &product), SPORKLE_OK);
  EXPECT_EQ(sporkle_gemm_tune(device_, &a.array, &a.array, nullptr, &options, -1),
            SPORKLE_ERROR_INPUT);
  EXPECT_EQ(sporkle_gemm_tune(device_, &a.array, &a.array, nullptr, &options, 0.1), SPORKLE_OK);
  EXPECT_EQ(sporkle_gemm_tensors(operand, operand, nullptr, &options, product), SPORKLE_OK);
  sporkle_tensor_free(operand);
  EXPECT_EQ(sporkle_tensor_describe(product, &description), SPORKLE_OK);
  EXPECT_EQ(Shape(description.shape, description.shape + description.rank), c.shape);
  EXPECT_EQ(sporkle_tensor_read(product, &c.array), SPORKLE_OK);
  EXPECT_THAT(c.values, ElementsAre(5, 11, 11, 25));
  sporkle_tensor_free(product);
}

TEST_F(CApi, AStreamKeepsAResultThatDidNotSuitTheOutput) {
  sporkle_stream* stream = nullptr;
  ASSERT_EQ(sporkle_stream_create(conv_, nullptr, 0, 0, &stream), SPORKLE_OK);
  EXPECT_EQ(sporkle_stream_push(stream, &x_.array), SPORKLE_OK);
  expect_refusal(sporkle_stream_pop(stream, &x_.array), "of shape [1, 1, 2]");
  std::int32_t has_room = 1;
  EXPECT_EQ(sporkle_stream_has_room(stream, &has_room), SPORKLE_OK);
  EXPECT_EQ(has_room, 0);
  EXPECT_EQ(sporkle_stream_pop(stream, &y_.array), SPORKLE_OK);
  EXPECT_THAT(y_.values, ElementsAre(21, 32));
  expect_refusal(sporkle_stream_pop(stream, &y_.array), "no batch");
  sporkle_stream_free(stream);
}

TEST_F(CApi, RunsAKernel) {
  sporkle_kernel* kernel = nullptr;
  ASSERT_EQ(sporkle_kernel_load(device_, SPORKLE_SOURCE_DIR "/examples/kernels/saxpy.f90", "saxpy",
                                SPORKLE_KERNEL_CHECKED, &kernel),
            SPORKLE_OK);
  const Floats a{{2}, {}};
  const Floats x{{1, 2}, {2}};
  const Floats y{{5, 5}, {2}};
  const sporkle_argument arguments[] = {{"a", &a.array, nullptr, 0},
                                        {"x", &x.array, nullptr, 0},
                                        {"y", &y.array, nullptr, 0},
                                        {"z", nullptr, nullptr, 0}};
  EXPECT_EQ(sporkle_kernel_run(kernel, arguments, 3), SPORKLE_OK);
  EXPECT_THAT(y.values, ElementsAre(7, 9));
  expect_refusal(sporkle_kernel_run(kernel, arguments, 4), "either an array or a tensor");
  sporkle_kernel_free(kernel);
}

TEST_F(CApi, RefusesWhatCCannotRuleOut) {
  const auto run = [&](const sporkle_array& x) {
    return sporkle_conv2d_run(conv_, &x, nullptr, &y_.array);
  };
  const float* const data = x_.values.data();
  expect_refusal(sporkle_conv2d_run(nullptr, &x_.array, nullptr, &y_.array), "must not be null");
  expect_refusal(run({data, 99, 3, x_.shape.data(), nullptr}), "dtype");
  expect_refusal(run({data, SPORKLE_FLOAT32, -1, x_.shape.data(), nullptr}), "rank");
  expect_refusal(run({data, SPORKLE_FLOAT32, 3, nullptr, nullptr}), "shape must not be null");
  expect_refusal(run({nullptr, SPORKLE_FLOAT32, 3, x_.shape.data(), nullptr}), "null");

  const sporkle_conv2d_options zeroed{};
  sporkle_conv2d* made = conv_;
  expect_refusal(sporkle_conv2d_create(device_, &x_.array, nullptr, &zeroed, &made),
                 "SPORKLE_CONV2D_DEFAULTS");
  EXPECT_EQ(made, nullptr);
}

TEST_F(CApi, ReportsALackOfMemory) {
  const Floats huge{{}, {std::int64_t{1} << 46}};
  sporkle_tensor* tensor = nullptr;
  EXPECT_EQ(sporkle_tensor_create(device_, &huge.array, &tensor), SPORKLE_ERROR_MEMORY);
}

TEST_F(CApi, KeepsAMessageForEachThread) {
  expect_refusal(sporkle_device_synchronize(nullptr), "device");
  std::jthread([] {
    EXPECT_STREQ(sporkle_last_error(), "");
    expect_refusal(sporkle_stream_push(nullptr, nullptr), "must not be null");
  }).join();
  EXPECT_THAT(sporkle_last_error(), HasSubstr("device"));
}

TEST_F(CApi, DescribesRunsAndStreamsAModel) {
  sporkle_model* model = nullptr;
  const sporkle_model_options options = SPORKLE_MODEL_DEFAULTS;
  expect_refusal(sporkle_model_load(device_, "absent.onnx", &options, &model), "absent.onnx");
  ASSERT_EQ(
      sporkle_model_load(device_, SPORKLE_SOURCE_DIR "/examples/colours.onnx", &options, &model),
      SPORKLE_OK);
  std::int32_t count = 0;
  const char* name = nullptr;
  sporkle_array port{};
  ASSERT_EQ(sporkle_model_count(model, nullptr, &count), SPORKLE_OK);
  ASSERT_EQ(sporkle_model_describe_output(model, count - 1, &name, &port), SPORKLE_OK);
  EXPECT_STREQ(name, "edges");
  EXPECT_THAT(Shape(port.shape, port.shape + port.rank), ElementsAre(-1, 1, -1, -1));
  expect_refusal(sporkle_model_describe_input(model, 1, &name, &port), "there are 1");

  const Floats image{{1, 3, 0, 0, 0, 0}, {1, 3, 1, 2}};
  const sporkle_argument input{nullptr, &image.array, nullptr, 0};
  Shape shape(8);
  expect_refusal(sporkle_model_output_shape(model, &input, 1, 1, shape.data(), 3, &count),
                 "room for 3");
  ASSERT_EQ(sporkle_model_output_shape(model, &input, 1, 1, shape.data(), 8, &count), SPORKLE_OK);
  EXPECT_EQ(Shape(shape.begin(), shape.begin() + count), (Shape{1, 1, 1, 2}));
  Floats edges{{0, 0}, {1, 1, 1, 2}};
  const sporkle_argument output{"edges", &edges.array, nullptr, 0};
  ASSERT_EQ(sporkle_model_tune(model, &input, 1, 0.01), SPORKLE_OK);
  ASSERT_EQ(sporkle_model_run(model, &input, 1, &output, 1), SPORKLE_OK);
  EXPECT_THAT(edges.values, ElementsAre(3, 1));
  expect_refusal(sporkle_model_run(model, &output, 1, &output, 1), "no input 'edges'");

  sporkle_stream* stream = nullptr;
  ASSERT_EQ(sporkle_model_stream(model, nullptr, 0, nullptr, 0, 0, &stream), SPORKLE_OK);
  sporkle_model_free(model);
  const Floats scores{{0, 0, 0}, {1, 3}};
  std::ranges::fill(edges.values, 0);
  const sporkle_array results[] = {scores.array, edges.array};
  ASSERT_EQ(sporkle_stream_push(stream, &image.array), SPORKLE_OK);
  ASSERT_EQ(sporkle_stream_pop_outputs(stream, results, 2), SPORKLE_OK);
  EXPECT_THAT(scores.values, ElementsAre(4, -2, -2));
  EXPECT_THAT(edges.values, ElementsAre(3, 1));
  sporkle_stream_free(stream);
}

TEST_F(CApi, AModelHasMetadataChosenOutputsAndTiles) {
  sporkle_device* device = nullptr;
  expect_refusal(sporkle_device_open_with_threads("cpu", -1, &device), "the thread count");
  ASSERT_EQ(sporkle_device_open_with_threads("cpu", 3, &device), SPORKLE_OK);
  sporkle_model_options options = SPORKLE_MODEL_DEFAULTS;
  options.tile = 8;
  const char* const path = SPORKLE_SOURCE_DIR "/examples/colours.onnx";
  sporkle_model* model = nullptr;
  ASSERT_EQ(sporkle_model_load(device, path, &options, &model), SPORKLE_OK);
  const char* text = nullptr;
  ASSERT_EQ(sporkle_model_metadata_key(model, 0, &text), SPORKLE_OK);
  ASSERT_EQ(sporkle_model_metadata(model, text, &text), SPORKLE_OK);
  EXPECT_STREQ(text, "red green blue");
  ASSERT_EQ(sporkle_model_metadata_key(model, 1, &text), SPORKLE_OK);
  EXPECT_EQ(text, nullptr);

  Floats image{std::vector<float>(30), {1, 3, 1, 10}};
  std::ranges::copy(std::vector<float>{0, 1, 4, 9, 16, 25, 36, 49, 64, 81}, image.values.begin());
  const Floats edges{std::vector<float>(10), {1, 1, 1, 10}};
  const sporkle_argument input{nullptr, &image.array, nullptr, 0};
  const sporkle_argument first{nullptr, &edges.array, nullptr, 0};
  expect_refusal(sporkle_model_run(model, &input, 1, &first, 1), "cannot be made in tiles");
  sporkle_model* part = nullptr;
  const char* const name = "edges";
  ASSERT_EQ(sporkle_model_with_outputs(model, &name, 1, &part), SPORKLE_OK);
  sporkle_model_free(model);
  ASSERT_EQ(sporkle_model_run(part, &input, 1, &first, 1), SPORKLE_OK);
  EXPECT_THAT(edges.values, ElementsAre(1, 4, 8, 12, 16, 20, 24, 28, 32, 64));
  sporkle_model_free(part);

  // The options of a program that was built before they had `tile` end there.
  options.size = offsetof(sporkle_model_options, tile);
  ASSERT_EQ(sporkle_model_load(device, path, &options, &model), SPORKLE_OK);
  const Floats scores{{0, 0, 0}, {1, 3}};
  const sporkle_argument output{"scores", &scores.array, nullptr, 0};
  ASSERT_EQ(sporkle_model_run(model, &input, 1, &output, 1), SPORKLE_OK);
  EXPECT_FLOAT_EQ(scores.values[0], 57);
  sporkle_model_free(model);
  sporkle_device_free(device);
}

}  // namespace
}  // namespace sporkle::testing
