// LANES neighbouring elements, four or eight, which a thread loads and stores at once. A place
// counts elements, and is a multiple of LANES. HALF says what is stored.

#include "../../device/half_bits.glsl"
#include "../gemm/gpu/declarations.glsl"
#include "../gemm/gpu/elements.glsl"

CONSTANTS(vectors){THREADS, LANES, HALF, COPIES};

layout(local_size_x = THREADS) in;

// Each element as a float's bits or, in a kernel that only COPIES, as its own.
struct Vector {
  uvec4 quads[2];
};
#define ZEROS Vector(uvec4[2](uvec4(0u), uvec4(0u)))
#define LANE(vector, lane) vector.quads[(lane) / 4u][(lane) % 4u]

uvec2 widened(uint pair) {
  return COPIES != 0 ? uvec2(pair & 0xffffu, pair >> 16) : floatBitsToUint(unpackHalf2x16(pair));
}

uint narrowed(uvec2 pair) {
  return COPIES != 0 ? pair.x | pair.y << 16 : pair_bits(uintBitsToFloat(pair));
}

Vector of_halves(uvec4 pairs) {
  return Vector(uvec4[2](uvec4(widened(pairs.x), widened(pairs.y)),
                         uvec4(widened(pairs.z), widened(pairs.w))));
}

uvec2 as_halves(uvec4 quad) {
  return uvec2(narrowed(quad.xy), narrowed(quad.zw));
}

// Codes are loaded as their floats. Those that are stored are whole numbers within their range.
uvec4 of_codes(uint word, bool is_signed) {
  uvec4 high = uvec4(word) << uvec4(24, 16, 8, 0);
  return floatBitsToUint(vec4(is_signed ? ivec4(high) >> 24 : ivec4(high >> 24)));
}

uint as_codes(uvec4 quad) {
  uvec4 bytes = (uvec4(ivec4(uintBitsToFloat(quad))) & 0xffu) << uvec4(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

// An array of codes has the type CodeVector, one of float16 HalfVector, and one of float32 uvec4.
#if LANES == 8
#define CodeVector uvec2
#define LOAD_CODES(x, place, is_signed)                       \
  Vector(uvec4[2](of_codes(x.at[(place) / 8u][0], is_signed), \
                  of_codes(x.at[(place) / 8u][1], is_signed)))
#define STORE_CODES(y, place, v) \
  y.at[(place) / 8u] = uvec2(as_codes(v.quads[0]), as_codes(v.quads[1]))
#define HalfVector uvec4
#define LOAD_HALVES(x, place) of_halves(x.at[(place) / 8u])
#define LOAD_FLOATS(x, place) Vector(uvec4[2](x.at[(place) / 4u], x.at[(place) / 4u + 1u]))
#define STORE_HALVES(y, place, v) \
  y.at[(place) / 8u] = uvec4(as_halves(v.quads[0]), as_halves(v.quads[1]))
#define STORE_FLOATS(y, place, v) \
  y.at[(place) / 4u] = v.quads[0], y.at[(place) / 4u + 1u] = v.quads[1]
#else
#define CodeVector uint
#define LOAD_CODES(x, place, is_signed) \
  Vector(uvec4[2](of_codes(x.at[(place) / 4u], is_signed), uvec4(0u)))
#define STORE_CODES(y, place, v) y.at[(place) / 4u] = as_codes(v.quads[0])
#define HalfVector uvec2
#define LOAD_HALVES(x, place) of_halves(uvec4(x.at[(place) / 4u], 0u, 0u))
#define LOAD_FLOATS(x, place) Vector(uvec4[2](x.at[(place) / 4u], uvec4(0u)))
#define STORE_HALVES(y, place, v) y.at[(place) / 4u] = as_halves(v.quads[0])
#define STORE_FLOATS(y, place, v) y.at[(place) / 4u] = v.quads[0]
#endif

#define LOAD_INT8(x, place) LOAD_CODES(x, place, true)
#define LOAD_UINT8(x, place) LOAD_CODES(x, place, false)

#if defined(GIVES_CODES) && GIVES_CODES
#define OutputVector CodeVector
#define STORE_VECTOR STORE_CODES
#elif HALF
#define OutputVector HalfVector
#define STORE_VECTOR STORE_HALVES
#else
#define OutputVector uvec4
#define STORE_VECTOR STORE_FLOATS
#endif

// For a kernel with one input.
#if defined(INPUT_HALF) && INPUT_HALF
#define InputVector HalfVector
#define LOAD_VECTOR LOAD_HALVES
#else
#define InputVector uvec4
#define LOAD_VECTOR LOAD_FLOATS
#endif
