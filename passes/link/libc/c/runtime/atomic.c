/* The atomic operations that a processor has no instruction for. With threads, one lock makes
   plain accesses do. The names are the compiler's own builtins, hence the `asm` labels. */
#include <stdint.h>

#ifdef __THREADS__
#include "../linux/system_call.h"

static int is_busy;

static int *enter(void) {
    while (__swap(&is_busy, 1))
        RAW_CALL(SYS_sched_yield);
    return &is_busy;
}

static void leave(int **word) { __swap(*word, 0); }

#define ALONE __attribute__((cleanup(leave), unused)) int *word = enter();
#else
#define ALONE
#endif

#define FUNCTION(Type, name, size, parameters) \
    Type name##size parameters __asm__("__" #name #size); \
    Type name##size parameters

#define UPDATE(Type, size, name, new_value) \
    FUNCTION(Type, name, size, (Type *place, Type value)) { \
        ALONE Type old = *place; \
        *place = new_value; \
        return old; \
    }

#define ATOMICS(Type, size) \
    FUNCTION(Type, atomic_load_, size, (const Type *place)) { ALONE return *place; } \
    FUNCTION(void, atomic_store_, size, (Type *place, Type value)) { ALONE *place = value; } \
    UPDATE(Type, size, atomic_exchange_, value) \
    UPDATE(Type, size, atomic_fetch_add_, old + value) \
    UPDATE(Type, size, atomic_fetch_sub_, old - value) \
    UPDATE(Type, size, atomic_fetch_and_, old & value) \
    UPDATE(Type, size, atomic_fetch_or_, old | value) \
    UPDATE(Type, size, atomic_fetch_xor_, old ^ value) \
    UPDATE(Type, size, atomic_fetch_nand_, ~(old & value)) \
    FUNCTION(Type, sync_val_compare_and_swap_, size, (Type *place, Type expected, Type value)) { \
        ALONE Type old = *place; \
        if (old == expected) \
            *place = value; \
        return old; \
    } \
    FUNCTION(_Bool, atomic_compare_exchange_, size, (Type *place, Type *expected, Type value)) { \
        Type wanted = *expected; \
        return (*expected = sync_val_compare_and_swap_##size(place, wanted, value)) == wanted; \
    }

ATOMICS(uint8_t, 1)
ATOMICS(uint16_t, 2)
ATOMICS(uint32_t, 4)
ATOMICS(uint64_t, 8)
#ifdef __SIZEOF_INT128__
ATOMICS(unsigned __int128, 16)
#endif
