/* Misuses of memory, for a `main` that runs one of these functions. The comment in each marks a line
   that the report must point to, and lists what the report must say. */
#include <alloca.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct pair { long first, second; };
struct big { int numbers[50]; };

int table[10], neighbour[10];
char name[8];
_Thread_local int own[4];
int ten = 10;

static int at(const int *numbers, int index) { return numbers[index]; }
static int *same(int *pointer) { return pointer; }
static long sum(struct pair pair) { return pair.first + pair.second; }

void stack_off_by_one(void) {
    int numbers[10];
    for (int i = 0; i <= ten; i++)
        numbers[i] = i; // stack buffer overflow; writes 4 bytes, just past the end; `numbers`, which has 40 bytes; index is 10
}
void stack_far(void) {
    int numbers[10];
    numbers[ten * 100000] = 1; // stack buffer overflow; index is 1000000
}
void stack_constant_index(void) {
    int numbers[4];
    numbers[4] = 1; // stack buffer overflow; is declared in `stack_constant_index`
}
void stack_underflow(void) {
    int numbers[10];
    numbers[-ten] = 1; // stack buffer underflow; 40 bytes before the start
}
void stack_through_pointer(void) {
    int first[10] = {0}, second[10] = {0};
    at(second, 0);
    at(first, 100); // stack buffer overflow in `at`; `first`; called from `stack_through_pointer`
}
void scalar(void) {
    int one = 1;
    same(&one)[1] = 2; // stack buffer overflow; `one`
}
static int element(struct big copy) { return at(copy.numbers, 50); }
void parameter(void) {
    element((struct big){0}); // stack buffer overflow; `copy`
}
void variable_length(void) {
    char text[ten];
    text[ten] = 0; // stack buffer overflow; a variable-length array, which has 10 bytes
}
void from_alloca(void) {
    char *text = alloca(ten);
    text[-1] = 0; // stack buffer underflow; `alloca`
}
void global_off_by_one(void) {
    table[ten] = 1; // global buffer overflow; the global variable `table`; is defined here
}
void global_underflow(void) {
    at(table, -1); // global buffer underflow; `table`
}
void static_local(void) {
    static int counts[3];
    at(counts, 3); // global buffer overflow; the static variable `counts`
}
void thread_local_array(void) {
    at(own, 4); // global buffer overflow; `own`
}
void literal_overrun(void) {
    const char *text = "abc";
    putchar(text[4]); // global buffer overflow; a string literal, which has 4 bytes
}
void literal_written(void) {
    char *text = "abc";
    text[0] = 'x'; // write to a constant; a string literal
}
void heap_off_by_one(void) {
    char *text = malloc(5);
    text[5] = 0; // heap buffer overflow; a block of 5 bytes; allocated by `malloc`, in `heap_off_by_one`
}
void heap_underflow(void) {
    int *numbers = calloc(4, sizeof *numbers);
    numbers[-1] = 0; // heap buffer underflow; `calloc`
}
void heap_far(void) {
    int *first = malloc(40), *second = malloc(80);
    first[1000] = *second; // heap buffer overflow; a block of 40 bytes; index is 1000
}
void heap_large(void) {
    char *bytes = malloc(5000000);
    bytes[5000000] = 1; // heap buffer overflow; a block of 5000000 bytes
}
void partly_outside(void) {
    int *number = malloc(3);
    *number = 1; // heap buffer overflow; running past the end
}
void struct_copied(void) {
    struct big *to = malloc(sizeof to), from = {0};
    *to = from; // heap buffer overflow; writes 200 bytes
}
void struct_passed(void) {
    struct pair *pair = malloc(sizeof(long));
    sum(*pair); // heap buffer overflow; it reads
}
void in_gets(void) {
    char line[8];
    gets(line); // stack buffer overflow in `gets`; `line`
}
void in_fgets(void) {
    fgets(name, 100, stdin); // global buffer overflow in `fgets`; `name`
}
void in_scanf(void) {
    char word[8];
    scanf("%s", word); // stack buffer overflow in `scanf`; `word`
}
void scanf_too_wide(void) {
    float number;
    sscanf("1.5", "%lf", &number); // stack buffer overflow in `sscanf`; `number`
}
void in_fread(void) {
    fread(malloc(4), 1, 20, stdin); // heap buffer overflow in `fread`
}
void in_read(void) {
    char bytes[8];
    read(0, bytes, 20); // stack buffer overflow in `read`; `bytes`
}
void in_write(void) {
    write(1, name, 9); // global buffer overflow in `write`
}
void in_strcpy(void) {
    strcpy(malloc(strlen("eight ch")), "eight ch"); // heap buffer overflow in `strcpy`; running past the end
}
void in_strcat(void) {
    char text[6] = "abc";
    strcat(text, "def"); // stack buffer overflow in `strcat`
}
void in_sprintf(void) {
    char text[4];
    sprintf(text, "%d", 1234); // stack buffer overflow in `sprintf`
}
void in_memcpy(void) {
    memcpy(neighbour, table, 41); // global buffer overflow; reads 41 bytes
}
void in_memset(void) {
    memset(malloc(10), 0, -ten); // heap buffer overflow
}
void in_printf(void) {
    char letters[3] = {'a', 'b', 'c'};
    printf("<%s>", letters); // stack buffer overflow in `printf`; `letters`; must end with '\0'
}
void after_free(void) {
    int *number = malloc(4);
    free(number);
    malloc(4);
    *number = 1; // use after free; freed by `free`, in `after_free`; allocated by `malloc`
}
void after_large_free(void) {
    char *bytes = malloc(5000000);
    free(bytes);
    bytes[70000] = 1; // use after free; a block of 5000000 bytes
}
void after_realloc(void) {
    int *old = malloc(8), *new = realloc(old, 4);
    *new = *old; // use after free; freed by `realloc`
}
void after_fclose(void) {
    FILE *file = tmpfile();
    fclose(file);
    fputs("late", file); // use after free in `fputs`; freed by `fclose`
}
void after_scope(void) {
    int *pointer;
    {
        int inner = 1;
        pointer = &inner;
    }
    *pointer = 2; // use after scope; `inner`
}
static char *greeting(void) {
    char text[] = "hello", *pointer = text;
    return pointer;
}
void after_return(void) {
    printf("%s!", greeting()); // use after return in `printf`; `text`; declared in `greeting`
}
static jmp_buf back;
static int *kept;
static void leap(void) {
    int left = 1;
    kept = &left;
    longjmp(back, 1);
}
void after_longjmp(void) {
    if (!setjmp(back))
        leap();
    *kept = 2; // use after return; `left`
}
void freed_twice(void) {
    char *text = strdup("twice");
    free(text);
    free(text); // double free in `free`; was freed by `free`; allocated by `strdup`
}
void freed_inside(void) {
    free((char *)malloc(10) + 3); // invalid free; 3 bytes into a block of 10 bytes
}
void freed_local(void) {
    int number;
    free(same(&number)); // invalid free; `number`; not on the heap
}
void reallocated_global(void) {
    realloc(same(table), 80); // invalid free in `realloc`; `table`
}
void null_pointer(void) {
    *same(NULL) = 1; // null pointer; NULL
}
void unset_pointer(void) {
    int **pointers = malloc(sizeof *pointers);
    **pointers = 1; // uninitialised value; allocated by `malloc`
}
void unset_variable(void) {
    int *pointer;
    sscanf("1", "%d", pointer); // uninitialised value; passed to `sscanf`; `pointer`
}
void beyond_every_gap(void) {
    int numbers[10];
    same(numbers)[100000] = 1; // stack buffer overflow; `numbers`
}
static int deeper(int depth) { return deeper(depth + 1) + 1; }
void endless_recursion(void) {
    deeper(0); // stack overflow in `deeper`; recursively
}
void huge_array(void) {
    int numbers[5000000]; // stack overflow; `numbers`, which needs 20000000 bytes
    numbers[ten] = 1;
}
