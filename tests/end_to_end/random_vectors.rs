//! Random functions of vector IR whose results are defined to the bit on any target.
//!
//! Each is `void f(const char *in, char *out, int small)`. It reads below `in + 4096`, and writes
//! below `out + 16384`. `small` is 3.

use std::ops::Range;

use fastrand::Rng;

/// Calls each function, and prints a checksum of what it wrote.
const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
typedef void function(const char *, char *, int);
extern function NAMES;
static function *const functions[] = {NAMES};
static union { char bytes[4096]; float floats[1024]; double doubles[512]; } in;
static _Alignas(8) char out[16384];
static volatile double busy[8];
void clobber(void) { for (int i = 1; i < 8; i++) busy[i] = busy[i - 1] * 1.5 + busy[i]; }
int main(void) {
    unsigned long long state = 1;
    for (int i = 0; i < 4096; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        in.bytes[i] = i & 64 ? state >> 40 : "\0\0\0\xff\xff\x80\x7f\1"[state >> 61];
    }
    for (int i = 0; i < 512; i += 3) {
        if (i & 1) in.doubles[i] = (signed char)in.bytes[i] / 7.0;
        else in.floats[2 * i] = in.floats[2 * i + 1] = (signed char)in.bytes[i] * 3.3f;
    }
    for (unsigned i = 0; i < sizeof functions / sizeof *functions; i++) {
        memset(out, 0x55, sizeof out);
        functions[i](in.bytes, out, 3);
        state = 0;
        for (int j = 0; j < 16384; j++) state = state * 31 + (unsigned char)out[j];
        printf("%u %llx\n", i, state);
    }
}"#;

/// What the functions may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// All of vector IR, with addresses of 64 bits.
    Fixed,
    /// Only what RISC-V does with scalable types, with addresses of this type. The types are still
    /// written as fixed, and may be given up to four times the lanes.
    Scalable(&'static str),
}

/// A `main` in C, and the IR of the functions that it calls.
pub fn program(seeds: Range<u64>, dialect: Dialect) -> (String, String) {
    let names = Vec::from_iter(seeds.clone().map(|seed| format!("f{seed}"))).join(", ");
    let functions = seeds.map(|seed| function(seed, dialect)).collect();
    (DRIVER.replace("NAMES", &names), functions)
}

/// The bits of a lane, whether it is a float, and the number of lanes.
#[derive(Clone, Copy, PartialEq)]
struct Ty(u32, bool, u32);

impl Ty {
    fn bytes(self) -> u32 {
        self.0 / 8 * self.2
    }

    fn mask(self) -> Self {
        Self(self.0, false, self.2)
    }

    fn lane(self, least_bits: u32) -> String {
        format!(
            "{}{}",
            if self.1 { 'f' } else { 'i' },
            self.0.max(least_bits)
        )
    }

    fn memory(self) -> String {
        match self.0 {
            ..32 => format!("unaligned u{}", self.0),
            _ => format!("unaligned {}", self.lane(32)),
        }
    }
}

impl std::fmt::Display for Ty {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "v{}{}", self.2, self.lane(8))
    }
}

struct Writer {
    random: Rng,
    is_scalable: bool,
    pointer: &'static str,
    text: String,
    names: u32,
    /// The values that later code may use again.
    values: Vec<(Ty, String)>,
    stores: u32,
}

/// The function `@f{seed}`.
fn function(seed: u64, dialect: Dialect) -> String {
    let pointer = match dialect {
        Dialect::Fixed => "i64",
        Dialect::Scalable(pointer) => pointer,
    };
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        is_scalable: dialect != Dialect::Fixed,
        pointer,
        text: format!("function @f{seed}({pointer} %in, {pointer} %out, i32 %small) {{\n"),
        names: 0,
        values: Vec::new(),
        stores: 0,
    };
    writer.body();
    writer.text + "  return\n}\n"
}

impl Writer {
    fn line(&mut self, line: String) {
        self.text += &format!("  {line}\n");
    }

