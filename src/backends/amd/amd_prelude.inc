// Makes C++ of the GLSL that the kernel compiler writes, so that stock clang can compile it for
// AMD's GPUs. It does for them what device/prelude.glsl does for Vulkan and OpenGL.
//
// The shader becomes the body of a struct, of which each thread has one: its globals are members,
// and its functions are methods. Once all is inlined, nothing of the struct remains.

#if defined(__AMDGCN__) && __clang_major__ < 19
#error "this clang is older than version 19"
#endif

typedef unsigned short uint16_t;
typedef unsigned uint;
typedef long int64_t;
typedef unsigned long uint64_t;
typedef uint uvec2 __attribute__((ext_vector_type(2)));
typedef uint uvec3 __attribute__((ext_vector_type(3)));
typedef uint uvec4 __attribute__((ext_vector_type(4)));
typedef float vec2 __attribute__((ext_vector_type(2)));

#define GLOBAL __attribute__((address_space(1)))
#define BITS_AS(Type, x) __builtin_bit_cast(Type, x)

// A call would need a stack.
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

namespace {

// As launch.hpp lays them out.
struct Arguments {
  GLOBAL char* buffers[8];
  uint first_group;
  uint argument;
  uint parameters[12];
};

// One value fills a vector.
template <class Vector, class... Values>
Vector vector_of(Values... values) {
  if constexpr (sizeof...(values) == 1) return (Vector{} + ... + values);
  return Vector{values...};
}

// clang-format off
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T clamp(T x, T least, T most) { return min(max(x, least), most); }
template <class T> T sign(T x) { return T(x > 0) - T(x < 0); }

#define FOR_REALS(T, suffix)                                            \
  T abs(T x) { return __builtin_fabs##suffix(x); }                      \
  T floor(T x) { return __builtin_floor##suffix(x); }                   \
  T trunc(T x) { return __builtin_trunc##suffix(x); }                   \
  T roundEven(T x) { return __builtin_rint##suffix(x); }                \
  T sqrt(T x) { return __builtin_sqrt##suffix(x); }                     \
  T inversesqrt(T x) { return 1 / sqrt(x); }                            \
  T fma(T a, T b, T c) { return __builtin_fma##suffix(a, b, c); }       \
  T frexp(T x, int& power) { return __builtin_frexp##suffix(x, &power); } \
  T ldexp(T x, int power) { return __builtin_ldexp##suffix(x, power); }
FOR_REALS(float, f)
FOR_REALS(double, )
float exp2(float x) { return __builtin_exp2f(x); }

uint floatBitsToUint(float x) { return BITS_AS(uint, x); }
int floatBitsToInt(float x) { return BITS_AS(int, x); }
constexpr float uintBitsToFloat(uint bits) { return BITS_AS(float, bits); }
float intBitsToFloat(int bits) { return BITS_AS(float, bits); }
uint64_t packUint2x32(uvec2 words) { return BITS_AS(uint64_t, words); }
uvec2 unpackUint2x32(uint64_t x) { return BITS_AS(uvec2, x); }
double packDouble2x32(uvec2 words) { return BITS_AS(double, words); }
uvec2 unpackDouble2x32(double x) { return BITS_AS(uvec2, x); }
vec2 unpackHalf2x16(uint bits) {
  return {BITS_AS(_Float16, uint16_t(bits)), BITS_AS(_Float16, uint16_t(bits >> 16))};
}

int bitCount(uint x) { return __builtin_popcount(x); }
int findMSB(uint x) { return x == 0 ? -1 : 31 - __builtin_clz(x); }
uint uaddCarry(uint a, uint b, uint& carry) { return __builtin_addc(a, b, 0, &carry); }
void umulExtended(uvec3 a, uvec3 b, uvec3& upper, uvec3& lower) {
  for (int i = 0; i < 3; ++i) upper[i] = uint64_t(a[i]) * b[i] >> 32;
  lower = a * b;
}
// clang-format on

#define atomicAdd(atom, value) __atomic_fetch_add(&(atom), value, __ATOMIC_RELAXED)
template <class Word>
uint atomicCompSwap(Word& atom, uint expected, uint value) {
  __atomic_compare_exchange_n(&atom, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
#define atomicAnd(atom, value) __atomic_fetch_and(&(atom), value, __ATOMIC_RELAXED)
#define atomicOr(atom, value) __atomic_fetch_or(&(atom), value, __ATOMIC_RELAXED)

// It orders all memory, for the workgroup.
void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
void groupMemoryBarrier() {}

#define uvec2(...) vector_of<uvec2>(__VA_ARGS__)
#define uvec3(...) vector_of<uvec3>(__VA_ARGS__)
#define uvec4(...) vector_of<uvec4>(__VA_ARGS__)
#define vec2(...) vector_of<vec2>(__VA_ARGS__)

#define const static constexpr
#define layout(size) const uint size
#define in
#define shared static inline __attribute__((address_space(3), loader_uninitialized))
#define precise  // No other arithmetic is allowed.
#define OUT(Type) Type&

#define FLOAT16_STORAGE
#define KEEP_ROLLED _Pragma("nounroll")
#define ALWAYS_UNROLL _Pragma("unroll")
#define UNROLL ALWAYS_UNROLL

#define BUFFER(access, slot, Type, name) \
  struct {                               \
    GLOBAL Type* at;                     \
  } name = {(GLOBAL Type*)arguments.buffers[slot]}
#define READS(slot, Type, name) BUFFER(, slot, Type, name)
#define WRITES READS
#define UPDATES READS
#define EXCHANGES READS

#define gl_LocalInvocationIndex __builtin_amdgcn_workitem_id_x()
#define group_index() (arguments.first_group + __builtin_amdgcn_workgroup_id_x())
#define launch_argument arguments.argument
#define launch_parameter(i) arguments.parameters[i]

struct Thread {
  Arguments arguments;

  SHADER
};

}  // namespace

#pragma clang attribute pop
#undef const

extern "C" {
extern const uint threads = Thread::local_size_x;

__attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(threads, threads))) void kernel(
    Arguments arguments) {
  Thread{arguments}.main();
}
}
