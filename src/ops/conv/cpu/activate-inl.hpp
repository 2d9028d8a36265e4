// The activations. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE Vector clamp(Vector x, float low, float high) {
  return hn::Min(hn::Max(x, splat(low)), splat(high));
}

// Leaves a NaN as it is.
HWY_INLINE Vector clamp_numbers(Vector x, Clamp limits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Here these give their second operand if either is NaN.
  return hn::Min(splat(limits.most), hn::Max(splat(limits.least), x));
#else
  x = hn::IfThenElse(hn::Lt(x, splat(limits.least)), splat(limits.least), x);
  return hn::IfThenElse(hn::Gt(x, splat(limits.most)), splat(limits.most), x);
#endif
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector tail = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), tail, splat(1)), hn::Add(splat(1), tail));
}

// The normal distribution function, by Abramowitz and Stegun's 7.1.26: within 1e-7.
HWY_INLINE Vector normal_cdf(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(splat(0.23164190F), hn::Abs(x), splat(1)));
  Vector series = splat(1.061405429F);
  for (const float coefficient : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    series = hn::MulAdd(series, t, splat(coefficient));
  }
  const Vector density = exp_of_negative(hn::Mul(hn::Mul(splat(-0.5F), x), x));
  const Vector tail = hn::Mul(hn::Mul(hn::Mul(splat(0.5F), t), series), density);
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

HWY_INLINE Vector apply(Activation activation, Vector x) {
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::none:
      break;
    case Kind::relu:
      return hn::Max(x, splat(0));
    case Kind::relu6:
      return clamp(x, 0, 6);
    case Kind::leaky:
      return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, splat(activation.slope)), x);
    case Kind::sigmoid:
      return sigmoid(x);
    case Kind::silu:
      return hn::Mul(x, sigmoid(x));
    case Kind::tanh:
      return hn::Tanh(Floats(), x);
    case Kind::gelu:
      return hn::Mul(x, normal_cdf(x));
    case Kind::hardswish:
      return hn::Mul(x, clamp(hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)), 0, 1));
  }
  return x;
}

inline void activate(float* values, const float* residual, std::int64_t count,
                     Activation activation) {
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const auto left = static_cast<std::size_t>(count - i);
    Vector x = load_some(values + i, left);
    if (residual != nullptr) x = hn::Add(x, load_some(residual + i, left));
    store_some(hn::IfThenElse(hn::IsNaN(x), x, apply(activation, x)), values + i, left);
  }
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
