//! A wrong row of the table would survive its own round trip, so other tools check it.

use std::fmt::Write;

use callpipe_asm::Object;
use callpipe_core::testing::{peer, run};
use callpipe_riscv::isa::vector::{self, VectorOp};
use callpipe_riscv::isa::{
    Class, Decoded, Extension, Field, Isa, Op, Xlen, decode, write_instruction,
};

use crate::{Random, assemble, file_of, run_peer, section, target};

const GNU_AS: &str = "riscv64-linux-gnu-as";

fn assemble_with(assembler: &str, march: &str, text: &str) -> Option<Object> {
    let arguments = match assembler {
        GNU_AS => vec![format!("-march={march}")],
        _ => vec![
            format!("--triple=riscv{}", &march[2..4]),
            "--filetype=obj".into(),
            "--mattr=+zicond".into(),
        ],
    };
    let arguments: Vec<_> = arguments
        .iter()
        .map(String::as_str)
        .chain(["-o", "output"])
        .collect();
    let (output, object) = run_peer(&peer(assembler)?, &arguments, text.as_bytes());
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Some(Object::from_elf("peer.o".into(), &object).unwrap())
}

/// One line of assembly for the operation, with operands that often allow compression.
fn random_line(op: Op, xlen: Xlen, random: &mut Random) -> String {
    let mut register = || {
        if random.below(3) == 0 {
            random.below(32) as u8
        } else {
            random.pick(&[0, 1, 2, 8, 9, 9, 15])
        }
    };
    let mut operands = Decoded {
        rd: register(),
        rs1: register(),
        rs2: register(),
        rs3: register(),
        ..Decoded::new(op)
    };
    let fields = op.row().fields;
    operands.rm = if fields.contains(&Field::Ordering) {
        random.below(4) as u8
    } else {
        random.pick(&[0, 1, 2, 3, 4, 7])
    };
    if let Some(layout) = fields.iter().find_map(|field| field.immediate(xlen)) {
        let any = layout.gather(random.below(1 << 32) as u32);
        operands.imm = layout.gather(
            layout.scatter(any >> random.pick(&[0, 0, 3, 6, 14, 31]) << random.pick(&[0, 0, 2, 4])),
        );
        if fields == [Field::FenceSets] {
            operands.imm |= 1 << random.below(4) | 16 << random.below(4);
        }
    }
    let mut line = String::new();
    let mut value = |out: &mut dyn Write, field| match field {
        Field::BranchTarget | Field::JumpTarget => write!(out, ".{:+}", operands.imm),
        Field::Upper => write!(out, "{}", operands.imm as u32 >> 12),
        _ => write!(out, "{}", operands.imm),
    };
    write_instruction(&mut line, op.mnemonic(), fields, &operands, &mut value).unwrap();
    line
}

/// Checks that each line assembles to the same bytes, and that they decode to what was written.
fn check_lines(assembler: &str, march: &str, lines: &[(Op, String)]) {
    let text: String = lines.iter().map(|(_, line)| format!("{line}\n")).collect();
    let Some(theirs) = assemble_with(assembler, march, &text) else {
        return;
    };
    let ours = assemble(march, &text);
    let (mut ours, mut theirs) = (
        &section(&ours, ".text").bytes[..],
        &section(&theirs, ".text").bytes[..],
    );
    let isa: Isa = march.parse().unwrap();
    for (op, line) in lines {
        let length = if theirs[0] & 3 == 3 { 4 } else { 2 };
        let expected = theirs.split_off(..length).unwrap();
        assert_eq!(
            ours.split_off(..length).unwrap(),
            expected,
            "{march}: {line}"
        );
        let word = expected
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u32::from(byte));
        let decoded =
            decode(word, isa.xlen).unwrap_or_else(|| panic!("{march}: {line} does not decode"));
        if length == 4 {
            assert_eq!(decoded.encode(isa.xlen), word, "{march}: {line}");
            assert!(
                decoded.op == *op || op.row().class == Class::Alias,
                "{march}: {line} decodes as {decoded:?}"
            );
        }
    }
}

#[test]
fn every_row_of_the_table_encodes_as_in_other_assemblers() {
    let mut random = Random(1);
    for base in ["rv32g", "rv64g", "rv32gc", "rv64gc"] {
        // Debian 12's binutils predate Zicond.
        for (assembler, extensions) in [(GNU_AS, "_zba_zbb_zbs"), ("llvm-mc-19", "_zicond")] {
            let march = format!("{base}{extensions}");
            let isa: Isa = march.parse().unwrap();
            let is_tested = |op: &&Op| {
                let is_special = matches!(op, Op::Pause | Op::Unimp)
                    || matches!(op.row().class, Class::Sequence | Class::Custom);
                op.is_available(isa)
                    && !is_special
                    && (op.row().extension == Extension::Zicond) == (assembler != GNU_AS)
            };
            let ops = Op::ALL.iter().filter(is_tested).flat_map(|&op| [op; 60]);
            let lines: Vec<_> = ops
                .map(|op| (op, random_line(op, isa.xlen, &mut random)))
                .collect();
            check_lines(assembler, &march, &lines);
        }
    }
}

