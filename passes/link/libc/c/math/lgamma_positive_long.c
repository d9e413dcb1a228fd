/* picolibc's `lgammal_r`, which is quick and accurate for positive arguments only. */
#define lgammal_r __positive_lgammal
#include "../../picolibc/libm/ld/e_lgammal_r.c"
