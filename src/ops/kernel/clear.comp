// Sets a run of a buffer's words to zero. The frame says which is the first, and how many there
// are.
layout(local_size_x = THREADS) in;

READS(0, uint, frame);
WRITES(1, uint, target);

void main() {
  uint first = frame.at[launch_argument];
  uint count = frame.at[launch_argument + 1u];
  uint at = group_index() * uint(THREADS * WORDS_EACH) + gl_LocalInvocationIndex;
  for (int word = 0; word < WORDS_EACH; ++word, at += uint(THREADS)) {
    if (at < count) target.at[first + at] = 0u;
  }
}