#[test]
fn every_vector_instruction_matches_gnu_as() {
    let mut random = Random(1);
    let mut text = String::from(
        "vmsge.vx v4, v8, a0; vmsgeu.vx v4, v8, a0, v0.t; vmsge.vx v0, v8, a0, v0.t, v2
         vmsgeu.vx v4, v8, a0, v0.t, v2; vsetvli a0, a1, e16; vsetvli a0, a1, e8, mf4, ma
         vle8.v v1, 0(a0); csrr a0, vlenb; csrwi vxrm, 2\n",
    );
    for row in VectorOp::all().flat_map(|op| [op.row(); 8]) {
        let operands = row.operands.iter();
        let any = Vec::from_iter(operands.map(|_| random.below(256) as i32));
        let values = row.extract(row.encode(&any));
        let word = row.encode(&values);
        // What the disassembler writes must assemble too.
        for line in [row.text(&values), vector::familiar_text(word).unwrap()] {
            writeln!(text, "{line}").unwrap();
        }
    }
    assert_same_as_gnu("rv64gcv", &text);
    assert_same_as_gnu("rv32gcv", &text);
}

#[test]
fn every_compressed_encoding_means_what_objdump_says() {
    let Some(objdump) = peer("riscv64-linux-gnu-objdump") else {
        return;
    };
    let halves: Vec<u16> = (0..=u16::MAX).filter(|half| half & 3 != 3).collect();
    let bytes: Vec<_> = halves.iter().flat_map(|half| half.to_le_bytes()).collect();
    for (march, xlen) in [("rv32gc", Xlen::Rv32), ("rv64gc", Xlen::Rv64)] {
        let machine = format!("riscv:{}", &march[..4]);
        let listing = run_peer(
            &objdump,
            &[
                "-D",
                "-z",
                "-b",
                "binary",
                "-m",
                &machine,
                "-M",
                "no-aliases",
            ],
            &bytes,
        )
        .0
        .stdout;
        let listing = String::from_utf8(listing).unwrap();
        let rows: Vec<Vec<_>> = listing
            .lines()
            .map(|line| line.split('\t').collect())
            .filter(|row: &Vec<_>| row.len() > 2)
            .collect();
        assert_eq!(rows.len(), halves.len());
        let (mut text, mut expected) = (String::new(), Vec::new());
        for ((address, &half), row) in (0i64..).step_by(2).zip(&halves).zip(rows) {
            let (mnemonic, operands) = (
                row[2],
                row.get(3)
                    .map_or("", |operands| operands.split(' ').next().unwrap()),
            );
            // objdump shows these although the manual reserves them.
            let is_wide_shift = xlen == Xlen::Rv32
                && half & 0x1000 != 0
                && matches!(mnemonic, "c.slli" | "c.srli" | "c.srai");
            let is_legal = mnemonic.starts_with("c.")
                && mnemonic != "c.unimp"
                && !is_wide_shift
                && half != 0x6101;
            assert_eq!(
                decode(half.into(), xlen).is_some(),
                is_legal,
                "{march}: {half:04x} {mnemonic}"
            );
            let (mnemonic, operands) = match (mnemonic, operands.rsplit_once("0x")) {
                _ if !is_legal => continue,
                ("c.j" | "c.jal" | "c.beqz" | "c.bnez", Some((before, target))) => {
                    let distance = u64::from_str_radix(target, 16).unwrap() as i32 - address as i32;
                    (mnemonic, format!("{before}.{distance:+}"))
                }
                ("c.slli64" | "c.srli64" | "c.srai64", _) => {
                    (&mnemonic[..6], format!("{operands},0"))
                }
                ("c.nop", _) if !operands.is_empty() => ("c.addi", format!("zero,{operands}")),
                _ => (mnemonic, operands.into()),
            };
            writeln!(text, "{mnemonic} {operands}").unwrap();
            expected.extend(half.to_le_bytes());
        }
        assert!(
            section(&assemble(march, &text), ".text").bytes == expected,
            "{march}"
        );
    }
}

