/* Runs the destructors of the libraries that the system's loader has mapped. The loader's own
   function for this fails an assertion in a process without glibc, so this reads the list that it
   keeps for debuggers (`struct r_debug` of <link.h>). */
#include <string.h>

enum { DT_NEEDED = 1, DT_STRTAB = 5, DT_DEBUG = 21, DT_FINI_ARRAY = 26, DT_FINI_ARRAYSZ = 28 };

struct dynamic_entry {
    unsigned long tag, value;
};

struct mapped_file {
    unsigned long base;
    const char *path;
    const struct dynamic_entry *entries;
    const struct mapped_file *next;
};

struct debugger_view {
    int version;
    const struct mapped_file *program;
};

extern const struct dynamic_entry _DYNAMIC[] __attribute__((visibility("hidden")));

static unsigned long dynamic_value(const struct dynamic_entry *entry, unsigned long tag) {
    while (entry->tag && entry->tag != tag)
        entry++;
    return entry->value;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int needs(const struct mapped_file *user, const struct mapped_file *library) {
    /* Some loaders add the base to this entry, and some do not. */
    unsigned long names = dynamic_value(user->entries, DT_STRTAB);
    names += names < user->base ? user->base : 0;
    for (const struct dynamic_entry *entry = user->entries; entry->tag; entry++)
        if (entry->tag == DT_NEEDED && !strcmp(file_name((char *)names + entry->value), file_name(library->path)))
            return 1;
    return 0;
}

/* Finishes a library after those that need it. `seen` has a byte for each, starting at `first`. */
static void finish_library(const struct mapped_file *library, const struct mapped_file *first, char *seen) {
    long index = 0;
    for (const struct mapped_file *other = first; other; other = other->next, index++)
        if (!seen[index] && needs(other, library)) {
            seen[index] = 1;
            finish_library(other, first, seen);
        }
    Function **list = (Function **)(library->base + dynamic_value(library->entries, DT_FINI_ARRAY));
    for (long count = dynamic_value(library->entries, DT_FINI_ARRAYSZ) / sizeof *list; count > 0;)
        list[--count]();
}

static void finish_libraries(void) {
    /* A destructor may call `exit`. */
    static int has_begun;
    const struct debugger_view *view = (void *)dynamic_value(_DYNAMIC, DT_DEBUG);
    if (!view || has_begun++)
        return;
    const struct mapped_file *first = view->program->next;
    long count = 1, index = 0;
    for (const struct mapped_file *library = first; library; library = library->next)
        count++;
    char seen[count];
    memset(seen, 0, count);
    for (const struct mapped_file *library = first; library; library = library->next, index++)
        if (!seen[index]) {
            seen[index] = 1;
            finish_library(library, first, seen);
        }
}
