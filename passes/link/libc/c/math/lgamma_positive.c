/* picolibc's `lgamma_r`, which is quick and accurate for positive arguments only. */
#define lgamma_r __positive_lgamma
#include "../../picolibc/libm/math/sr_lgamma.c"
