
// @ decode b
bool decode_b(uint at) {
  return WORD(at) != 0u;
}

// @ encode b
void encode_b(uint at, bool value) {
  WORD(at) = uint(value);
}

// @ decode w
int decode_i32(uint at) {
  return int(WORD(at));
}

// @ encode w
void encode_i32(uint at, int value) {
  WORD(at) = uint(value);
}

// @ decode l
int64_t decode_i64(uint at) {
  return int64_t(packUint2x32(uvec2(WORD(at), WORD(at + 1u))));
}

// @ encode l
void encode_i64(uint at, int64_t value) {
  uvec2 words = unpackUint2x32(uint64_t(value + int64_t(unknown_zero)));
  WORD(at) = words.x;
  WORD(at + 1u) = words.y;
}

// @ decode f
float decode_f32(uint at) {
  return uintBitsToFloat(WORD(at));
}

// @ encode f
void encode_f32(uint at, float value) {
  WORD(at) = floatBitsToUint(value);
}

// @ decode d
double decode_f64(uint at) {
  return packDouble2x32(uvec2(WORD(at), WORD(at + 1u)));
}

// @ encode d
void encode_f64(uint at, double value) {
  WORD(at) = unpackDouble2x32(value).x;
  WORD(at + 1u) = unpackDouble2x32(value).y;
}

// @ watch_loops w
// Once llvmpipe has used up a thread's iterations, it ends every loop after one.
void watch_loops_i32() {
  uint wanted = WORD(7);
  uint laps = 0u;
  KEEP_ROLLED for (uint lap = 1u; lap < wanted; lap *= 2u)++ laps;
  if (laps != 2u) WORD(5) = 1u;
}

// @ hidden i
// The same value, from an operation that no driver can see through. Mesa drops a conversion that
// the next one reverses, and NVIDIA fails on one of a negated value.
$T hidden_$S($T x) {
  return x + $T(unknown_zero);
}

// @ hidden r
$T hidden_$S($T x) {
  precise $T same = x * $T(unknown_zero + 1);
  return same;
}

// @ count_ones w
int count_ones_i32(int x) {
  return bitCount(x);
}

// @ count_ones l
int count_ones_i64(int64_t x) {
  x = hidden_i64(x);
  return bitCount(uint(x)) + bitCount(uint(x >> 32));
}

// @ leading_zeros w
int leading_zeros_i32(int x) {
  return 31 - findMSB(uint(x));
}

// @ leading_zeros l
int leading_zeros_i64(int64_t x) {
  x = hidden_i64(x);
  return uint(x >> 32) != 0u ? 31 - findMSB(uint(x >> 32)) : 63 - findMSB(uint(x));
}

// @ is_nan f
// By its bits, since a driver may assume that there is none.
bool is_nan_f32(float x) {
  return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u;
}

// @ is_nan d
bool is_nan_f64(double x) {
  uvec2 bits = unpackDouble2x32(x);
  return ((bits.y & 0x7fffffffu) | uint(bits.x != 0u)) > 0x7ff00000u;
}

// @ is_finite f
bool is_finite_f32(float x) {
  return (floatBitsToUint(x) & 0x7f800000u) != 0x7f800000u;
}

// @ is_finite d
bool is_finite_f64(double x) {
  return (unpackDouble2x32(x).y & 0x7ff00000u) != 0x7ff00000u;
}

// @ copysign f
float copysign_f32(float size, float sense) {
  return uintBitsToFloat(floatBitsToUint(size) & 0x7fffffffu |
                         floatBitsToUint(sense) & 0x80000000u);
}

// @ copysign d
double copysign_f64(double size, double sense) {
  uvec2 bits = unpackDouble2x32(size);
  return packDouble2x32(
      uvec2(bits.x, bits.y & 0x7fffffffu | unpackDouble2x32(sense).y & 0x80000000u));
}

// @ add r
$T add_$S($T a, $T b) {
  precise $T result = a + b;
  return result;
}

// @ subtract r
$T subtract_$S($T a, $T b) {
  precise $T result = a - b;
  return result;
}

// @ multiply r
$T multiply_$S($T a, $T b) {
  precise $T result = a * b;
  return result;
}

// @ fused r
$T fused_$S($T a, $T b, $T c) {
  precise $T result = fma(a, b, c);
  return result;
}

// @ power_of_two f
float power_of_two_f32(int power) {
  return intBitsToFloat((clamp(power, -126, 127) + 127) << 23);
}

// @ power_of_two d
double power_of_two_f64(int power) {
  return packDouble2x32(uvec2(0u, uint(clamp(power, -1022, 1023) + 1023) << 20));
}

// @ half_exponent f
int half_exponent_f32(float x) {
  return int(floatBitsToUint(x) >> 24 & 0x7fu) - 63;
}

// @ half_exponent d
int half_exponent_f64(double x) {
  return int(unpackDouble2x32(x).y >> 21 & 0x3ffu) - 511;
}

// @ times_power_of_four r
$T times_power_of_four_$S($T x, int power) {
  $T factor = power_of_two_$S(power);
  return multiply_$S(multiply_$S(x, factor), factor);
}

