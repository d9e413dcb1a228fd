//! Instructions that a pipeline file adds.

use std::fmt::Write;
use std::process::Command;

use callpipe::asm::AssemblerService;
use callpipe::machine::Engine;
use callpipe_core::testing::peer;
use callpipe_core::{Pipeline, Sources};
use callpipe_ir::{Op, Type, evaluate};
use fastrand::Rng;

use crate::cases::check_all;
use crate::{Folder, assert_has, run};

const MANY: &str = include_str!("../programs/instructions/many.toml");
const USES: &str = include_str!("../programs/instructions/uses.c");
const TARGETS: [&str; 2] = ["riscv64", "riscv32"];

/// A folder in which `full.toml` and `fast.toml` add `many.toml` to those pipelines.
fn folder(files: &[(&str, &str)]) -> Folder {
    let full = "extends = ['full', 'many.toml']\n[options.if-convert]\nbudget = 4";
    let fast = "extends = ['fast', 'many.toml']";
    let own = [
        ("many.toml", MANY),
        ("full.toml", full),
        ("fast.toml", fast),
        ("uses.c", USES),
    ];
    Folder::with(&[&own, files].concat())
}

fn ways_to_run() -> Vec<&'static str> {
    let mut ways = vec!["engine=interpreter", "timing=five-stage"];
    if Engine::fastest() == Engine::Translator {
        ways.push("engine=translator");
    }
    ways
}

/// An expression, with its values for some rows of operands.
struct Sample {
    text: String,
    values: Vec<i128>,
}

impl Sample {
    fn number(number: i128, ty: Type, rows: &[[i64; 3]]) -> Self {
        let values = vec![ty.wrap(number); rows.len()];
        Self {
            text: format!("{}:{ty}", ty.wrap(number)),
            values,
        }
    }

    fn of(op: Op, from: Type, to: Type, operands: &[Sample]) -> Self {
        let texts = Vec::from_iter(operands.iter().map(|it| it.text.as_str()));
        let value = |row: usize| {
            let args = Vec::from_iter(operands.iter().map(|it| it.values[row]));
            evaluate(op, from, to, &args).unwrap()
        };
        Self {
            text: format!("({op}:{to} {})", texts.join(" ")),
            values: (0..operands[0].values.len()).map(value).collect(),
        }
    }

    fn random(random: &mut Rng, depth: u32, ty: Type, rows: &[[i64; 3]]) -> Self {
        use Op::*;
        if depth == 0 {
            let register = random.usize(..3);
            let values = rows
                .iter()
                .map(|row| ty.wrap(row[register].into()))
                .collect();
            return Self {
                text: format!("rs{}:{ty}", register + 1),
                values,
            };
        }
        let ops = [
            Add, Sub, Mul, SMulHigh, UMulHigh, SDiv, UDiv, SRem, URem, And, Or, Xor, Shl, LShr,
            AShr, SExt8, SExt16, Clz, Ctz, Popcount, ByteSwap, Eq, Ne, SLt, SLe, SGt, SGe, ULt,
            ULe, UGt, UGe, Select, SExt, ZExt,
        ];
        let op = random.choice(ops).unwrap();
        let [a, b, c] = [1, 1, depth].map(|less| Self::random(random, depth - less, ty, rows));
        let number = |number| Self::number(number, ty, rows);
        let with = |op, sample, constant| Self::of(op, ty, ty, &[sample, number(constant)]);
        let count = i128::from(ty.bits() - 1);
        let operands = match op {
            SExt | ZExt if ty == Type::I32 => return a,
            SExt | ZExt => {
                return Self::of(op, Type::I32, ty, &[Self::of(Trunc, ty, Type::I32, &[a])]);
            }
            Select => vec![a, b, c],
            SExt8 | SExt16 | Popcount | ByteSwap => vec![a],
            Clz | Ctz => vec![with(Or, a, 64)],
            SDiv | SRem => vec![a, number(random.choice([-7, 1, 10]).unwrap())],
            UDiv | URem => vec![a, with(Or, b, 2)],
            Shl | LShr | AShr if random.bool() => vec![a, number(random.i128(0..=count))],
            Shl | LShr | AShr => vec![a, with(And, b, count)],
            _ => match random.u8(..5) {
                0 => vec![a, number(i128::from(random.i64(..) >> random.u32(..64)))],
                1 => vec![number(i128::from(random.i64(..) >> random.u32(..64))), a],
                _ => vec![a, b],
            },
        };
        match (op.is_comparison(), ty) {
            (true, Type::I64) => Self::of(
                ZExt,
                Type::I32,
                ty,
                &[Self::of(op, ty, Type::I32, &operands)],
            ),
            _ => Self::of(op, ty, ty, &operands),
        }
    }
}