/// Each relocation's place and type, with its target as an offset or a name.
fn relocations(object: &Object, name: &str) -> Vec<(u32, u32, String)> {
    let described = section(object, name).relocations.iter().map(|relocation| {
        let symbol = &object.symbols[relocation.symbol as usize];
        let target = match symbol.section() {
            _ if relocation.kind == object::elf::R_RISCV_RELAX.0 => String::new(),
            Some(index) => format!(
                "{}{:+}",
                object.sections[index].name.name,
                symbol.value as i64 + relocation.addend
            ),
            None => format!("{}{:+}", symbol.name, relocation.addend),
        };
        (relocation.offset, relocation.kind, target)
    });
    described.collect()
}

fn assert_same_as_gnu(march: &str, text: &str) {
    let printed = file_of(&run(
        target(march),
        r#"passes = ["parse-asm"]"#,
        &[("a.s", text)],
    ));
    let ours = assemble(march, text);
    for text in [text, str::from_utf8(&printed).unwrap()] {
        let Some(theirs) = assemble_with(GNU_AS, march, text) else {
            return;
        };
        for own in ours
            .sections
            .iter()
            .filter(|section| section.name.is_allocated())
        {
            let name = own.name.name.as_str();
            let other = section(&theirs, name);
            let first_difference = own
                .bytes
                .iter()
                .zip(&other.bytes)
                .position(|(ours, theirs)| ours != theirs);
            assert_eq!(
                (first_difference, own.size, own.name.flags),
                (None, other.size, other.name.flags),
                "{march} {name}"
            );
            let (own, other) = (relocations(&ours, name), relocations(&theirs, name));
            assert_eq!(
                own.iter().zip(&other).find(|(ours, theirs)| ours != theirs),
                None,
                "{march} {name}"
            );
            assert_eq!(own.len(), other.len(), "{march} {name}");
        }
    }
}

#[test]
fn pseudo_instructions_and_directives_match_gnu_as() {
    let text = r#"
        .globl  start
start:  call    outside
        tail    outside@plt
        call    t0, outside
        jump    outside, t2
        la      a0, table + 8
        lw      a1, table
        sw      a1, table, t0
        fld     fa0, table, t1
        lui     a0, %hi(table)
        sb      a1, %lo(table)(a0)
        lui     a0, %tprel_hi(own)
        add     a0, a0, tp, %tprel_add(own)
        lw      a0, %tprel_lo(own)(a0)
        la.tls.ie a0, own
        la.tls.gd a0, own
        .option push
        .option pic
        .option norvc
        la      a0, outside
        add     a0, a0, 1
        .option pop
        li      a0, 0x7ffff800
        li      a1, -2049; li a2, 4096 /* two in a line */
        sext.b  a0, a1
        zext.h  a0, a1
        jalr    4(a0)
        jalr    a0, a1, 8
        jr      -4(a0)
        csrw    fflags, 3
        .insn   r 0x0b, 1, 2, a0, a1, a2
        .insn   i 0x0b, 1, a0, -4(a1)
1:      beqz    a0, 1f
        bgt     a0, a1, 1f
        .rept   1100
        lui     a0, 0x12345
        .endr
1:      bnez    a0, 1b
        .data
table:  .word   1b - start, outside + 4, 'a', 1 + 2 << 3, -7 / 2, 2 > 1
        .half   0x1234, end - table
        .dtprelword own
        .balign 8, 0xee
        .ascii  "a\tb\101\x42", "c"
        .string ";#"
        .float  0.1, -2e10
        .double 0.1
        .uleb128 300
        .sleb128 -65
        .sleb128 64
        .fill   2, 3, 0x010203
        .org    0x70, 1
end:
        .section .tbss, "awT", @nobits
own:    .zero   4
"#;
    assert_same_as_gnu("rv64gc", text);
    assert_same_as_gnu("rv32g", text);
}

#[test]
fn compiled_workloads_match_gnu_as() {
    let Some(gcc) = peer("riscv64-linux-gnu-gcc") else {
        return;
    };
    let program = r#"
        extern int printf(const char *, ...), limit;
        static __thread int calls;
        static double weights[64] = { 0.5, 1.25 };
        static const char *const names[] = { "zero", "one", "two" };
        int classify(int kind, long size) {
            calls++;
            switch (kind) {
            case 0: return printf("%s\n", names[size % 3]);
            case 1: return weights[size & 63] * 3.75;
            case 2: return size > limit;
            case 3: return classify(kind - 1, size * 0x123456789);
            case 4: weights[1] += size; return calls;
            case 5: return (unsigned short)size;
            }
            return -1;
        }"#;
    for flags in [["-O0", "-fno-pie"], ["-O2", "-fno-pie"], ["-O2", "-fPIC"]] {
        let (_, text) = run_peer(
            &gcc,
            &[flags[0], flags[1], "-S", "-o", "output", "-x", "c"],
            program.as_bytes(),
        );
        assert_same_as_gnu("rv64gc", str::from_utf8(&text).unwrap());
    }
}
