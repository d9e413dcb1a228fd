/* Starting threads, and taking back their memory.

   One mapping holds a thread's guard pages, its stack, its thread-local variables and its `struct
   thread`. A thread cannot unmap the stack that it runs on. So whoever joins it does; a detached one
   goes on a list, which is looked at when the next thread is made. */
#include "../segment.h"
#include "thread.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    /* It shares all that it can; it has a thread pointer; the kernel sets and clears its number. */
    AS_THREAD = 0x100 | 0x200 | 0x400 | 0x800 | 0x10000 | 0x40000 | 0x80000 | 0x100000 | 0x200000,
    /* Stacks are as large as the first thread's until they would crowd the address space. */
    LARGE_STACKS = IS_64_BIT ? 256 : 64,
};

static struct thread *finished;
static int finished_lock;

#ifndef __THREADS__
/* This is linked only if a late member of an archive is the first to name `pthread_create`. */
static size_t room_for_variables(void) { return 0; }

static void *make_variables(char *room) {
    static const char message[] = "the C library was linked without threads; link with `-u pthread_create`\n";
    RAW_CALL(SYS_write, 2, message, sizeof message - 1);
    abort();
    return room;
}
#elif defined __PIC__ && defined __x86_64__
/* The system's loader has put the variables of all modules just below the first thread's control
   block, and says where in a vector. A copy that is made before they change is the pattern for others. */
struct module { char *variables; void *unused; };

/* The loader's own code looks at fields far into the block. */
enum { LOADERS_BLOCK = 4096 };

static char *first_block, *pattern;
static const struct module *first_vector;
static size_t variables_size, module_count;

static int has_variables(size_t module) { return (unsigned long)first_vector[module].variables + 1 > 1; }

static void keep_pattern(void) {
    first_block = __thread_pointer();
    first_vector = ((const struct module **)first_block)[1];
    module_count = (size_t)first_vector[-1].variables;
    for (size_t module = 1; module <= module_count; module++)
        if (has_variables(module) && (size_t)(first_block - first_vector[module].variables) > variables_size)
            variables_size = first_block - first_vector[module].variables;
    if ((pattern = __map_pages(variables_size)))
        memcpy(pattern, first_block - variables_size, variables_size);
}

__attribute__((used, section(".preinit_array"))) static void (*first)(void) = keep_pattern;

static size_t room_for_variables(void) { return variables_size + PAGE_BYTES + LOADERS_BLOCK + (module_count + 1) * sizeof(struct module); }

static void *make_variables(char *room) {
    if (!pattern)
        return NULL;
    char *block = room + variables_size;
    block += ((unsigned long)first_block - (unsigned long)block) & (PAGE_BYTES - 1);
    memcpy(block - variables_size, pattern, variables_size);
    struct module *vector = ((struct module **)block)[1] = (struct module *)(block + LOADERS_BLOCK);
    for (size_t module = 1; module <= module_count; module++)
        if (has_variables(module))
            vector[module].variables = block - (first_block - first_vector[module].variables);
    return __copy_control_block(block);
}
#else
#ifdef __PIC__
/* Our loader leaves a description before the first thread's variables. */
static struct segment image;

static const struct segment *pattern(void) {
    if (!image.alignment) {
        unsigned long *words = (unsigned long *)__thread_pointer() - 3;
        image = (struct segment){.address = words[0], .file_size = words[1], .memory_size = words[1], .alignment = words[2]};
    }
    return &image;
}
#else
static const struct segment *pattern(void) { return __thread_image; }
#endif

static size_t room_for_variables(void) { return pattern()->memory_size + 2 * pattern()->alignment + THREAD_CONTROL_BYTES + 16; }

/* Gives the thread pointer. */
static void *make_variables(char *room) {
    const struct segment *image = pattern();
    room += -(unsigned long)room & (image->alignment - 1);
    memcpy(room, (const char *)image->address, image->file_size);
#ifdef __x86_64__
    return __copy_control_block(room + ((image->memory_size + image->alignment - 1) & -image->alignment));
#else
    return room;
#endif
}
#endif

static void reclaim(struct thread *thread) {
    if (thread->mapping)
        RAW_CALL(SYS_munmap, thread->mapping, thread->mapping_size);
}

static void reclaim_finished(void) {
    __lock_word(&finished_lock, NULL);
    for (struct thread **link = &finished, *thread; (thread = *link);) {
        if (LOAD(&thread->id) == 0) {
            *link = thread->next_finished;
            reclaim(thread);
        } else {
            link = &thread->next_finished;
        }
    }
    __unlock_word(&finished_lock);
}

static void add_to_finished(struct thread *thread) {
    __lock_word(&finished_lock, NULL);
    thread->next_finished = finished;
    finished = thread;
    __unlock_word(&finished_lock);
}

