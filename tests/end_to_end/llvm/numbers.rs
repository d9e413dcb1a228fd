//! Operations and intrinsics of every width give what they give when `llc` compiles them.

use std::collections::BTreeSet;
use std::fmt::Write;

use callpipe_core::testing::peer;

use super::peers::tool;
use super::pipelines;
use crate::Folder;

const FLOATS: [&str; 10] = [
    "0.0",
    "-0.0",
    "1.5",
    "-128.5",
    "256.0",
    "0x43E0000000000000",
    "0xC7E0000000000000",
    "0x36A0000000000000",
    "0xFFF0000000000000",
    "0x7FF8000000000000",
];

/// `llc` calls this, which is in LLVM's runtime library and not in libgcc.
const HELPER: &str = "__int128 __muloti4(__int128 a, __int128 b, int *has_overflowed) {
    __int128 product = (unsigned __int128)a * b;
    *has_overflowed = a == -1 ? b && product == b : a && product / a != b;
    return product;
}";

/// A module with a function for each case, which prints its result.
#[derive(Default)]
struct Cases {
    text: String,
    declarations: BTreeSet<String>,
    count: usize,
}

impl Cases {
    /// `body` computes `%r`, an integer of `bits`, from `%a`, `%b` and `%c`, which are of type `ty`.
    fn add(&mut self, ty: &str, operands: &[String], body: &str, bits: u32) {
        let (text, index) = (&mut self.text, self.count);
        writeln!(text, "define void @case{index}() {{\n%p = alloca {ty}").unwrap();
        for (name, operand) in ["a", "b", "c"].iter().zip(operands) {
            writeln!(
                text,
                "store volatile {ty} {operand}, ptr %p\n%{name} = load volatile {ty}, ptr %p"
            )
            .unwrap();
        }
        writeln!(text, "{body}\n%w = sext i{bits} %r to i256\ncall void @show(i32 {index}, i256 %w)\nret void\n}}").unwrap();
        self.count += 1;
    }

    /// The text of a call of an intrinsic, with the types and values of its arguments.
    fn call(&mut self, result: &str, name: &str, args: &[(&str, &str)]) -> String {
        let types = Vec::from_iter(args.iter().map(|arg| arg.0)).join(", ");
        self.declarations
            .insert(format!("declare {result} @llvm.{name}({types})\n"));
        let args = Vec::from_iter(args.iter().map(|(ty, value)| format!("{ty} {value}")));
        format!("call {result} @llvm.{name}({})", args.join(", "))
    }

    fn add_integers(&mut self, bits: u32, random: &mut fastrand::Rng) {
        let ty = &format!("i{bits}");
        let mut bodies = Vec::new();
        for op in ["add", "sub", "mul"] {
            bodies.push((format!("%r = {op} {ty} %a, %b"), bits));
        }
        for op in ["shl", "lshr", "ashr"] {
            bodies.push((format!("%r = {op} {ty} %a, {}", random.u32(..bits)), bits));
        }
        for op in ["eq", "slt", "sge", "ult"] {
            bodies.push((format!("%r = icmp {op} {ty} %a, %b"), 1));
        }
        let [a, b, c] = ["%a", "%b", "%c"].map(|name| (ty.as_str(), name));
        let intrinsics: [(&str, &[_]); 4] = [
            ("ctpop bitreverse", &[a]),
            ("ctlz cttz abs", &[a, ("i1", "false")]),
            ("smax umin sadd.sat ssub.sat uadd.sat usub.sat", &[a, b]),
            ("fshl fshr", &[a, b, c]),
        ];
        if bits <= 128 {
            for (names, args) in intrinsics {
                for name in names.split(' ') {
                    bodies.push((
                        format!("%r = {}", self.call(ty, &format!("{name}.{ty}"), args)),
                        bits,
                    ));
                }
            }
            for op in ["sadd", "uadd", "ssub", "usub", "smul", "umul"] {
                let pair = format!("{{ {ty}, i1 }}");
                let call = self.call(&pair, &format!("{op}.with.overflow.{ty}"), &[a, b]);
                bodies.push((format!("%o = {call}\n%r = extractvalue {pair} %o, 1"), 1));
            }
            for op in ["sdiv", "srem", "udiv"] {
                bodies.push((format!("%r = {op} {ty} %a, -3"), bits));
            }
        }
        let width = bits.min(128);
        let mut number = || {
            let edges = [0, 1, -1, 1 << (width - 1), !(1 << (width - 1))];
            let any = random.i128(..) >> random.u32(128 - width..128);
            let number = if random.bool() {
                any
            } else {
                edges[random.usize(..5)]
            };
            (number << (128 - width) >> (128 - width)).to_string()
        };
        for (body, result) in bodies {
            for _ in 0..3 {
                self.add(ty, &[number(), number(), number()], &body, result);
            }
        }
    }

