#include <ssp/ssp.h>

__fortified char *fgets(char *__to, int __size, FILE *__stream) {
    __must_fit(__size < 0 ? 0 : (size_t)__size, __room_for_text(__to));
    return fgets(__to, __size, __stream);
}

__fortified size_t fread(void *__to, size_t __size, size_t __count, FILE *__stream) {
    __must_fit(__size * __count, __room_for_bytes(__to));
    return fread(__to, __size, __count, __stream);
}

__fortified int vsnprintf(char *__to, size_t __size, const char *__format, __builtin_va_list __list) {
    __must_fit(__size, __room_for_text(__to));
    return vsnprintf(__to, __size, __format, __list);
}

__fortified int snprintf(char *__to, size_t __size, const char *__format, ...) {
    __must_fit(__size, __room_for_text(__to));
    return snprintf(__to, __size, __format, __builtin_va_arg_pack());
}

__fortified int vsprintf(char *__to, const char *__format, __builtin_va_list __list) {
    if (__room_for_text(__to) == __SIZE_MAX__) return vsprintf(__to, __format, __list);
    int __length = vsnprintf(__to, __room_for_text(__to), __format, __list);
    __must_fit((size_t)__length + 1, __room_for_text(__to));
    return __length;
}

__fortified int sprintf(char *__to, const char *__format, ...) {
    if (__room_for_text(__to) == __SIZE_MAX__) return sprintf(__to, __format, __builtin_va_arg_pack());
    int __length = snprintf(__to, __room_for_text(__to), __format, __builtin_va_arg_pack());
    __must_fit((size_t)__length + 1, __room_for_text(__to));
    return __length;
}
