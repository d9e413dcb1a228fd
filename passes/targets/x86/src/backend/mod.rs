//! x86-64 as the shared back-end passes see it.

mod describe;
mod emit;
mod frame;
mod fused;
mod operation;
mod registers;
mod reuse_flags;
mod stack_protector;
mod template;
mod upper_halves;

use callpipe_asm::Label;
use callpipe_codegen::{
    AssemblyOperand, Backend, BackendService, Class, CodeModel, Emitter, Frame, FrameState,
    Function, Instruction, Kind, Register, RegisterFile, Slot, ThreadStorage,
};
use callpipe_core::{Service, Target, register};
use iced_x86::Mnemonic;
use object::elf;

use crate::features::{Feature, Features};
use crate::syntax;
use crate::target::FAMILY;
pub use fused::fused_mnemonic;
pub use operation::{Address, Arg, Condition, Operation, Shape, Via};
pub use registers::*;
pub use upper_halves::{YMM, mark_ymm};

/// The instruction that moves `bytes` between memory and a register of `class`.
pub fn memory_move(class: Class, bytes: u8) -> Mnemonic {
    match (class, bytes) {
        (Class::Int, _) => Mnemonic::Mov,
        (Class::Float, 4) => Mnemonic::Movss,
        (Class::Float, 8) => Mnemonic::Movsd,
        (Class::Float, _) => Mnemonic::Movups,
    }
}

struct X86 {
    registers: RegisterFile,
    has_avx: bool,
}

impl X86 {
    fn output<'a, 'b>(&self, emitter: &'a mut Emitter<'b>) -> emit::Output<'a, 'b> {
        emit::Output {
            emitter,
            has_avx: self.has_avx,
        }
    }

    /// Whether the argument at `position` may be in a spill slot instead of `register`.
    fn may_be_memory(&self, operation: &Operation, position: usize, register: Register) -> bool {
        use Mnemonic::*;
        let is_float = register.class() == Class::Float;
        // Without AVX a vector in memory must be aligned, which a narrower value's slot is not.
        let is_vector = operation.bytes.max(operation.source_bytes) >= 16;
        match (operation.shape, operation.mnemonic) {
            (Shape::Fused, _) => true,
            // From memory it takes the first lane, whichever its immediate names.
            (_, Insertps) => false,
            (Shape::Update, _) if is_vector => {
                self.has_avx && (position == 1 || operation.is_commutative())
            }
            // These would read all 16 bytes, count bits beyond the word, or lose a fixed register.
            (_, Andps | Orps | Xorps | Bt | Crc32) => false,
            _ if is_vector => false,
            (Shape::Compute, Movd | Movq) => !is_float,
            (Shape::Compute, Shlx | Shrx | Sarx | Bextr | Bzhi) => position == 0,
            (Shape::Compute, Andn | Pdep | Pext) => position == 1,
            (Shape::Compute | Shape::Update | Shape::Double, _) => true,
            (Shape::Branch | Shape::Set | Shape::Choose, _) => !is_float || position == 1,
            _ => false,
        }
    }
}

fn service(target: &Target) -> BackendService {
    BackendService(Box::new(X86 {
        registers: register_file(),
        has_avx: Features::of(target).has(Feature::Avx),
    }))
}

register!(Service::new(Some(FAMILY), &service));

fn is_an_operation(instruction: &Instruction) -> bool {
    matches!(
        instruction.kind,
        Kind::Pure | Kind::Read | Kind::Effect | Kind::Branch
    )
}

impl Backend for X86 {
    fn registers(&self) -> &RegisterFile {
        &self.registers
    }

