// Prints the FLOP/s, and the bytes a second of a triad and of reading, that THREADS threads reach
// at best. It is compiled for the machine that runs it, and shares no code with the kernels.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

// Enough independent chains to hide the latency of a multiply-add, and few enough for registers.
#if defined(__AVX512F__)
enum { kVectorBytes = 64, kChains = 24 };
#elif defined(__AVX__)
enum { kVectorBytes = 32, kChains = 12 };
#elif defined(__aarch64__)
enum { kVectorBytes = 16, kChains = 24 };
#else
enum { kVectorBytes = 16, kChains = 12 };
#endif
enum { kLanes = kVectorBytes / sizeof(float), kTurns = 1 << 20, kTrials = 20 };

typedef float Vector __attribute__((vector_size(kVectorBytes)));

// The compiler can neither know the one nor skip the other.
static volatile float half = 0.5f;
static volatile float sink;

static long length;
static Vector *a, *b, *c;

static void Keep(Vector value) {
  for (int lane = 0; lane < kLanes; ++lane) sink = value[lane];
}

static void MultiplyAndAdd(void) {
  const Vector factor = (Vector){0} + half, term = (Vector){0} + half;
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = factor * (float)i;
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * factor + term;
  }
  for (int i = 0; i < kChains; ++i) Keep(chains[i]);
}

static void Fill(void) {
#pragma omp for schedule(static)
  for (long i = 0; i < length; ++i) a[i] = b[i] = c[i] = (Vector){0} + (float)i;
}

static void Triad(void) {
  const float factor = half;
#pragma omp for schedule(static)
  for (long i = 0; i < length; ++i) a[i] = b[i] + factor * c[i];
}

static void Read(void) {
  Vector total = {0};
#pragma omp for schedule(static)
  for (long i = 0; i < length; ++i) total += a[i] + b[i] + c[i];
  Keep(total);
}

static double Shortest(void (*work)(void), int trials) {
  double best = 1e30;
  for (int trial = 0; trial < trials; ++trial) {
    const double start = omp_get_wtime();
#pragma omp parallel
    work();
    const double seconds = omp_get_wtime() - start;
    if (seconds < best) best = seconds;
  }
  return best;
}

int main(int argc, char** argv) {
  if (argc != 3) return fputs("usage: peaks THREADS BYTES_OF_AN_ARRAY\n", stderr), 2;
  const int threads = atoi(argv[1]);
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  length = atol(argv[2]) / kVectorBytes;
  a = aligned_alloc(kVectorBytes, 3 * length * kVectorBytes);
  if (!a) return fputs("out of memory\n", stderr), 1;
  b = a + length;
  c = b + length;
  Shortest(Fill, 1);
  const double flops = 2.0 * threads * kTurns * kChains * kLanes;
  const double bytes = 3.0 * length * kVectorBytes;
  printf("%g ", flops / Shortest(MultiplyAndAdd, 5 * kTrials));
  printf("%g ", bytes / Shortest(Triad, kTrials));
  printf("%g\n", bytes / Shortest(Read, kTrials));
  return 0;
}
