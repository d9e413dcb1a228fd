/* Streams, files, signals, locales and the order of things at exit. */
#include "random.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

static void streams(void) {
    static char block[20000];
    FILE *file = tmpfile();
    for (int round = 0; round < 1500; round++) {
        size_t count = below(below(20) ? 100 : sizeof block);
        long offset = below(2) ? below(30000) : 0;
        fseek(file, offset, below(2) ? SEEK_SET : SEEK_CUR);
        if (below(2)) {
            memset(block, below(4) ? 'a' + round % 26 : '\n', count);
            fwrite(block, 1, count, file);
            fputc('!', file);
        } else {
            absorb(block, fread(block, 1, count, file));
            if (ungetc(fgetc(file), file) != EOF && fgets(block, 50, file))
                absorb(block, strlen(block));
        }
        absorb(&(int){ftell(file) + feof(file)}, sizeof(int));
    }
    fclose(file);
    report("streams");

    char *text, *line = NULL;
    size_t length, size;
    file = open_memstream(&text, &length);
    fprintf(file, "%300d\nlast", 1);
    fclose(file);
    file = fmemopen(text, length, "r");
    for (long got; (got = getline(&line, &size, file)) > 0;)
        printf("line of %ld\n", got);
    fclose(file);
}

static void files(void) {
    char folder[] = "/tmp/libc-XXXXXX", line[20];
    struct stat status;
    if (!mkdtemp(folder) || chdir(folder) < 0)
        exit(1);
    FILE *file = fopen("a", "w");
    fputs("one\n", file);
    file = freopen("a", "a+", file);
    fputs("two\n", file);
    fflush(NULL);
    rename("a", "b");
    stat("b", &status);
    printf("%d %d %d", (int)status.st_size, S_ISREG(status.st_mode), (int)pread(fileno(file), line, sizeof line, 5));
    printf(" %d", ftruncate(fileno(file), 2) + fstat(fileno(file), &status));
    printf(" %d %d\n", (int)status.st_size, fcntl(fileno(file), F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}));
    fclose(file);
    DIR *directory = opendir(".");
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            puts(strrchr(realpath(entry->d_name, NULL), '/'));
    closedir(directory);
    printf("%s\n", fopen("a", "r") ? "" : strerror(errno));
    printf("%s\n", rmdir(folder) ? strerror(errno) : "");
    printf("%d\n", remove("b") == 0 && chdir("/tmp") == 0 && remove(folder) == 0);
}

static void once(void) { puts("once"); }

static void locks(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_once_t has_run = PTHREAD_ONCE_INIT;
    pthread_key_t key;
    for (int round = 0; round < 2; round++)
        printf("%d\n", pthread_once(&has_run, once) + pthread_mutex_trylock(&mutex));
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, "specific");
    puts(pthread_getspecific(key));
}

static sigjmp_buf escape;
static void handler(int number) { siglongjmp(escape, number); }
static void first(void) { puts("registered first"); }
static void second(void) { puts("registered second"); }
__attribute__((destructor)) static void destructor(void) { puts("destructor"); }
static _Thread_local int own = 5;

int main(void) {
    streams();
    files();
    locks();

    signal(SIGUSR1, handler);
    for (volatile int round = 0; round < 2; round++)
        if (sigsetjmp(escape, 1) == SIGUSR1)
            puts("caught");
        else
            raise(SIGUSR1);

    char text[60];
    wchar_t wide[20];
    setenv("NAME", "value", 1);
    strftime(text, sizeof text, "%F %T %a %j", gmtime(&(time_t){4102444799}));
    printf("%s %s %d %d\n", getenv("NAME"), text, own++, setlocale(LC_ALL, "xx_YY") == NULL);
    setlocale(LC_ALL, "C.UTF-8");
    printf("%d", swprintf(wide, 20, L"%4ls|%.1s|%d", L"\u00e9", "\u20acx", 7));
    printf(" %ls %ld\n", wide, wcstol(wide + 7, NULL, 10));

    atexit(first);
    atexit(second);
    fflush(stdout);
    /* Nothing but `exit` flushes this stream. */
    stdout = fdopen(dup(1), "w");
}