#[test]
fn the_engines_agree_with_evaluate() {
    const ROWS: usize = 24;
    let mut random = Rng::with_seed(19);
    for (bits, ty) in [(64, Type::I64), (64, Type::I32), (32, Type::I32)].repeat(2) {
        let edges = [
            0,
            1,
            -1,
            i64::MIN,
            i64::MAX,
            i32::MIN.into(),
            i32::MAX.into(),
            1 << 32,
        ];
        let mut operand = |_| {
            if random.bool() {
                random.i64(..)
            } else {
                random.choice(edges).unwrap()
            }
        };
        let rows = Vec::from_iter((0..ROWS).map(|_| [0; 3].map(&mut operand)));
        let (load, data, bytes) = if bits == 64 {
            ("ld", ".quad", 8)
        } else {
            ("lw", ".word", 4)
        };
        let (mut pipeline, mut code) = (String::from("extends = 'fast'\n"), String::new());
        for index in 0..128 {
            let sample = std::iter::repeat_with(|| Sample::random(&mut random, 2, ty, &rows))
                .find(|it| {
                    it.text.split(' ').count() <= 24
                        && ["rs1", "rs2", "rs3"]
                            .iter()
                            .all(|name| it.text.contains(name))
                })
                .unwrap();
            let (opcode, funct3, funct2) = (
                [0x0b, 0x2b, 0x5b, 0x7b][index / 32],
                index % 8,
                index / 8 % 4,
            );
            let _ = writeln!(
                pipeline,
                "instructions.i{index} = {{ format = 'r4', opcode = {opcode}, funct3 = {funct3}, funct2 = {funct2}, computes = '{}' }}",
                sample.text
            );
            let mut registers = Vec::from_iter(10..32);
            random.shuffle(&mut registers);
            let ([a, b, c], to) = (
                [0, 1, 2].map(|it| registers[it]),
                registers[random.usize(..4)],
            );
            // Enough laps for the translator to take over.
            let _ = writeln!(
                code,
                "li s1, 8\n1: la s0, 3f\nla t2, 4f\n2: {load} x{a}, (s0)\n{load} x{b}, {bytes}(s0)\n{load} x{c}, 2*{bytes}(s0)
                 i{index} x{to}, x{a}, x{b}, x{c}\n{load} t0, 3*{bytes}(s0)\nli t1, {index} + 1\nbne t0, x{to}, end
                 addi s0, s0, 4*{bytes}\nbne s0, t2, 2b\naddi s1, s1, -1\nbnez s1, 1b\n.data\n3:"
            );
            for (row, value) in rows.iter().zip(sample.values) {
                let [a, b, c] = row.map(|it| Type::int(bits).wrap(it.into()));
                let _ = writeln!(code, "{data} {a}, {b}, {c}, {value}");
            }
            code += "4:\n.text\n";
        }
        let code =
            format!(".globl main\nmain:\n{code}li t1, 0\nend: mv a0, t1\nli a7, 93\necall\n");
        let folder = Folder::with(&[("p.toml", &pipeline), ("a.s", &code)]);
        for way in ways_to_run() {
            let ran = folder.callpipe(&format!(
                "run p.toml a.s --target riscv{bits} --set execute.{way}"
            ));
            let line = pipeline
                .lines()
                .nth(ran.status as usize)
                .unwrap_or_default();
            assert_eq!(ran.status, 0, "{bits} bits, {way}: {line}\n{}", ran.errors);
        }
    }
}

