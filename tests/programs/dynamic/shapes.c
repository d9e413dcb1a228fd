/* A library that uses every kind of reference that a loader has to bind. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shapes.h"

int sides = 4;
const char *const names[3] = {"square", "circle", "triangle"};
_Thread_local int per_thread = 7;
static _Thread_local long tickets[2];
static _Thread_local const char *label = "ticket";
static volatile double scale = 1.0;

extern int absent(void) __attribute__((weak));

__attribute__((constructor)) static void start(void) { puts("library starts"); }
__attribute__((destructor)) static void stop(void) { puts("library stops"); }

int area(int side) { return side * side * scale * 1.001 + (absent ? absent() : 0); }

int describe(int shape) {
    switch (shape) {
    case 0: return sides + program_value;
    case 1: return from_program(sides);
    case 2: return per_thread++;
    case 3: return area(3);
    case 4: return strlen(names[2]);
    case 5: return sides * 100;
    case 6: return sides - 1;
    default: return -1;
    }
}

/* The program replaces this one, even for the call below. */
int greeting(void) { return 1; }
int greet(void) { return greeting(); }

int next_ticket(void) { return ++tickets[1] + strlen(label); }
int (*own_area(void))(int) { return area; }
char *copy_of(const char *text) { return strcpy(malloc(strlen(text) + 1), text); }
void fail(void) { strtol("99999999999999999999999", NULL, 10); }

__attribute__((noinline)) static int follow(volatile int *pointer) { return *pointer + 1; }
int crash(int *pointer) { return follow(pointer) * 3; }
