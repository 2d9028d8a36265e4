/* Sporkle for C, and for any language that can call it; see docs/c.md.
 *
 * Handles are opaque, may be freed in any order, and may be used from several threads, but for a
 * stream. A function that makes one stores null if it fails. Freeing null does nothing. No function
 * keeps a pointer that it is given.
 */
#pragma once

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "sporkle/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum sporkle_status {
  SPORKLE_OK = 0,
  SPORKLE_ERROR_INPUT = 1,  /* The request breaks a rule. */
  SPORKLE_ERROR_DEVICE = 2, /* The device, its driver or the system failed. */
  SPORKLE_ERROR_MEMORY = 3,
  SPORKLE_ERROR_INTERNAL = 4 /* A bug in Sporkle. */
} sporkle_status;

/* Why this thread's latest failure happened. Valid until its next. */
SPORKLE_API const char* sporkle_last_error(void);

/* "MAJOR.MINOR.PATCH". */
SPORKLE_API const char* sporkle_version(void);

/* Arrays */

enum {
  SPORKLE_FLOAT32,
  SPORKLE_FLOAT16,
  SPORKLE_FLOAT64,
  SPORKLE_INT8,
  SPORKLE_INT16,
  SPORKLE_INT32,
  SPORKLE_INT64,
  SPORKLE_UINT8,
  SPORKLE_UINT16,
  SPORKLE_UINT32,
  SPORKLE_UINT64,
  SPORKLE_BOOL,
  SPORKLE_BFLOAT16
};

/* Describes your memory. An output must be dense, and have exactly the result's shape and dtype:
 * float16 or float64 if the input is, and otherwise float32. A float32 output has a float64 input
 * computed in float32. */
typedef struct sporkle_array {
  const void* data; /* Written only if the array is an output. */
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null: dense, with the last axis contiguous. */
} sporkle_array;

/* Devices */

typedef struct sporkle_device sporkle_device;

/* "auto", "cpu", "vulkan[:N]", "opengl[:N]" or "amd[:N]". Open each once: two handles have their
 * own threads, and do not take each other's tensors. */
SPORKLE_API sporkle_status sporkle_device_open(const char* name, sporkle_device** device);
/* The same, with so many CPU threads. Zero is the default: see docs/devices.md. */
SPORKLE_API sporkle_status sporkle_device_open_with_threads(const char* name, int32_t threads,
                                                            sporkle_device** device);
SPORKLE_API void sporkle_device_free(sporkle_device* device);

/* Such as "vulkan:0" and "NVIDIA H200", valid as long as the device. Either pointer may be null. */
SPORKLE_API sporkle_status sporkle_device_describe(const sporkle_device* device, const char** id,
                                                   const char** name);
SPORKLE_API sporkle_status sporkle_device_synchronize(const sporkle_device* device);

/* Tensors: dense arrays on a device. Operations on them may return before they are computed. */

typedef struct sporkle_tensor sporkle_tensor;

/* With the shape and dtype of `values` and, unless its data is null, its elements. */
SPORKLE_API sporkle_status sporkle_tensor_create(const sporkle_device* device,
                                                 const sporkle_array* values,
                                                 sporkle_tensor** tensor);
SPORKLE_API void sporkle_tensor_free(sporkle_tensor* tensor);

/* Gives its dtype, rank and shape, which is valid as long as the tensor. */
SPORKLE_API sporkle_status sporkle_tensor_describe(const sporkle_tensor* tensor,
                                                   sporkle_array* description);
SPORKLE_API sporkle_status sporkle_tensor_write(sporkle_tensor* tensor,
                                                const sporkle_array* values);
SPORKLE_API sporkle_status sporkle_tensor_read(const sporkle_tensor* tensor,
                                               const sporkle_array* output);

/* Convolutions: output = activation(conv(input, weights) + bias + residual). Weights are
 * [K, C/groups, R, S] and the bias is [K]. A bias, a residual and options may be null. */

typedef struct sporkle_conv2d sporkle_conv2d;

/* Begin from SPORKLE_CONV2D_DEFAULTS, which sets `size`, so that later releases can add fields. */
typedef struct sporkle_conv2d_options {
  size_t size;
  int64_t stride[2];    /* Height, width. */
  int64_t padding[4];   /* Top, left, bottom, right. */
  int64_t same_padding; /* If not zero, in place of `padding`: ONNX's SAME_UPPER. */
  int64_t dilation[2];
  int64_t groups;
  /* These are spelled as on the command line. Null is the default. */
  const char* activation;
  const char* layout;
  const char* precision;
  const char* algorithm;
} sporkle_conv2d_options;

#define SPORKLE_CONV2D_DEFAULTS \
  {sizeof(sporkle_conv2d_options), {1, 1}, {0, 0, 0, 0}, 0, {1, 1}, 1, NULL, NULL, NULL, NULL}

