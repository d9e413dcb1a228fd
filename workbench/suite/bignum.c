/* Long arithmetic: digits of pi by Machin's formula, and a large factorial. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BASE = 10000, LIMBS = 260 };

/* A fixed-point number; limb 0 is the whole part. */
typedef struct { int limb[LIMBS]; } Number;

static int divide(Number *quotient, const Number *dividend, int divisor) {
    int remainder = 0, is_nonzero = 0;
    for (int i = 0; i < LIMBS; i++) {
        int part = remainder * BASE + dividend->limb[i];
        quotient->limb[i] = part / divisor;
        remainder = part % divisor;
        is_nonzero |= quotient->limb[i];
    }
    return is_nonzero;
}

static void add(Number *sum, const Number *term, int sign) {
    int carry = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        int limb = sum->limb[i] + sign * term->limb[i] + carry;
        carry = limb < 0 ? -1 : limb >= BASE;
        sum->limb[i] = limb - carry * BASE;
    }
}

/* Adds sign * factor * arctan(1 / x). */
static void add_arctangent(Number *sum, int sign, int factor, int x) {
    Number power = {{factor * x}}, term;
    for (int n = 0; divide(&power, &power, x * x); n++) {
        divide(&term, &power, 2 * n + 1);
        add(sum, &term, n % 2 == 0 ? sign : -sign);
    }
}

static int factorial_digit_sum(int n) {
    static uint32_t limbs[400] = {1};
    int count = 1, sum = 0;
    for (int factor = 2; factor <= n; factor++) {
        uint64_t carry = 0;
        for (int i = 0; i < count; i++) {
            carry += (uint64_t)limbs[i] * factor;
            limbs[i] = carry % 1000000000;
            carry /= 1000000000;
        }
        if (carry) limbs[count++] = carry;
    }
    for (int i = 0; i < count; i++)
        for (uint32_t rest = limbs[i]; rest; rest /= 10) sum += rest % 10;
    return sum;
}

int main(void) {
    Number pi;
    memset(&pi, 0, sizeof pi);
    add_arctangent(&pi, 1, 16, 5);
    add_arctangent(&pi, -1, 4, 239);
    printf("pi = %d.", pi.limb[0]);
    for (int i = 1; i <= 250; i++)
        if (i <= 5 || i > 247) printf("%04d%s", pi.limb[i], i == 5 ? "..." : "");
    printf("\nthe digits of 1000! add up to %d\n", factorial_digit_sum(1000));
}
