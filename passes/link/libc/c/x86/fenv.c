/* The floating-point environment (C17 7.6). There are two: the SSE unit's for `float` and `double`,
   and the x87's for `long double`. Modes are set in both, and a flag is up if it is up in either.

   picolibc has these functions too, but asks `cpuid` in each, which a virtual machine makes slow. */
#define _GNU_SOURCE
#define __STDC_WANT_IEC_60559_BFP_EXT__
#include "control.h"

#include <fenv.h>

enum { X87_ROUNDING_SHIFT = 10, X87_DEFAULT = 0x37f, X87_NO_REGISTERS = 0xffff, SSE_DEFAULT = 0x1f80 };

#define WITH_TRAPS(traps) \
    {{._fpu_cw = X87_DEFAULT & ~(traps), ._fpu_tagw = X87_NO_REGISTERS}, SSE_DEFAULT & ~((traps) << SSE_MASK_SHIFT)}

fenv_t _fe_dfl_env = WITH_TRAPS(0);
const fenv_t *const _fe_nomask_env = &(const fenv_t)WITH_TRAPS(FE_ALL_EXCEPT);

static unsigned short x87_control(void) {
    unsigned short bits;
    __asm__ volatile("fnstcw %0" : "=m"(bits));
    return bits;
}

/* Replaces the bits of `field` in both units' control words, where it lies at these shifts. */
static void set_mode(unsigned field, unsigned value, int x87_shift, int sse_shift) {
    unsigned short bits = (x87_control() & ~(field << x87_shift)) | (value & field) << x87_shift;
    __asm__ volatile("fldcw %0" : : "m"(bits));
    set_sse_control((sse_control() & ~(field << sse_shift)) | (value & field) << sse_shift);
}

int fegetround(void) { return x87_control() >> X87_ROUNDING_SHIFT & 3; }

int fesetround(int mode) {
    if (mode & ~3)
        return 1;
    set_mode(3, mode, X87_ROUNDING_SHIFT, SSE_ROUNDING_SHIFT);
    return 0;
}

int fegetexcept(void) { return ~x87_control() & FE_ALL_EXCEPT; }

static int set_masks(int exceptions, unsigned masks) {
    int old = fegetexcept();
    set_mode(exceptions & FE_ALL_EXCEPT, masks, 0, SSE_MASK_SHIFT);
    return old;
}

int feenableexcept(int exceptions) { return set_masks(exceptions, 0); }
int fedisableexcept(int exceptions) { return set_masks(exceptions, FE_ALL_EXCEPT); }

int fegetenv(fenv_t *environment) {
    /* Storing the x87's state masks all its exceptions, so its control word is loaded again. */
    __asm__ volatile("fnstenv %0\n\tfldcw %0" : "=m"(environment->_fpu));
    environment->_sse_mxcsr = sse_control();
    return 0;
}

int fesetenv(const fenv_t *environment) {
    __asm__ volatile("fldenv %0" : : "m"(environment->_fpu));
    set_sse_control(environment->_sse_mxcsr);
    return 0;
}

int fetestexcept(int exceptions) {
    unsigned short status;
    __asm__ volatile("fnstsw %0" : "=m"(status));
    return (status | sse_control()) & exceptions & FE_ALL_EXCEPT;
}

int fegetexceptflag(fexcept_t *flags, int exceptions) {
    *flags = fetestexcept(exceptions);
    return 0;
}

/* A flag that is set in the SSE unit never traps, as one in the x87 would. */
int fesetexceptflag(const fexcept_t *flags, int exceptions) {
    fenv_t environment;
    fegetenv(&environment);
    exceptions &= FE_ALL_EXCEPT;
    environment._fpu._fpu_sw &= ~exceptions;
    environment._sse_mxcsr = (environment._sse_mxcsr & ~exceptions) | (*flags & exceptions);
    return fesetenv(&environment);
}

int feclearexcept(int exceptions) { return fesetexceptflag(&(fexcept_t){0}, exceptions); }
int fesetexcept(int exceptions) { return fesetexceptflag(&(fexcept_t){FE_ALL_EXCEPT}, exceptions); }

int feraiseexcept(int exceptions) {
    fenv_t environment;
    fegetenv(&environment);
    environment._fpu._fpu_sw |= exceptions & FE_ALL_EXCEPT;
    fesetenv(&environment);
    __asm__ volatile("fwait");
    return 0;
}

int feholdexcept(fenv_t *environment) {
    fegetenv(environment);
    fedisableexcept(FE_ALL_EXCEPT);
    return feclearexcept(FE_ALL_EXCEPT);
}

int feupdateenv(const fenv_t *environment) {
    int raised = fetestexcept(FE_ALL_EXCEPT);
    fesetenv(environment);
    return feraiseexcept(raised);
}
