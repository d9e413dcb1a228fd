//! Writes each [`Operation`] out as the few instructions that it stands for.

use callpipe_asm::{Label, Value};
use callpipe_codegen::{Class, Emitter, Immediate, Instruction, Kind, Register};
use callpipe_core::Name;
use iced_x86::{Mnemonic, Register as Named};
use smallvec::SmallVec;

use super::fused::Order;
use super::{
    Address, Arg, Condition, FLOAT_SCRATCH, Operation, R11, RAX, RCX, RDI, RDX, Shape, Via,
    memory_move, named,
};
use crate::syntax::{self, Modifier, Operand, Prefix};

type Operands = SmallVec<[Operand; 4]>;

/// Where instructions go.
pub struct Output<'a, 'b> {
    pub emitter: &'a mut Emitter<'b>,
    /// Whether each instruction of SSE becomes its twin in AVX. Mixing the two kinds is slow.
    pub has_avx: bool,
}

impl Output<'_, '_> {
    /// Whether an instruction that writes `to` names its first input apart from that.
    fn has_three_operands(&self, to: Register) -> bool {
        self.has_avx && to.class() == Class::Float
    }
}

/// The jump, `set` and `cmov` for a condition. Those of floats need a test of parity besides.
pub fn testing(condition: Condition) -> [Mnemonic; 3] {
    use Mnemonic::*;
    match condition {
        Condition::Equal | Condition::FloatEqual => [Je, Sete, Cmove],
        Condition::NotEqual | Condition::FloatNotEqual => [Jne, Setne, Cmovne],
        Condition::Less => [Jl, Setl, Cmovl],
        Condition::GreaterOrEqual => [Jge, Setge, Cmovge],
        Condition::LessOrEqual => [Jle, Setle, Cmovle],
        Condition::Greater => [Jg, Setg, Cmovg],
        Condition::Below => [Jb, Setb, Cmovb],
        Condition::AboveOrEqual => [Jae, Setae, Cmovae],
        Condition::BelowOrEqual => [Jbe, Setbe, Cmovbe],
        Condition::Above => [Ja, Seta, Cmova],
        Condition::Sign => [Js, Sets, Cmovs],
        Condition::NoSign => [Jns, Setns, Cmovns],
        Condition::Parity => [Jp, Setp, Cmovp],
        Condition::NoParity => [Jnp, Setnp, Cmovnp],
    }
}

fn modifier(via: Via) -> Modifier {
    match via {
        Via::Direct | Via::Thread => Modifier::None,
        Via::Stub => Modifier::Plt,
        Via::Slot => Modifier::GotPcrel,
        Via::ThreadOffset => Modifier::Tpoff,
        Via::ThreadOffsetSlot => Modifier::GotTpoff,
    }
}

fn address(address: Address, out: &Output) -> syntax::Address {
    let whole = |register: Option<Register>| register.map_or(Named::None, |own| named(own, 8));
    let is_relative = (address.base, address.index) == (None, None) && address.via != Via::Thread;
    syntax::Address {
        segment: match address.via {
            Via::Thread => Named::FS,
            _ => Named::None,
        },
        base: match is_relative {
            true => Named::RIP,
            false => whole(address.base),
        },
        index: whole(address.index),
        scale: address.scale,
        displacement: out.emitter.value(address.displacement),
        modifier: modifier(address.via),
    }
}

#[inline(always)]
fn operand(arg: Arg, bytes: u8, out: &Output) -> Operand {
    match arg {
        Arg::Register(register) => Operand::Register(named(register, bytes)),
        Arg::Literal(number) => Operand::Immediate(Value::constant(number.into()), Modifier::None),
        Arg::Constant(constant) => Operand::Immediate(out.emitter.value(constant), Modifier::None),
        Arg::Target(target, via) => Operand::Target(out.emitter.value(target), modifier(via)),
        Arg::Memory(memory) => Operand::Memory(address(memory, out)),
    }
}

fn append(
    prefix: Prefix,
    mnemonic: Mnemonic,
    memory_bytes: u8,
    operands: &[Operand],
    out: &mut Output,
) {
    let mnemonic = match out.has_avx {
        true => syntax::vex_twin(mnemonic),
        false => mnemonic,
    };
    let instruction = syntax::Instruction {
        prefix,
        mnemonic,
        memory_bytes,
        operands,
    };
    syntax::append(&mut out.emitter.chunk, &instruction);
}

/// Emits an instruction whose operands have one size, and come in Intel's order.
fn put(mnemonic: Mnemonic, bytes: u8, args: &[Arg], out: &mut Output) {
    put_after(Prefix::None, mnemonic, bytes, args, out);
}

