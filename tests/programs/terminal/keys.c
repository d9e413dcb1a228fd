/* Reads single keys, beside a second thread, and never puts the terminal's modes back. */
#include <pthread.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

static void *tick(void *unused) {
    usleep(50000);
    puts("tick");
    sleep(1000);
    return unused;
}

static long read_within(struct termios modes, int tenths) {
    char key;
    modes.c_cc[VMIN] = 0, modes.c_cc[VTIME] = tenths;
    tcsetattr(0, TCSANOW, &modes);
    return read(0, &key, 1);
}

int main(void) {
    struct termios modes, others;
    if (tcgetattr(0, &modes) || !(modes.c_lflag & ICANON)) return 1;
    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VMIN] = 1, modes.c_cc[VTIME] = 0;
    if (tcsetattr(dup(0), TCSAFLUSH, &modes) || tcgetattr(1, &others) || others.c_lflag != modes.c_lflag) return 2;
    pthread_t thread;
    pthread_create(&thread, NULL, tick, NULL);
    for (char key; read(0, &key, 1) == 1;) switch (key) {
        case 'q': return 3;
        case 'c': return *(volatile int *)8;
        case 'l': for (;;);
        case 't': {
            long at_once = read_within(modes, 0), later = read_within(modes, 1);
            tcsetattr(0, TCSADRAIN, &modes);
            printf("timed out: %ld %ld\n", at_once, later);
            break;
        }
        case 'k':
            others.c_cflag = 0, others.c_line = 1, others.c_cc[VINTR] = 'x';
            tcsetattr(0, TCSANOW, &others);
            puts("asked");
            break;
        default: printf("got %c\n", key);
    }
    return 4;
}
