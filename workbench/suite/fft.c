/* Finds the tones in a noisy signal with a fast Fourier transform, and filters the noise out. */
#include <math.h>
#include <stdio.h>
#include "random.h"

enum { SIZE = 4096 };

static const double TURN = 6.283185307179586;

typedef struct { double re, im; } Complex;

static Complex plus(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
static Complex minus(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
static Complex times(Complex a, Complex b) {
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
static Complex rotation(double turns) { return (Complex){cos(TURN * turns), sin(TURN * turns)}; }

static void transform(Complex *data, int size, int direction) {
    for (int i = 1, reversed = 0; i < size; i++) {
        int bit = size / 2;
        for (; reversed & bit; bit /= 2) reversed ^= bit;
        reversed |= bit;
        if (i < reversed) {
            Complex held = data[i];
            data[i] = data[reversed];
            data[reversed] = held;
        }
    }
    for (int half = 1; half < size; half *= 2) {
        Complex step = rotation(direction * 0.5 / half);
        for (int start = 0; start < size; start += 2 * half) {
            Complex twiddle = {1, 0};
            for (int i = start; i < start + half; i++) {
                Complex even = data[i], odd = times(data[i + half], twiddle);
                data[i] = plus(even, odd);
                data[i + half] = minus(even, odd);
                twiddle = times(twiddle, step);
            }
        }
    }
}

int main(void) {
    static Complex signal[SIZE];
    for (int frame = 1; frame <= 3; frame++) {
        Complex tone = {1, 0}, step = rotation(217.0 * frame / SIZE);
        for (int i = 0; i < SIZE; i++, tone = times(tone, step))
            signal[i] = (Complex){frame * tone.im + random_below(2001) / 500.0 - 2, 0};
        transform(signal, SIZE, -1);
        for (int i = 0; i < SIZE; i++) {
            double amplitude = 2 * sqrt(signal[i].re * signal[i].re + signal[i].im * signal[i].im) / SIZE;
            if (amplitude < 0.5) signal[i] = (Complex){0, 0};
            else if (i < SIZE / 2) printf("tone %d of amplitude %.3f", i, amplitude);
        }
        transform(signal, SIZE, 1);
        printf(", sample %.3f\n", signal[100].re / SIZE);
    }
}
