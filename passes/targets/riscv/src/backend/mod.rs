//! RISC-V as the shared back-end passes see it.
//!
//! A machine instruction has an [`Op`] as its opcode and its registers in written order. Its
//! variant is the rounding mode or memory order if the operation has one, and otherwise a
//! [`Modifier`](crate::syntax::Modifier).

pub mod custom;
mod emit;
mod frame;
pub mod vector;

use callpipe_asm::Label;
use callpipe_codegen::{
    AssemblyOperand, Backend, BackendService, Class, CodeModel, Emitter, Frame, FrameState,
    Function, Immediate, Instruction, Kind, Operand, Register, RegisterFile, Slot, ThreadStorage,
};
use callpipe_core::{Service, Target, register};
use callpipe_ir::Type;
use object::elf;

use crate::isa::custom::CustomSet;
use crate::isa::{Extension, FLOAT_REGISTER_NAMES, Field, Op, REGISTER_NAMES, reg};
use crate::syntax::{FIRST_DWARF_FLOAT, constant_sequence};
use crate::target::{FAMILY, Processor, STACK_ALIGN};

pub const ZERO: Register = Register::real(Class::Int, reg::ZERO);
pub const RA: Register = Register::real(Class::Int, reg::RA);
pub const SP: Register = Register::real(Class::Int, reg::SP);
pub const TP: Register = Register::real(Class::Int, reg::TP);
pub const FP: Register = Register::real(Class::Int, reg::FP);

/// `t6` is never allocated, so that far slots and far jumps always have a register to use.
const SCRATCH: Register = Register::real(Class::Int, 31);

/// Whether `number` fits the 12-bit immediate of `addi`, loads and stores.
pub fn fits_immediate(number: i64) -> bool {
    (-2048..2048).contains(&number)
}

/// The operation of a machine instruction.
pub fn op_of(instruction: &Instruction) -> Op {
    Op::ALL[usize::from(instruction.opcode)]
}

/// An instruction that writes `to` and reads `from`.
pub fn computing(kind: Kind, op: Op, to: Register, from: &[Register]) -> Instruction {
    let mut instruction = Instruction::new(kind, op as u16, &[Operand::write(to)]);
    instruction
        .operands
        .extend(from.iter().copied().map(Operand::read));
    instruction
}

/// An instruction that only reads its registers.
pub fn reading(kind: Kind, op: Op, from: &[Register]) -> Instruction {
    let mut instruction = Instruction::new(kind, op as u16, &[]);
    instruction
        .operands
        .extend(from.iter().copied().map(Operand::read));
    instruction
}

struct RiscV {
    processor: Processor,
    registers: RegisterFile,
    custom: CustomSet,
}

register!(Service::new(Some(FAMILY), &RiscV::service));

