// The functions that models spend most time in, for the CPU's precompiled kernels. The C library's
// take one element at a time; these have no branches, so a loop over them is vectorised. Each is
// within a few units in the last place. The polynomials are least-squares fits of the relative
// error at Chebyshev nodes. Part of precompiled_kernels.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::builtin::HWY_NAMESPACE::math {

/// The constant term comes first.
template <class... Rest>
HWY_INLINE float polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + (x * polynomial(x, rest...));
  }
}

HWY_INLINE float power_of_two(std::int32_t exponent) {
  return __builtin_bit_cast(float, (exponent + 127) << 23);
}

/// exp(x + rest), for a small `rest` that the sum would round away.
HWY_INLINE float exp_of_sum(float x, float rest) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  constexpr float kVanishes = -104;
  const float bounded = x < kVanishes ? 0 : (x > 89 ? 89 : x);
  const float shifted = (bounded * 1.44269504F) + kRounder;
  const float n = shifted - kRounder;
  const float r = (bounded - (n * 0.693359375F)) + ((n * 2.12194440e-4F) + rest);  // ln 2, twice.
  const float series =
      polynomial(r, 1, 1, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
  const std::int32_t power =
      __builtin_bit_cast(std::int32_t, shifted) - __builtin_bit_cast(std::int32_t, kRounder);
  const float result = series * power_of_two(power >> 1) * power_of_two(power - (power >> 1));
  return x < kVanishes ? 0 : result;
}

HWY_INLINE float exp(float x) {
  return exp_of_sum(x, 0);
}

HWY_INLINE float tanh(float x) {
  const float size = __builtin_fabsf(x);
  const float z = x * x;
  const float near = size + (size * z *
                             polynomial(z, -0.333333343F, 0.133333027F, -0.053959094F,
                                        0.0217677839F, -0.0083406996F, 0.00228947168F));
  const float far = 1 - (2 / (exp(2 * (size > 10 ? 10 : size)) + 1));
  return __builtin_copysignf(size < 0.625F ? near : far, x);
}

/// For x from zero up.
HWY_INLINE float positive_erfc(float x) {
  const float bounded = x > 10.25F ? 10.25F : x;
  const float t = 2 / (2 + bounded);
  const float scaled =
      polynomial(t - 0.5F, 0.510791361F, 0.687160969F, 0.558943331F, 0.145742163F, -0.172033682F,
                 -0.102932252F, 0.0975040644F, 0.046201501F, -0.0682030097F, 0.0129315481F);
  // The square of its first twelve bits is exact.
  const float high = __builtin_bit_cast(float, __builtin_bit_cast(std::int32_t, bounded) & ~0xfff);
  return t * scaled * exp_of_sum(-high * high, (high - bounded) * (high + bounded));
}

HWY_INLINE float erfc(float x) {
  const float tail = positive_erfc(__builtin_fabsf(x));
  return x < 0 ? 2 - tail : tail;
}

HWY_INLINE float erf(float x) {
  const float size = __builtin_fabsf(x);
  const float near =
      size * polynomial(x * x, 1.12837911F, -0.37612626F, 0.112835824F, -0.0268536918F,
                        0.00518809911F, -0.000800818903F, 7.84725926e-05F);
  const float far = 1 - positive_erfc(size > 4 ? 4 : size);
  return __builtin_copysignf(size < 1 ? near : far, x);
}

}  // namespace sporkle::builtin::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();
