#include <stdio.h>

char *gcvt(double value, int digits, char *text) {
    sprintf(text, "%.*g", digits < 17 ? digits : 17, value);
    return text;
}
