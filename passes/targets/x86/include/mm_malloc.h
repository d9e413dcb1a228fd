/* Memory with more alignment than `malloc` promises. */
#ifndef _MM_MALLOC_H_INCLUDED
#define _MM_MALLOC_H_INCLUDED

#include <stdlib.h>

/* <stdlib.h> hides this in the strict dialects. */
extern int posix_memalign(void **, size_t, size_t);

static __inline__ void *_mm_malloc(size_t __size, size_t __align) {
  void *__block;
  if (__align == 0 || (__align & (__align - 1)) != 0) return NULL;
  if (__align < sizeof __block) __align = sizeof __block;
  return posix_memalign(&__block, __align, __size) == 0 ? __block : NULL;
}

static __inline__ void _mm_free(void *__block) { free(__block); }

#endif
