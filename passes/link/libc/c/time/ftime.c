#include <sys/timeb.h>
#include <time.h>

int ftime(struct timeb *result) {
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    *result = (struct timeb){.time = now.tv_sec, .millitm = now.tv_nsec / 1000000};
    return 0;
}
