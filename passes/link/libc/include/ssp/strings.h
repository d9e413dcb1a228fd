#include <ssp/ssp.h>

#if __BSD_VISIBLE
__fortified void bcopy(const void *__from, void *__to, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    bcopy(__from, __to, __size);
}

__fortified void bzero(void *__to, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    bzero(__to, __size);
}

__fortified void explicit_bzero(void *__to, size_t __size) {
    __must_fit(__size, __room_for_bytes(__to));
    explicit_bzero(__to, __size);
}
#endif