    fn define(&mut self, ty: impl std::fmt::Display, what: String) -> String {
        self.names += 1;
        self.line(format!("%v{}: {ty} = {what}", self.names));
        format!("%v{}", self.names)
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        let words = Vec::from_iter(words.split(' '));
        words[self.random.usize(..words.len())]
    }

    fn with_count(&mut self, count: u32) -> Ty {
        let bits = 8 << self.random.u32(..4);
        Ty(bits, bits >= 32 && self.random.bool(), count)
    }

    fn any_type(&mut self) -> Ty {
        let count = 1 << self.random.u32(self.powers());
        self.with_count(count)
    }

    /// The logarithms of the numbers of lanes.
    fn powers(&self) -> Range<u32> {
        if self.is_scalable { 1..5 } else { 0..6 }
    }

    fn body(&mut self) {
        for _ in 0..3 {
            let ty = self.any_type();
            let value = self.vector(ty, 3);
            self.store(ty, &value);
        }
        self.sum_in_a_loop();
        if self.random.bool() {
            self.line("call @clobber()".into());
        }
        for (ty, value) in std::mem::take(&mut self.values).into_iter().take(16) {
            self.store(ty, &value);
        }
    }

    /// Two vectors change places in each iteration, and a third is only added up.
    fn sum_in_a_loop(&mut self) {
        let (ty, count) = (self.any_type(), 1 << self.random.u32(2..self.powers().end));
        let total = Ty(self.random.choice([16, 32, 32, 64]).unwrap(), false, count);
        let (a, b, sum) = (
            self.vector(ty, 1),
            self.vector(ty, 1),
            self.vector(total, 0),
        );
        self.line(format!("jump b1(0, {a}, {b}, {sum})"));
        self.text += &format!("b1(%i: i32, %a: {ty}, %b: {ty}, %sum: {total}):\n");
        self.values.extend([(ty, "%a".into()), (ty, "%b".into())]);
        let (next, [x, y]) = (self.vector(ty, 2), [(); 2].map(|()| self.small(total)));
        let terms = match self.random.u32(..5) {
            0 => x,
            2 => {
                let mask = self.mask(total, 0);
                match self.random.bool() {
                    true => self.define(total, format!("each and {mask}, 1")),
                    false => self.define(total, format!("each select {mask}, 1, 0")),
                }
            }
            3 => {
                let bytes = Ty(8, false, count);
                let [x, y] = [(); 2].map(|()| self.vector(bytes, 0));
                let [high, low] =
                    ["umax", "umin"].map(|op| self.define(bytes, format!("each {op} {x}, {y}")));
                let distance = self.define(bytes, format!("each sub {high}, {low}"));
                self.define(total, format!("each zext {distance}"))
            }
            1 => self.define(total, format!("each mul {x}, {y}")),
            _ => {
                let difference = self.define(total, format!("each sub {x}, {y}"));
                self.define(total, format!("each abs {difference}"))
            }
        };
        let sum = self.define(total, format!("each add %sum, {terms}"));
        let step = self.define("i32", "add %i, 1".into());
        let is_more = self.define("i32", format!("slt {step}, %small"));
        self.line(format!(
            "branch {is_more}, b1({step}, {next}, %a, {sum}), b2"
        ));
        self.text += "b2:\n";
        let result = self.define(total.lane(32), format!("reduce add 0, {sum}"));
        self.line(format!("store {} %out, {result}", total.memory()));
        if self.random.u32(..4) == 0 {
            self.store(total, &sum);
        }
    }

    /// An address, a stride, and perhaps a mask, for an access near `offset`.
    fn access(&mut self, ty: Ty, base: &str, offset: u32) -> (String, String) {
        let (size, step) = (ty.0 as i32 / 8, self.random.i32(-3..16));
        let stride = match step {
            5 if self.is_scalable => {
                let small = match self.pointer {
                    "i32" => "%small".into(),
                    wide => self.define(wide, "zext %small".into()),
                };
                // With a stride of 0, the order of the lanes shows.
                let factor = self.random.i32(0..2) * size;
                self.define(self.pointer, format!("mul {small}, {factor}"))
            }
            5 => self.define("i64", "zext %small".into()),
            ..5 => (step * size).to_string(),
            _ => size.to_string(),
        };
        let mask = match self.random.u32(..6) {
            0 => format!(", {}", self.mask(ty, 0)),
            _ => String::new(),
        };
        let address = self.define(self.pointer, format!("ptradd {base}, {offset}"));
        (format!("{} {address}, {stride}", ty.memory()), mask)
    }

