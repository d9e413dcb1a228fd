/* Where a function goes when it finds the canary below its return address overwritten. */
#include "../linux/system_call.h"

#include <stdlib.h>

void __stack_chk_fail(void) {
    static const char message[] = "*** stack smashing detected ***: terminated\n";
    RAW_CALL(SYS_write, 2, message, sizeof message - 1);
    abort();
}