    fn register_name(&self, register: Register) -> &'static str {
        syntax::register_name(named(register, 8))
    }

    fn describe(&self, instruction: &Instruction, operands: &[String], immediate: &str) -> String {
        describe::instruction(instruction, operands, immediate)
    }

    fn opcode_names(&self) -> Vec<String> {
        Mnemonic::values()
            .map(|it| format!("{it:?}").to_lowercase())
            .collect()
    }

    fn length(&self, _: &Instruction) -> u32 {
        1
    }

    fn tail_call(&self, call: &Instruction) -> Option<Instruction> {
        let mut jump = Instruction {
            kind: Kind::Return,
            opcode: Mnemonic::Jmp as u16,
            ..call.clone()
        };
        jump.operands.retain(|operand| operand.is_use());
        (Operation::shape_of(call) == Shape::Plain).then_some(jump)
    }

    fn overwritten_inputs(&self, instruction: &Instruction) -> u32 {
        if !is_an_operation(instruction)
            || !matches!(
                Operation::shape_of(instruction),
                Shape::Update | Shape::Fused | Shape::Choose
            )
        {
            return 0;
        }
        let operation = Operation::unpack(instruction);
        let is_float = instruction.register(0).class() == Class::Float;
        if self.has_avx && is_float && operation.shape == Shape::Update {
            return 0;
        }
        // `lea` adds without overwriting anything.
        match (operation.mnemonic, operation.args.get(1)) {
            (Mnemonic::Add | Mnemonic::Sub, Some(Arg::Literal(_))) => return 0,
            (Mnemonic::Add, Some(Arg::Register(_))) => return 0,
            _ => {}
        }
        let (mut index, mut inputs) = (1, 0);
        for (position, arg) in operation.args.iter().enumerate() {
            let is_overwritten = match operation.shape {
                Shape::Choose => position >= 2,
                Shape::Fused => true,
                _ => position == 0 || operation.is_commutative(),
            };
            if is_overwritten && matches!(arg, Arg::Register(register) if register.is_virtual()) {
                inputs |= 1 << index;
            }
            index += arg.registers().count();
        }
        inputs
    }

    fn reload(&self, register: Register, slot: Slot, function: &Function) -> Instruction {
        let bytes = function.slots[slot].0 as u8;
        let (mnemonic, from) = (memory_move(register.class(), bytes), Address::of_slot(slot));
        let load = Operation::new(Shape::Compute, mnemonic, bytes, &[from.into()]);
        load.giving(register).pack(Kind::Read)
    }

    fn spill(&self, register: Register, slot: Slot, function: &Function) -> Instruction {
        let bytes = function.slots[slot].0 as u8;
        let (mnemonic, to) = (memory_move(register.class(), bytes), Address::of_slot(slot));
        Operation::new(Shape::Plain, mnemonic, bytes, &[to.into(), register.into()])
            .pack(Kind::Effect)
    }

    fn with_spilled_input(
        &self,
        instruction: &Instruction,
        index: usize,
        slot: Slot,
    ) -> Option<Instruction> {
        let mut operation = is_an_operation(instruction).then(|| Operation::unpack(instruction))?;
        let mut first = operation.results.len();
        let position = operation.args.iter().position(|arg| {
            first += arg.registers().count();
            index < first
        })?;
        let may_be_memory = self.may_be_memory(&operation, position, instruction.register(index));
        let is_plain = |arg: &Arg| matches!(arg, Arg::Register(_) | Arg::Literal(_));
        (may_be_memory && operation.args.iter().all(is_plain)).then(|| {
            operation.args[position] = Address::of_slot(slot).into();
            let kind = match instruction.kind {
                Kind::Pure => Kind::Read,
                kind => kind,
            };
            operation.pack(kind).at(instruction.origin)
        })
    }

    fn take_comparison(&self, branch: &mut Instruction) -> Instruction {
        let mut operation = Operation::unpack(branch);
        let comparison = emit::comparison(&operation);
        operation.args.clear();
        *branch = operation.pack(Kind::Branch).at(branch.origin);
        comparison.pack(Kind::Effect).at(branch.origin)
    }

    fn after_allocation(&self, function: &mut Function) {
        upper_halves::settle(function);
    }

    fn prologue(&self, frame: &Frame, out: &mut Vec<Instruction>) {
        frame::prologue(frame, out);
    }

    fn epilogue(&self, frame: &Frame, out: &mut Vec<Instruction>) {
        frame::epilogue(frame, out);
    }

    fn address_frame(
        &self,
        mut instruction: Instruction,
        base: Register,
        offset: i64,
        out: &mut Vec<Instruction>,
    ) {
        let operands = instruction.operands.iter_mut();
        let placeholder = operands.filter(|operand| operand.register() == RSP).last();
        (placeholder.expect("a place in the frame has a base")).set_register(base);
        out.push(instruction.with(offset));
    }

    fn follow_frame(&self, instruction: &Instruction, frame: &Frame, state: &mut FrameState) {
        frame::follow(instruction, frame, state);
    }

    fn dwarf_register(&self, register: Register) -> u16 {
        syntax::dwarf_number(named(register, 8)).expect("the psABI numbers all that code uses")
    }

    fn thread_storage(&self) -> ThreadStorage {
        ThreadStorage {
            pointer: None,
            relocation: elf::R_X86_64_DTPOFF64.0,
            bias: 0,
        }
    }

    fn code_model(&self) -> CodeModel {
        CodeModel {
            least_function_align: 1,
            function_align: 16,
            table_entry_bytes: 8,
            has_global_pointer: false,
            has_unwind_tables: true,
        }
    }

    fn emit(&self, instruction: &Instruction, out: &mut Emitter) {
        emit::instruction(instruction, &mut self.output(out));
    }

    fn emit_jump(&self, to: Label, out: &mut Emitter) {
        emit::jump(Mnemonic::Jmp, to, &mut self.output(out));
    }

    fn emit_branch(&self, branch: &Instruction, when: bool, to: Label, out: &mut Emitter) {
        emit::branch(&Operation::unpack(branch), when, to, &mut self.output(out));
    }

    fn assembly_operand(&self, operand: AssemblyOperand, letter: Option<char>) -> Option<String> {
        template::operand(operand, letter)
    }
}
