// How a shader declares what it takes from the host. arguments.hpp is its other half.

// Lists constants, so that the shader does not compile if one is missing.
#define CONSTANTS(part) const int part##_constants[] =

// A size is a constant in a specialised kernel, and a launch parameter in a size-free one. SIZE
// declares one, and SIZED a value that follows from sizes.
//
// QUOTIENT and REMAINDER divide by a size for which the host gives a reciprocal too. IS_MULTIPLE is
// true only where the compiler can tell.
#if SIZE_FREE

#define SIZED
#define SIZE(NAME) uint NAME = launch_parameter(SIZE_##NAME)
#define QUOTIENT(n, NAME) quotient(n, NAME, launch_parameter(RECIPROCAL_##NAME))
#define REMAINDER(n, NAME) ((n) - quotient(n, NAME, launch_parameter(RECIPROCAL_##NAME)) * NAME)
#define IS_MULTIPLE(size, unit) false

// The reciprocal is (2^32 - 1) / divisor, so the estimate is short by at most one.
uint quotient(uint n, uint divisor, uint reciprocal) {
  uint estimate;
  uint low;
  umulExtended(n, reciprocal, estimate, low);
  return n - estimate * divisor >= divisor ? estimate + 1u : estimate;
}

#else

#define SIZED const
#define SIZE(NAME) const uint NAME = uint(SIZE_##NAME)
#define QUOTIENT(n, NAME) ((n) / NAME)
#define REMAINDER(n, NAME) ((n) % NAME)
#define IS_MULTIPLE(size, unit) ((size) % (unit) == 0u)

#endif
