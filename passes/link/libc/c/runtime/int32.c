/* Arithmetic on 32-bit integers. */
#if __SIZEOF_LONG__ == 4
#include "one_word.h"
#else
unsigned long __muldi3(unsigned long, unsigned long);
unsigned long __udivdi3(unsigned long, unsigned long), __umoddi3(unsigned long, unsigned long);
long __divdi3(long, long), __moddi3(long, long);

unsigned __mulsi3(unsigned left, unsigned right) { return __muldi3(left, right); }
unsigned __udivsi3(unsigned dividend, unsigned divisor) { return __udivdi3(dividend, divisor); }
unsigned __umodsi3(unsigned dividend, unsigned divisor) { return __umoddi3(dividend, divisor); }
int __divsi3(int dividend, int divisor) { return __divdi3(dividend, divisor); }
int __modsi3(int dividend, int divisor) { return __moddi3(dividend, divisor); }
#endif