/* In the child of `fork`, only the thread that called it is left. */
void __forget_other_threads(void) {
    finished = NULL, finished_lock = 0;
    __living_threads = 1;
    __self->id = RAW_CALL(SYS_set_tid_address, &__self->id);
}

void __exit_thread(void *result) {
    struct thread *self = __self;
    self->cancel_state = PTHREAD_CANCEL_DISABLE;
    self->result = result;
    while (self->cleanups)
        __pop_cleanup(self->cleanups, 1);
    if (__destroy_specific)
        __destroy_specific();
    RELEASED(&__living_threads);
    if (ADD(&__living_threads, -1) == 0) {
        ACQUIRED(&__living_threads);
        exit(0);
    }
    RELEASED(self);
    if (EXCHANGE(&self->state, FINISHED) == DETACHED)
        add_to_finished(self);
    for (;;)
        RAW_CALL(SYS_exit, 0);
}

static void begin(void *thread) {
    ACQUIRED(thread);
    __self = thread;
    RAW_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &__self->blocked_signals, NULL, sizeof(sigset_t));
    __exit_thread(__self->start(__self->argument));
}

static size_t whole_pages(size_t bytes) { return (bytes + PAGE_BYTES - 1) & -(size_t)PAGE_BYTES; }

int __create_thread(pthread_t *result, const pthread_attr_t *given, void *(*start)(void *), void *argument) {
    pthread_attr_t wanted;
    given ? (void)(wanted = *given) : (void)pthread_attr_init(&wanted);
    if (!wanted.__stack_size)
        wanted.__stack_size = LOAD(&__living_threads) <= LARGE_STACKS ? 8 << 20 : 1 << 20;
    if (wanted.__stack_size > __PTRDIFF_MAX__ / 2 || wanted.__guard_size > __PTRDIFF_MAX__ / 2)
        return EAGAIN;
    if (!__has_threads) {
        __self->id = RAW_CALL(SYS_set_tid_address, &__self->id);
        __has_threads = 1;
    }
    reclaim_finished();

    size_t guard = wanted.__stack ? 0 : whole_pages(wanted.__guard_size);
    size_t below = wanted.__stack ? 0 : guard + whole_pages(wanted.__stack_size);
    size_t size = below + whole_pages(sizeof(struct thread) + room_for_variables());
    char *mapping = (char *)RAW_CALL(SYS_mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if ((unsigned long)mapping >= -4095UL)
        return EAGAIN;
    if (RAW_CALL(SYS_mprotect, mapping + guard, size - guard, PROT_READ | PROT_WRITE) < 0) {
        RAW_CALL(SYS_munmap, mapping, size);
        return EAGAIN;
    }
    struct thread *thread = (struct thread *)(mapping + below);
    thread->mapping = mapping, thread->mapping_size = size;
    thread->start = start, thread->argument = argument;
    thread->state = wanted.__detach_state == PTHREAD_CREATE_DETACHED ? DETACHED : JOINABLE;
    void *pointer = make_variables((char *)(thread + 1));
    unsigned long top = wanted.__stack ? (unsigned long)wanted.__stack + wanted.__stack_size : (unsigned long)thread;

    /* No handler may run in the thread before it knows who it is. */
    sigset_t all = ~(sigset_t)0, usual = 0;
    RAW_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &usual, sizeof all);
    thread->blocked_signals = usual;
    *result = (pthread_t)thread;
    ADD(&__living_threads, 1);
    RELEASED(thread);
    long id = pointer ? __clone(AS_THREAD, top & -16UL, &thread->id, pointer, begin, thread) : -1;
    RAW_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &usual, NULL, sizeof usual);
    if (id >= 0)
        return 0;
    ADD(&__living_threads, -1);
    reclaim(thread);
    return EAGAIN;
}

int pthread_join(pthread_t handle, void **result) {
    struct thread *thread = (struct thread *)handle;
    if (!thread)
        return ESRCH;
    if (thread == __self)
        return EDEADLK;
    if (LOAD(&thread->state) == DETACHED)
        return EINVAL;
    for (int id; (id = LOAD(&thread->id));)
        __wait_while(&thread->id, id, CLOCK_MONOTONIC, NULL, CANCELLABLE);
    ACQUIRED(thread);
    if (result)
        *result = thread->result;
    reclaim(thread);
    return 0;
}

int pthread_detach(pthread_t handle) {
    struct thread *thread = (struct thread *)handle;
    int before = EXCHANGE(&thread->state, DETACHED);
    if (before == FINISHED)
        add_to_finished(thread);
    return before == DETACHED ? EINVAL : 0;
}

int pthread_kill(pthread_t thread, int signal) {
    int id = (struct thread *)thread == __self ? RAW_CALL(SYS_gettid) : LOAD(&((struct thread *)thread)->id);
    return id ? -RAW_CALL(SYS_tgkill, RAW_CALL(SYS_getpid), id, signal) : 0;
}

void pthread_exit(void *result) { __exit_thread(result); }
