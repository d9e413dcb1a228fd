/* The settings for Berkeley SoftFloat, whose sources include this file by name. */
#define LITTLEENDIAN 1
#define SOFTFLOAT_FAST_INT64
#define SOFTFLOAT_FAST_DIV64TO32
#define INLINE_LEVEL 5
#define INLINE static inline
