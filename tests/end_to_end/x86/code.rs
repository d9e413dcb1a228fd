//! The code that `select` and the shared back end make for x86-64.

use std::fmt::Write;

use callpipe_core::testing::peer;

use crate::host::{NATIVE_GCC, NATIVE_PIPELINES};
use crate::support::program;
use crate::{Folder, assert_has};

fn folder_with(name: &str) -> Folder {
    let source = std::fs::read_to_string(program(&format!("x86/{name}"))).unwrap();
    Folder::with(&[(name, &source)])
}

#[test]
fn instructions_do_the_work_of_several() {
    let source = "
        struct point { int x, y; };
        long element(long *a, long i) { return a[i + 2]; }
        long linear(long x, long y) { return x + 4 * y + 7; }
        void count(struct point *p, long i) { p[i].y -= 1; }
        int is_space(const char *s) { return *s == ' '; }
        unsigned rotate(unsigned x, int n) { return x << n | x >> (32 - n); }
        double least(double a, double b) { return a < b ? a : b; }
        void wait(volatile int *port, int n) { do *port; while (--n); }
        int f(int);
        int pick(int x) {
            switch (x) { case 0: return f(3); case 1: return f(1); case 2: return 8; case 3: return f(x); case 5: return 2; }
            return 0;
        }";
    let folder = Folder::with(&[("a.c", source)]);
    let assembly = folder.callpipe("run x86-64 a.c --emit assembly").success();
    let expected = [
        "movq    16(%rdi,%rsi,8), %rax",
        "leaq    7(%rdi,%rsi,4), %rax",
        "subl    $1, 4(%rdi,%rsi,8)",
        "cmpb    $32, (%rdi)",
        "roll    %cl, ",
        "minsd   %xmm1, %xmm0",
        "subl    $1, %esi\n        jne ",
        "jmp     *.L",
    ];
    assert_has(&assembly, &expected);
}

#[test]
fn inline_assembly_gets_its_operands() {
    for name in ["assembly.c", "assembly-places.c", "assembly-goto.c"] {
        let folder = folder_with(name);
        for pipeline in NATIVE_PIPELINES {
            folder.callpipe(&format!("run {pipeline} {name}")).success();
        }
    }
}

#[test]
fn inline_assembly_jumps_on_risc_v_too() {
    let folder = folder_with("assembly-goto.c");
    for pipeline in ["fast", "full", "full --target riscv32"] {
        let command = format!("run {pipeline} assembly-goto.c");
        folder.callpipe(&command).success();
    }
}