#[test]
fn each_is_selected_and_changes_no_result() {
    let folder = folder(&[]);
    for target in TARGETS {
        let call = |arguments: &str| {
            folder
                .callpipe(&format!("run {arguments} uses.c --target {target}"))
                .success()
        };
        let expected = call("fast");
        for pipeline in ["fast.toml", "full.toml"] {
            for way in ways_to_run() {
                assert_eq!(
                    call(&format!("{pipeline} --set execute.{way}")),
                    expected,
                    "{pipeline} {target} {way}"
                );
            }
        }
        let code = call("full.toml --emit codegen");
        call("full.toml --stats stats.json");
        for table in MANY.split("[instructions.").skip(1) {
            let name = table.split(']').next().unwrap().trim_matches('"');
            // With 32-bit registers, this one does what `madd` does.
            if (name, target) != ("maddw", "riscv32") {
                assert!(
                    code.lines()
                        .any(|line| line.split_whitespace().next() == Some(name)),
                    "{name} on {target}"
                );
                assert_has(&folder.read("stats.json"), &[&format!("\"{name}\"")]);
            }
        }
    }
}

#[test]
fn one_that_saves_nothing_is_not_selected() {
    let code = "long shared(long a, long b, long *p) { *p = a << 4; return (a << 4) + b; }
        int narrow(int a, int b) { return (a << 4) + b; }
        long constant(long a) { return (a << 4) + 7; }
        int watched(volatile int *p, long i) { return p[i]; }
        struct __attribute__((packed)) loose { int x; };
        int loose(struct loose *p, long i) { return p[i].x; }";
    let ran = folder(&[("a.c", code)])
        .callpipe("run full.toml a.c --emit codegen --set select.strict-align=true");
    let text = ran.success();
    assert!(
        text.contains("slli") && !text.contains("sh4add") && !text.contains("lwx"),
        "{text}"
    );
}

#[test]
fn the_cases_give_their_outputs() {
    let folder = folder(&[]);
    for (pipeline, target) in [
        ("full.toml", "riscv64"),
        ("full.toml", "riscv32"),
        ("fast.toml", "riscv64"),
    ] {
        let arguments = format!("{} --target {target}", folder.path(pipeline).display());
        check_all("cases", &["c"], &arguments);
    }
}

#[test]
fn the_suite_gives_its_outputs() {
    for target in TARGETS {
        let report = folder(&[])
            .callpipe(&format!("compare full.toml --target {target}"))
            .success();
        assert!(
            report.contains("geometric mean") && !report.contains("wrong"),
            "{report}"
        );
    }
}

#[test]
fn encodings_are_those_of_gnu_as() {
    let pairs = [
        ("andn2 a0, t6, s3", "r 0x0b, 1, 9, a0, t6, s3"),
        ("madd t6, a1, s11, t5", "r4 0x2b, 1, 1, t6, a1, s11, t5"),
        ("swx a1, a2, s9", "r4 0x2b, 5, 1, zero, a1, a2, s9"),
        ("mask.at a0, a1, -2048", "i 0x5b, 1, a0, a1, -2048"),
        ("lw.inc s1, 2047(sp)", "i 0x5b, 2, s1, 2047(sp)"),
        ("sw.inc a3, -1366(t4)", "s 0x5b, 3, a3, -1366(t4)"),
    ];
    let Some(assembler) = peer("riscv64-linux-gnu-as") else {
        return;
    };
    let theirs = String::from_iter(pairs.map(|(_, line)| format!(".insn {line}\n")));
    let ours = String::from_iter(pairs.map(|(line, _)| format!("{line}\n")));
    let folder = folder(&[("ours.s", &ours), ("theirs.s", &theirs)]);
    run(Command::new(assembler)
        .args(["theirs.s", "-o", "theirs.o"])
        .current_dir(folder.path("")))
    .success();
    folder
        .callpipe("run full.toml ours.s --emit asm-pass2 -o ours.o")
        .success();
    let listing = |file: &str| {
        let text = folder
            .callpipe(&format!("show {file} --pipeline full.toml"))
            .success();
        Vec::from_iter(
            text.lines()
                .map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
        )
    };
    let (ours, theirs) = (listing("ours.o"), listing("theirs.o"));
    for (text, _) in pairs {
        let line = |lines: &[String]| {
            lines
                .iter()
                .find(|line| line.contains(text))
                .expect(text)
                .clone()
        };
        assert_eq!(line(&ours), line(&theirs));
    }
}

