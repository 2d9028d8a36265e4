// The activations, numbered as Activation::Kind is.

// By the bits, because a driver may assume that there are no NaNs and drop isnan().
bool is_nan(float x) {
  return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u;
}

// Past this, division by exp() leaves the range in which GLSL promises accuracy.
const float MAX_EXPONENT = 80.0;

float sigmoid(float x) {
  return x < -MAX_EXPONENT ? 0.0 : 1.0 / (1.0 + exp(-x));
}

// Drivers' own tanh overflows for large arguments, and cancels for small ones.
float accurate_tanh(float x) {
  float square = x * x;
  if (square < 0.04) {
    return x + x * square * (-1.0 / 3.0 + square * (2.0 / 15.0 - square * (17.0 / 315.0)));
  }
  return 2.0 * sigmoid(2.0 * x) - 1.0;
}

// The normal distribution function, by Abramowitz and Stegun's 7.1.26: within 1e-7.
float normal_cdf(float x) {
  float t = 1.0 / (1.0 + 0.23164190 * abs(x));
  float series =
      0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  float tail = 0.5 * t * series * exp(-0.5 * x * x);
  return x < 0.0 ? tail : 1.0 - tail;
}

// In a third of the instructions, and within a 20th of float16's rounding up to |x| = 4. Past that
// the tail is under 4e-5. Its logarithm is a minimax polynomial. A NaN passes through the sum.
float short_gelu(float x) {
  float a = min(abs(x), 6.5);
  float high = -0.0524843925 + a * (0.00767894719 + a * (-0.000692164473 + a * 2.79428917e-5));
  float tail = exp2(-1.00001864 + a * (-1.15084033 + a * (-0.459722599 + a * high)));
  return 0.5 * (x + abs(x)) - a * tail;
}

float activate(float x) {
  if (ACTIVATION == 7 && HALF != 0) return short_gelu(x);
#ifdef PRESERVE_NAN  // The arithmetic itself then passes a NaN on.
  if (ACTIVATION == 1) return x < 0.0 ? 0.0 : x;
  if (ACTIVATION == 3) return x < 0.0 ? intBitsToFloat(SLOPE_BITS) * x : x;
  if (ACTIVATION == 5) return x * sigmoid(x);
#endif
  float y = x;
  // clang-format off
  switch (ACTIVATION) {
    case 0: return x;
    case 1: y = max(x, 0.0); break;
    case 2: y = clamp(x, 0.0, 6.0); break;
    case 3: y = x >= 0.0 ? x : intBitsToFloat(SLOPE_BITS) * x; break;
    case 4: y = sigmoid(x); break;
    case 5: y = x * sigmoid(x); break;
    case 6: y = accurate_tanh(x); break;
    case 7: y = x * normal_cdf(x); break;
    case 8: y = x * clamp(x / 6.0 + 0.5, 0.0, 1.0); break;
  }
  // clang-format on
  return is_nan(x) ? x : y;
}
