/* The interface of the library in shapes.c. */
#define PUBLIC __attribute__((visibility("default")))

PUBLIC extern int sides;
PUBLIC extern const char *const names[3];
PUBLIC extern _Thread_local int per_thread;

PUBLIC int area(int side);
PUBLIC int describe(int shape);
PUBLIC int greet(void);
PUBLIC int greeting(void);
PUBLIC int next_ticket(void);
PUBLIC int (*own_area(void))(int);
PUBLIC char *copy_of(const char *text);
PUBLIC void fail(void);
PUBLIC int crash(int *pointer);

/* The program defines these. */
int from_program(int);
extern int program_value;
