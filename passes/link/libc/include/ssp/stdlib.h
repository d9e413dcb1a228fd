#include <ssp/ssp.h>

__fortified size_t mbstowcs(wchar_t *__to, const char *__from, size_t __count) {
    __must_fit(__count * sizeof(wchar_t), __room_for_text(__to));
    return mbstowcs(__to, __from, __count);
}

__fortified size_t wcstombs(char *__to, const wchar_t *__from, size_t __size) {
    __must_fit(__size, __room_for_text(__to));
    return wcstombs(__to, __from, __size);
}
