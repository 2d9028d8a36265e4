
// @ magnitude i
// These functions are both C and GLSL.
$U magnitude_$S($T x) {
  return x < CAST($T, 0) ? CAST($U, 0) - CAST($U, x) : CAST($U, x);
}

// @ divide_unsigned i
$T divide_unsigned_$S($T a, $T b) {
  return b == CAST($T, 0) ? b : CAST($T, CAST($U, a) / CAST($U, b));
}

// @ divide i
// On magnitudes: that cannot trap, and drivers get the signed kind wrong.
$T divide_$S($T a, $T b) {
  $T size = divide_unsigned_$S(CAST($T, magnitude_$S(a)), CAST($T, magnitude_$S(b)));
  return (a < CAST($T, 0)) != (b < CAST($T, 0)) ? -size : size;
}

// @ remainder i
$T remainder_$S($T a, $T b) {
  $T size = b == CAST($T, 0) ? b : CAST($T, magnitude_$S(a) % magnitude_$S(b));
  return a < CAST($T, 0) ? -size : size;
}

// @ minimum i
$T minimum_$S($T a, $T b) {
  return a < b ? a : b;
}

// @ maximum i
$T maximum_$S($T a, $T b) {
  return a < b ? b : a;
}

// @ minimum r
$T minimum_$S($T a, $T b) {
  return is_nan_$S(a) || b < a ? b : a;
}

// @ maximum r
$T maximum_$S($T a, $T b) {
  return is_nan_$S(a) || a < b ? b : a;
}

// @ shift_left i
$T shift_left_$S($T x, int by) {
  return by < 0 || by >= $BITS ? CAST($T, 0) : CAST($T, CAST($U, x) << by);
}

// @ shift_right i
$T shift_right_$S($T x, int by) {
  return by < 0 || by >= $BITS ? CAST($T, 0) : CAST($T, CAST($U, x) >> by);
}

// @ shift_arithmetic i
$T shift_arithmetic_$S($T x, int by) {
  return x >> (by < 0 || by >= $BITS ? $BITS - 1 : by);
}

// @ integer_power i
$T integer_power_$S($T base, $T exponent) {
  $U one = CAST($U, 1);
  $U result = one;
  $U square = CAST($U, base);
  if (exponent < CAST($T, 0)) {
    if (base != CAST($T, 1) && base != CAST($T, -1)) return CAST($T, 0);
    exponent &= CAST($T, 1);
  }
  for ($U rest = CAST($U, exponent); rest >= one; rest >>= 1) {
    if ((rest & one) == one) result *= square;
    square *= square;
  }
  return CAST($T, result);
}

// @ integer_power r
$T integer_power_$S($T base, int exponent) {
  $T result = CAST($T, 1);
  if (exponent < 0) base = divide_$S(result, base);
  for (uint rest = exponent < 0 ? 0u - CAST(uint, exponent) : CAST(uint, exponent); rest != 0u;
       rest >>= 1) {
    if ((rest & 1u) != 0u) result *= base;
    base *= base;
  }
  return result;
}

// @ rounding_error r
// Knuth's two-sum.
$T rounding_error_$S($T a, $T b) {
  precise $T sum = a + b;
  precise $T part = sum - a;
  precise $T lost = (a - (sum - part)) + (b - part);
  return is_nan_$S(lost) ? CAST($T, 0) : lost;
}

// @ next_owner w
// An element's owner after a claim, or zero if that conflicts. An owner is a token, above two bits
// for an ir::Use. Tokens below `first` are out of date, and `first` stands for several claimants.
uint next_owner_$S(uint seen, uint first, uint claimant, uint use) {
  uint most_tokens = 0x3ffff000u;  // ir::frame::kMostTokens
  uint exclusive = 3u;
  uint token = first + 1u + claimant % most_tokens;
  if (first > most_tokens) return seen | 1u;
  if (seen >> 2 < first) return token << 2 | use;
  bool is_alike = (seen & 3u) == use;
  if (seen >> 2 == token) return is_alike ? seen : seen | exclusive;
  return is_alike && use != exclusive ? first << 2 | use : 0u;
}