#[test]
fn inline_assembly_that_cannot_be_is_refused() {
    for (statement, reason) in [
        (r#"("" : "=y"(x))"#, "`=y` is not supported"),
        (r#"("" : "=t"(x))"#, "`=t` is not supported"),
        (r#"("" : "=@ccq"(x))"#, "`=@ccq` is not supported"),
        (r#"("" :: "u"(1.0))"#, "top of the stack"),
        (
            r#"("" :: "Q"(x), "Q"(1) : "ax", "bx", "cx")"#,
            "no register",
        ),
        (r#"("" ::: "99")"#, "`99` is not a register"),
        (r#"("jmp 1f")"#, "no label `1:`"),
        (r#"("%[y]" :: [x] "r"(x))"#, "no operand or label `y`"),
        (r#"goto("jmp %l0" :::: away)"#, "no label `away`"),
        (
            r#"("" :: "r"(__builtin_alloca(x)) : "rbp")"#,
            "frame pointer",
        ),
    ] {
        let source = format!("long f(long x) {{ __asm__ {statement}; return x; }}");
        let folder = Folder::with(&[("a.c", &source)]);
        let refused = folder.callpipe("run x86-64 a.c --emit assembly");
        refused.fails(1, &[reason, "a.c:1:"]);
    }
}

#[test]
fn the_unwinder_follows_every_frame() {
    let (Some(_), folder) = (peer(NATIVE_GCC), folder_with("unwinding.c")) else {
        return;
    };
    for pipeline in NATIVE_PIPELINES {
        for more in ["", "--insert-after select=frame-pointer"] {
            let options = "--sysroot / --set codegen.unwind-table=eh-frame";
            let ran = folder.callpipe(&format!("run {pipeline} unwinding.c {options} {more}"));
            assert_eq!(ran.success(), "3\n3\n", "{pipeline} {more}");
        }
    }
}

#[test]
fn the_protector_stops_only_an_overflow() {
    let source = "
        #include <string.h>
        int main(int argc, char **argv) { char first[40], second[8]; strcpy(first, argv[1]); strcpy(second, argv[2]); return *first - *second; }";
    let folder = Folder::with(&[("a.c", source)]);
    for pipeline in NATIVE_PIPELINES {
        let run = |first: usize| {
            let protected = "a.c --insert-after select=stack-protector";
            folder.callpipe(&format!(
                "run {pipeline} {protected} -- {} x",
                "x".repeat(first)
            ))
        };
        run(39).success();
        run(64).fails(134, &["stack smashing"]);
    }
}

/// A loop with twice as many live values as there are registers, and the instructions that need the
/// most of those or particular ones. RISC-V's unoptimised code says what it must print.
fn crowded_function(random: &mut fastrand::Rng, name: usize) -> String {
    const VALUES: usize = 28;
    const STATEMENTS: [&str; 14] = [
        "I = I < I ? I : I;",
        "I = table[J] > I ? I : I + 1;",
        "if (table[J] < I) I ^= note(I);",
        "if (cursor[J] != I) table[J] = I;",
        "I = I / (I | 1) + I % (I | 1);",
        "I = (unsigned)I % ((unsigned)I | 1) - I;",
        "I = I << (I & 63) ^ I >> (I & 31);",
        "I = (unsigned __int128)I * I >> 64;",
        "cursor[J] += I - I;",
        "I = __atomic_fetch_xor(&table[J], I, 5);",
        "F = F < F ? F : F;",
        "F = (F - F) / 3;",
        "F = I & 1023;",
        "if (F == F) I += F > F;",
    ];
    let mut text = format!("static unsigned long f{name}(unsigned long *cursor, int rounds) {{\n");
    for n in 0..VALUES {
        writeln!(
            text,
            "unsigned long i{n} = table[{n}]; double d{n} = table[{n}] & 255;"
        )
        .unwrap();
    }
    text += "while (rounds--) {\n";
    for _ in 0..60 {
        for letter in random.choice(STATEMENTS).unwrap().chars() {
            let n = random.usize(..VALUES);
            match letter {
                'I' => write!(text, "i{n}").unwrap(),
                'J' => write!(text, "i{n} & 31").unwrap(),
                'F' => write!(text, "d{n}").unwrap(),
                _ => text.push(letter),
            }
        }
        text.push('\n');
    }
    text += "}\nunsigned long sum = 0;\n";
    for n in 0..VALUES {
        writeln!(text, "sum = sum * 31 + i{n} + (long)(d{n} * 4096);").unwrap();
    }
    text + "return sum; }\n"
}

#[test]
fn crowded_registers_change_no_result() {
    const FUNCTIONS: usize = 40;
    let mut random = fastrand::Rng::with_seed(1);
    let mut source = String::from(
        "#include <stdio.h>
        unsigned long table[64];
        __attribute__((noinline)) unsigned long note(unsigned long x) { return table[x & 63]++; }\n",
    );
    source.extend((0..FUNCTIONS).map(|name| crowded_function(&mut random, name)));
    source += "int main(int argc, char **argv) {\n";
    for name in 0..FUNCTIONS {
        source += "for (int i = 0; i < 64; i++) table[i] += (i + 1) * 0x9e3779b97f4a7c15;\n";
        writeln!(
            source,
            "printf(\"%lx\\n\", f{name}(table + argc, argc + 4));"
        )
        .unwrap();
    }
    let folder = Folder::with(&[("a.c", &(source + "}"))]);
    let expected = folder
        .callpipe("run fast a.c --set lower.contract=false")
        .success();
    for pipeline in NATIVE_PIPELINES {
        let actual = folder.callpipe(&format!("run {pipeline} a.c")).success();
        assert_eq!(actual, expected, "{pipeline}");
    }
}
