//! The `select` pass: IR to x86-64 instructions on virtual registers.
//!
//! A value is held as follows:
//!
//! | Type | Registers |
//! |---|---|
//! | `i32` | one general register, whose upper half may hold anything |
//! | `i64` | one general register |
//! | `f32`, `f64` | one SSE register |
//! | `i128`, `f80`, `f128` | two general registers, low word first |
//! | A vector | as many SSE or AVX registers as it takes, low lanes first |

mod address;
mod assembly;
mod atomic;
mod call;
mod compare;
mod entry;
mod float;
mod integer;
mod memory;
mod symbols;
mod variadic;
mod vector;
mod wide;
mod x87;

use std::sync::Arc;

use callpipe_codegen::select::{self, Parts, Selection, Stack, Values};
use callpipe_codegen::{
    self as machine, BackendService, Capabilities, Class, Immediate, Instruction, Kind, Register,
};
use callpipe_core::{
    About, Context, FunctionTranslation, Name, NoOptions, Registration, Result, Service, Target,
    register,
};
use callpipe_ir::{self as ir, Effect, Op, SSA, Type, Value};
use iced_x86::Mnemonic;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::backend::{Address, Arg, Operation, RSP, Shape, Via};
use crate::features::{Feature, Features};
use crate::target::FAMILY;
pub use vector::costs::vector_unit;

fn capabilities(target: &Target) -> Capabilities {
    let features = Features::of(target);
    Capabilities {
        word: Type::I64,
        multiply: true,
        divide: true,
        bit_scans: true,
        popcount: features.has(Feature::Popcnt),
        atomics_from: Some(1),
        multiply_add: features.has(Feature::Fma),
        float_bits: 80,
        vectors: Some(vector_unit(features)),
    }
}

register!(Service::new(Some(FAMILY), &capabilities));

struct Select;

register!(Registration::translation::<Select>());

impl FunctionTranslation for Select {
    const ABOUT: About = About::new(
        "select",
        "Chooses instructions, and applies the calling convention",
    )
    .only_for(FAMILY)
    .keeps(&[SSA]);
    type In = ir::Module;
    type Out = machine::Module;
    type Options = NoOptions;

    fn header(header: &Arc<ir::Header>, _: &NoOptions, _: &Context) -> Result<machine::Header> {
        Ok(header.clone())
    }

    fn function(
        mut function: ir::Function,
        header: &ir::Header,
        _: &machine::Header,
        _: &NoOptions,
        cx: &Context,
    ) -> Result<machine::Function> {
        let target = header.target_of(function.name, cx.target())?;
        let registers = BackendService::of(target)?.registers();
        let features = *target.service()?;
        select::select(
            &mut function,
            header,
            registers,
            target.service()?,
            |selection| Selector::new(selection, features),
        )
    }
}

struct Selector<'a> {
    selection: Selection<'a>,
    features: Features,
    uses: Vec<address::Uses>,
    /// When memory last changed. A load from before then cannot move into its user.
    last_write: u32,
    /// By index: the registers whose upper half is zero, as every 32-bit instruction leaves it.
    is_zero_extended: Vec<bool>,
    /// The `i32`s whose registers hold their signs in the upper half.
    sign_extended_loads: FxHashSet<Value>,
    /// Where a copy of a `long double` lies, by the register of its low word.
    long_doubles: FxHashMap<Register, Address>,
    /// The parameters that are the addresses of places in the frame.
    frame_parameters: FxHashMap<Value, Immediate>,
    last_division: Option<integer::Division>,
    computed: vector::Computed,
    carriers: vector::carriers::Carriers,
    entry: entry::Entry,
}

callpipe_codegen::wraps_selection!(Selector);

/// The size of a value of `ty` in one register.
fn size(ty: Type) -> u8 {
    ty.bytes() as u8
}

fn is_sse(ty: Type) -> bool {
    matches!(ty, Type::F32 | Type::F64)
}

