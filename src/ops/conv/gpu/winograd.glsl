// Winograd's F(TILE x TILE, 3x3), for a TILE of 2 or 4. Each transform is written for one line, and
// applied to rows and then to columns.
//
// Between the transforms lies an image of one row, with a pixel for each tile, and SIDE x SIDE sets
// of the original channels or filters: one for each point of a transformed tile.
//
// No term is multiplied by zero. So with a TILE of 2, a NaN reaches only the windows that hold it.

CONSTANTS(winograd){TILE};

const uint SIDE = TILE + 2;
const uint POINTS = SIDE * SIDE;
#define Line float[SIDE]

#if TILE == 2

Line transform_input(Line d) {
  return Line(d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]);
}

Line transform_weights(vec3 g) {
  return Line(g.x, 0.5 * (g.x + g.z + g.y), 0.5 * (g.x + g.z - g.y), g.z);
}

float[TILE] transform_output(Line m) {
  return float[TILE](m[0] + m[1] + m[2], m[1] - m[2] - m[3]);
}

#else

// At 0, 1, -1, 2, -2 and infinity.
Line transform_input(Line d) {
  float near_even = d[4] - 4.0 * d[2];
  float near_odd = d[3] - 4.0 * d[1];
  float far_even = d[4] - d[2];
  float far_odd = 2.0 * (d[3] - d[1]);
  // Only these products round, so they must be fused alike whatever the compiler knows.
  precise float first = fma(-5.0, d[2], fma(4.0, d[0], d[4]));
  precise float last = fma(-5.0, d[3], fma(4.0, d[1], d[5]));
  return Line(first, near_even + near_odd, near_even - near_odd, far_even + far_odd,
              far_even - far_odd, last);
}

Line transform_weights(vec3 g) {
  float far_even = g.x + 4.0 * g.z;
  return Line(g.x / 4.0, (g.x + g.z + g.y) / -6.0, (g.x + g.z - g.y) / -6.0,
              (far_even + 2.0 * g.y) / 24.0, (far_even - 2.0 * g.y) / 24.0, g.z);
}

float[TILE] transform_output(Line m) {
  float near_even = m[1] + m[2];
  float near_odd = m[1] - m[2];
  float far_even = m[3] + m[4];
  float far_odd = m[3] - m[4];
  return float[TILE](m[0] + near_even + far_even, near_odd + 2.0 * far_odd,
                     near_even + 4.0 * far_even, near_odd + 8.0 * far_odd + m[5]);
}

#endif