fn put_after(prefix: Prefix, mnemonic: Mnemonic, bytes: u8, args: &[Arg], out: &mut Output) {
    let mut operands = Operands::default();
    for &arg in args.iter().rev() {
        operands.push(operand(arg, bytes, out));
    }
    append(prefix, mnemonic, bytes, &operands, out);
}

fn put_named(mnemonic: Mnemonic, registers: &[Named], out: &mut Output) {
    let operands: Operands = registers.iter().copied().map(Operand::Register).collect();
    append(Prefix::None, mnemonic, 0, &operands, out);
}

/// Copies a value without touching the flags, unless it is there already.
fn copy(to: Register, from: Arg, bytes: u8, out: &mut Output) {
    let mnemonic = match (to.class(), from) {
        (_, Arg::Register(from)) if from == to => return,
        (Class::Float, Arg::Register(_)) => Mnemonic::Movaps,
        (class, _) => memory_move(class, bytes),
    };
    put(mnemonic, bytes, &[to.into(), from], out);
}

fn clear(register: Register, out: &mut Output) {
    match register.class() {
        Class::Float => put_on_itself(Mnemonic::Pxor, register, 4, out),
        _ => put_on_itself(Mnemonic::Xor, register, 4, out),
    }
}

/// Emits an instruction whose result does not depend on its inputs if they are one register.
fn put_on_itself(mnemonic: Mnemonic, register: Register, bytes: u8, out: &mut Output) {
    let count = 2 + usize::from(out.has_three_operands(register));
    put(mnemonic, bytes, &[register.into(); 3][..count], out);
}

pub fn instruction(instruction: &Instruction, out: &mut Output) {
    if let Kind::Move | Kind::Split = instruction.kind {
        let from = instruction.register(1).into();
        let bytes = (instruction.variant as u8).max(8);
        return copy(instruction.register(0), from, bytes, out);
    }
    let operation = Operation::unpack(instruction);
    let (mnemonic, bytes, args) = (operation.mnemonic, operation.bytes, &operation.args[..]);
    match operation.shape {
        Shape::Plain => plain(&operation, out),
        Shape::Locked => put_after(Prefix::Lock, mnemonic, bytes, args, out),
        Shape::Compute => compute(&operation, out),
        Shape::Update => update(&operation, out),
        Shape::Fused => fused(&operation, out),
        Shape::Double => {
            match (mnemonic, bytes) {
                (Mnemonic::Idiv, 4) => put(Mnemonic::Cdq, 4, &[], out),
                (Mnemonic::Idiv, _) => put(Mnemonic::Cqo, 8, &[], out),
                (Mnemonic::Div, _) => clear(RDX, out),
                _ => {}
            }
            put(mnemonic, bytes, &args[1..], out);
        }
        Shape::Set => set(&operation, out),
        Shape::Choose => choose(&operation, out),
        Shape::Exchange => exchange(&operation, out),
        Shape::FindThreadLocal => find_thread_local(out.emitter.value(instruction.immediate), out),
        Shape::Branch => unreachable!("a branch is emitted with its target"),
    }
}

fn plain(operation: &Operation, out: &mut Output) {
    use Mnemonic::*;
    match operation.mnemonic {
        mnemonic @ (Faddp | Fsubp | Fmulp | Fdivp) => {
            put_named(mnemonic, &[Named::ST0, Named::ST1], out)
        }
        mnemonic @ (Fcomip | Fucomip) => {
            put_named(mnemonic, &[Named::ST1, Named::ST0], out);
            put_named(Fstp, &[Named::ST0], out);
        }
        mnemonic => put(mnemonic, operation.bytes, &operation.args, out),
    }
}

fn compute(operation: &Operation, out: &mut Output) {
    use Mnemonic::*;
    let (to, mut args) = (operation.results[0], &operation.args[..]);
    let both;
    match (operation.mnemonic, args) {
        (Mov, [Arg::Literal(0)]) | (Pxor, []) => return clear(to, out),
        (Pcmpeqd, []) => return put_on_itself(Pcmpeqd, to, operation.bytes, out),
        // With AVX, the upper part of the result comes from an operand of its own.
        (Cvtss2sd | Cvtsd2ss | Sqrtss | Sqrtsd, &[from @ Arg::Register(_)]) if out.has_avx => {
            both = [from, from];
            args = &both;
        }
        // These keep the register's upper part, and so would wait for whatever wrote it last.
        // Many processors wait so for the three that count bits, too.
        (
            Cvtsi2ss | Cvtsi2sd | Cvtss2sd | Cvtsd2ss | Sqrtss | Sqrtsd | Popcnt | Lzcnt | Tzcnt,
            &[from],
        ) => {
            if !from.mentions(to) {
                clear(to, out);
            }
            if out.has_three_operands(to) {
                both = [to.into(), from];
                args = &both;
            }
        }
        _ => {}
    }
    let source_bytes = operation.source_bytes;
    let mut operands = Operands::default();
    for &arg in args.iter().rev() {
        operands.push(operand(arg, source_bytes, out));
    }
    operands.push(Operand::Register(named(to, operation.bytes)));
    append(
        Prefix::None,
        operation.mnemonic,
        source_bytes,
        &operands,
        out,
    );
}

