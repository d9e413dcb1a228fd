// Writes as many bytes as the second argument says, in the way that the first one chooses. Each
// destination holds eight, except in case 0, which must never be stopped.
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

char global[8], large[64];
struct record { char name[8], rest[56]; } record;
struct packet { int length; char data[1]; };
void *volatile seen;

static void unbounded(const char *text, size_t length) {
    struct packet *packet = malloc(sizeof *packet + length);
    strcpy(packet->data, text);
    char *moved = global;
    if (length > 7) moved = large;
    strcpy(moved, text);
    char *middle = large + 60;
    strcpy(middle - 50, text);
    memcpy(record.name, text, length);
    strcpy(record.rest - offsetof(struct record, rest), text);
    close(open("missing", O_RDONLY));
    if (btowc(*text) != L'x') abort();
    seen = packet;
}

int main(int count, char **words) {
    size_t length = atoi(words[2]), room = count + 5;
    char text[64] = "", local[8] = "", array[room];
    memset(text, 'x', length);
    char *alias = local, *fixed = malloc(8), *sized = malloc(room);
    switch (atoi(words[1])) {
    case 0: unbounded(text, length); break;
    case 1: strcpy(global, text); break;
    case 2: memcpy(local, text, length); break;
    case 3: sprintf(local, "%s%.0f", text + 1, 1.0); break;
    case 4: snprintf(local, length, "%s", text); break;
    case 5: strcat(alias, text); break;
    case 6: memset(fixed, 1, length); break;
    case 7: strncpy(&large[56], text, length); break;
    case 8: if (read(0, local, length) < 0) return 1; break;
    case 9: strcpy(record.rest + 48, text); break;
    case 10: strcpy(record.name, text); break;
    case 11: strcpy(sized, text); break;
    case 12: memmove(array, text, length); break;
    }
    seen = local, seen = array, seen = fixed, seen = sized;
    printf("%s\n", "done");
}
