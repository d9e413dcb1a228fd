/* What `_FORTIFY_SOURCE` adds. Each header in this folder ends the standard one of its name, with
   inline functions that stop the program if a destination is known to be too small, and otherwise
   call the library's function of the same name. */
#ifndef _SSP_SSP_H_
#define _SSP_SSP_H_

#define __fortified extern __inline __attribute__((__always_inline__, __gnu_inline__))

#if __SSP_FORTIFY_LEVEL > 2
#define __size_after __builtin_dynamic_object_size
#else
#define __size_after __builtin_object_size
#endif

/* From level 2 on, a string must stay within its own member of a struct. */
#define __room_for_bytes(to) __size_after(to, 0)
#define __room_for_text(to) __size_after(to, __SSP_FORTIFY_LEVEL > 1)

/* The size is worked out only if the room is known. */
#define __must_fit(size, room) ((room) != __SIZE_MAX__ && (size) > (room) ? __chk_fail() : (void)0)

_Noreturn void __chk_fail(void);

#endif