#[test]
fn the_explorer_gets_its_bit_fields() {
    let (sources, folder) = (Sources::default(), folder(&[]));
    let pipeline = Pipeline::load(&folder.path("full.toml"), &sources).unwrap();
    let target = pipeline.target(None, None, None).unwrap();
    let fields = AssemblerService::of(&target)
        .unwrap()
        .bit_fields("6ac5952b");
    let shown = Vec::from_iter(
        fields
            .iter()
            .map(|it| format!("{} {} {}", it.name, it.width, it.meaning)),
    );
    assert_eq!(
        shown,
        [
            "rs3 5 a3",
            "funct 2 ",
            "rs2 5 a2",
            "rs1 5 a1",
            "funct3 3 ",
            "rd 5 a0",
            "opcode 7 madd"
        ]
    );
}

#[test]
fn time_is_counted_and_steps_are_traced() {
    let code = ".globl main\nmain: lwx a0, sp, zero\nmadd a0, zero, zero, a0\nswx sp, zero, a0\nli a0, 0\nret\n";
    let plain = code
        .replace("lwx a0, sp, zero", "lw a0, (sp)")
        .replace("madd a0, zero, zero,", "mul a0, zero,");
    let plain = plain.replace("swx sp, zero, a0", "sw a0, (sp)");
    let folder = folder(&[("a.s", code), ("b.s", &plain)]);
    let report = |file: &str| {
        let options = "--set execute.timing=five-stage --set execute.data-cache={line=16}";
        let ran = folder.callpipe(&format!("run fast.toml {file} {options}"));
        Vec::from_iter(ran.errors.split_whitespace()).join(" ")
    };
    // The same stalls as with `lw`, `mul` and `sw`, one of them under another name.
    let words = |text: String| {
        let mut words = Vec::from_iter(text.split(' ').map(String::from));
        words.sort();
        words
    };
    assert_has(&report("a.s"), &["custom 2 "]);
    assert_eq!(
        words(report("a.s").replace("custom", "multiply")),
        words(report("b.s"))
    );
    let trace = folder
        .callpipe("run fast.toml a.s --set execute.trace=true")
        .errors;
    assert_has(&trace, &["lwx     a0, sp, zero", "swx     sp, zero, a0"]);
}