// @ upper_digits f
// Rounds to half the digits, so that any product of two such parts, or of what they leave, is
// exact.
float upper_digits_f32(float x) {
  return uintBitsToFloat((floatBitsToUint(x) + 0x800u) & 0xfffff000u);
}

// @ upper_digits d
double upper_digits_f64(double x) {
  uvec2 bits = unpackDouble2x32(x);
  uint low = (bits.x + 0x4000000u) & 0xf8000000u;
  return packDouble2x32(uvec2(low, bits.y + uint(bits.x >= 0xfc000000u)));
}

// @ shortfall r
// target - a * b, where the two nearly cancel and are far from overflow and underflow.
$T shortfall_$S($T target, $T a, $T b) {
  $T a_upper = upper_digits_$S(a);
  $T b_upper = upper_digits_$S(b);
  precise $T a_lower = a - a_upper;
  precise $T b_lower = b - b_upper;
  precise $T rest =
      target - a_upper * b_upper - a_upper * b_lower - a_lower * b_upper - a_lower * b_lower;
  return rest;
}

// @ fuses r
// Whether `fma` rounds only once, which no specification promises. It is the same throughout a
// shader, so a driver works it out once.
bool fuses_$S() {
  $T epsilon = power_of_two_$S($BITS == 32 ? -23 : -52);
  return fused_$S(hidden_$S($T(1) + epsilon), $T(1) - epsilon, $T(-1)) == -epsilon * epsilon;
}

// @ careful_quotient r
// These two work on numbers that are scaled to near 1, so they hold over the whole range.
$T careful_quotient_$S($T a, $T b) {
  int power = half_exponent_$S(a) - half_exponent_$S(b);
  a = times_power_of_four_$S(a, -half_exponent_$S(a));
  b = times_power_of_four_$S(b, -half_exponent_$S(b));
  precise $T inverse = $T(1) / b;
  precise $T rough = a * inverse;
  if (!is_finite_$S(rough) || rough == $T(0)) return rough;
  precise $T better = rough + shortfall_$S(a, rough, b) * inverse;
  return times_power_of_four_$S(better, power);
}

// @ careful_root r
$T careful_root_$S($T x) {
  int power = half_exponent_$S(x);
  x = times_power_of_four_$S(x, -power);
  precise $T rough = sqrt(x);
  if (!is_finite_$S(rough) || rough == $T(0)) return rough;
  precise $T inverse = $T(0.5) / rough;
  precise $T better = rough + shortfall_$S(x, rough, rough) * inverse;
  return multiply_$S(better, power_of_two_$S(power));
}

// @ divide r
// A GPU multiplies by a rough reciprocal, so that 6.0 / 3.0 may be under 2. One step of Newton's
// mends that, given what the rough quotient leaves. A fused `fma` finds it, unless it underflows.
$T divide_$S($T a, $T b) {
  if (DIVIDES_EXACTLY || (IS_ROUGH && $BITS == 32)) {
    precise $T exact = a / b;
    return exact;
  }
  precise $T inverse = $T(1) / b;
  precise $T rough = a * inverse;
  bool is_moderate = abs(a) > $T(1e-27) && abs(rough) > $T(1e-27) && abs(rough) < $T(1e38);
  $T better = fused_$S(fused_$S(-rough, b, a), inverse, rough);
#ifdef FUSES_FMA
  precise $T own = a / b;  // A branch would cost a tenth of an n-body kernel's speed.
  return is_moderate ? better : own;
#else
  return fuses_$S() && is_moderate ? better : careful_quotient_$S(a, b);
#endif
}

// @ sqrt r
$T sqrt_$S($T x) {
  if (DIVIDES_EXACTLY) {
    precise $T exact = sqrt(x);
    return exact;
  }
  precise $T inverse = inversesqrt(x);
  precise $T rough = x * inverse;
  bool is_moderate = x > $T(1e-27) && x < $T(1e38);
  $T better = fused_$S(fused_$S(-rough, rough, x), $T(0.5) * inverse, rough);
#ifdef FUSES_FMA
  precise $T own = sqrt(x);
  return is_moderate ? better : own;
#else
  return fuses_$S() && is_moderate ? better : careful_root_$S(x);
#endif
}

// @ abs r
$T abs_$S($T x) {
  return abs(x);
}

// @ floor r
$T floor_$S($T x) {
  return floor(x);
}

// @ trunc r
$T trunc_$S($T x) {
  return trunc(x);
}

// @ round r
// Halves go away from zero.
$T round_$S($T x) {
  $T whole = trunc(x);
  return abs(subtract_$S(x, whole)) >= $T(0.5) ? whole + sign(x) : whole;
}

// @ remainder r
// Long division, in which every step is exact.
$T remainder_$S($T a, $T b) {
  if (!is_finite_$S(a) || is_nan_$S(b) || b == $T(0)) return $T(uintBitsToFloat(0x7fc00000u));
  precise $T rest = abs(a);
  $T divisor = abs(b);
  int least, most;
  $T fraction = frexp(divisor, least);
  while (rest >= divisor) {
    $T leading = frexp(rest, most);
    rest -= ldexp(fraction + fraction, leading < fraction ? most - 2 : most - 1);
  }
  return copysign_$S(rest, a);
}
