//! Machine instructions as assembly statements, and as text.

use callpipe_asm::{Label, Value};
use callpipe_codegen::{Class, Emitter, Immediate, Instruction, Kind};
use callpipe_ir::Type;
use smallvec::SmallVec;

use super::{SCRATCH, ZERO, custom, op_of, vector};
use crate::isa::{Field, ORDERING_SUFFIXES, Op, csr_name};
use crate::syntax::{self, Build, Modifier};
use crate::target::Processor;

/// `j` reaches 1 MiB, and an instruction of ours expands to at most 12 bytes.
const MOST_INSTRUCTIONS_IN_REACH: usize = (1 << 20) / 12;

fn put(op: Op, registers: &[u8], value: impl Into<Value>, out: &mut Emitter) {
    out.chunk
        .instruction(syntax::instruction(op, registers, value));
}

/// Whether it is an `addi` or a load of a whole address, from `zero`. That stands for a `lui` too,
/// but is one instruction until it is emitted, so that it can be moved and made again as a unit.
pub fn is_absolute(instruction: &Instruction) -> bool {
    let is_address = matches!(
        instruction.immediate,
        Immediate::Symbol(..) | Immediate::Constant(_) | Immediate::Table(_)
    );
    is_address && instruction.kind == Kind::Pure && instruction.uses().eq([ZERO])
}

pub fn instruction(instruction: &Instruction, processor: Processor, out: &mut Emitter) {
    let registers: SmallVec<[u8; 8]> = instruction
        .operands
        .iter()
        .map(|operand| operand.register().number())
        .collect();
    let (op, variant) = (op_of(instruction), instruction.variant as u8);
    match (instruction.kind, op) {
        (Kind::Move | Kind::Split, _) if instruction.register(0).class() == Class::Int => {
            put(Op::Mv, &registers, 0, out)
        }
        (Kind::Move | Kind::Split, _) => put(
            if processor.has_float(Type::F64) {
                Op::FmvD
            } else {
                Op::FmvS
            },
            &registers,
            0,
            out,
        ),
        // The other operands are arguments and results, there only for the allocator.
        (_, Op::Call | Op::Tail | Op::Ret) => put(op, &[], out.value(instruction.immediate), out),
        (_, Op::JalrRa | Op::Jr) => put(op, &registers[..1], 0, out),
        _ if is_absolute(instruction) => {
            let (address, to) = (out.value(instruction.immediate), registers[0]);
            let base = if instruction.register(0).class() == Class::Int {
                to
            } else {
                SCRATCH.number()
            };
            let last = syntax::instruction(op, &[to, base], address);
            if variant == Modifier::Whole as u8 {
                // The assembler puts an `auipc` first.
                return out.chunk.instruction(last.modified(Modifier::Whole));
            }
            out.chunk
                .instruction(syntax::instruction(Op::Lui, &[base], address).modified(Modifier::Hi));
            out.chunk.instruction(last.modified(Modifier::Lo));
        }
        // Only recent versions of GNU as know `lga`, so it is written out.
        (_, Op::Lga) => {
            let (slot, to, start) = (
                out.value(instruction.immediate),
                registers[0],
                out.chunk.here(),
            );
            let load = if processor.word_bytes() == 8 {
                Op::Ld
            } else {
                Op::Lw
            };
            out.chunk.instruction(
                syntax::instruction(Op::Auipc, &[to], slot).modified(Modifier::GotPcrelHi),
            );
            out.chunk.instruction(
                syntax::instruction(load, &[to, to], start).modified(Modifier::PcrelLo),
            );
        }
        (_, Op::Custom) => custom::emit(instruction, out),
        (_, Op::Vector) => {
            let word = vector::word(instruction, &registers);
            out.chunk.instruction(syntax::vector_instruction(word))
        }
        (_, Op::LrW | Op::LrD) => compare_swap(op, &registers, out),
        (_, Op::Addi) if instruction.immediate == Immediate::Number(0) => {
            put(Op::Mv, &registers, 0, out)
        }
        _ => {
            let mut built = syntax::instruction(op, &registers, out.value(instruction.immediate));
            match op.row().fields.last() {
                _ if variant == 0 => {}
                Some(Field::Rounding | Field::Ordering) => built.variant = variant,
                _ => built.modifier = variant,
            }
            out.chunk.instruction(built);
        }
    }
}