impl RiscV {
    fn service(target: &Target) -> BackendService {
        let processor = Processor::new(target);
        let float_bytes = if processor.has_float(Type::F64) { 8 } else { 4 };
        let ints = |numbers: &'static [u8]| {
            numbers
                .iter()
                .map(|&number| Register::real(Class::Int, number))
        };
        let floats = |numbers: &'static [u8]| {
            numbers
                .iter()
                .map(|&number| Register::real(Class::Float, number))
        };
        // x8 to x15 come first, since compressed instructions can name only those.
        const SAVED: &[u8] = &[8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];
        let mut caller_saved: Vec<_> =
            ints(&[15, 14, 13, 12, 11, 10, 16, 17, 5, 6, 7, 28, 29]).collect();
        let mut callee_saved: Vec<_> = ints(SAVED).collect();
        if processor.has_float(Type::F32) {
            caller_saved.extend(floats(&[
                15, 14, 13, 12, 11, 10, 16, 17, 0, 1, 2, 3, 4, 5, 6, 7, 28,
            ]));
            // A callee keeps only as much of these as the ABI passes, so with less they are left alone.
            callee_saved.extend(floats(SAVED).filter(|_| processor.float_abi_bytes == float_bytes));
        }
        let registers = RegisterFile {
            caller_saved,
            callee_saved,
            scratch: [ints(&[30, 31]).collect(), floats(&[29, 30, 31]).collect()],
            stack_pointer: SP,
            frame_pointer: FP,
            frame_pointer_depth: 0,
            return_address: Some(RA),
            bytes: [processor.word_bytes(), float_bytes],
            stack_align: STACK_ALIGN,
            red_zone: 0,
        };
        BackendService(Box::new(RiscV {
            processor,
            registers,
            custom: CustomSet::of(target),
        }))
    }

    fn load_whole(&self, register: Register, place: Immediate) -> Instruction {
        let (load, _) = self.whole_register_ops(register);
        computing(Kind::Read, load, register, &[SP]).with(place)
    }

    fn store_whole(&self, register: Register, place: Immediate) -> Instruction {
        let (_, store) = self.whole_register_ops(register);
        reading(Kind::Effect, store, &[register, SP]).with(place)
    }

    /// The load and the store that move all of `register`.
    fn whole_register_ops(&self, register: Register) -> (Op, Op) {
        match (
            register.class(),
            self.registers.bytes[register.class() as usize],
        ) {
            (Class::Int, 4) => (Op::Lw, Op::Sw),
            (Class::Int, _) => (Op::Ld, Op::Sd),
            (Class::Float, 4) => (Op::Flw, Op::Fsw),
            (Class::Float, _) => (Op::Fld, Op::Fsd),
        }
    }
}

impl Backend for RiscV {
    fn registers(&self) -> &RegisterFile {
        &self.registers
    }

