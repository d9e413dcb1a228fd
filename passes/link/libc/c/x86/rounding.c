/* The rounding mode and the exception flags, as the library's own arithmetic numbers them. */
#include "../machine.h"
#include "control.h"

#include <fenv.h>

int __rounding_mode(void) {
    static const char modes[] = {
        [FE_TONEAREST] = TO_NEAREST, [FE_DOWNWARD] = DOWNWARD, [FE_UPWARD] = UPWARD, [FE_TOWARDZERO] = TOWARD_ZERO,
    };
    return modes[sse_control() >> SSE_ROUNDING_SHIFT & 3];
}

void __raise_float_flags(int flags) {
    unsigned raised = (flags & INEXACT ? FE_INEXACT : 0) | (flags & TOO_SMALL ? FE_UNDERFLOW : 0)
                    | (flags & TOO_LARGE ? FE_OVERFLOW : 0) | (flags & DIVIDED_BY_ZERO ? FE_DIVBYZERO : 0)
                    | (flags & INVALID ? FE_INVALID : 0);
    /* Writing the register is slow, and mostly the flags are up already. */
    if (raised & ~sse_control())
        set_sse_control(sse_control() | raised);
}