    fn store(&mut self, ty: Ty, value: &str) {
        self.stores += 1;
        let value = self.without_nans(ty, value);
        let distance = if self.is_scalable { 600 } else { 601 };
        let (place, mask) = self.access(ty, "%out", 1024 + distance * self.stores);
        self.line(format!("vstore {place}, {value}{mask}"));
    }

    /// Processors make NaNs with different bits.
    fn without_nans(&mut self, ty: Ty, value: &str) -> String {
        if !ty.1 {
            return value.into();
        }
        let is_nan = self.define(ty.mask(), format!("each funordered {value}, {value}"));
        self.define(ty, format!("each select {is_nan}, 7.0, {value}"))
    }

    fn number(&mut self, ty: Ty) -> String {
        match (ty.1, self.random.u32(..3)) {
            (true, _) => self.word("0.0 -0.0 1.0 -2.5 1000.125").into(),
            (_, 0) => (self.random.i64(..) >> (64 - ty.0)).to_string(),
            _ => self.word("0 0 1 -1 7 127 -128").into(),
        }
    }

    fn scalar(&mut self, ty: Ty, depth: u32) -> String {
        let (scalar, choice) = (ty.lane(32), self.random.u32(..8));
        if choice == 0 {
            return self.number(ty);
        } else if depth == 0 || choice < 4 {
            let offset = self.random.u32(..500) * 8;
            let address = self.define(self.pointer, format!("ptradd %in, {offset}"));
            return self.define(&scalar, format!("load {scalar} {address}"));
        }
        let from = Ty(ty.0, ty.1, self.any_type().2);
        let vector = self.vector(from, depth - 1);
        let what = match choice {
            4 if from.2 > 3 => format!("extract {vector}, %small"),
            4 | 5 => format!("extract {vector}, {}", self.random.u32(..from.2)),
            _ => {
                let op = self.word(match (ty.1, self.is_scalable) {
                    (true, true) => "fadd",
                    (true, false) => "fadd fmul",
                    (false, true) => "add and or xor smin smax umin umax",
                    (false, false) => "add mul and or xor smin smax umin umax",
                });
                format!("reduce {op} {}, {vector}", self.scalar(ty, 0))
            }
        };
        self.define(scalar, what)
    }

    /// A mask for lanes as wide as those of `ty`.
    fn mask(&mut self, ty: Ty, depth: u32) -> String {
        if self.random.u32(..5) == 0 {
            let [a, b] = [(); 2].map(|()| self.mask(ty, 0));
            let what = match self.word("and or xor not select") {
                "not" => format!("xor {a}, -1"),
                "select" => format!("select {a}, {b}, 0"),
                op => format!("{op} {a}, {b}"),
            };
            return self.define(ty.mask(), format!("each {what}"));
        }
        let mut compared = self.with_count(ty.2);
        if self.random.bool() {
            compared = ty;
        }
        let op = self.word(match compared.1 {
            true => "feq fne flt fle fgt fge funordered",
            false => "eq ne slt sle sgt sge ult ule ugt uge",
        });
        let [a, b] = [(); 2].map(|()| self.vector(compared, depth));
        let mask = self.define(compared.mask(), format!("each {op} {a}, {b}"));
        match compared.0.cmp(&ty.0) {
            std::cmp::Ordering::Less => self.define(ty.mask(), format!("each sext {mask}")),
            std::cmp::Ordering::Equal => mask,
            std::cmp::Ordering::Greater => self.define(ty.mask(), format!("each trunc {mask}")),
        }
    }