    fn register_name(&self, register: Register) -> &'static str {
        let names = if register.class() == Class::Int {
            &REGISTER_NAMES
        } else {
            &FLOAT_REGISTER_NAMES
        };
        names[usize::from(register.number())]
    }

    fn describe(&self, instruction: &Instruction, operands: &[String], immediate: &str) -> String {
        match op_of(instruction) {
            Op::Custom => custom::describe(instruction, &self.custom, operands, immediate),
            _ => emit::describe(instruction, operands, immediate),
        }
    }

    fn opcode_names(&self) -> Vec<String> {
        Op::ALL.iter().map(|op| op.mnemonic().into()).collect()
    }

    fn accepts(&self, instruction: &Instruction) -> bool {
        let Some(op) = Op::ALL.get(usize::from(instruction.opcode)) else {
            return false;
        };
        if *op == Op::Custom {
            return custom::accepts(instruction, &self.custom);
        }
        let fields = op.row().fields;
        let wanted = fields.iter().filter_map(|field| match field {
            Field::Rd => Some((Class::Int, false)),
            Field::Fd => Some((Class::Float, false)),
            Field::Rs1
            | Field::Rs2
            | Field::LoadAddress
            | Field::StoreAddress
            | Field::AtomicAddress => Some((Class::Int, true)),
            Field::Fs1 | Field::Fs2 | Field::Fs3 | Field::FsBoth => Some((Class::Float, true)),
            _ => None,
        });
        let mut given =
            (instruction.operands.iter()).map(|it| (it.register().class(), it.is_use()));
        // These also list the registers that hold arguments and results.
        let has_more = matches!(instruction.kind, Kind::Call | Kind::Return);
        let is_branch = fields.contains(&Field::BranchTarget);
        *op != Op::Vector
            && is_branch == (instruction.kind == Kind::Branch)
            && wanted.into_iter().all(|it| given.next() == Some(it))
            && (has_more || given.next().is_none())
    }

    fn length(&self, instruction: &Instruction) -> u32 {
        match (op_of(instruction), instruction.immediate) {
            (Op::Li, Immediate::Number(number)) => {
                constant_sequence(number, self.processor.isa.xlen).len() as u32
            }
            (Op::Lla | Op::Lga | Op::LaTlsIe | Op::LaTlsGd, _) => 2,
            _ => 1 + u32::from(emit::is_absolute(instruction)),
        }
    }

    fn tail_call(&self, call: &Instruction) -> Option<Instruction> {
        let mut jump = Instruction {
            kind: Kind::Return,
            opcode: Op::Tail as u16,
            ..call.clone()
        };
        jump.operands.retain(|operand| operand.is_use());
        if op_of(call) == Op::JalrRa {
            // The epilogue restores the callee-saved registers, so the address must be elsewhere.
            jump.operands[0] = jump.operands[0].in_register(Register::real(Class::Int, reg::T1));
            jump.opcode = Op::Jr as u16;
        }
        Some(jump)
    }

    fn reload(&self, register: Register, slot: Slot, _: &Function) -> Instruction {
        self.load_whole(register, Immediate::Slot(slot, 0))
    }

    fn spill(&self, register: Register, slot: Slot, _: &Function) -> Instruction {
        self.store_whole(register, Immediate::Slot(slot, 0))
    }

    fn prologue(&self, frame: &Frame, out: &mut Vec<Instruction>) {
        frame::prologue(self, frame, out);
    }

    fn epilogue(&self, frame: &Frame, out: &mut Vec<Instruction>) {
        frame::epilogue(self, frame, out);
    }

    fn address_frame(
        &self,
        instruction: Instruction,
        base: Register,
        offset: i64,
        out: &mut Vec<Instruction>,
    ) {
        frame::address(instruction, base, offset, out);
    }

    fn follow_frame(&self, instruction: &Instruction, frame: &Frame, state: &mut FrameState) {
        frame::follow(self, instruction, frame, state);
    }

    fn dwarf_register(&self, register: Register) -> u16 {
        match register.class() {
            Class::Int => register.number().into(),
            Class::Float => (FIRST_DWARF_FLOAT + register.number()).into(),
        }
    }

    fn thread_storage(&self) -> ThreadStorage {
        ThreadStorage {
            pointer: Some(TP),
            relocation: match self.processor.word_bytes() {
                4 => elf::R_RISCV_TLS_DTPREL32.0,
                _ => elf::R_RISCV_TLS_DTPREL64.0,
            },
            bias: crate::link::TLS_OFFSET_BIAS as i64,
        }
    }

    fn code_model(&self) -> CodeModel {
        let is_compressed = self.processor.isa.has(Extension::C);
        let function_align = if is_compressed { 2 } else { 4 };
        CodeModel {
            least_function_align: function_align,
            function_align,
            // Code lies in the low 2 GiB.
            table_entry_bytes: 4,
            has_global_pointer: true,
            has_unwind_tables: false,
        }
    }

    fn emit(&self, instruction: &Instruction, out: &mut Emitter) {
        emit::instruction(instruction, self.processor, out);
    }

    fn emit_jump(&self, to: Label, out: &mut Emitter) {
        emit::jump(to, out);
    }

    fn emit_branch(&self, branch: &Instruction, when: bool, to: Label, out: &mut Emitter) {
        emit::branch(branch, when, to, out);
    }

    fn assembly_operand(&self, operand: AssemblyOperand, letter: Option<char>) -> Option<String> {
        Some(match (letter, operand) {
            (Some('z'), AssemblyOperand::Constant(Immediate::Number(0))) => "zero".into(),
            (Some('i'), AssemblyOperand::Constant(_)) => "i".into(),
            (Some('i'), _) => String::new(),
            (Some('z' | 'c') | None, operand) => match operand {
                AssemblyOperand::Register(register, _) => self.register_name(register).into(),
                AssemblyOperand::Memory(base, ..) => format!("0({})", self.register_name(base?)),
                AssemblyOperand::Constant(Immediate::Number(number)) => number.to_string(),
                AssemblyOperand::Constant(Immediate::Symbol(name, offset)) => {
                    format!("{name}{offset:+}")
                }
                AssemblyOperand::Constant(_) => return None,
            },
            _ => return None,
        })
    }
}