#[test]
fn a_fault_is_the_same_in_each_engine() {
    let code = "int main(void) { static int a[1]; int x;
        for (long i = 0;; i++) asm volatile(\"lwx %0, %1, %2\" : \"=r\"(x) : \"r\"(i < 999 ? a : 0), \"r\"(i / 999)); }";
    let folder = folder(&[("a.c", code)]);
    for way in ways_to_run() {
        let ran = folder.callpipe(&format!("run full.toml a.c --set execute.{way}"));
        ran.fails(139, &["load from 0x4,", "a.c:2"]);
    }
}

#[test]
fn executables_saved_pipelines_and_the_cache_keep_to_their_tables() {
    let changed = MANY
        .replace("(shl rs1 4)", "(shl rs1 5)")
        .replace("0x0b", "0x7b");
    let changed = format!("extends = 'full'\n{changed}\n[options.if-convert]\nbudget = 4");
    let folder = folder(&[("changed.toml", &changed)]);
    let expected = folder.callpipe("run full.toml uses.c").success();
    assert_eq!(
        folder.callpipe("run changed.toml uses.c").success(),
        expected
    );
    assert_eq!(folder.callpipe("run full uses.c").success(), expected);

    folder
        .callpipe("run full.toml uses.c --emit link -o a.out")
        .success();
    let saved = folder
        .callpipe("plan full.toml uses.c --format toml")
        .success();
    std::fs::write(folder.path("saved.toml"), saved).unwrap();
    assert_eq!(folder.callpipe("run saved.toml a.out").success(), expected);
    (folder.callpipe("run full a.out")).fails(132, &["illegal instruction", "`[instructions]`"]);
    folder.callpipe("verify full.toml uses.c").success();
}

#[test]
fn each_is_weighed_and_proved() {
    let pipeline = "extends = 'fast'
        instructions.sh4add = { format = 'r', opcode = 0x0b, funct3 = 0, funct7 = 0, computes = '(add (shl rs1 4) rs2)' }";
    let code = "int main(int n, char **v) { long a = n; return (a << 4) + a - 17; }";
    let folder = folder(&[("p.toml", pipeline), ("suite/a.c", code)]);
    let report = folder
        .callpipe("compare p.toml --ablate --suite suite")
        .success();
    assert_has(&report, &["without the instruction sh4add"]);
    for target in TARGETS {
        let command =
            format!("prove full.toml --only instructions --target {target} --json proof.json");
        folder.callpipe(&command).success();
        let proof: serde_json::Value = serde_json::from_str(&folder.read("proof.json")).unwrap();
        let proved = proof.to_string().matches("\"verdict\":\"proved\"").count();
        assert_eq!(proved, MANY.matches("[instructions.").count(), "{proof:#}");
    }
}

#[test]
fn mistakes_are_refused_at_their_places() {
    let check = |tables: &str, options: &str, phrases: &[&str]| {
        let pipeline = format!("extends = 'fast'\n{tables}");
        let folder = Folder::with(&[("p.toml", &pipeline), ("a.c", "int main(void) {}")]);
        folder
            .callpipe(&format!("run p.toml a.c {options}"))
            .fails(2, phrases);
    };
    let good = "[instructions.mine]\nformat = 'r'\nopcode = 0x0b\nfunct3 = 0\nfunct7 = 0\ncomputes = '(add rs1 rs2)'\n";
    for (old, new, line, phrase) in [
        ("0x0b", "0x33", 4, "standard instruction `add`"),
        ("0x0b", "0x77", 4, "reserved"),
        ("0x0b", "0x0a", 4, "compressed"),
        ("0x0b", "0x3f", 4, "more than 32 bits"),
        ("funct3 = 0", "funct3 = 8", 5, "from 0 to 7"),
        ("funct7", "funct2", 6, "unknown key `funct2`"),
        ("funct7 = 0", "", 2, "needs `funct7"),
        ("funct7 = 0", "funct7 = 0\ncycles = 0", 7, "from 1 to 1000"),
        ("'r'", "'u'", 3, "unknown format"),
        ("mine", "sh1add", 2, "already a standard instruction"),
        ("mine", "'vadd.vv'", 2, "already a standard instruction"),
        ("mine", "'lr.w.aq'", 2, "already a standard instruction"),
        ("mine", "Mine", 2, "cannot be a mnemonic"),
        ("rs2", "imm", 7, "no operand `imm`"),
        ("rs1", "1", 7, "does not use"),
        ("add", "shl", 7, "`shl` has no result"),
        ("add", "udiv", 7, "`udiv` has no result"),
        ("add rs1 rs2", "sdiv rs1 -1", 7, "`sdiv` has no result"),
        (
            "add rs1 rs2",
            "select rs2 (clz rs1) 64",
            7,
            "`clz` has no result",
        ),
        ("rs2", "(shl 1 200)", 7, "no value"),
        ("add", "add nsw", 7, "poison"),
        ("add", "fadd", 7, "only integers"),
        ("add", "add|sub", 7, "one thing"),
        ("rs2", "(load rs2)", 7, "needs an integer type"),
        ("rs2", "(load:ptr (load:ptr rs2))", 7, "at most one"),
        ("rs2", "(store:ptr rs1 rs2)", 7, "outermost"),
    ] {
        check(
            &good.replace(old, new),
            "",
            &[&format!("p.toml:{line}:"), phrase],
        );
    }
    let overlapping = good
        .replace("mine", "other")
        .replace("'r'", "'r4'")
        .replace("funct7", "funct2");
    let both = format!("{good}{}", overlapping.replace("rs2", "(xor rs2 rs3)"));
    check(
        &both,
        "",
        &[
            "`other` clashes with that of `mine`",
            "p.toml:8:",
            "p.toml:2:",
        ],
    );
    check(good, "--target x86_64", &["p.toml:2:", "for riscv targets"]);
    check(
        &good.replace("add", "add:i64"),
        "--target riscv32",
        &["p.toml:7:", "32 bits"],
    );

    for (line, phrase) in [
        ("mask.at a0, a1, 2048", "takes -2048 to 2047"),
        ("mask.at a0, a1, main", "not an address"),
        ("lw.inc a0, %lo(main)(a1)", "not an address"),
        ("madd a0, a1, a2", "another operand"),
    ] {
        let folder = folder(&[("a.s", &format!("main: {line}\n"))]);
        folder
            .callpipe("run fast.toml a.s")
            .fails(1, &["a.s:1:", phrase]);
    }
}