    /// Integers that have been extended.
    fn small(&mut self, ty: Ty) -> String {
        let bits = (8 << self.random.choice([0, 0, 1, 2]).unwrap()).min(ty.0 / 2);
        let (narrow, op) = (
            self.vector(Ty(bits, false, ty.2), 0),
            self.word("sext zext zext"),
        );
        self.define(ty, format!("each {op} {narrow}"))
    }

    fn vector(&mut self, ty: Ty, depth: u32) -> String {
        let earlier = self.values.iter().filter(|(own, _)| *own == ty);
        if let Some((_, value)) = self.random.choice(Vec::from_iter(earlier))
            && self.random.u32(..3) == 0
        {
            return value.clone();
        }
        let what = match (depth, self.random.u32(..10)) {
            (0, 0) => format!("copy {}", self.number(ty)),
            (0, 1) => format!("splat {}", self.scalar(ty, 0)),
            (0, _) => {
                let offset = 1536 + self.random.u32(..64) * 8;
                let (place, mask) = self.access(ty, "%in", offset);
                format!("vload {place}{mask}")
            }
            (_, 0) => self.rearrangement(ty, depth - 1),
            (_, 1 | 2) if !self.is_scalable => self.shuffle(ty, depth - 1),
            (_, 3 | 4) => self.conversion(ty, depth - 1),
            _ => self.arithmetic(ty, depth - 1),
        };
        let value = self.define(ty, what);
        if self.random.u32(..4) == 0 {
            self.values.push((ty, value.clone()));
        }
        value
    }

    fn arithmetic(&mut self, ty: Ty, depth: u32) -> String {
        let op = self.word(match ty.1 {
            true => "select fadd fsub fmul fdiv fma fneg fabs fsqrt fcopysign",
            false => {
                "select add sub mul mul smulh umulh and or xor shl lshr ashr smin smax umin umax \
                 abs saddsat uaddsat ssubsat usubsat uavg"
            }
        });
        let are_small = !ty.1 && ty.0 > 8 && self.random.u32(..3) == 0;
        let [a, mut b] = [(); 2].map(|()| match are_small {
            true => self.small(ty),
            false => self.vector(ty, depth),
        });
        match (op, self.random.u32(..4)) {
            ("fneg" | "fabs" | "fsqrt" | "abs", _) => return format!("each {op} {a}"),
            ("select", 0) => return format!("select %small, {a}, {b}"),
            ("select", 1) if ty.1 => {
                let (order, [x, y]) = (
                    self.word("flt fgt fle"),
                    [[&a, &b], [&b, &a]][depth as usize % 2],
                );
                let mask = self.define(ty.mask(), format!("each {order} {x}, {y}"));
                return format!("each select {mask}, {a}, {b}");
            }
            ("select", _) => return format!("each select {}, {a}, {b}", self.mask(ty, depth)),
            ("fma", 0) => {
                let c = self.vector(ty, depth);
                let [a, b, c] = [a, b, c].map(|it| match self.random.bool() {
                    true => self.define(ty, format!("each fneg {it}")),
                    false => it,
                });
                return format!("each fma {a}, {b}, {c}");
            }
            ("fma", _) => return format!("each fma {a}, {b}, {}", self.vector(ty, depth)),
            ("fcopysign", _) => b = self.without_nans(ty, &b),
            ("shl" | "lshr" | "ashr", 0) => {
                b = self.define(ty, format!("each and {b}, {}", ty.0 - 1))
            }
            ("shl" | "lshr" | "ashr", 1) => {
                let amount = self.scalar(ty, 0);
                let amount = self.define(ty.lane(32), format!("and {amount}, {}", ty.0 - 1));
                b = self.define(ty, format!("splat {amount}"));
            }
            ("shl" | "lshr" | "ashr", _) => b = self.random.u32(..ty.0).to_string(),
            (_, 0) => b = self.number(ty),
            _ => {}
        }
        format!("each {op} {a}, {b}")
    }

