/* Traces spheres with shadows and mirrors; small structs go by value everywhere. */
#include <math.h>
#include <stdio.h>

typedef struct { double x, y, z; } Vector;
typedef struct { Vector start, direction; } Ray;
typedef struct { Vector centre; double radius, brightness, shine; } Sphere;

static const Sphere scene[] = {
    {{0, -1001, 4}, 1000, 0.5, 0.2}, {{-1.3, 0, 4.2}, 1, 0.9, 0.3},     {{1.1, -0.2, 3.6}, 0.8, 0.4, 0.7},
    {{0, -0.7, 2.6}, 0.3, 1, 0},     {{0.4, 1.3, 6.1}, 1.2, 0.7, 0.5},
};

static Vector plus(Vector a, Vector b) { return (Vector){a.x + b.x, a.y + b.y, a.z + b.z}; }
static Vector scale(Vector a, double by) { return (Vector){a.x * by, a.y * by, a.z * by}; }
static Vector minus(Vector a, Vector b) { return plus(a, scale(b, -1)); }
static double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static Vector unit(Vector a) { return scale(a, 1 / sqrt(dot(a, a))); }

static const Sphere *nearest(Ray ray, double *distance) {
    const Sphere *found = NULL;
    *distance = 1e9;
    for (const Sphere *sphere = scene; sphere < scene + sizeof scene / sizeof *scene; sphere++) {
        Vector towards = minus(sphere->centre, ray.start);
        double along = dot(towards, ray.direction);
        double inside = sphere->radius * sphere->radius - dot(towards, towards) + along * along;
        if (inside < 0) continue;
        double hit = along - sqrt(inside);
        if (hit > 1e-6 && hit < *distance) *distance = hit, found = sphere;
    }
    return found;
}

static double trace(Ray ray, int bounces) {
    double distance;
    const Sphere *sphere = nearest(ray, &distance);
    if (!sphere) return 0.1 + 0.1 * ray.direction.y;
    Vector point = plus(ray.start, scale(ray.direction, distance));
    Vector normal = unit(minus(point, sphere->centre));
    Vector to_lamp = unit(minus((Vector){-4, 6, -1}, point));
    double light = dot(normal, to_lamp);
    if (light < 0 || nearest((Ray){point, to_lamp}, &distance)) light = 0;
    light = (0.1 + 0.9 * light) * sphere->brightness;
    if (bounces == 0 || sphere->shine == 0) return light;
    Ray mirrored = {point, minus(ray.direction, scale(normal, 2 * dot(ray.direction, normal)))};
    return light * (1 - sphere->shine) + sphere->shine * trace(mirrored, bounces - 1);
}

int main(void) {
    for (int row = 0; row < 16; row++) {
        char line[57] = "";
        for (int column = 0; column < 56; column++) {
            double light = 0;
            for (int sample = 0; sample < 9; sample++) {
                Vector through = {(column * 3 + sample % 3 - 84) / 130.0, (24 - row * 3 - sample / 3) / 60.0, 1};
                light += trace((Ray){{0, 0, 0}, unit(through)}, 3);
            }
            line[column] = "_.:-=+*#%@"[(int)light];
        }
        puts(line);
    }
}
