/* Working on strings a vector at a time: 32 bytes with AVX2, and otherwise 16 with SSE2.

   A comparison of vectors gives a *mask*, with a bit for each byte. Most strings are short, so the
   first vectors are tested one by one. After those, four make a *group* and share a test.

   A read may run past the end of a string, but never into another page: it is aligned, or its
   place in the page has been checked.

   A file that defines THIS_FILE and includes this one is then itself included for each WIDTH.
   SIZED gives the name of a function for that width. */
#define _GNU_SOURCE
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

/* find.S sets it. */
extern __attribute__((visibility("hidden"))) char __has_avx2;

typedef unsigned Mask;

enum { PAGE = 4096 };

#define IN_PAGE(address) ((uintptr_t)(address) % PAGE)

/* Whether the page has that many bytes from here on. */
#define HAS_ROOM(address, bytes) (IN_PAGE(address) <= PAGE - (bytes))

#define FIRST(mask) ((size_t)(unsigned)__builtin_ctz(mask))
#define LAST(mask) ((size_t)(unsigned)(__builtin_clz(mask) ^ 31))

#define INLINE static inline __attribute__((always_inline))

/* Calls the version of a function that suits the processor. */
#define WIDEST(name, ...) (__builtin_expect(__has_avx2, 1) ? name##_avx2(__VA_ARGS__) : name##_sse2(__VA_ARGS__))

#ifdef THIS_FILE
#define Vector SIZED(Vector)
#define GROUP (4 * WIDTH)

#define LOAD(address) (*(const Vector *)(address))
#define SPREAD(byte) INTRINSIC(set1_epi8)(byte)
#define EQUAL(a, b) INTRINSIC(cmpeq_epi8)(a, b)
#define LEAST(a, b) INTRINSIC(min_epu8)(a, b)
#define MASK(vector) ((Mask)INTRINSIC(movemask_epi8)(vector))
#define ZEROS(vector) MASK(EQUAL(vector, SPREAD(0)))

/* The mask of the first `count` bytes, which are at most a vector. */
#define BELOW(count) ((Mask)((1UL << (count)) - 1))

#define WIDTH 16
#define SIZED(name) name##_sse2
#define INTRINSIC(name) _mm_##name
typedef __m128i_u Vector_sse2;
#include THIS_FILE
#undef WIDTH
#undef SIZED
#undef INTRINSIC

#pragma GCC push_options
#pragma GCC target("avx2,bmi,bmi2")
#define WIDTH 32
#define SIZED(name) name##_avx2
#define INTRINSIC(name) _mm256_##name
typedef __m256i_u Vector_avx2;
#include THIS_FILE
#pragma GCC pop_options
#endif