    fn conversion(&mut self, ty: Ty, depth: u32) -> String {
        let from = self.with_count(ty.2);
        let mut value = self.vector(from, depth);
        let op = match (from.1, ty.1) {
            _ if from == ty || from.1 != ty.1 && from.0.min(ty.0) < 32 => {
                return self.arithmetic(ty, depth);
            }
            (true, true) => "fconvert",
            (false, true) => self.word("stof utof"),
            (true, false) => {
                let size = self.define(from, format!("each fabs {value}"));
                let fits = self.define(from.mask(), format!("each flt {size}, 2000000000.0"));
                let op = self.word("ftos ftos ftou");
                let chosen = if op == "ftos" { value } else { size };
                value = self.define(from, format!("each select {fits}, {chosen}, 0.0"));
                op
            }
            _ if from.0 < ty.0 => self.word("sext zext"),
            _ => {
                let end = 1i64 << (ty.0 - 1);
                let (low, high) = [(-end, end - 1), (0, 2 * end - 1)][self.random.usize(..2)];
                for (op, limit) in [("smax", low), (self.word("smin smin umin"), high)] {
                    if self.random.u32(..3) > 0 {
                        value = self.define(from, format!("each {op} {value}, {limit}"));
                    }
                }
                "trunc"
            }
        };
        format!("each {op} {value}")
    }

    fn rearrangement(&mut self, ty: Ty, depth: u32) -> String {
        match self.random.u32(..5) {
            0 if !ty.1 => "iota".into(),
            0 | 1 => format!("splat {}", self.scalar(ty, depth + 1)),
            2 if self.is_scalable => {
                let index = Ty(32 << self.random.u32(..2), false, ty.2);
                let (bytes, op) = (
                    self.vector(Ty(8, false, ty.2), depth),
                    self.word("sext zext"),
                );
                let indices = self.define(index, format!("each {op} {bytes}"));
                let middle = self.define(self.pointer, "ptradd %in, 2048".into());
                format!("gather {} {middle}, {indices}", ty.memory())
            }
            2 => {
                let scalars = Vec::from_iter((0..ty.2).map(|_| self.scalar(ty, 0)));
                format!("pack {}", scalars.join(", "))
            }
            3 => {
                let index = Ty(32 << self.random.u32(..2), false, ty.2);
                let any = self.vector(index, depth);
                let indices = self.define(index, format!("each and {any}, 255"));
                format!("gather {} %in, {indices}", ty.memory())
            }
            _ => {
                let mut from = self.with_count(1);
                from.2 = ty.bytes() / from.bytes();
                if !self.powers().any(|power| from.2 == 1 << power) {
                    from = ty.mask();
                }
                let value = self.vector(from, depth);
                format!("reinterpret {}", self.without_nans(from, &value))
            }
        }
    }

    fn shuffle(&mut self, ty: Ty, depth: u32) -> String {
        let count = (ty.2 << self.random.choice([0, 1, 1, 1, 2]).unwrap()) / 2;
        let from = Ty(ty.0, ty.1, count.clamp(1, 32));
        let a = match self.random.u32(..3) {
            0 if depth > 0 => {
                let inner = self.shuffle(from, depth - 1);
                self.define(from, inner)
            }
            _ => self.vector(from, depth),
        };
        let b = match self.random.u32(..4) {
            0 => {
                let scalar = self.scalar(from, 0);
                self.define(from, format!("splat {scalar}"))
            }
            _ => self.vector(from, depth),
        };
        let (kind, step, start) = (
            self.random.u32(..9),
            self.random.u32(1..5),
            self.random.u32(..4),
        );
        let pick = |index: u32| match kind {
            0 => ty.2 - 1 - index,
            1 | 2 => index * step + start % step,
            3 => index / 2 + index % 2 * from.2 + start % 2 * from.2 / 2,
            4 => index / step + index % step * (2 * from.2 / step),
            5 => index + self.random.u32(..2) * from.2,
            6 => index ^ step,
            7 => index + u32::from(index == start) * from.2,
            _ => self.random.u32(..),
        } % (2 * from.2);
        let picks = Vec::from_iter((0..ty.2).map(pick).map(|it| it.to_string()));
        format!("shuffle [{}] {a}, {b}", picks.join(", "))
    }
}
