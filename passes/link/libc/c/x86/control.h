/* MXCSR, the register that holds the SSE unit's exception flags, their masks and its rounding mode.
   The flags have the values of <fenv.h>. */
#ifndef X86_CONTROL_H
#define X86_CONTROL_H

enum { SSE_MASK_SHIFT = 7, SSE_ROUNDING_SHIFT = 13 };

static inline unsigned sse_control(void) {
    unsigned bits;
    __asm__ volatile("stmxcsr %0" : "=m"(bits));
    return bits;
}

static inline void set_sse_control(unsigned bits) { __asm__ volatile("ldmxcsr %0" : : "m"(bits)); }

#endif
