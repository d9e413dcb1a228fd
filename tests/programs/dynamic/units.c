/* A static library that shows whether it has been linked. */
#include <stdio.h>

const char units[] = "metres";

__attribute__((destructor)) static void show(void) { puts(units); }
