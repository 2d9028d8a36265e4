// The loops of integer layers. Part of simd.cpp, once per instruction set.
//
// Codes are widened to 16 bits before they are multiplied, since x86's product of bytes saturates.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::RebindToSigned<Floats>;
using Shorts = hn::Repartition<std::int16_t, Words>;
constexpr std::int64_t kPanelWidth = kMaxVectors * kLanes;

inline void widen_codes(const std::uint8_t* codes, std::int64_t count, bool is_signed,
                        std::int16_t* shorts) {
  std::int64_t done = 0;
  const auto widen = [&](auto tag) HWY_ATTR {
    constexpr hn::Rebind<std::int8_t, decltype(tag)> kBytes;
    constexpr std::int64_t kCount = hn::MaxLanes(kBytes);
    const auto flip = hn::Set(kBytes, is_signed ? 0 : INT8_MIN);
    for (; done + kCount <= count; done += kCount) {
      const auto bytes = hn::LoadU(kBytes, reinterpret_cast<const std::int8_t*>(codes + done));
      hn::StoreU(hn::PromoteTo(tag, hn::Xor(bytes, flip)), tag, shorts + done);
    }
  };
  widen(Shorts());
  widen(hn::CappedTag<std::int16_t, linalg::Requantisation::kGrain>());
}

// Left to itself, GCC reorders an unrolled loop until sums spill.
HWY_INLINE void add_pairs(hn::Vec<Shorts> x, hn::Vec<Shorts> weights, hn::Vec<Words>& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;  // An array whose element is an operand would stay in memory.
  decltype(raw) product;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(raw), "=&v"(product)
               : "v"(x.raw), "v"(weights.raw));
  sum.raw = raw;
#else
  auto others = hn::Zero(Words());
  const auto some = hn::ReorderWidenMulAccumulate(Words(), x, weights, hn::Zero(Words()), others);
  sum = hn::Add(sum, hn::RearrangeToOddPlusEven(some, others));
#endif
}

template <int kPixels>
void multiply_code_block(const CodeProduct& product, std::int64_t first_pixel) {
  constexpr hn::Rebind<std::int8_t, Shorts> kBytes;
  hn::Vec<Words> sums[kPixels][kMaxVectors];
  for_each_sum(sums, [](auto& sum, int, int) HWY_ATTR { sum = hn::Zero(Words()); });
  const std::int16_t* const windows = product.windows + (first_pixel * product.pitch);
  const std::int64_t pitch = product.pitch;
  const std::int8_t* weights = product.weights;
  const auto add_pair = [&](const std::int16_t* terms) HWY_ATTR {
    hn::Vec<Shorts> w[kMaxVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kMaxVectors; ++v)
      w[v] = hn::PromoteTo(Shorts(), hn::LoadU(kBytes, weights + (2 * kLanes * v)));
    weights += 2 * kPanelWidth;
    HWY_UNROLL(8)
    for (int p = 0; p < kPixels; ++p) {
      std::int32_t pair = 0;
      std::memcpy(&pair, terms + (p * pitch), sizeof(pair));
      const auto x = hn::BitCast(Shorts(), hn::Set(Words(), pair));
      HWY_UNROLL(4)
      for (int v = 0; v < kMaxVectors; ++v) add_pairs(x, w[v], sums[p][v]);
    }
  };
  for (const std::int16_t *terms = windows, *end = terms + product.terms; terms != end;
       terms += 4) {
    add_pair(terms);
    add_pair(terms + 2);
  }
  std::int32_t* const stored = product.sums + (first_pixel * kPanelWidth);
  for_each_sum(sums, [&](auto& sum, int p, int v) HWY_ATTR {
    hn::StoreU(sum, Words(), stored + (p * kPanelWidth) + (v * kLanes));
  });
}

inline void multiply_codes(const CodeProduct& product) {
  constexpr std::array kBySize = {multiply_code_block<1>, multiply_code_block<2>,
                                  multiply_code_block<3>, multiply_code_block<4>,
                                  multiply_code_block<5>, multiply_code_block<6>};
  for (std::int64_t pixel = 0; pixel < product.pixels; pixel += std::ssize(kBySize))
    kBySize[std::min(product.pixels - pixel, std::ssize(kBySize)) - 1](product, pixel);
}

// One vector of filters, for every pixel. If it is partial, it goes through a copy.
template <bool kIsWhole>
void requantise_vector(const CodeEpilogue& given, std::int64_t filter) {
  using Form = linalg::Requantisation;
  constexpr hn::Rebind<std::uint8_t, Words> kBytes;
  const CodeEpilogue job = given;  // No store can change a copy, so it is read only once.
  const Form::Levels& levels = job.levels;
  const auto count = static_cast<std::size_t>(kIsWhole ? kLanes : job.filters - filter);
  const auto factors = [&](Form::Factors row) HWY_ATTR {
    return hn::LoadU(Words(), job.factors + (row * kPanelWidth) + filter);
  };
  const auto offsets = factors(Form::kOffsets);
  const Vector scales = hn::BitCast(Floats(), factors(Form::kScales));
  const Vector biases = hn::BitCast(Floats(), factors(Form::kBiases));
  const bool is_signed = job.form.residual == DType::int8;
  const auto flip = hn::Set(kBytes, is_signed ? 128 : 0);
  const Vector residual_zero = splat(levels.residual_zero + (is_signed ? 128.0F : 0.0F));
  const auto zero = hn::Set(Words(), static_cast<std::int32_t>(levels.zero));

  for (std::int64_t pixel = 0; pixel < job.pixels; ++pixel) {
    const std::int64_t place = (pixel * job.pitch) + filter;
    const auto store = [&](auto vector) HWY_ATTR {
      using Tag = hn::DFromV<decltype(vector)>;
      auto* const to = reinterpret_cast<hn::TFromD<Tag>*>(job.output) + place;
      hn::TFromD<Tag> copy[kLanes];
      hn::StoreU(vector, Tag(), kIsWhole ? to : copy);
      if (!kIsWhole) std::copy_n(copy, count, to);
    };
    const auto whole =
        hn::Add(hn::LoadU(Words(), job.sums + (pixel * kPanelWidth) + filter), offsets);
    if (job.form.output == DType::int32) {
      store(whole);
      continue;
    }
    Vector y = hn::MulAdd(hn::ConvertTo(Floats(), whole), scales, biases);
    if (job.form.rounds_first)
      y = hn::Mul(hn::Round(clamp(y, levels.first_least, levels.first_most)), splat(levels.step));
    if (job.residual != nullptr) {
      std::uint8_t copy[kLanes] = {};
      if (!kIsWhole) std::copy_n(job.residual + place, count, copy);
      const auto bytes = hn::Xor(hn::LoadU(kBytes, kIsWhole ? job.residual + place : copy), flip);
      y = hn::MulAdd(hn::Sub(hn::ConvertTo(Floats(), hn::PromoteTo(Words(), bytes)), residual_zero),
                     splat(levels.residual_step), y);
    }
    y = clamp(y, levels.least, levels.most);
    if (job.form.output == DType::float32) {
      store(y);
    } else {
      const auto codes = hn::Add(hn::NearestInt(y), zero);
      store(hn::TruncateTo(kBytes, hn::BitCast(hn::RebindToUnsigned<Words>(), codes)));
    }
  }
}

inline void requantise(const CodeEpilogue& job) {
  std::int64_t filter = 0;
  for (; filter + kLanes <= job.filters; filter += kLanes) requantise_vector<true>(job, filter);
  if (filter < job.filters) requantise_vector<false>(job, filter);
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
