/* What `profile-generate` adds to each file: it notes the targets of indirect calls, and appends
   the counts to the profile at exit. Each file has its own copy, so any linker and any C library
   will do. Every name has a prefix, and no string is left without one, as they join the user's. */

typedef __SIZE_TYPE__ size_t;
typedef unsigned long long count;

void *fopen(const char *, const char *);
int setvbuf(void *, char *, int, size_t);
size_t fwrite(const void *, size_t, size_t, void *);
int fclose(void *);
void perror(const char *);
int mkdir(const char *, unsigned);
enum { UNBUFFERED = 2 };

enum { TARGETS = 4 };

struct indirect_call {
    count calls;
    struct target {
        count address, calls;
    } targets[TARGETS];
};

struct function {
    /* Its line of the profile up to the first count, and its name as a JSON string. */
    const char *heading, *name;
    /* Null if no pointer can lead to it. */
    void *address;
    /* Its calls, then its edges, and then its indirect calls. */
    count *counts;
    size_t edges, indirect_calls;
};

/* The pass defines these. The table ends with a null heading. */
extern const struct function __profile_functions[];
extern char __profile_text[], __profile_path[];
extern const char __profile_path_in_folder[];

/* A new target takes the place of the rarest, so a count may be too low, but is never too high. */
__attribute__((used, noinline)) static void __profile_note(struct indirect_call *call, size_t address) {
    struct target *rarest = call->targets;
    call->calls++;
    for (struct target *each = call->targets; each < call->targets + TARGETS; each++) {
        if (each->address == address) {
            each->calls++;
            return;
        }
        if (each->calls < rarest->calls)
            rarest = each;
    }
    rarest->address = address;
    rarest->calls = 1;
}

static char *__profile_put(char *out, const char *text) {
    while (*text)
        *out++ = *text++;
    return out;
}

static char *__profile_put_count(char *out, count number) {
    if (number >= 10)
        out = __profile_put_count(out, number / 10);
    *out++ = '0' + number % 10;
    return out;
}

static const char __profile_edges[] = ",\"edges\":[", __profile_indirect[] = "],\"indirect\":[",
                  __profile_calls[] = "{\"calls\":", __profile_targets[] = ",\"targets\":{",
                  __profile_call_end[] = "}}", __profile_line_end[] = "]}\n", __profile_append[] = "a";

static char *__profile_put_call(char *out, const struct indirect_call *call) {
    out = __profile_put_count(__profile_put(out, __profile_calls), call->calls);
    char *first = out = __profile_put(out, __profile_targets);
    for (const struct target *each = call->targets; each < call->targets + TARGETS; each++) {
        if (!each->address)
            continue;
        const struct function *callee = __profile_functions;
        while (callee->heading && (size_t)callee->address != each->address)
            callee++;
        if (!callee->heading)
            continue;
        if (out != first)
            *out++ = ',';
        out = __profile_put(out, callee->name);
        *out++ = ':';
        out = __profile_put_count(out, each->calls);
    }
    return __profile_put(out, __profile_call_end);
}

static char *__profile_put_function(char *out, const struct function *function) {
    const count *edges = function->counts + 1;
    const struct indirect_call *calls = (const void *)(edges + function->edges);
    out = __profile_put_count(__profile_put(out, function->heading), function->counts[0]);
    out = __profile_put(out, __profile_edges);
    for (size_t index = 0; index < function->edges; index++) {
        if (index > 0)
            *out++ = ',';
        out = __profile_put_count(out, edges[index]);
    }
    out = __profile_put(out, __profile_indirect);
    for (size_t index = 0; index < function->indirect_calls; index++) {
        if (index > 0)
            *out++ = ',';
        out = __profile_put_call(out, calls + index);
    }
    return __profile_put(out, __profile_line_end);
}

static void *__profile_open(void) {
    void *file = fopen(__profile_path_in_folder, __profile_append);
    return file ? file : fopen(__profile_path, __profile_append);
}

static void __profile_make_folders(void) {
    for (char *at = __profile_path; *at; at++) {
        if (*at == '/') {
            *at = 0;
            mkdir(__profile_path, 0777);
            *at = '/';
        }
    }
}

/* The pass makes this the last destructor. All goes out in one write, so that programs which end
   at the same time do not mix their lines. */
__attribute__((used)) static void __profile_write(void) {
    char *end = __profile_text;
    for (const struct function *each = __profile_functions; each->heading; each++)
        end = __profile_put_function(end, each);
    void *file = __profile_open();
    if (!file) {
        __profile_make_folders();
        file = __profile_open();
    }
    if (file) {
        setvbuf(file, 0, UNBUFFERED, 0);
        size_t written = fwrite(__profile_text, end - __profile_text, 1, file);
        if (fclose(file) == 0 && written == 1)
            return;
    }
    perror(__profile_path);
}