/// The loop is made this late because a spill between `lr` and `sc` could keep it from ever
/// succeeding (unprivileged manual, "Eventual Success of Store-Conditional Instructions").
fn compare_swap(load: Op, registers: &[u8], out: &mut Emitter) {
    let [old, address, expected, new] = *registers else {
        unreachable!("`select` gives it four registers")
    };
    let (store, failed) = (
        if load == Op::LrW { Op::ScW } else { Op::ScD },
        SCRATCH.number(),
    );
    let (retry, done) = (out.chunk.here(), out.chunk.new_label());
    out.chunk
        .instruction(syntax::instruction(load, &[old, address], 0).with_variant(0b11));
    put(Op::Bne, &[old, expected], done, out);
    out.chunk
        .instruction(syntax::instruction(store, &[failed, new, address], 0).with_variant(0b01));
    put(Op::Bnez, &[failed], retry, out);
    out.chunk.label(done);
}

pub fn jump(to: Label, out: &mut Emitter) {
    if out.instruction_count > MOST_INSTRUCTIONS_IN_REACH {
        put(Op::Jump, &[SCRATCH.number()], to, out);
    } else {
        put(Op::J, &[], to, out);
    }
}

pub fn branch(branch: &Instruction, when: bool, to: Label, out: &mut Emitter) {
    if out.instruction_count <= MOST_INSTRUCTIONS_IN_REACH {
        return near_branch(branch, when, to, out);
    }
    let skip = out.chunk.new_label();
    near_branch(branch, !when, skip, out);
    jump(to, out);
    out.chunk.label(skip);
}

fn near_branch(branch: &Instruction, when: bool, to: Label, out: &mut Emitter) {
    const OPPOSITES: [(Op, Op); 3] = [(Op::Beq, Op::Bne), (Op::Blt, Op::Bge), (Op::Bltu, Op::Bgeu)];
    let op = op_of(branch);
    let opposite = OPPOSITES
        .iter()
        .find_map(|&(a, b)| (op == a).then_some(b).or((op == b).then_some(a)));
    let op = opposite.filter(|_| !when).unwrap_or(op);
    let (left, right) = (branch.register(0), branch.register(1));
    let (short, tested) = match (op, left, right) {
        (Op::Beq, _, ZERO) => (Op::Beqz, left),
        (Op::Bne, _, ZERO) => (Op::Bnez, left),
        (Op::Blt, _, ZERO) => (Op::Bltz, left),
        (Op::Bge, _, ZERO) => (Op::Bgez, left),
        (Op::Blt, ZERO, _) => (Op::Bgtz, right),
        (Op::Bge, ZERO, _) => (Op::Blez, right),
        _ => return put(op, &[left.number(), right.number()], to, out),
    };
    put(short, &[tested.number()], to, out);
}

/// The instruction as assembly, with any operands that are there only for the allocator after it.
pub fn describe(instruction: &Instruction, operands: &[String], immediate: &str) -> String {
    let (op, variant) = (op_of(instruction), instruction.variant as u8);
    if op == Op::Vector {
        return vector::describe(instruction, operands);
    }
    if matches!(op, Op::LrW | Op::LrD) {
        return format!(
            "{} {}",
            op.mnemonic().replace("lr", "compare_swap"),
            operands.join(", ")
        );
    }
    let modifiers = [
        (Modifier::Hi, "hi"),
        (Modifier::Lo, "lo"),
        (Modifier::TprelHi, "tprel_hi"),
        (Modifier::TprelLo, "tprel_lo"),
    ];
    let modifier = modifiers
        .iter()
        .find(|&&(modifier, _)| modifier as u8 == variant);
    let value = modifier.map_or(immediate.into(), |(_, name)| {
        format!("%{name}({immediate})")
    });
    let (mut operands, mut mnemonic) = (operands.iter().cloned(), op.mnemonic().to_owned());
    let mut written = Vec::new();
    for field in op.row().fields {
        written.extend(match field {
            Field::LoadAddress | Field::StoreAddress => {
                operands.next().map(|base| format!("{value}({base})"))
            }
            Field::AtomicAddress => operands.next().map(|base| format!("({base})")),
            Field::Imm
            | Field::Upper
            | Field::Shift
            | Field::WordShift
            | Field::Wide
            | Field::FenceSets => Some(value.clone()),
            Field::Csr => match instruction.immediate {
                Immediate::Number(number) => csr_name(number as u16).map(str::to_owned),
                _ => None,
            },
            Field::Rounding => (variant != 0).then(|| "rtz".into()),
            Field::Ordering => {
                mnemonic += ORDERING_SUFFIXES[usize::from(variant)];
                None
            }
            Field::BranchTarget | Field::JumpTarget | Field::ExactRounding => None,
            _ => operands.next(),
        });
    }
    let hidden: Vec<_> = operands.collect();
    let hidden = if hidden.is_empty() {
        String::new()
    } else {
        format!(" [{}]", hidden.join(", "))
    };
    format!("{mnemonic} {}", written.join(", "))
        .trim_end()
        .to_owned()
        + &hidden
}