    fn add_floats(&mut self, (ty, bits): (&str, u32), random: &mut fastrand::Rng) {
        for first in FLOATS {
            let operands = [first, FLOATS[random.usize(..FLOATS.len())]].map(String::from);
            for op in ["one", "ueq", "ult", "ole", "ord"] {
                self.add(ty, &operands, &format!("%r = fcmp {op} {ty} %a, %b"), 1);
            }
            for (name, to) in [
                ("fptosi", 8),
                ("fptoui", 8),
                ("fptosi", 64),
                ("fptoui", 128),
            ] {
                let call = self.call(
                    &format!("i{to}"),
                    &format!("{name}.sat.i{to}.f{bits}"),
                    &[(ty, "%a")],
                );
                self.add(ty, &operands, &format!("%r = {call}"), to);
            }
            for _ in 0..3 {
                let classes = random.u32(1..1023).to_string();
                let call = self.call(
                    "i1",
                    &format!("is.fpclass.f{bits}"),
                    &[(ty, "%a"), ("i32", &classes)],
                );
                self.add(ty, &operands, &format!("%r = {call}"), 1);
            }
        }
    }

    fn module(self) -> String {
        let calls = String::from_iter((0..self.count).map(|it| format!("call void @case{it}()\n")));
        let show = r#"
@format = constant [20 x i8] c"%d %lx %lx %lx %lx\0A\00"
declare i32 @printf(ptr, ...)
define internal void @show(i32 %index, i256 %value) noinline {
  %words = bitcast i256 %value to <4 x i64>
  %a = extractelement <4 x i64> %words, i32 0
  %b = extractelement <4 x i64> %words, i32 1
  %c = extractelement <4 x i64> %words, i32 2
  %d = extractelement <4 x i64> %words, i32 3
  call i32 (ptr, ...) @printf(ptr @format, i32 %index, i64 %a, i64 %b, i64 %c, i64 %d)
  ret void
}
"#;
        let declarations = String::from_iter(self.declarations);
        format!(
            "{declarations}{show}{}define i32 @main() {{\n{calls}ret i32 0\n}}\n",
            self.text
        )
    }
}

#[test]
fn every_width_agrees_with_llc() {
    let Some(llc) = peer("llc-19") else { return };
    let (mut cases, mut random) = (Cases::default(), fastrand::Rng::with_seed(7));
    for bits in [3, 8, 16, 24, 32, 33, 64, 65, 128, 136, 192] {
        cases.add_integers(bits, &mut random);
    }
    for ty in [("float", 32), ("double", 64)] {
        cases.add_floats(ty, &mut random);
    }
    let count = cases.count;
    let folder = Folder::with(&[("a.ll", &cases.module()), ("helper.c", HELPER)]);
    tool(
        &folder,
        &llc,
        "-mtriple=riscv64-linux-gnu -mattr=+m,+d -target-abi=lp64d -O1 -filetype=obj a.ll",
    );
    let expected = folder.callpipe("run fast a.o helper.c").success();
    assert_eq!(expected.lines().count(), count);
    for pipeline in pipelines() {
        let output = folder.callpipe(&format!("run {pipeline} a.ll")).success();
        let wrong = output
            .lines()
            .zip(expected.lines())
            .find(|(ours, theirs)| ours != theirs);
        assert_eq!((wrong, output.len()), (None, expected.len()), "{pipeline}");
    }
}
