// A convolution's weights, whatever the size of its images.

#include "../../gemm/gpu/declarations.glsl"
#include "../../gemm/gpu/elements.glsl"

CONSTANTS(filters){
    THREADS,
    GROUPS,
    KERNEL_HEIGHT,
    KERNEL_WIDTH,
    WEIGHTS_HALF,
    CHANNELS,            // In a group.
    FILTERS,             // In a group.
    WEIGHTS_TRANSPOSED,  // They are stored as [term][filter].
};

const uint TAPS = KERNEL_HEIGHT * KERNEL_WIDTH;
const uint TERMS = CHANNELS * TAPS;
const uint ALL_CHANNELS = GROUPS * CHANNELS;
const uint ALL_FILTERS = GROUPS * FILTERS;

uint weight_index(uint filter_index, uint channel, uint tap) {
#ifdef INTEGERS
  return (filter_index * TAPS + tap) * CHANNELS + channel;
#else
  uint term = channel * TAPS + tap;
  return WEIGHTS_TRANSPOSED != 0 ? term * ALL_FILTERS + filter_index : filter_index * TERMS + term;
#endif
}
