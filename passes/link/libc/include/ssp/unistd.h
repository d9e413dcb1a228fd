#include <ssp/ssp.h>

__fortified ssize_t read(int __file, void *__to, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    return read(__file, __to, __size);
}

__fortified char *getcwd(char *__to, size_t __size) {
    __must_fit(__size, __room_for_text(__to));
    return getcwd(__to, __size);
}

#if __POSIX_VISIBLE >= 200809
__fortified ssize_t pread(int __file, void *__to, size_t __size, off_t __offset) {
    __must_fit(__size, __room_for_bytes(__to));
    return pread(__file, __to, __size, __offset);
}

__fortified ssize_t readlink(const char *__path, char *__to, size_t __size) {
    __must_fit(__size, __room_for_text(__to));
    return readlink(__path, __to, __size);
}
#endif
