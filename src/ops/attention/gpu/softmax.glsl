// The online softmax. As a query's scores go by, it keeps their peak, and the total of their
// weights against that peak. When the peak rises, what has been summed so far shrinks to match.

CONSTANTS(softmax){
    GUARD,          // An attention::Guard.
    EXPONENT_BITS,  // Of the float that turns a difference of scores into a power of two.
};

#define BLIND_ROWS 1
#define NAN_ROWS 2

#define INFINITY uintBitsToFloat(0x7f800000u)
const float LARGEST = 3.4028234663852886e38;

// With a guard, a NaN must not become the peak.
float higher(float peak, float score) {
  if (GUARD != 0) return score > peak ? score : peak;
  return max(peak, score);
}

// What is subtracted from the scores. It is finite, so that a hidden key's weight is zero even
// while all so far are hidden.
float centre_of(float peak) {
  return clamp(peak, -LARGEST, LARGEST);
}

// The difference comes first, since a mask may put both near the end of the range.
float weight_of(float score, float centre, float extra_exponent) {
  precise float exponent = fma(score - centre, intBitsToFloat(EXPONENT_BITS), extra_exponent);
  return exp2(exponent);
}

float shrinkage(float old_peak, float new_peak) {
  return weight_of(centre_of(old_peak), centre_of(new_peak), 0.0);
}

// What multiplies the values. Under this guard only the total records a NaN.
float guarded(float weight) {
  return GUARD != NAN_ROWS || weight <= LARGEST ? weight : 0.0;
}

// Weights of zero still pass on a NaN or an infinity among the values.
vec4 normalised(vec4 sums, float peak, float total) {
  if (GUARD == BLIND_ROWS && peak < -LARGEST) return vec4(0.0);
  bool is_guarded = GUARD == NAN_ROWS && (total == 0.0 || isnan(total) || isinf(total));
  precise vec4 result = sums * (is_guarded ? 0.0 : 1.0 / total);
  return result;
}
