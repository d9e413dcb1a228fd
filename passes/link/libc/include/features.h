/* Programs written for Linux expect this name. */
#include <sys/features.h>
