
// @ carrying_add f
// What an addition rounds away gathers in the element's carry, until that is enough to be added.
void carrying_add_f32(float* atoms, uint* carries, int64_t place, float value) {
  float* carry = (float*)carries + place;
  do {
    float before = atomic_add_f32(atoms + place, value);
    float lost = rounding_error_f32(before, value);
    if (lost == 0) return;
    float least = __builtin_fabsf(before + value) * 0x1p-24f, seen, kept;
    __atomic_load(carry, &seen, __ATOMIC_RELAXED);
    do {
      kept = seen + lost;
      value = __builtin_fabsf(kept) > least ? kept : 0;
      kept -= value;
    } while (
        !__atomic_compare_exchange(carry, &seen, &kept, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  } while (value != 0);
}
