/* The thread's control block, which %fs points to. The thread-local variables end where it begins
   ("variant II" of ELF's thread-local storage). */
#include "../linux/system_call.h"

struct control_block {
    /* Code cannot read %fs itself, so it reads this. */
    struct control_block *self;
    long unused[4];
    /* The stack protector reads %fs:40. */
    unsigned long canary;
};

_Static_assert(sizeof(struct control_block) == THREAD_CONTROL_BYTES, "the start-up code leaves this much room");

enum { ARCH_SET_FS = 0x1002, AT_RANDOM = 25 };

extern unsigned long *__auxiliary_vector;

void __start_thread(char *variables, unsigned long size) {
    static struct control_block without_variables;
    struct control_block *block = variables ? (void *)(variables + size) : &without_variables;
    block->self = block;
    /* The first byte stays zero, so that a string that runs over can neither show nor restore it. */
    for (unsigned long *entry = __auxiliary_vector; entry[0]; entry += 2)
        if (entry[0] == AT_RANDOM)
            block->canary = *(const unsigned long *)entry[1] << 8;
    RAW_CALL(SYS_arch_prctl, ARCH_SET_FS, block);
}