impl<'a> select::Selector<'a> for Selector<'a> {
    fn registers_for(&self, ty: Type) -> (Class, usize) {
        match ty {
            Type::F32 | Type::F64 => (Class::Float, 1),
            Type::I32 | Type::I64 => (Class::Int, 1),
            Type::I128 | Type::F80 | Type::F128 => (Class::Int, 2),
            Type::Vector(ty) => (Class::Float, self.vector_parts(ty)),
        }
    }

    fn bytes_in_register(&self, ty: Type) -> Option<u8> {
        match ty {
            Type::Vector(ty) => Some(self.part_bytes(ty)),
            _ => is_sse(ty).then_some(8),
        }
    }

    fn literal(&mut self, ty: Type, bits: i128) -> Parts {
        let bits = ty.unsigned(bits);
        match ty {
            Type::I32 | Type::I64 => smallvec![self.integer_constant(bits as i64)],
            Type::F32 | Type::F64 => smallvec![self.float_constant(ty, bits as u64)],
            Type::F80 => self.long_double_constant(bits),
            Type::Vector(ty) => self.vector_literal(ty, bits as i128),
            _ => [bits, bits >> 64].map(|word| self.integer_constant(word as i64))[..].into(),
        }
    }

    fn symbol_address(&mut self, name: Name, offset: i64) -> Register {
        self.address_of(name, offset)
    }

    fn frame_address(&mut self, place: Immediate) -> Register {
        self.lea(Address::new(RSP, place))
    }

    fn add_number(&mut self, word: Register, number: i64) -> Register {
        match number {
            0 => word,
            _ => self.with_number(Mnemonic::Add, word, number),
        }
    }

    fn and_number(&mut self, word: Register, mask: i64) -> Register {
        self.with_number(Mnemonic::And, word, mask)
    }

    fn grow_stack(&mut self, bytes: Register) -> Register {
        let grow = Operation::new(Shape::Update, Mnemonic::Sub, 8, &[RSP.into(), bytes.into()]);
        self.push(grow.giving(RSP).pack(Kind::Effect));
        self.lea(Address::new(RSP, Immediate::AboveOutgoing))
    }

    fn arguments(&mut self) {
        self.take_arguments();
    }

    fn instruction(&mut self, inst: ir::Inst) -> Result<Parts> {
        let instruction = &self.ir[inst];
        let (op, args) = (instruction.op, &instruction.args[..]);
        let ty = (instruction.result).map_or(Type::I64, |result| self.ir.type_of(result));
        let one = |register| smallvec![register];
        let parts = match op.shape() {
            ir::Shape::Copy => self.parts(args[0]),
            ir::Shape::Select => self.choose_value(args[0], args[1], args[2]),
            ir::Shape::Int(_) if ty == Type::I128 => self.wide_arithmetic(op, args),
            ir::Shape::Int(_) => one(self.arithmetic(op, ty, args)),
            ir::Shape::Float(_) if ty == Type::F80 => self.x87_arithmetic(op, args),
            ir::Shape::Float(_) => one(self.float_arithmetic(op, ty, args)),
            ir::Shape::IntCompare | ir::Shape::FloatCompare => {
                one(self.truth(op, args[0], args[1]))
            }
            ir::Shape::Convert => match op {
                Op::SExt | Op::ZExt | Op::Trunc => self.resize(op, ty, args[0]),
                _ => self.convert(op, ty, args[0]),
            },
            ir::Shape::Access { .. } => self.access(instruction),
            ir::Shape::VaArg => self.va_arg(args[0], ty),
            ir::Shape::Call => self.call(instruction),
            ir::Shape::Vector if let ir::Detail::Machine(text) = &instruction.detail => {
                let inputs =
                    Vec::from_iter(args.iter().map(|&it| (self.ir.type_of(it), self.parts(it))));
                self.machine(text, &inputs, ty)?
            }
            ir::Shape::Vector => self.vector_instruction(instruction),
            ir::Shape::Asm => self.assembly(instruction).map(|()| Parts::new())?,
            ir::Shape::Pointers { .. } => self.pointer_operation(instruction).into_iter().collect(),
        };
        if instruction.effect() == Effect::Writes && !op.is_inert() {
            self.last_write = self.now();
        }
        Ok(parts)
    }

    fn ret(&mut self, value: Option<Value>) -> Instruction {
        self.give_result(value)
    }

    fn branch(&mut self, condition: Value) -> Instruction {
        self.test(condition).pack(Kind::Branch)
    }

    fn table_jump(&mut self, index: Value, table: Immediate) -> Instruction {
        let entry = Address {
            index: Some(self.register(index)),
            scale: 8,
            ..Address::fixed(table, Via::Direct)
        };
        if !self.is_position_independent() {
            return plain(Mnemonic::Jmp, 8, &[entry.into()]).pack(Kind::Indirect);
        }
        let start = self.lea(Address::fixed(table, Via::Direct));
        let entry = Address {
            index: entry.index,
            scale: 4,
            ..Address::new(start, 0)
        };
        let distance = self.extend(Mnemonic::Movsxd, 8, 4, entry);
        let target = self.update(Mnemonic::Add, 8, distance, start);
        self.indirect_jump(target).with(table)
    }

    fn indirect_jump(&mut self, address: Register) -> Instruction {
        plain(Mnemonic::Jmp, 8, &[address.into()]).pack(Kind::Indirect)
    }

    fn trap(&mut self) -> Instruction {
        plain(Mnemonic::Ud2, 8, &[]).pack(Kind::Trap)
    }
}

fn plain(mnemonic: Mnemonic, bytes: u8, args: &[Arg]) -> Operation {
    Operation::new(Shape::Plain, mnemonic, bytes, args)
}

fn computing(mnemonic: Mnemonic, bytes: u8, args: &[Arg]) -> Operation {
    Operation::new(Shape::Compute, mnemonic, bytes, args)
}

