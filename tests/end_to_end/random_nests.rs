//! Random loop nests print the same with and without the passes that reorder them.
//!
//! The bounds are triangular, empty, odd or descending. The arrays have rows of fixed or variable
//! length, and in some calls they overlap or their rows are too short, so that the checks must fail.
//! Every address stays within one pool. `NESTS=500` runs that many programs, from `NESTS_SEED` on.

use fastrand::Rng;

use crate::Folder;
use crate::host::IS_X86_HOST;

const FUNCTIONS: usize = 12;

/// Not every processor can round `a * b + c` once.
const EXACT: &str = "--set lower.contract=false";

const PRELUDE: &str = r#"
#include <stdio.h>
#include <string.h>
#define SIZE 28000
static union { double real[SIZE]; unsigned long whole[SIZE]; } pool;
int limit;
/* Each is null where no loop that uses it starts. */
struct grid { int length, width; void *cells; } *outer, *inner;
static const struct { int q, r, n, m, width; } calls[] = {
    {8000, 16000, 13, 17, 40}, {8000, 16000, 16, 9, 33}, {8000, 16000, 0, 5, 40}, {8000, 16000, 6, 0, 40},
    {8000, 16000, 1, 2, 40}, {8000, 16000, 11, 11, 11}, {8000, 16000, 12, 10, 5}, {8000, 16000, 7, 7, -9},
    {0, 16000, 9, 10, 40}, {1, 41, 10, 9, 40}, {8000, 8000, 14, 5, 40}, {330, 660, 9, 9, 40},
};
#define RUN(f, member, seed) for (int c = 0; c < sizeof calls / sizeof *calls; c++) { \
    for (int i = 0; i < SIZE; i++) pool.member[i] = seed; \
    typeof(*pool.member) *p = pool.member + 3000, result; \
    unsigned long hash; \
    struct grid grids[] = {{calls[c].m, calls[c].width, p}, {calls[c].n, 40, p + calls[c].q}}; \
    limit = calls[c].m; \
    outer = calls[c].n ? grids : 0; \
    inner = calls[c].n && limit ? grids + 1 : 0; \
    result = f(p, p + calls[c].q, p + calls[c].r, calls[c].n, calls[c].m, calls[c].width); \
    memcpy(&hash, &result, 8); \
    for (int i = 0; i < SIZE; i++) hash = (hash ^ hash >> 29) * 31 + pool.whole[i]; \
    printf(#f " %d %lx\n", c, hash); \
}
"#;

