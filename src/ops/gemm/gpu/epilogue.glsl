// What follows a sum. Both kinds define `finish`, which stores a unit, and `touch`.

#ifdef INTEGERS
#include "../../gemm/gpu/requantise.glsl"
#else
#include "../../gemm/gpu/real_epilogue.glsl"
#endif
