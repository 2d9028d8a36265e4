// How results leave. With SPLIT, each workgroup has seen only some of the keys, and writes a record
// for merge_attention.comp: a query's sums, then its peak and its total.

#include "../../../device/half_bits.glsl"

CONSTANTS(result){SPLIT};

const uint RECORD_SUMS = (VALUE_DEPTH + 3u) / 4u * 4u;
const uint RECORD = RECORD_SUMS + 4u;

SIZED uint OUTPUT_ROW = LISTED(OUTPUT_BY_ROW);

#if SPLIT
WRITES(6, float, records);
#elif HALF && ALIGNMENT == 1
UPDATES(6, uint, outputs);
#else
WRITES(6, Words(QUERY_WORDS), outputs);
#endif

// Where a head's results begin.
uint result_start(uint head, uint split) {
  return SPLIT != 0 ? (head * QUERIES * SPLITS + split) * RECORD
                    : HEAD_START(OUTPUT, batch_place(head));
}

// Takes the sums of four columns. It drops what lies outside the output.
void emit(uint start, uint query, uint column, vec4 sums, float peak, float total) {
  if (query >= QUERIES || column >= VALUE_DEPTH) return;
#if SPLIT
  uint record = start + query * SPLITS * RECORD;
  ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) records.at[record + column + i] = sums[i];
  if (column != 0u) return;
  records.at[record + RECORD_SUMS] = peak;
  records.at[record + RECORD_SUMS + 1u] = total;
#else
  vec4 result = normalised(sums, peak, total);
  uint index = start + query * OUTPUT_ROW + column;
#if HALF && ALIGNMENT == 1
  // Another thread may own the word's other half.
  ALWAYS_UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (column + i >= VALUE_DEPTH) continue;
    uint shift = (index + i) % 2u * 16u;
    atomicAnd(outputs.at[(index + i) / 2u], ~(0xffffu << shift));
    atomicOr(outputs.at[(index + i) / 2u], half_bits(result[i]) << shift);
  }
#else
  const uint PER_WORD = HALF != 0 ? 2u : 1u;
  uvec4 words =
      HALF != 0 ? uvec2(pair_bits(result.xy), pair_bits(result.zw)).xyxy : floatBitsToUint(result);
  ALWAYS_UNROLL for (uint i = 0u; i < 4u / PER_WORD; i += QUERY_WORDS) {
    if (column + i * PER_WORD >= VALUE_DEPTH) continue;
    outputs.at[index / (PER_WORD * QUERY_WORDS) + i / QUERY_WORDS] =
        Words(QUERY_WORDS)(uvec4(words[i], words[(i + 1u) % 4u], words.zw));
  }
#endif
#endif
}