struct Generator {
    random: Rng,
    is_real: bool,
    /// The variables of the loops around, and the scalars that are in scope.
    indices: Vec<String>,
    scalars: Vec<String>,
    names: usize,
    /// How each of the three pointers is indexed.
    forms: [&'static str; 3],
    /// The lower this is, the fewer dependences and oddities there are, and the more is transformed.
    wildness: u32,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn is_wild(&mut self) -> bool {
        self.random.u32(..100) < self.wildness
    }

    fn index(&mut self) -> String {
        self.random
            .choice(&self.indices)
            .map_or("1".into(), String::clone)
    }

    fn subscript(&mut self, index: &str) -> String {
        let odd = [
            "@ + 1", "@ - 1", "@ + 1", "@ + 2", "n - @", "2 * @", "@ + #", "#", "0", "m",
        ];
        let form = if self.is_wild() { self.pick(&odd) } else { "@" };
        form.replace('@', index).replace('#', &self.index())
    }

    fn element(&mut self, array: usize) -> String {
        let mut indices = self.indices.clone();
        if self.random.bool() {
            self.random.shuffle(&mut indices);
        }
        let [column, row] = [(); 2].map(|()| self.subscript(&indices.pop().unwrap_or("0".into())));
        let form = self.forms[array].replace('P', ["p", "q", "r"][array]);
        form.replace('R', &row).replace('C', &column)
    }

    fn operand(&mut self, written: usize) -> String {
        match self.random.u32(..12) {
            0 | 1 => self.random.choice(&self.scalars).unwrap().clone(),
            2 => format!("(T){} / 32", self.index()),
            _ if self.is_wild() => self.element(written),
            _ => {
                let other = (written + self.random.usize(1..3)) % 3;
                self.element(other)
            }
        }
    }

    /// Real numbers stay from -1 to 1. No update commutes with another.
    fn update(&mut self, place: &str, written: usize) -> String {
        let forms: &[_] = match self.is_real {
            true => &[
                "X * 0.75 + A * B * 0.25",
                "X * 0.5 - A * 0.5",
                "A * B",
                "X < A ? X * 0.9 : B",
            ],
            false => &["X * 3 + A * B", "X * 5 - A", "A + B", "X % 4 ? X + A : B"],
        };
        let (form, a, b) = (
            self.pick(forms),
            self.operand(written),
            self.operand(written),
        );
        format!(
            "{place} = {};",
            form.replace('A', &a).replace('B', &b).replace('X', place)
        )
    }

    fn statement(&mut self, written: usize) -> String {
        let place = match self.scalars.len() {
            1 if !self.is_wild() || self.random.u32(..4) > 0 => self.element(written),
            _ if self.random.bool() => self.element(written),
            _ => self.scalars.last().unwrap().clone(),
        };
        let update = self.update(&place, written);
        match self.is_wild() && self.random.bool() {
            true => format!(
                "if ({} > {} || m == 9) {update}",
                self.index(),
                self.index()
            ),
            false => update,
        }
    }

    fn header(&mut self, name: &str) -> String {
        let plain = [
            "@ = 0; @ < n; @++",
            "@ = 0; @ < m; @++",
            "@ = 1; @ < n; @++",
        ];
        let triangular = [
            "@ = 0; @ < #; @++",
            "@ = 0; @ <= #; @++",
            "@ = # + 1; @ < n; @++",
            "@ = #; @ < m; @++",
        ];
        let odd = [
            "@ = n; @ > 0; @--",
            "@ = m; @ > #; @--",
            "@ = 0; @ < n; @ += 2",
            "@ = 0; @ != m; @++",
            "@ = 0; @ < 15; @++",
            "@ = 0; @ < 16; @++",
            "@ = 0; @ < limit; @++",
            "@ = #; @ < # + 3; @++",
            "@ = 0; @ < n / 2; @++",
            "@ = m + 2; @ > 2; @ -= 3",
            "@ = 0; @ + # < n; @++",
        ];
        let (form, ty) = match self.random.u32(..8) {
            _ if self.is_wild() => (self.pick(&odd), self.pick(&["int", "long"])),
            0 | 1 => (self.pick(&triangular), "int"),
            2 => (
                self.pick(&plain),
                self.pick(&["long", "unsigned long", "unsigned"]),
            ),
            _ => (self.pick(&plain), "int"),
        };
        let outer = format!("(int){}", self.index());
        format!(
            "for ({ty} {})",
            form.replace('@', name).replace('#', &outer)
        )
    }

    fn nest(&mut self, levels: u32, written: usize) -> String {
        self.names += 1;
        let (name, scalars) = (format!("i{}", self.names), self.scalars.len());
        let mut text = self.header(&name) + " {\n";
        // The cast keeps a subscript such as `i - 1` from wrapping round.
        self.indices.push(format!("(int){name}"));
        if levels > 1 && self.random.u32(..3) == 0 {
            let first = self.operand(written);
            text += &format!("T s{} = {first};\n", self.names);
            self.scalars.push(format!("s{}", self.names));
        }
        let mut loops = if levels > 1 {
            1 + self.random.u32(..4) / 3
        } else {
            0
        };
        let mut statements = self.random.u32(..3) * self.random.u32(..2) + u32::from(levels == 1);
        while loops + statements > 0 {
            let written = (written + usize::from(self.is_wild())) % 3;
            if self.random.u32(..loops + statements) < loops {
                text += &self.nest(levels - 1, written);
                loops -= 1;
            } else {
                text += &self.statement(written);
                statements -= 1;
            }
            text += "\n";
        }
        if let Some(sum) = self.scalars.split_off(scalars).pop() {
            text += &format!("{} = {sum};\n", self.element(written));
        }
        self.indices.pop();
        text + "}"
    }

    /// Forward substitution and its relatives, in which a row needs the results of earlier ones.
    fn recurrence(&mut self) -> String {
        let [x, y] = ["p[i * 40 + j]", "p[i * 40 + k]"];
        let other = self.pick(&[
            "p[k * 40 + j]",
            "q[k * width + j]",
            "p[j * 40 + k]",
            "q[j * 40 + k]",
        ]);
        let from = self.pick(&["0", "1", "2"]);
        let [j, k] = [
            &["j < i", "j < m"][..],
            &["k < j", "k < j", "k <= j", "k < j - 1", "k < i"],
        ]
        .map(|it| self.pick(it));
        let (sum, before) = if self.random.bool() {
            (x, String::new())
        } else {
            ("s", format!("T s = {x};"))
        };
        let step = if self.is_real {
            "* 0.75 - 0.25 *"
        } else {
            "* 3 -"
        };
        format!(
            "for (int i = 0; i < n; i++) for (int j = {from}; {j}; j++) {{ {before}\n\
             for (int k = 0; {k}; k++) {sum} = {sum} {step} {y} * {other};\n{x} = {sum} / 2; }}"
        )
    }

    /// A product whose sizes and arrays are loaded where they are used.
    fn described(&mut self) -> String {
        let c = "((T *)outer->cells)[i * outer->width + j]";
        let b = "((T *)inner->cells)[k * inner->width + j]";
        let from = self.pick(&["0", "0", "i"]);
        let guard = self.pick(&["", "", "if (n > 6)"]);
        format!(
            "for (int i = 0; i < n; i++) for (int j = {from}; j < outer->length; j++) {{ {c} /= 2;\n\
             {guard} for (int k = 0; k < inner->length; k++) {c} = {c} / 2 + {b} * r[k] / 2; }}"
        )
    }

    /// A product of rows with rows, perhaps over a triangle.
    fn product(&mut self) -> String {
        let j = self.pick(&[
            "j = 0; j < m",
            "j = 0; j <= i",
            "j = i; j < n",
            "j = n - i; j < m",
        ]);
        let k = self.pick(&["k = 0; k < m", "k = 1; k < n", "k = 0; k < j"]);
        let term = self.pick(&[
            "q[i * 40 + k] * r[j * width + k]",
            "q[i * width + k] * q[j * width + k]",
            "q[i * 40 + k] * r[j * 40 + k] - r[i * 40 + k] * q[j * 40 + k + 1]",
        ]);
        let (c, keep) = ("p[i * 40 + j]", if self.is_real { "* 0.5" } else { "* 3" });
        let rest = match self.random.u32(..3) {
            0 if !k.ends_with('j') => {
                format!("for (int {k}; k++) for (int {j}; j++) {c} = {c} {keep} + {term};")
            }
            1 => format!("for (int {j}; j++) for (int {k}; k++) {c} = {c} {keep} + {term};"),
            _ => format!(
                "for (int {j}; j++) {{ T s = 1; for (int {k}; k++) s = s {keep} + {term}; {c} = s / 64; }}"
            ),
        };
        format!("for (int i = 0; i < n; i++) {rest}")
    }

    /// Sweeps that read the neighbours of what others write, with boundaries, perhaps for many steps.
    fn stencil(&mut self) -> String {
        let levels = self.random.usize(1..4);
        let indices = &["i", "j", "k"][..levels];
        let stride = self.pick(&["40", "width"]);
        let element = |array: usize, subscripts: &[String]| {
            let array = ["p", "q", "r"][array];
            match subscripts {
                [i, j, k] => format!("((T (*)[20][20]){array})[{i}][{j}][{k}]"),
                [i, j] => format!("{array}[({i}) * {stride} + {j}]"),
                _ => format!("{array}[{}]", subscripts[0]),
            }
        };
        let mut text = self
            .pick(&[
                "for (int t = 0; t < m; t++) {\n",
                "for (int t = 1; t < 15; t++) {\n",
                "{\n",
            ])
            .to_string();
        for sweep in 0..self.random.usize(2..5) {
            let written = if self.is_wild() {
                self.random.usize(..3)
            } else {
                sweep % 2
            };
            let mut target: Vec<_> = indices.iter().map(|it| it.to_string()).collect();
            let is_boundary = self.random.u32(..5) == 0;
            if is_boundary {
                target[0] = self.pick(&["0", "n", "n - 1", "3"]).into();
            }
            for index in &indices[usize::from(is_boundary)..] {
                let odd = [
                    "@ = n; @ > 1; @--",
                    "@ = 2; @ < m; @++",
                    "@ = 2; @ < n; @ += 2",
                ];
                let plain = [
                    "@ = 2; @ < n; @++",
                    "@ = 2; @ < n - 1; @++",
                    "@ = 3; @ < n; @++",
                ];
                let forms = if self.is_wild() { odd } else { plain };
                text += &format!("for (int {}) ", self.pick(&forms).replace('@', index));
            }
            let [a, b] = [(); 2].map(|()| {
                let near = |it| {
                    format!(
                        "{it} + {}",
                        self.random.i32(-2..=2) / self.random.i32(1..=2)
                    )
                };
                let subscripts: Vec<_> = target.iter().map(near).collect();
                element(
                    if self.is_wild() {
                        written
                    } else {
                        (written + 1) % 2
                    },
                    &subscripts,
                )
            });
            let (place, scale) = (
                element(written, &target),
                if self.is_real { "0.3" } else { "3" },
            );
            text += &format!("{place} = ({place} + {a} - {b}) * {scale};\n");
        }
        text + "}"
    }
}

fn program(seed: u64) -> String {
    let (mut random, mut text, mut main) =
        (Rng::with_seed(seed), PRELUDE.to_string(), String::new());
    for number in 0..FUNCTIONS {
        let forms = [
            "P[(R) * width + C]",
            "((T (*)[40])P)[R][C]",
            "((T (*)[columns])P)[R][C]",
            "P[C]",
        ];
        let mut generator = Generator {
            is_real: random.bool(),
            forms: [(); 3].map(|()| random.choice(forms).unwrap()),
            wildness: random.choice([0, 8, 15, 40]).unwrap(),
            random: random.fork(),
            indices: Vec::new(),
            scalars: vec!["total".into()],
            names: 0,
        };
        let levels = random.choice([1, 2, 2, 2, 3, 3, 3, 4]).unwrap();
        let nests =
            (0..random.usize(1..4 - levels as usize / 2)).map(|written| match random.u32(..18) {
                0 => generator.recurrence(),
                1 => generator.described(),
                2 => generator.product(),
                3..7 => generator.stencil(),
                _ => generator.nest(levels, written),
            });
        let body = nests.collect::<Vec<_>>().join("\n");
        let (ty, data) = match generator.is_real {
            true => ("double", "real, (i * 37 % 101 - 50) / 51.0"),
            false => ("unsigned long", "whole, i * 2654435761u"),
        };
        text += &format!(
            "#undef T\n#define T {ty}\n\
             __attribute__((noinline)) T f{number}(T *p, T *q, T *r, int n, int m, int width) {{\n\
             int columns = width > 0 ? width : 1; T total = 1;\n{body}\nreturn total;\n}}\n"
        );
        main += &format!("RUN(f{number}, {data})\n");
    }
    format!("{text}int main(void) {{\n{main}}}\n")
}

#[test]
fn reordering_changes_no_result() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, mut remarks) = (setting("NESTS_SEED", 0), String::new());
    for seed in first..first + setting("NESTS", 12) {
        let source = program(seed);
        let folder = Folder::with(&[("a.c", &source)]);
        // Tiles and strips that are shorter than the loops.
        let small = "--set interchange.strip=5 --set interchange.least=1 \
                     --set tile.rows=3 --set tile.row-bytes=48 \
                     --set tile.cache=0 --set fuse.cache=0 --set distribute.least=1 \
                     --set skew.cache=40 --set skew.steps=4 \
                     --set pack.row-bytes=64 --set pack.stack=512";
        let options = if seed % 4 == 3 { "" } else { small };
        let plain = folder.callpipe(&format!("run fast a.c {EXACT}"));
        let peak = match seed % 3 {
            0 => "peak",
            1 if IS_X86_HOST => "peak-x86-64 --march native",
            _ => "peak --march rv64gcv",
        };
        let optimised = folder.callpipe(&format!(
            "run {peak} a.c {EXACT} --verify-each --remarks {options}"
        ));
        let errors = optimised.errors.rsplit("remark").next().unwrap();
        assert_eq!(
            (plain.status, optimised.status),
            (0, 0),
            "seed {seed}: {}{errors}\n{source}",
            plain.errors
        );
        assert_eq!(
            plain.output.lines().count(),
            optimised.output.lines().count()
        );
        for (expected, found) in plain.output.lines().zip(optimised.output.lines()) {
            assert_eq!(expected, found, "seed {seed}:\n{source}");
        }
        remarks += &optimised.errors;
    }
    for change in [
        "inwards, ",
        "for each tile",
        "skewed tile",
        "transposed copies",
        "side by side",
        "fused this loop",
        "with a lag",
        "at the one iteration",
        "the new nest runs if",
    ] {
        let count = remarks.matches(change).count();
        println!("{count} remarks have `{change}`");
        assert!(count > 0, "no remark has `{change}`");
    }
}