/// The allocator tries to give the result the register of `a`. These are the other cases.
fn update(operation: &Operation, out: &mut Output) {
    let (to, mnemonic, bytes) = (operation.results[0], operation.mnemonic, operation.bytes);
    let (a, b) = (operation.args[0], operation.args.get(1).copied());
    let has_three_operands = out.has_three_operands(to);
    let apply = |to: Register, mut first: Arg, second: Option<Arg>, out: &mut Output| {
        if !(has_three_operands && matches!(first, Arg::Register(_))) {
            copy(to, first, bytes, out);
            first = to.into();
        }
        let source_bytes = operation.source_bytes;
        let mut operands = Operands::default();
        if let Some(&third) = operation.args.get(2) {
            operands.push(operand(third, 1, out));
        }
        if let Some(second) = second {
            let bytes = if operation.is_shift() {
                1
            } else {
                source_bytes
            };
            operands.push(operand(second, bytes, out));
        }
        if has_three_operands {
            operands.push(operand(first, bytes, out));
        }
        operands.push(Operand::Register(named(to, bytes)));
        append(Prefix::None, mnemonic, source_bytes, &operands, out);
    };
    let sum = match (mnemonic, a, b) {
        (_, Arg::Register(_), _) if has_three_operands => return apply(to, a, b, out),
        (_, _, Some(b)) if has_three_operands && operation.is_commutative() => {
            return apply(to, b, Some(a), out);
        }
        _ if a == to.into() => return apply(to, a, b, out),
        (Mnemonic::Add, Arg::Register(a), Some(Arg::Literal(b))) => Address::new(a, i64::from(b)),
        (Mnemonic::Sub, Arg::Register(a), Some(Arg::Literal(b))) if b != i32::MIN => {
            Address::new(a, -i64::from(b))
        }
        (Mnemonic::Add, Arg::Register(a), Some(Arg::Register(b))) if b != to => Address {
            index: Some(b),
            ..Address::new(a, 0)
        },
        (_, _, Some(b)) if b.mentions(to) && operation.is_commutative() => {
            return apply(to, b, Some(a), out);
        }
        (Mnemonic::Sub, _, Some(b)) if b.mentions(to) => {
            copy(to, b, bytes, out);
            put(Mnemonic::Neg, bytes, &[to.into()], out);
            return put(Mnemonic::Add, bytes, &[to.into(), a], out);
        }
        (_, _, Some(b)) if b.mentions(to) => {
            let spare = match to {
                RCX => R11,
                _ => FLOAT_SCRATCH[usize::from(to == FLOAT_SCRATCH[0])],
            };
            apply(spare, a, Some(b), out);
            return copy(to, spare.into(), bytes, out);
        }
        _ => return apply(to, a, b, out),
    };
    put(Mnemonic::Lea, bytes, &[to.into(), sum.into()], out);
}

/// The digits of a mnemonic say which operands are multiplied, and which is added. The first is
/// overwritten, and only the third may be in memory.
fn fused(operation: &Operation, out: &mut Output) {
    let (to, bytes) = (operation.results[0], operation.bytes);
    let (mut a, mut b, c) = (operation.args[0], operation.args[1], operation.args[2]);
    if b == to.into() || matches!(a, Arg::Memory(_)) {
        (a, b) = (b, a);
    }
    let (order, args) = match c {
        Arg::Memory(_) if a == to.into() => (Order::Of213, [a, b, c]),
        _ if a == to.into() => (Order::Of132, [a, c, b]),
        _ => {
            copy(to, c, bytes, out);
            (Order::Of231, [to.into(), a, b])
        }
    };
    put(order.of(operation.mnemonic), bytes, &args, out);
}

/// The instruction that sets the flags for a `Branch`, `Set` or `Choose`.
pub fn comparison(operation: &Operation) -> Operation {
    let (mnemonic, args) = match (operation.mnemonic, &operation.args[..]) {
        (Mnemonic::Cmp, &[tested @ Arg::Register(_), Arg::Literal(0), ..]) => {
            (Mnemonic::Test, &[tested, tested][..])
        }
        // `test` has no form with memory as its second operand.
        (Mnemonic::Test, &[a, b @ Arg::Memory(_), ..]) => (Mnemonic::Test, &[b, a][..]),
        (mnemonic, args) => (mnemonic, &args[..args.len().min(2)]),
    };
    Operation::new(Shape::Plain, mnemonic, operation.source_bytes, args)
}

