
// @ not_a_number f
// GLSL's own functions may be wrong in the fourth digit, and wholly so for large arguments. These
// reduce the range, and sum a Taylor series.
float not_a_number_f32() {
  return uintBitsToFloat(0x7fc00000u);
}

// @ infinity f
float infinity_f32() {
  return uintBitsToFloat(0x7f800000u);
}

// @ scaled_exp f
// exp(r) * 2^n, for |r| up to 0.4.
float scaled_exp_f32(float r, float n) {
  precise float series =
      1.0 +
      r * (1.0 + r * (1.0 / 2 +
                      r * (1.0 / 6 +
                           r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040)))))));
  int power = int(clamp(n, -250.0, 250.0));
  precise float result = series * intBitsToFloat((power / 2 + 127) << 23) *
                         intBitsToFloat((power - power / 2 + 127) << 23);
  return result;
}

// @ exp f
float exp_f32(float x) {
  if (IS_ROUGH) return is_nan_f32(x) ? x : exp2(x * 1.44269504);
  precise float bounded = clamp(x, -120.0, 100.0);
  precise float n = roundEven(bounded * 1.44269504);
  precise float r = (bounded - n * 0.693359375) + n * 2.12194440e-4;  // ln 2, in two parts.
  return is_nan_f32(x) ? x : scaled_exp_f32(r, n);
}

// @ log_fraction f
// log(x / 2^power), for a power that brings x near 1.
float log_fraction_f32(float x, OUT(int) power) {
  float m = frexp(x, power);
  if (m < 0.70710678) {
    m += m;
    --power;
  }
  precise float s = divide_f32(m - 1.0, m + 1.0);
  precise float z = s * s;
  precise float result =
      2.0 * s + 2.0 * s * z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9))));
  return result;
}

// @ log f
float log_f32(float x) {
  if (x == 0.0) return -infinity_f32();
  if (x < 0.0) return not_a_number_f32();
  if (!is_finite_f32(x)) return x;
  int power;
  float fraction = log_fraction_f32(x, power);
  precise float result = (fraction - float(power) * 2.12194440e-4) + float(power) * 0.693359375;
  return result;
}

// @ log10 f
float log10_f32(float x) {
  float rough = divide_f32(log_f32(x), 2.30258509);
  float whole = roundEven(rough);  // People count digits with it, so powers of ten are exact.
  return whole >= 0.0 && whole <= 10.0 && x == integer_power_f32(10.0, int(whole)) ? whole : rough;
}

// @ log_one_plus f
float log_one_plus_f32(float x) {
  precise float sum = 1.0 + x;
  precise float kept = sum - 1.0;
  return kept == 0.0 || !is_finite_f32(x) ? x : log_f32(sum) * divide_f32(x, kept);
}

// @ pow f
float pow_f32(float x, float y) {
  bool is_whole = y == trunc(y);
  if (is_whole && abs(y) <= 16.0) return integer_power_f32(x, int(y));
  if (is_nan_f32(x) || is_nan_f32(y) || (x < 0.0 && is_finite_f32(x) && !is_whole))
    return x == 1.0 ? x : not_a_number_f32();
  float sense = x < 0.0 && is_whole && trunc(y * 0.5) != y * 0.5 ? -1.0 : 1.0;
  x = abs(x);
  if (x == 1.0) return sense;
  if (x == 0.0 || !is_finite_f32(x) || abs(y) > 1e18)
    return (x > 1.0) == (y > 0.0) ? sense * infinity_f32() : 0.0;
  int power;
  precise float small = y * log_fraction_f32(x, power) * 1.44269504;
  // With twelve bits of y, the product with the power is exact.
  precise float high = uintBitsToFloat(floatBitsToUint(y) & 0xfffff000u);
  precise float large = high * float(power);
  precise float rest = (y - high) * float(power) + small;
  precise float n = roundEven(large + rest);
  precise float r = clamp((large - n) + rest, -0.6, 0.6) * 0.693147181;
  return sense * scaled_exp_f32(r, n);
}