/// Whether an operation gives the same result wherever it stands.
fn is_pure(operation: &Operation) -> bool {
    operation.args.iter().all(|arg| {
        let Arg::Memory(address) = arg else {
            return true;
        };
        match address.displacement {
            Immediate::Slot(..) | Immediate::Incoming(_) => operation.mnemonic == Mnemonic::Lea,
            Immediate::Constant(_) => true,
            // `alloca` moves the stack pointer.
            _ if address.base == Some(RSP) => false,
            // The loader fills the global offset table before any code runs.
            _ => {
                operation.mnemonic == Mnemonic::Lea
                    || matches!(address.via, Via::Slot | Via::ThreadOffsetSlot)
            }
        }
    })
}

impl<'a> Selector<'a> {
    fn new(selection: Selection<'a>, features: Features) -> Self {
        Self {
            uses: address::survey(selection.ir),
            carriers: vector::carriers::find(selection.ir, features),
            selection,
            features,
            last_write: 0,
            is_zero_extended: Vec::new(),
            sign_extended_loads: FxHashSet::default(),
            long_doubles: FxHashMap::default(),
            frame_parameters: FxHashMap::default(),
            last_division: None,
            computed: vector::Computed::default(),
            entry: entry::Entry::default(),
        }
    }

    fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// Emits an operation that defines a new register.
    fn compute(&mut self, class: Class, operation: Operation) -> Register {
        let kind = match is_pure(&operation) {
            true => Kind::Pure,
            false => Kind::Read,
        };
        self.compute_as(kind, class, operation)
    }

    fn compute_as(&mut self, kind: Kind, class: Class, operation: Operation) -> Register {
        let to = self.new_result(class, operation.bytes);
        self.push(operation.giving(to).pack(kind));
        to
    }

    /// A register for an instruction that writes `bytes` of it.
    fn new_result(&mut self, class: Class, bytes: u8) -> Register {
        let register = self.out.new_register(class);
        if class == Class::Float {
            self.out.set_bytes(register, bytes.max(8));
        } else if bytes == 4 {
            self.is_zero_extended.resize(register.index(), false);
            self.is_zero_extended.push(true);
        }
        register
    }

    /// Emits an instruction that has no result.
    fn effect(&mut self, mnemonic: Mnemonic, bytes: u8, args: &[Arg]) {
        self.push(plain(mnemonic, bytes, args).pack(Kind::Effect));
    }

    /// Emits an instruction that overwrites a copy of `first`.
    fn update(
        &mut self,
        mnemonic: Mnemonic,
        bytes: u8,
        first: Register,
        second: impl Into<Arg>,
    ) -> Register {
        let args = [first.into(), second.into()];
        let operation = Operation::new(Shape::Update, mnemonic, bytes, &args);
        self.compute(first.class(), operation)
    }

    /// The same with no second operand.
    fn update_alone(&mut self, mnemonic: Mnemonic, bytes: u8, value: Register) -> Register {
        let operation = Operation::new(Shape::Update, mnemonic, bytes, &[value.into()]);
        self.compute(Class::Int, operation)
    }

    fn with_number(&mut self, mnemonic: Mnemonic, word: Register, number: i64) -> Register {
        let number = self.number_arg(number);
        self.update(mnemonic, 8, word, number)
    }

    /// Emits an instruction that makes an integer of `bytes` from something of another size.
    fn extend(&mut self, mnemonic: Mnemonic, bytes: u8, from: u8, arg: impl Into<Arg>) -> Register {
        let operation = computing(mnemonic, bytes, &[arg.into()]).reading(from);
        self.compute(Class::Int, operation)
    }

    fn lea(&mut self, address: Address) -> Register {
        match (address.base, address.index, address.displacement) {
            (Some(base), None, Immediate::Number(0)) if base != RSP => base,
            _ => self.compute(Class::Int, computing(Mnemonic::Lea, 8, &[address.into()])),
        }
    }

    /// The operations whose operands are all addresses and sizes.
    fn pointer_operation(&mut self, instruction: &ir::Instruction) -> Option<Register> {
        let args = &instruction.args[..];
        match instruction.op {
            Op::MemCopy | Op::MemSet => self.block_operation(instruction.op, args),
            Op::Fence => self.effect(Mnemonic::Mfence, 8, &[]),
            Op::Prefetch => self.prefetch(args[0], args[1]),
            Op::Expire => {}
            Op::VScale => return Some(self.integer_constant(1)),
            Op::VaStart => self.va_start(args[0]),
            Op::VaArgAggregate => self.va_arg_aggregate(instruction),
            Op::ThreadAddress => return Some(self.thread_address(args[0])),
            Op::ReturnAddress => {
                return Some(self.load_word(Address::new(RSP, Immediate::Incoming(-8))));
            }
            _ => return self.stack_operation(instruction),
        }
        None
    }
}
