// A workgroup's share of the work, its queries, keys and values, and the masks on their scores.

CONSTANTS(inputs){
    TILE_QUERIES,  TILE_KEYS, TILE_COLUMNS,
    KEY_UNIT_SIZE,  // The elements of a key or a value that a thread reads at once,
    KEY_WORDS,      // and the words in one access to them.
    SCALE_BITS,     // Of a float. Without masks it is 1, and EXPONENT_BITS has the scale.
};

READS(0, Words(QUERY_WORDS), queries);
READS(1, Words(KEY_WORDS), keys);
READS(2, Words(KEY_WORDS), values);
DEFINE_READ(queries, HALF, QUERY_WORDS, 4u)
DEFINE_READ(keys, KEY_HALF, KEY_WORDS, KEY_UNIT_SIZE)
DEFINE_READ(values, KEY_HALF, KEY_WORDS, KEY_UNIT_SIZE)

SIZED uint QUERY_ROW = LISTED(QUERY_BY_ROW);
SIZED uint KEY_ROW = LISTED(KEY_BY_ROW);
SIZED uint VALUE_ROW = LISTED(VALUE_BY_ROW);
SIZED uvec3 MASK_ROWS = uvec3(LISTED(MASK0_BY_ROW), LISTED(MASK1_BY_ROW), LISTED(MASK2_BY_ROW));
SIZED uvec3 MASK_COLUMNS =
    uvec3(LISTED(MASK0_BY_COLUMN), LISTED(MASK1_BY_COLUMN), LISTED(MASK2_BY_COLUMN));

// A tile of one head's queries and output columns, and a split of its keys.
struct Share {
  uint first_query;
  uint first_column;
  uint first_key;
  uint end_key;
  // Where the head begins in each operand.
  uint query_start;
  uint key_start;
  uint value_start;
  uvec3 mask_starts;
  uint result_start;
};

// Workgroups that run together share their keys in the cache.
Share own_share() {
  const uint ACROSS = (VALUE_DEPTH + TILE_COLUMNS - 1u) / TILE_COLUMNS;
  uint down = (QUERIES + TILE_QUERIES - 1u) / TILE_QUERIES;
  uint rest = group_index() / ACROSS;
  uint split = SPLIT != 0 ? rest / down % SPLITS : 0u;
  uint head = SPLIT != 0 ? rest / down / SPLITS : rest / down;
  uint split_keys = SPLIT != 0 ? ((KEYS - 1u) / TILE_KEYS / SPLITS + 1u) * TILE_KEYS : KEYS;
  uvec3 place = batch_place(head);
  return Share(rest % down * TILE_QUERIES, group_index() % ACROSS * TILE_COLUMNS,
               split * split_keys, min((split + 1u) * split_keys, KEYS), HEAD_START(QUERY, place),
               HEAD_START(KEY, place), HEAD_START(VALUE, place),
               uvec3(HEAD_START(MASK0, place), HEAD_START(MASK1, place), HEAD_START(MASK2, place)),
               result_start(head, split));
}

// Past its last row, an operand repeats that, so that no load needs a branch. Past its last column,
// it is zero.
#define READ_ROW(name, start, row, end, ROW, column, WIDTH) \
  read_##name((start) + min(row, (end) - 1u) * ROW + (column), WIDTH - int(column))
#define READ_QUERY(share, query, column) \
  READ_ROW(queries, share.query_start, query, QUERIES, QUERY_ROW, column, DEPTH)
#define READ_KEY(share, key, column) \
  READ_ROW(keys, share.key_start, key, share.end_key, KEY_ROW, column, DEPTH)
#define READ_VALUE(share, key, column) \
  READ_ROW(values, share.value_start, key, share.end_key, VALUE_ROW, column, VALUE_DEPTH)

// The values of Mask::Kind.
#define BIAS 1
#define PENALTY 2
#define REPLACEMENT 3
#define WINDOW 4

// An attention::Mask.
struct Mask {
  int kind;
  uint per_word;
  bool hides_if;
  int fill_bits;
  int before;
  int after;
};

// Applies the mask to two scores. Its element is at `index`, within that word.
vec2 masked(Mask mask, uint word, uint index, uint key, vec2 scores) {
  precise vec2 result;
  if (mask.kind == BIAS) {
    result = scores + (mask.per_word == 1u ? uintBitsToFloat(word)
                                           : unpackHalf2x16(word >> (index % 2u * 16u)).x);
    return result;
  }
  int ahead = int(key - word);
  bool hides = mask.kind == WINDOW ? ahead < -mask.before || ahead > mask.after
                                   : ((word >> (index % 4u * 8u) & 0xffu) != 0u) == mask.hides_if;
  float fill = intBitsToFloat(mask.fill_bits);
  result = mask.kind == REPLACEMENT ? vec2(fill) : scores + fill;
  return hides ? result : scores;
}

#define APPLY_MASK(MASK, elements, index, key, scores)                                             \
  masked(Mask(MASK##_KIND, MASK##_PER_WORD, MASK##_HIDES_IF != 0, MASK##_FILL_BITS, MASK##_BEFORE, \
              MASK##_AFTER),                                                                       \
         elements.at[(index) / MASK##_PER_WORD], index, key, scores)

#if MASK0_KIND
READS(3, uint, mask0);
#endif
#if MASK1_KIND
READS(4, uint, mask1);
#endif
#if MASK2_KIND
READS(5, uint, mask2);
#endif

// Where a query's row begins in each mask.
uvec3 mask_rows(Share share, uint query) {
  return share.mask_starts + min(query, QUERIES - 1u) * MASK_ROWS;
}

// Turns a query's product with a key into their score, and raises the peak to it. Unless it
// `may_pass_end`, the key must exist.
float score_of(float product, uvec3 rows, uint key, bool may_pass_end, inout float peak) {
  bool exists = !may_pass_end || key < KEYS;
  // The second is what the masks alone make of a score.
  precise vec2 scores = vec2(product * intBitsToFloat(SCALE_BITS), 0.0);
  uvec3 at = rows + (exists ? key : 0u) * MASK_COLUMNS;
#if MASK0_KIND
  scores = APPLY_MASK(MASK0, mask0, at.x, key, scores);
#endif
#if MASK1_KIND
  scores = APPLY_MASK(MASK1, mask1, at.y, key, scores);
#endif
#if MASK2_KIND
  scores = APPLY_MASK(MASK2, mask2, at.z, key, scores);
#endif
  if (!exists) scores = vec2(-INFINITY);
  // The peak stays at -infinity only in a blind row.
  if (GUARD == BLIND_ROWS && scores.y != -INFINITY) peak = max(peak, -LARGEST);
  peak = higher(peak, scores.x);
  return scores.x;
}
