// Classes, templates, virtual calls and static objects, without exceptions or the C++ library.
extern "C" {
#include <stdio.h>
#include <string.h>
}

inline void *operator new(size_t, void *place) { return place; }

template <typename T> class List {
    T *items = nullptr;
    size_t count = 0, room = 0;

public:
    ~List() {
        for (T &item : *this) item.~T();
        ::operator delete(items);
    }
    void add(T item) {
        if (count == room) {
            T *larger = static_cast<T *>(::operator new((room = 2 * room + 1) * sizeof(T)));
            for (size_t i = 0; i < count; i++) new (larger + i) T(static_cast<T &&>(items[i]));
            ::operator delete(items);
            items = larger;
        }
        new (items + count++) T(static_cast<T &&>(item));
    }
    T *begin() { return items; }
    T *end() { return items + count; }
};

template <typename T> class Owner {
    T *owned;

public:
    Owner(T *owned) : owned(owned) {}
    Owner(Owner &&other) : owned(other.owned) { other.owned = nullptr; }
    ~Owner() { delete owned; }
    T *operator->() const { return owned; }
};

struct Point {
    float x, y, z;
    Point operator+(Point other) const { return {x + other.x, y + other.y, z + other.z}; }
};

struct Named {
    virtual const char *name() const = 0;
    virtual ~Named() {}
};

struct Shape : virtual Named {
    static inline int alive = printf("first\n") * 0;
    Shape() { alive++; }
    ~Shape() { alive--; }
    virtual double area() const = 0;
    virtual Point corner() const { return {1, 2, 3}; }
};

struct Counted : virtual Named {
    long serial;
    Counted() {
        static long next = strlen(stdout ? "four" : "");
        serial = next++;
    }
    virtual long number() const { return serial; }
};

struct Square : Shape {
    double side;
    Square(double side) : side(side) {}
    const char *name() const override { return "square"; }
    double area() const override { return side * side; }
};

struct alignas(64) Circle : Counted, Shape {
    double radius;
    Circle(double radius) : radius(radius) {}
    const char *name() const override { return (size_t)&serial % 64 == 8 ? "circle" : "misplaced"; }
    double area() const override { return 3.14159 * radius * radius + number(); }
    Point corner() const override { return Shape::corner() + Point{0.5, 0.25, 4}; }
};

// It holds its own address, so it must be made where the caller will keep it.
struct Anchored {
    Anchored *self = this;
    Anchored() {}
    Anchored(const Anchored &) {}
};

__attribute__((noinline)) Anchored anchored() { return Anchored(); }

struct Loud {
    const char *what;
    Loud(const char *what) : what(what) { printf("make %s\n", what); }
    ~Loud() { printf("end %s with %d alive\n", what, Shape::alive); }
};

Loud early("early"), late("late");

template <typename F> double total(List<Owner<Shape>> &shapes, F measure) {
    double sum = 0;
    for (auto &shape : shapes) sum += measure(shape.operator->());
    return sum;
}

int main() {
    List<Owner<Shape>> shapes;
    for (int i = 1; i <= 4; i++) {
        static Loud local("local");
        shapes.add(i % 2 ? static_cast<Shape *>(new Square(i)) : new Circle(i));
    }
    for (auto &shape : shapes) printf("%s %.2f %.2f\n", shape->name(), shape->area(), shape->corner().y);
    double (Shape::*member)() const = &Shape::area;
    printf("%.3f of %d\n", total(shapes, [&](Shape *shape) { return (shape->*member)(); }), Shape::alive);
    int *numbers = new int[5]();
    Anchored kept = anchored();
    printf("%d %d\n", numbers[4], kept.self == &kept);
    delete[] numbers;
}