fn set(operation: &Operation, out: &mut Output) {
    let (to, [_, set, _]) = (operation.results[0], testing(operation.condition));
    if let Condition::FloatEqual | Condition::FloatNotEqual = operation.condition {
        let (done, if_nan) = (out.emitter.chunk.new_label(), set == Mnemonic::Setne);
        plain(&comparison(operation), out);
        copy(to, i32::from(if_nan).into(), 4, out);
        jump(Mnemonic::Jp, done, out);
        put(set, 1, &[to.into()], out);
        return out.emitter.chunk.label(done);
    }
    let is_free = !operation.args.iter().any(|arg| arg.mentions(to));
    if is_free {
        clear(to, out);
    }
    plain(&comparison(operation), out);
    put(set, 1, &[to.into()], out);
    if !is_free {
        put_named(Mnemonic::Movzx, &[named(to, 1), named(to, 4)], out);
    }
}

fn choose(operation: &Operation, out: &mut Output) {
    let (to, bytes) = (operation.results[0], operation.bytes);
    let (condition, if_true, if_false) = match operation.args[2..] {
        [c, d] if c == to.into() => (operation.condition.opposite(), d, c),
        [c, d] => (operation.condition, c, d),
        _ => unreachable!("there are two values to choose from"),
    };
    plain(&comparison(operation), out);
    copy(to, if_false, bytes, out);
    if to.class() == Class::Int {
        return put(testing(condition)[2], bytes, &[to.into(), if_true], out);
    }
    // SSE has no conditional move.
    let done = out.emitter.chunk.new_label();
    jump_if(condition.opposite(), done, out);
    copy(to, if_true, bytes, out);
    out.emitter.chunk.label(done);
}

fn exchange(operation: &Operation, out: &mut Output) {
    let (mnemonic, bytes) = (operation.mnemonic, operation.bytes);
    let (memory, value) = (operation.args[0], operation.args[1]);
    match mnemonic {
        Mnemonic::Xchg => put(mnemonic, bytes, &[memory, value], out),
        Mnemonic::Xadd | Mnemonic::Cmpxchg => {
            put_after(Prefix::Lock, mnemonic, bytes, &[memory, value], out)
        }
        // The others do not give the old value, so they try until nothing has come between.
        _ => {
            let new = operation.results[1];
            copy(RAX, memory, bytes, out);
            let retry = out.emitter.chunk.here();
            copy(new, RAX.into(), 8, out);
            put(mnemonic, 8, &[new.into(), value], out);
            put_after(
                Prefix::Lock,
                Mnemonic::Cmpxchg,
                bytes,
                &[memory, new.into()],
                out,
            );
            jump(Mnemonic::Jne, retry, out);
        }
    }
}

/// The prefixes pad the sequence to 16 bytes, in which a linker may put a quicker one (Drepper,
/// "ELF Handling For Thread-Local Storage", 4.1.6).
fn find_thread_local(symbol: Value, out: &mut Output) {
    let slots = syntax::Address {
        displacement: symbol,
        modifier: Modifier::TlsGd,
        ..address(Address::fixed(0, Via::Direct), out)
    };
    let operands = [Operand::Memory(slots), Operand::Register(named(RDI, 8))];
    append(Prefix::Data16, Mnemonic::Lea, 8, &operands, out);
    // Two more of `data16`, as gcc writes them.
    out.emitter.chunk.data(2, 0x6666);
    let finder = Immediate::Symbol(Name::new("__tls_get_addr"), 0);
    put_after(
        Prefix::Rex64,
        Mnemonic::Call,
        8,
        &[Arg::Target(finder, Via::Stub)],
        out,
    );
}

pub fn jump(mnemonic: Mnemonic, to: Label, out: &mut Output) {
    let target = [Operand::Target(to.into(), Modifier::None)];
    append(Prefix::None, mnemonic, 0, &target, out);
}

fn jump_if(condition: Condition, to: Label, out: &mut Output) {
    let skip = (condition == Condition::FloatEqual).then(|| out.emitter.chunk.new_label());
    if let Some(if_nan) = skip.or((condition == Condition::FloatNotEqual).then_some(to)) {
        jump(Mnemonic::Jp, if_nan, out);
    }
    jump(testing(condition)[0], to, out);
    if let Some(skip) = skip {
        out.emitter.chunk.label(skip);
    }
}

pub fn branch(branch: &Operation, when: bool, to: Label, out: &mut Output) {
    if !branch.args.is_empty() {
        plain(&comparison(branch), out);
    }
    match when {
        true => jump_if(branch.condition, to, out),
        false => jump_if(branch.condition.opposite(), to, out),
    }
}