SPORKLE_API sporkle_status sporkle_conv2d_create(const sporkle_device* device,
                                                 const sporkle_array* weights,
                                                 const sporkle_array* bias,
                                                 const sporkle_conv2d_options* options,
                                                 sporkle_conv2d** conv);
SPORKLE_API void sporkle_conv2d_free(sporkle_conv2d* conv);

/* Stores as many extents as the input has. Its data may be null. */
SPORKLE_API sporkle_status sporkle_conv2d_output_shape(const sporkle_conv2d* conv,
                                                       const sporkle_array* input, int64_t* shape);
SPORKLE_API sporkle_status sporkle_conv2d_run(const sporkle_conv2d* conv,
                                              const sporkle_array* input,
                                              const sporkle_array* residual,
                                              const sporkle_array* output);
SPORKLE_API sporkle_status sporkle_conv2d_run_tensors(const sporkle_conv2d* conv,
                                                      const sporkle_tensor* input,
                                                      const sporkle_tensor* residual,
                                                      sporkle_tensor* output);

/* Measures the fastest way to run such an input, whose data may be null, and remembers it. */
SPORKLE_API sporkle_status sporkle_conv2d_tune(sporkle_conv2d* conv, const sporkle_array* input,
                                               double seconds);

/* Matrix products: output[M, N] = activation(a[M, K] * b[K, N] + bias[N]). As in numpy.matmul,
 * any axes before the last two are batches, and an operand with one axis is a vector. */

typedef struct sporkle_gemm_options {
  size_t size;
  int64_t transpose_a;
  int64_t transpose_b;
  const char* activation;
  const char* precision;
  const char* algorithm;
} sporkle_gemm_options;

#define SPORKLE_GEMM_DEFAULTS {sizeof(sporkle_gemm_options), 0, 0, NULL, NULL, NULL}

SPORKLE_API sporkle_status sporkle_gemm(const sporkle_device* device, const sporkle_array* a,
                                        const sporkle_array* b, const sporkle_array* bias,
                                        const sporkle_gemm_options* options,
                                        const sporkle_array* output);
SPORKLE_API sporkle_status sporkle_gemm_tensors(const sporkle_tensor* a, const sporkle_tensor* b,
                                                const sporkle_tensor* bias,
                                                const sporkle_gemm_options* options,
                                                sporkle_tensor* output);
/* Measures the ways of running such a product, and remembers the fastest on disk. */
SPORKLE_API sporkle_status sporkle_gemm_tune(const sporkle_device* device, const sporkle_array* a,
                                             const sporkle_array* b, const sporkle_array* bias,
                                             const sporkle_gemm_options* options, double seconds);

/* Streams: batches from host to host, with their transfers overlapped; see docs/streaming.md. */

typedef struct sporkle_stream sporkle_stream;

/* With no devices, on the convolution's own. A depth of 0 leaves the slots to Sporkle. */
SPORKLE_API sporkle_status sporkle_stream_create(const sporkle_conv2d* conv,
                                                 const sporkle_device* const* devices,
                                                 int32_t device_count, int32_t depth,
                                                 sporkle_stream** stream);
SPORKLE_API void sporkle_stream_free(sporkle_stream* stream);

/* Stores 1 if another batch may be pushed, and 0 if one must be popped first. */
SPORKLE_API sporkle_status sporkle_stream_has_room(sporkle_stream* stream, int32_t* has_room);
SPORKLE_API sporkle_status sporkle_stream_push(sporkle_stream* stream, const sporkle_array* batch);
/* Waits for the oldest batch. If `output` does not suit its result, that is kept for the next call.
 */
SPORKLE_API sporkle_status sporkle_stream_pop(sporkle_stream* stream, const sporkle_array* output);
/* The same, for the first `count` of a model's outputs. */
SPORKLE_API sporkle_status sporkle_stream_pop_outputs(sporkle_stream* stream,
                                                      const sporkle_array* outputs, int32_t count);

/* Kernels, written in Fortran; see docs/kernels.md. */

typedef struct sporkle_kernel sporkle_kernel;

enum {
  SPORKLE_ARGUMENT_REVERSED = 1, /* The shape {m, n} is a(n, m), and not a(m, n). */
  SPORKLE_ARGUMENT_READ_ONLY = 2 /* A kernel that would write it is refused. */
};

/* One of `array` and `tensor`, which is written in place if the kernel writes it. An array may have
 * any strides, and a scalar is one of rank 0. */
typedef struct sporkle_argument {
  const char* name;
  const sporkle_array* array;
  sporkle_tensor* tensor;
  uint32_t flags;
} sporkle_argument;