// @ quarter_turns f
// Mesa's NVK would keep a table of these words in each thread's private memory.
uint word_of_two_over_pi(uint word) {
  uint early = word < 2u ? word * 0xa2f9836eu : word == 2u ? 0x4e441529u : 0xfc2757d1u;
  uint late = word == 4u ? 0xf534ddc0u : word == 5u ? 0xdb629599u : 0x3c439041u;
  return word < 4u ? early : word < 7u ? late : 0xfe5163abu;
}

// Returns |x| less a multiple of pi / 2, by multiplying its digits with the bits of 2 / pi that
// matter at its size.
float quarter_turns_f32(float x, OUT(uint) turns) {
  turns = 0u;
  if (!is_finite_f32(x)) return not_a_number_f32();
  if (abs(x) < 0.785) return abs(x);
  uint first = (floatBitsToUint(x) >> 23 & 0xffu) - 120u;
  uint digits = floatBitsToUint(x) & 0x7fffffu | 0x800000u;
  uint word = first / 32u;
  uint second = word_of_two_over_pi(word + 1u);
  uint third = word_of_two_over_pi(word + 2u);
  uvec3 window = uvec3(word_of_two_over_pi(word), second, third) << (first % 32u) |
                 uvec3(second, third, word_of_two_over_pi(word + 3u)) >> 1 >> (31u - first % 32u);
  uvec3 upper, lower;
  umulExtended(uvec3(digits), window, upper, lower);
  uint carry;
  uint low = uaddCarry(lower.y, upper.z, carry);
  uint high = lower.x + upper.y + carry;
  turns = (high + 0x20000000u) >> 30;
  precise float fraction =
      float(int(high - (turns << 30)) + int(low >> 31)) + float(int(low)) * (1.0 / 4294967296.0);
  return fraction * (1.57079633 / 1073741824.0);
}

// @ turned_sine f
// sin(r + turns * pi / 2).
float turned_sine_f32(float r, uint turns) {
  precise float z = r * r;
  precise float sine =
      r - r * z * (1.0 / 6 - z * (1.0 / 120 - z * (1.0 / 5040 - z * (1.0 / 362880))));
  precise float cosine =
      1.0 -
      z * (1.0 / 2 - z * (1.0 / 24 - z * (1.0 / 720 - z * (1.0 / 40320 - z * (1.0 / 3628800)))));
  float value = (turns & 1u) == 0u ? sine : cosine;
  return (turns & 2u) == 0u ? value : -value;
}

// @ sin f
float sin_f32(float x) {
  uint turns;
  float r = quarter_turns_f32(x, turns);
  return turned_sine_f32(r, turns + (floatBitsToUint(x) >> 31) * 2u);
}

// @ cos f
float cos_f32(float x) {
  uint turns;
  float r = quarter_turns_f32(x, turns);
  return turned_sine_f32(r, turns + 1u);
}

// @ tan f
float tan_f32(float x) {
  return divide_f32(sin_f32(x), cos_f32(x));
}

// @ atan2 f
float atan2_f32(float y, float x) {
  const float PI = 3.14159265;
  if (is_nan_f32(x) || is_nan_f32(y)) return not_a_number_f32();
  float t =
      abs(y) == abs(x) ? float(y != 0.0) : divide_f32(min(abs(x), abs(y)), max(abs(x), abs(y)));
  bool is_steep = t > 0.41421356;
  precise float s = is_steep ? divide_f32(t - 1.0, t + 1.0) : t;
  precise float z = s * s;
  precise float angle =
      s - s * z *
              (1.0 / 3 -
               z * (1.0 / 5 -
                    z * (1.0 / 7 -
                         z * (1.0 / 9 -
                              z * (1.0 / 11 - z * (1.0 / 13 - z * (1.0 / 15 - z * (1.0 / 17))))))));
  if (is_steep) angle += PI / 4;
  if (abs(y) > abs(x)) angle = PI / 2 - angle;
  if (floatBitsToInt(x) < 0) angle = PI - angle;
  return copysign_f32(angle, y);
}

// @ atan f
float atan_f32(float x) {
  return atan2_f32(x, 1.0);
}

// @ other_leg f
float other_leg_f32(float x) {
  precise float square = (1.0 - x) * (1.0 + x);
  return square < 0.0 ? not_a_number_f32() : sqrt_f32(square);
}

