#include <ssp/ssp.h>

__fortified void *memcpy(void *__to, const void *__from, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    return memcpy(__to, __from, __size);
}

__fortified void *memmove(void *__to, const void *__from, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    return memmove(__to, __from, __size);
}

__fortified void *memset(void *__to, int __byte, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    return memset(__to, __byte, __size);
}

__fortified char *strcpy(char *__to, const char *__from) {
    __must_fit(strlen(__from) + 1, __room_for_text(__to));
    return strcpy(__to, __from);
}

__fortified char *strncpy(char *__to, const char *__from, size_t __size) {
    __must_fit(__size, __room_for_text(__to));
    return strncpy(__to, __from, __size);
}

__fortified char *strcat(char *__to, const char *__from) {
    __must_fit(strlen(__to) + strlen(__from) + 1, __room_for_text(__to));
    return strcat(__to, __from);
}

__fortified char *strncat(char *__to, const char *__from, size_t __most) {
    __must_fit(strlen(__to) + __builtin_strnlen(__from, __most) + 1, __room_for_text(__to));
    return strncat(__to, __from, __most);
}

#if __POSIX_VISIBLE >= 200809
__fortified char *stpcpy(char *__to, const char *__from) {
    __must_fit(strlen(__from) + 1, __room_for_text(__to));
    return stpcpy(__to, __from);
}

__fortified char *stpncpy(char *__to, const char *__from, size_t __size) {
    __must_fit(__size, __room_for_text(__to));
    return stpncpy(__to, __from, __size);
}
#endif

#if __GNU_VISIBLE
__fortified void *mempcpy(void *__to, const void *__from, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    return mempcpy(__to, __from, __size);
}
#endif