enum {
  SPORKLE_KERNEL_CHECKED = 1,  /* Reports a subscript that is out of bounds, as no flag does too. */
  SPORKLE_KERNEL_UNCHECKED = 2 /* Leaves the checks out. */
};

SPORKLE_API sporkle_status sporkle_kernel_load(const sporkle_device* device, const char* path,
                                               const char* name, uint32_t flags,
                                               sporkle_kernel** kernel);
SPORKLE_API void sporkle_kernel_free(sporkle_kernel* kernel);

SPORKLE_API sporkle_status sporkle_kernel_run(const sporkle_kernel* kernel,
                                              const sporkle_argument* arguments, int32_t count);
SPORKLE_API sporkle_status sporkle_kernel_tune(sporkle_kernel* kernel,
                                               const sporkle_argument* arguments, int32_t count,
                                               double seconds);
/* A batch is the first intent(in) array that `fixed` leaves out, and its result the first such
 * intent(out) one. */
SPORKLE_API sporkle_status sporkle_kernel_stream(const sporkle_kernel* kernel,
                                                 const sporkle_argument* fixed, int32_t count,
                                                 const sporkle_device* const* devices,
                                                 int32_t device_count, int32_t depth,
                                                 sporkle_stream** stream);

/* Models, from ONNX files; see docs/models.md. Their inputs and outputs are sporkle_arguments,
 * whose flags must be zero. One with a null name is the model's input, or output, of the same
 * number. */

typedef struct sporkle_model sporkle_model;

typedef struct sporkle_model_options {
  size_t size;
  const char* precision;
  const char*
      dtype; /* "float16" or "float32", for the weights and activations. Null: the model's. */
  /* For its calls on arrays: the longest side of a tile, or SPORKLE_TILE_AUTO. With zero, only an
   * image that would not fit is tiled, and only if the result is the same. */
  int64_t tile;
} sporkle_model_options;

#define SPORKLE_TILE_AUTO (-1)
#define SPORKLE_MODEL_DEFAULTS {sizeof(sporkle_model_options), NULL, NULL, 0}

SPORKLE_API sporkle_status sporkle_model_load(const sporkle_device* device, const char* path,
                                              const sporkle_model_options* options,
                                              sporkle_model** model);
SPORKLE_API void sporkle_model_free(sporkle_model* model);

/* Any pointer for a result may be null. A name and a shape are valid as long as the model. An
 * extent or a rank that the model leaves free is -1. */
SPORKLE_API sporkle_status sporkle_model_count(const sporkle_model* model, int32_t* inputs,
                                               int32_t* outputs);
SPORKLE_API sporkle_status sporkle_model_describe_input(const sporkle_model* model, int32_t number,
                                                        const char** name,
                                                        sporkle_array* description);
SPORKLE_API sporkle_status sporkle_model_describe_output(const sporkle_model* model, int32_t number,
                                                         const char** name,
                                                         sporkle_array* description);

/* The file's metadata: the value for a key, or the key of a number, from 0. Each stores null if
 * there is none, and otherwise a text that is valid as long as the model. */
SPORKLE_API sporkle_status sporkle_model_metadata(const sporkle_model* model, const char* key,
                                                  const char** value);
SPORKLE_API sporkle_status sporkle_model_metadata_key(const sporkle_model* model, int32_t number,
                                                      const char** key);

/* Another model, which shares the weights and has only the outputs of those names. */
SPORKLE_API sporkle_status sporkle_model_with_outputs(const sporkle_model* model,
                                                      const char* const* names, int32_t count,
                                                      sporkle_model** part);

/* Stores the rank and the extents of the output of that number; `shape` has room for `capacity`.
 * Here and for tuning, the inputs' data may be null. */
SPORKLE_API sporkle_status sporkle_model_output_shape(const sporkle_model* model,
                                                      const sporkle_argument* inputs, int32_t count,
                                                      int32_t number, int64_t* shape,
                                                      int32_t capacity, int32_t* rank);

/* Computes only the outputs that it is given, in the model's dtypes. They are arrays, as the inputs
 * then are; or they are tensors, and each input is either. */
SPORKLE_API sporkle_status sporkle_model_run(const sporkle_model* model,
                                             const sporkle_argument* inputs, int32_t input_count,
                                             const sporkle_argument* outputs, int32_t output_count);
SPORKLE_API sporkle_status sporkle_model_tune(sporkle_model* model, const sporkle_argument* inputs,
                                              int32_t count, double seconds);
/* A batch is the one input that `fixed` leaves out. */
SPORKLE_API sporkle_status sporkle_model_stream(const sporkle_model* model,
                                                const sporkle_argument* fixed, int32_t count,
                                                const sporkle_device* const* devices,
                                                int32_t device_count, int32_t depth,
                                                sporkle_stream** stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */
