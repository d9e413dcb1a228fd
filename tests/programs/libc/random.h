/* A seeded generator, and a checksum for results that are too many to print. */
#include <float.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static uint64_t random_bits(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static unsigned below(unsigned limit) { return (random_bits() >> 20) % limit; }

/* The x87's format is followed by padding. */
enum { LONG_DOUBLE_BYTES = LDBL_MANT_DIG == 64 ? 10 : 16 };

static uint32_t checksum;

static inline void absorb(const void *bytes, size_t count) {
    for (size_t index = 0; index < count; index++)
        checksum = checksum * 31 + ((const unsigned char *)bytes)[index];
}

static inline void report(const char *what) {
    printf("%s %08x\n", what, (unsigned)checksum);
    checksum = 0;
}
