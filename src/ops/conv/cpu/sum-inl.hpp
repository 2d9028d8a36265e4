// Blocked summation for the microkernels. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class Sum, int kRows, int kColumns, class Visit>
HWY_INLINE void for_each_sum(Sum (&sums)[kRows][kColumns], const Visit& visit) {
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(6)
    for (int column = 0; column < kColumns; ++column) visit(sums[row][column], row, column);
  }
}

// Sets `sums` to `initial(row, column)` plus all the terms, of which `add_terms(count)` adds the
// next so many to `sums`. The initial values are a bias, or else the totals of earlier blocks.
template <int kRows, int kColumns, class Initial, class AddTerms>
HWY_INLINE void sum_in_blocks(Vector (&sums)[kRows][kColumns], std::int64_t terms, bool is_bias,
                              const Initial& initial, const AddTerms& add_terms) {
  constexpr Floats kTag;
  const auto clear = [](Vector& sum, int, int) HWY_ATTR { sum = hn::Zero(Floats()); };
  const bool begins_with_initial = is_bias && terms <= linalg::kTermsAfterBias;
  if (begins_with_initial) {
    for_each_sum(sums,
                 [&](Vector& sum, int row, int column) HWY_ATTR { sum = initial(row, column); });
  } else {
    for_each_sum(sums, clear);
  }

  constexpr std::int64_t kCount = kLanes * kRows * kColumns;
  HWY_ALIGN float recent[kCount];
  double earlier[kCount];
  const auto total_of = [&](int row, int column) {
    return recent + (((row * kColumns) + column) * kLanes);
  };
  for (std::int64_t blocks = 1;; ++blocks) {
    const std::int64_t left = terms - ((blocks - 1) * linalg::kBlockTerms);
    add_terms(std::min(left, linalg::kBlockTerms));
    if (blocks > 1) {
      for_each_sum(sums, [&](Vector& sum, int row, int column) HWY_ATTR {
        sum = hn::Add(sum, hn::Load(kTag, total_of(row, column)));
      });
    }
    if (HWY_LIKELY(left <= linalg::kBlockTerms)) break;
    for_each_sum(sums, [&](Vector& sum, int row, int column)
                           HWY_ATTR { hn::Store(sum, kTag, total_of(row, column)); });
    Totals{recent, earlier, kCount}.before_block(blocks, left <= 2 * linalg::kBlockTerms);
    for_each_sum(sums, clear);
  }
  if (begins_with_initial) return;
  for_each_sum(sums, [&](Vector& sum, int row, int column)
                         HWY_ATTR { sum = hn::Add(sum, initial(row, column)); });
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
