/* Intrinsics as programs use them. It exits with the line that is wrong. */
#include <cpuid.h>
#include <setjmp.h>
#include <x86intrin.h>

#define CHECK(condition) if (!(condition)) return __LINE__

static int data[1003];
static volatile int seven = 7;

static long long plain_sum(void) {
  long long sum = 0;
  for (int i = 0; i < 1003; i++) sum += data[i] >= 128 ? data[i] : 0;
  return sum;
}

static long long narrow_sum(void) {
  __m128i sums = _mm_setzero_si128(), least = _mm_set1_epi32(127);
  int i = 0, lanes[4];
  for (; i + 4 <= 1003; i += 4) {
    __m128i values = _mm_loadu_si128((__m128i *)(data + i));
    sums = _mm_add_epi32(sums, _mm_and_si128(values, _mm_cmpgt_epi32(values, least)));
  }
  _mm_storeu_si128((__m128i *)lanes, sums);
  long long sum = lanes[0] + lanes[1] + lanes[2] + lanes[3];
  for (; i < 1003; i++) sum += data[i] >= 128 ? data[i] : 0;
  return sum;
}

#pragma GCC push_options
#pragma GCC target("avx2")
#ifndef __AVX2__
#error the pragma defines its macros
#endif
static inline __m256i large(__m256i values) {
  return _mm256_andnot_si256(_mm256_cmpgt_epi32(_mm256_set1_epi32(128), values), values);
}

static long long wide_sum(void) {
  __m256i sums = _mm256_setzero_si256();
  for (int i = 0; i < 1000; i += 8) sums = _mm256_add_epi32(sums, large(_mm256_loadu_si256((__m256i *)(data + i))));
  __m256i rest = _mm256_maskload_epi32(data + 1000, _mm256_setr_epi32(-1, -1, -1, 0, 0, 0, 0, 0));
  sums = _mm256_add_epi32(sums, large(rest));
  __m128i half = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
  half = _mm_hadd_epi32(half, half);
  return _mm_cvtsi128_si32(_mm_hadd_epi32(half, half));
}
#pragma GCC pop_options
#ifdef __AVX2__
#error and takes them back
#endif

/* What nothing calls may lack its extension. */
static inline __m128i unused(__m128i x) { return _mm_aesimc_si128(x); }

/* More vectors than registers, with instructions that must not swap or fold their operands. */
__attribute__((target("sse4.2"))) static int crowded(void) {
  __m128 all[20];
  unsigned check = 0;
#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) \
  step(10) step(11) step(12) step(13) step(14) step(15) step(16) step(17) step(18) step(19)
#define START(n) __m128 v##n = _mm_setr_ps(n + seven, 100 + n, 200 + n, seven);
#define STEP(n) v##n = _mm_insert_ps(_mm_add_ss(v##n, v19), v0, _MM_MK_INSERTPS_NDX(2, 3, 0));
#define END(n) all[n] = v##n;
  EACH(START)
  for (int round = 0; round < seven - 6; round++) { EACH(STEP) }
  EACH(END)
  for (int n = 0; n < 20; n++) CHECK(all[n][0] == n + 33 && all[n][1] == 100 + n && all[n][3] == 200);
  for (const char *text = "123456789"; *text; text++) check = ~_mm_crc32_u8(~check, *text);
  CHECK(check == 0xe3069283);
  return 0;
}

static int returns_twice(void) {
  static jmp_buf start;
  __m128i pairs = _mm_madd_epi16(_mm_set1_epi16(seven), _mm_set1_epi16(3));
  if (!setjmp(start)) longjmp(start, 1);
  CHECK(_mm_cvtsi128_si32(pairs) == 42 && _mm_movemask_epi8(_mm_set1_epi16(-seven)) == 0xffff);
  return 0;
}

static int rounding(void) {
#pragma STDC FENV_ACCESS ON
  __m128 value = _mm_set1_ps(seven + 0.25f);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
  __m128i up = _mm_cvtps_epi32(value);
  CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
  CHECK(_mm_cvtsi128_si32(up) == 8 && _mm_cvtsi128_si32(_mm_cvtps_epi32(value)) == 7);
  return 0;
}

__attribute__((target("rdrnd,xsave"))) static int chance(void) {
  unsigned long long one = 0, other = 0;
  while (!_rdrand64_step(&one) || !_rdrand64_step(&other)) _mm_pause();
  CHECK(one != other && (_xgetbv(_XCR_XFEATURE_ENABLED_MASK) & 6) == 6);
  return 0;
}

static int processor(void) {
  unsigned a, b, c, d, core;
  __builtin_cpu_init();
  CHECK(__get_cpuid(1, &a, &b, &c, &d) && d & bit_SSE2 && !__get_cpuid(0x7fffffff, &a, &b, &c, &d));
  for (int again = 0; again < 2; again++) CHECK(!__builtin_cpu_supports("aes") == !(c & bit_AES));
  __cpuid(0, a, b, c, d);
  CHECK(!__builtin_cpu_is("amd") == (b != signature_AMD_ebx));
  CHECK(__builtin_cpu_supports("sse2") && !__builtin_cpu_supports("avx512pf"));
  unsigned long long before = __rdtsc();
  CHECK(__rdtscp(&core) > before);
  float *block = _mm_malloc(64, 64);
  CHECK((size_t)block % 64 == 0);
  _mm_free(block);
  return __builtin_cpu_supports("rdrnd") && __builtin_cpu_supports("avx") ? chance() : 0;
}

int main(void) {
  for (int i = 0; i < 1003; i++) data[i] = i * i * seven % 256;
  CHECK(narrow_sum() == plain_sum());
  CHECK(!__builtin_cpu_supports("avx2") || wide_sum() == plain_sum());
  return (__builtin_cpu_supports("sse4.2") ? crowded() : 0) ?: returns_twice() ?: rounding() ?: processor();
}
