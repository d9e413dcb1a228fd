// Everyday loops, each called with several trip counts. It prints a hash of their results.
int printf(const char *, ...);
double fabs(double);

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

#define LOOP __attribute__((noinline))
#define EACH for (int i = 0; i < n; i++)
enum { N = 4000 };

u8 b0[N], b1[3 * N], b2[N];
short h0[N], h1[N], h2[N];
int w0[N], w1[N], w2[N], indices[N];
long long l0[N];
float f0[N], f1[N], f2[2 * N];
double d0[N], d1[N], d2[N];

LOOP void add(int *c, const int *a, const int *b, int n) { EACH c[i] = a[i] + b[i]; }
LOOP void axpy(float *y, const float *x, float a, int n) { EACH y[i] += a * x[i]; }
LOOP void blend(u8 *c, const u8 *a, const u8 *b, u8 k, int n) { EACH c[i] = (a[i] * k + b[i] * (255 - k)) >> 8; }
LOOP void brighten(u8 *a, int n) { EACH a[i] = a[i] + 40 > 255 ? 255 : a[i] + 40; }
LOOP void clamp(short *c, const int *a, int n) { EACH c[i] = a[i] > 32767 ? 32767 : a[i] < -32768 ? -32768 : a[i]; }
LOOP void choose(int *c, const int *a, const int *b, int n) { EACH c[i] = a[i] > 0 && b[i] < 7 ? a[i] - b[i] : b[i]; }
LOOP int count(const u8 *a, u8 x, int n) { int s = 0; EACH s += a[i] == x; return s; }
LOOP int distance(const u8 *a, const u8 *b, int n) { int s = 0; EACH s += a[i] > b[i] ? a[i] - b[i] : b[i] - a[i]; return s; }
LOOP u32 dot(const short *a, const short *b, int n) { u32 s = 0; EACH s += a[i] * b[i]; return s; }
LOOP void fill(int *a, int k, int n) { EACH a[i] = 3 * i + k; }
LOOP void filter(double *c, const double *a, int n) { EACH if (i + 2 < N) c[i] = 0.25 * a[i] + 0.5 * a[i + 1]; }
LOOP void gather(float *restrict c, const float *a, const int *at, int n) { EACH c[i] = a[at[i]] + 1; }
LOOP void grey(u8 *restrict c, const u8 *p, int n) { EACH c[i] = (77 * p[3 * i] + 150 * p[3 * i + 1] + 29 * p[3 * i + 2]) >> 8; }
LOOP int greatest(const int *a, int n) { int m = -1000; EACH m = a[i] > m ? a[i] : m; return m; }
LOOP void guarded(float *c, const float *a, int n) { EACH if (a[i] > 0) c[i] += a[i]; }
LOOP void magnitude(double *c, const double *a, const double *b, int n) { EACH c[i] = fabs(a[i] - b[i]) / 3; }
LOOP void mean(u8 *c, const u8 *a, const u8 *b, int n) { EACH c[i] = (a[i] + b[i] + 1) >> 1; }
LOOP void mix(u32 *a, int n) { EACH a[i] = (a[i] ^ a[i] >> 15) * 0x2c1b3c6d; }
LOOP void pairs(float *restrict c, const float *a, int n) { EACH c[i] = a[2 * i] - a[2 * i + 1]; }
LOOP void promote(double *c, const float *a, const short *b, int n) { EACH c[i] = (double)a[i] * b[i]; }
LOOP void reverse(int *restrict c, const int *a, int n) { EACH c[i] = a[n - 1 - i]; }
LOOP void scale(short *c, const short *a, short k, int n) { EACH c[i] = a[i] * k >> 7; }
LOOP void spaced(short *restrict c, const short *a, long step, int n) { EACH c[i * step] = a[i]; }
LOOP float sum(const float *a, int n) { float s = 0; EACH s += a[i]; return s; }
LOOP long long total(const int *a, int n) { long long s = 0; EACH s += a[i]; return s; }
LOOP void widen(long long *c, const int *a, int n) { EACH c[i] = a[i] * 5LL - 0x123456789; }

static u64 hash, seed = 1;

static int next(void) { return (seed = seed * 6364136223846793005 + 1) >> 32; }

static void note(u64 value) { hash = (hash ^ hash >> 29) * 0x100000001b3 + value; }

static void note_bytes(const void *start, int size) {
    for (int i = 0; i < size; i++) note(((const u8 *)start)[i]);
}

// Runs a loop, and then looks at its output and at a little beyond.
#define INTO(array, call) (call, note_bytes(array, (n + 70 < N ? n + 70 : N) * sizeof *array))

int main(void) {
    for (int i = 0; i < N; i++) {
        b1[i] = next(), b1[N + i] = next(), b1[2 * N + i] = next(), b2[i] = next();
        h1[i] = next(), h2[i] = next(), w1[i] = next() >> 14, w2[i] = next() >> 26;
        f1[i] = next() / 1e7f, f2[i] = next() / 3e5f, f2[N + i] = next() / 7e8f;
        d1[i] = next() / 1e3, d2[i] = next() / 7e5, indices[i] = (u32)next() % N - N / 2;
    }
    static const int counts[] = {0, 1, 7, 64, 131, 1000, 3999};
    for (int turn = 0; turn < 7; turn++) {
        int n = counts[turn];
        INTO(w0, add(w0, w1, w2, n));
        INTO(w0, add(w0 + 1, w0, w2, n / 16));
        INTO(f0, axpy(f0, f1, 1.5f, n));
        INTO(b0, blend(b0, b1, b2, 77, n));
        INTO(b0, brighten(b0, n));
        INTO(h0, clamp(h0, w1, n));
        INTO(w0, choose(w0, w1, w2, n));
        INTO(w0, fill(w0, turn, n));
        INTO(d0, filter(d0, d1, n));
        INTO(f0, gather(f0, f1 + N / 2, indices, n));
        INTO(b0, grey(b0, b1, n));
        INTO(f0, guarded(f0, f1, n));
        INTO(d0, magnitude(d0, d1, d2, n));
        INTO(b0, mean(b0, b1, b2, n));
        INTO(w0, mix((u32 *)w0, n));
        INTO(f0, pairs(f0, f2, n));
        INTO(d0, promote(d0, f1, h1, n));
        INTO(w0, reverse(w0, w1, n));
        INTO(h0, scale(h0, h1, -90, n));
        INTO(h0, spaced(h0, h1, turn % 3, n / 2));
        INTO(l0, widen(l0, w1, n));
        note(count(b1, 9, n)), note(distance(b1, b2, n)), note(dot(h1, h2, n));
        note(greatest(w1, n)), note(total(w1, n)), note((long long)(sum(f1, n) * 4096));
        printf("%d: %llx\n", n, hash);
    }
}
