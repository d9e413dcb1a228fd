#include <ssp/ssp.h>

__fortified wchar_t *wmemcpy(wchar_t *__to, const wchar_t *__from, size_t __count) {
    __must_fit(__count * sizeof(wchar_t), __room_for_bytes(__to));
    return wmemcpy(__to, __from, __count);
}

__fortified wchar_t *wmemmove(wchar_t *__to, const wchar_t *__from, size_t __count) {
    __must_fit(__count * sizeof(wchar_t), __room_for_bytes(__to));
    return wmemmove(__to, __from, __count);
}

__fortified wchar_t *wmemset(wchar_t *__to, wchar_t __value, size_t __count) {
    __must_fit(__count * sizeof(wchar_t), __room_for_bytes(__to));
    return wmemset(__to, __value, __count);
}

__fortified wchar_t *wcscpy(wchar_t *__to, const wchar_t *__from) {
    __must_fit((wcslen(__from) + 1) * sizeof(wchar_t), __room_for_text(__to));
    return wcscpy(__to, __from);
}

__fortified wchar_t *wcsncpy(wchar_t *__to, const wchar_t *__from, size_t __count) {
    __must_fit(__count * sizeof(wchar_t), __room_for_text(__to));
    return wcsncpy(__to, __from, __count);
}

__fortified wchar_t *wcscat(wchar_t *__to, const wchar_t *__from) {
    __must_fit((wcslen(__to) + wcslen(__from) + 1) * sizeof(wchar_t), __room_for_text(__to));
    return wcscat(__to, __from);
}