// @ asin f
float asin_f32(float x) {
  return atan2_f32(x, other_leg_f32(x));
}

// @ acos f
float acos_f32(float x) {
  return atan2_f32(other_leg_f32(x), x);
}

// @ hypot f
float hypot_f32(float x, float y) {
  float larger = max(abs(x), abs(y));
  float scale = larger > 1e15 ? exp2(-80.0) : larger < 1e-15 ? exp2(80.0) : 1.0;
  precise float a = x * scale;
  precise float b = y * scale;
  return divide_f32(sqrt_f32(fused_f32(a, a, b * b)), scale);
}

// @ cosh f
float cosh_f32(float x) {
  float root = exp_f32(0.5 * abs(x));  // exp(x) itself overflows sooner than cosh(x).
  precise float half_grown = 0.5 * root * root;
  return half_grown + divide_f32(0.25, half_grown);
}

// @ sinh f
float sinh_f32(float x) {
  precise float z = x * x;
  if (z < 1.0)
    return x + x * z *
                   (1.0 / 6 +
                    z * (1.0 / 120 + z * (1.0 / 5040 + z * (1.0 / 362880 + z * (1.0 / 39916800)))));
  return copysign_f32(cosh_f32(x) - exp_f32(-abs(x)), x);
}

// @ tanh f
float tanh_f32(float x) {
  if (abs(x) < 1.0) return divide_f32(sinh_f32(x), cosh_f32(x));
  return copysign_f32(1.0 - divide_f32(2.0, exp_f32(2.0 * abs(x)) + 1.0), x);
}

// @ asinh f
float asinh_f32(float x) {
  float size = abs(x);
  if (size > 1e6) return copysign_f32(log_f32(size) + 0.693147181, x);
  return copysign_f32(log_one_plus_f32(size + divide_f32(x * x, 1.0 + sqrt_f32(1.0 + x * x))), x);
}

// @ acosh f
float acosh_f32(float x) {
  if (x > 1e6) return log_f32(x) + 0.693147181;
  precise float excess = x - 1.0;
  return excess < 0.0 ? not_a_number_f32()
                      : log_one_plus_f32(excess + sqrt_f32(excess * (x + 1.0)));
}

// @ atanh f
float atanh_f32(float x) {
  return copysign_f32(0.5 * log_one_plus_f32(divide_f32(2.0 * abs(x), subtract_f32(1.0, abs(x)))),
                      x);
}

// @ near_erf f
// For |x| up to 1.
float near_erf_f32(float x) {
  precise float z = x * x;
  precise float series =
      1.0 -
      z * (1.0 / 3 -
           z * (1.0 / 10 -
                z * (1.0 / 42 -
                     z * (1.0 / 216 -
                          z * (1.0 / 1320 -
                               z * (1.0 / 9360 -
                                    z * (1.0 / 75600 -
                                         z * (1.0 / 685440 -
                                              z * (1.0 / 6894720 - z * (1.0 / 76204800))))))))));
  return 1.12837917 * x * series;
}

// @ far_erfc f
// For x from 1 up, by the even part of Laplace's continued fraction.
float far_erfc_f32(float x) {
  if (is_nan_f32(x)) return x;
  if (x > 11.0) return 0.0;
  float z = 2.0 * x * x;
  float tail = 0.0;
  for (float k = 24.0; k > 0.0; --k)
    tail = (2.0 * k - 1.0) * (2.0 * k) / (z + 4.0 * k + 1.0 - tail);
  precise float high = uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u);  // Its square is exact.
  precise float low = (high - x) * (high + x);
  return divide_f32(1.12837917 * x, z + 1.0 - tail) * exp_f32(low) * exp_f32(-high * high);
}

// @ erf f
float erf_f32(float x) {
  return abs(x) < 1.0 || is_nan_f32(x) ? near_erf_f32(x)
                                       : copysign_f32(1.0 - far_erfc_f32(abs(x)), x);
}

// @ erfc f
float erfc_f32(float x) {
  return x >= 1.0 ? far_erfc_f32(x) : 1.0 - erf_f32(x);
}
