/* C++'s `operator new`, under its names in the Itanium ABI. Each form is weak, since a program may
   replace any one of them. There are no exceptions, so running out of memory ends the program. */
#include <stdlib.h>

#define WEAK __attribute__((weak))

static void *or_abort(void *memory) {
    if (!memory)
        abort();
    return memory;
}

WEAK void *_Znwm(size_t size) { return or_abort(malloc(size ? size : 1)); }
WEAK void *_Znam(size_t size) { return _Znwm(size); }

WEAK void *_ZnwmSt11align_val_t(size_t size, size_t align) {
    size_t rounded = size ? (size + align - 1) & -align : align;
    return or_abort(rounded < size ? 0 : aligned_alloc(align, rounded));
}

WEAK void *_ZnamSt11align_val_t(size_t size, size_t align) { return _ZnwmSt11align_val_t(size, align); }
