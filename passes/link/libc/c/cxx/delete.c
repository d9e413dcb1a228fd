/* C++'s `operator delete`. The forms with a size or brackets call the plain one, which a program may
   have replaced. */
#include <stdlib.h>

#define WEAK __attribute__((weak))

WEAK void _ZdlPv(void *memory) { free(memory); }
WEAK void _ZdaPv(void *memory) { _ZdlPv(memory); }
WEAK void _ZdlPvm(void *memory, size_t size) { _ZdlPv(memory); }
WEAK void _ZdaPvm(void *memory, size_t size) { _ZdaPv(memory); }

WEAK void _ZdlPvSt11align_val_t(void *memory, size_t align) { free(memory); }
WEAK void _ZdaPvSt11align_val_t(void *memory, size_t align) { _ZdlPvSt11align_val_t(memory, align); }
WEAK void _ZdlPvmSt11align_val_t(void *memory, size_t size, size_t align) { _ZdlPvSt11align_val_t(memory, align); }
WEAK void _ZdaPvmSt11align_val_t(void *memory, size_t size, size_t align) { _ZdaPvSt11align_val_t(memory, align); }
