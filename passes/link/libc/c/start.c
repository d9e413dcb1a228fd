/* What happens before `main`, and after it. */
#include "checked/checks.h"
#include "linux/system_call.h"
#include "segment.h"

typedef void Function(void);
typedef void Constructor(int, char **, char **);

/* The linker defines these around the lists that it gathers from all objects. */
extern Constructor *__preinit_array_start[], *__preinit_array_end[];
extern Constructor *__init_array_start[], *__init_array_end[];
extern Function *__fini_array_start[], *__fini_array_end[];

/* These exist only if the program uses `atexit` or a stream. */
extern void __run_exit_handlers(void) __attribute__((weak));
extern void __close_streams(void) __attribute__((weak));

int main(int, char **, char **);

/* POSIX calls this `environ`, which is another name that programs may use for something else. */
char **__environ;
extern char **environ __attribute__((alias("__environ")));

unsigned long *__auxiliary_vector;

/* The system's loader calls `.preinit_array` and the libraries' constructors. Ours calls nothing. */
#if defined __PIC__ && defined __x86_64__
#define HAS_SYSTEM_LOADER 1
#else
#define HAS_SYSTEM_LOADER 0
#endif

#if HAS_SYSTEM_LOADER
#include "x86/destructors.h"
#elif defined __PIC__
/* What our loader passes to a dynamic program: the libraries' functions, in the order in which to
   call them. Each list ends with a null pointer. */
static struct library_calls {
    Constructor **constructors;
    Function **destructors;
} library_calls;
#endif

void _Exit(int status) {
    for (;;)
        RAW_CALL(SYS_exit_group, status);
}

void _exit(int status) __attribute__((alias("_Exit")));

void exit(int status) {
    if (__run_exit_handlers)
        __run_exit_handlers();
    /* Static, so that a destructor that calls `exit` does not start the list again. */
    static long finished;
    while (finished < __fini_array_end - __fini_array_start)
        __fini_array_end[-++finished]();
#if HAS_SYSTEM_LOADER
    finish_libraries();
#elif defined __PIC__
    while (library_calls.destructors && *library_calls.destructors)
        (*library_calls.destructors++)();
#endif
    if (__close_streams)
        __close_streams();
    _Exit(status);
}

#ifndef __PIC__
#ifdef __THREADS__
const struct segment *__thread_image;
#endif

enum { AT_PHDR = 3, AT_PHNUM = 5, PT_TLS = 7 };

/* Room for a control block, and for the padding before it. */
#define AFTER_VARIABLES(image) (THREAD_CONTROL_BYTES ? (image)->alignment + THREAD_CONTROL_BYTES : 0)

/* Gives the first thread its copy of the thread-local variables. */
static void copy_thread_image(const struct segment *image) {
#ifdef __THREADS__
    __thread_image = image;
#endif
    char *block = __map_pages(image->memory_size + image->alignment + AFTER_VARIABLES(image));
    if (!block)
        _Exit(127);
    block += -(unsigned long)block & (image->alignment - 1);
    for (unsigned long index = 0; index < image->file_size; index++)
        block[index] = ((const char *)image->address)[index];
#ifdef __x86_64__
    __start_thread(block, (image->memory_size + image->alignment - 1) & -image->alignment);
#else
    __set_thread_pointer(block);
#endif
}

/* A dynamic program's loader has done this already. */
static void set_up_thread(void) {
    const struct segment *segments = 0;
    unsigned long count = 0;
#ifdef __x86_64__
    __start_thread(0, 0);
#endif
    for (unsigned long *entry = __auxiliary_vector; entry[0]; entry += 2) {
        if (entry[0] == AT_PHDR)
            segments = (const struct segment *)entry[1];
        else if (entry[0] == AT_PHNUM)
            count = entry[1];
    }
    for (; segments && count > 0; segments++, count--)
        if (segments->type == PT_TLS)
            copy_thread_image(segments);
}
#endif

static void find_environment(int argc, char **argv) {
    char **end = __environ = argv + argc + 1;
    while (*end)
        end++;
    __auxiliary_vector = (unsigned long *)end + 1;
}

#if HAS_SYSTEM_LOADER
/* The libraries' constructors run before `_start`, and may look at the environment. */
__attribute__((used, section(".preinit_array"))) static void (*first)(int, char **) = find_environment;
#endif

void __start_program(long *stack, const void *from_loader) {
#ifdef __CHECKED__
    __check_start();
#endif
    int argc = stack[0];
    char **argv = (char **)stack + 1;
#if HAS_SYSTEM_LOADER
    (void)from_loader;
#else
    find_environment(argc, argv);
#ifndef __PIC__
    (void)from_loader;
    set_up_thread();
#endif

    for (long index = 0; index < __preinit_array_end - __preinit_array_start; index++)
        __preinit_array_start[index](argc, argv, __environ);
#ifdef __PIC__
    library_calls = *(const struct library_calls *)from_loader;
    while (*library_calls.constructors)
        (*library_calls.constructors++)(argc, argv, __environ);
#endif
#endif
    for (long index = 0; index < __init_array_end - __init_array_start; index++)
        __init_array_start[index](argc, argv, __environ);
    exit(main(argc, argv, __environ));
}
