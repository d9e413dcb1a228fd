//! What the shared passes ask of a target.

use callpipe_core::{Result, Target};

use crate::{
    Class, Emitter, Frame, FrameState, Function, Immediate, Instruction, Kind, Register,
    RegisterSet, Slot, ThreadStorage,
};

/// The target's registers, and what its calling convention says of them.
pub struct RegisterFile {
    /// The registers that a call overwrites and that allocators may use, best first.
    pub caller_saved: Vec<Register>,
    /// The registers that a function must restore, best first.
    pub callee_saved: Vec<Register>,
    /// For each class, at least one register that holds a spilled value for one instruction. The
    /// target may itself overwrite the last, as to reach a far slot.
    pub scratch: [Vec<Register>; 2],
    /// The register that holds the stack pointer.
    pub stack_pointer: Register,
    /// The callee-saved register that holds the frame's address where a function needs that.
    pub frame_pointer: Register,
    /// How far below the top of the frame that register points.
    pub frame_pointer_depth: u32,
    /// The register that a call leaves its return address in. Without one, a call pushes it.
    pub return_address: Option<Register>,
    /// The bytes that a register of each [`Class`] takes in memory.
    pub bytes: [u32; 2],
    /// The alignment of the stack pointer.
    pub stack_align: u32,
    /// The bytes below the stack pointer that nothing but a call overwrites.
    pub red_zone: u32,
}

/// How code and data are laid out.
#[derive(Clone, Copy)]
pub struct CodeModel {
    /// The alignment that a function's first instruction must have.
    pub least_function_align: u32,
    /// The alignment at which a function runs best.
    pub function_align: u32,
    /// The size of an address in a jump table.
    pub table_entry_bytes: u8,
    /// Whether a register points at the small variables.
    pub has_global_pointer: bool,
    /// Whether the ABI asks for `.eh_frame` in all code.
    pub has_unwind_tables: bool,
}

impl RegisterFile {
    /// The callee-saved registers that an allocator may use in `function`.
    pub fn callee_saved_for<'a>(
        &'a self,
        function: &Function,
    ) -> impl Iterator<Item = Register> + use<'a> {
        let reserved = function.has_frame_pointer.then_some(self.frame_pointer);
        self.callee_saved
            .iter()
            .copied()
            .filter(move |&register| Some(register) != reserved)
    }

    /// The registers that `instruction` may overwrite without naming them.
    pub fn clobbers(&self, instruction: &Instruction, function: &Function) -> RegisterSet {
        match (instruction.kind, instruction.immediate) {
            (Kind::Call, _) => self
                .caller_saved
                .iter()
                .copied()
                .chain(self.return_address)
                .collect(),
            (_, Immediate::Assembly(index)) => function.assembly[index as usize].clobbers,
            _ => RegisterSet::default(),
        }
    }

    /// The bytes at the top of every frame that the call itself has pushed.
    pub fn pushed_by_call(&self) -> u32 {
        match self.return_address {
            Some(_) => 0,
            None => self.bytes[Class::Int as usize],
        }
    }
}

/// The part of a target that works on machine IR.
pub trait Backend: Send + Sync {
    /// The registers.
    fn registers(&self) -> &RegisterFile;

    /// The name of a real register in assembly.
    fn register_name(&self, register: Register) -> &'static str;

    /// An instruction of the target as text, given the text of each operand and of its immediate.
    fn describe(&self, instruction: &Instruction, operands: &[String], immediate: &str) -> String;

    /// The name of each opcode, in order, for external passes.
    fn opcode_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether an instruction that an external pass has made up is one of the target's. If the target
    /// cannot tell, such a pass can use only the sorts of instruction that it was given.
    fn accepts(&self, _instruction: &Instruction) -> bool {
        false
    }

    /// How many real instructions `instruction` stands for.
    fn length(&self, instruction: &Instruction) -> u32;

    /// The [`Kind::Return`] that jumps to what `call` calls, with the same arguments, if there is one.
    fn tail_call(&self, call: &Instruction) -> Option<Instruction>;

    /// The inputs of `instruction`, as bits by their index, of which its result should take the
    /// register of one. Otherwise it needs a move first.
    fn overwritten_inputs(&self, _instruction: &Instruction) -> u32 {
        0
    }

    /// Loads `register` from a spill slot of `function`.
    fn reload(&self, register: Register, slot: Slot, function: &Function) -> Instruction;

    /// Stores `register` to a spill slot of `function`.
    fn spill(&self, register: Register, slot: Slot, function: &Function) -> Instruction;

    /// `instruction` with the input of this index read straight from a spill slot, if it can be.
    fn with_spilled_input(
        &self,
        _instruction: &Instruction,
        _index: usize,
        _slot: Slot,
    ) -> Option<Instruction> {
        None
    }

    /// Takes the comparison out of a branch, so that registers can be reloaded between the two.
    /// Only a target whose branches have more inputs than it has scratch registers is asked.
    fn take_comparison(&self, _branch: &mut Instruction) -> Instruction {
        unreachable!("the scratch registers are enough for a branch")
    }

    /// Makes the edits that need real registers and that no pipeline may skip. `frame` asks first.
    fn after_allocation(&self, _function: &mut Function) {}

    /// Appends the code that sets up `frame`.
    fn prologue(&self, frame: &Frame, out: &mut Vec<Instruction>);

    /// Appends the code that takes `frame` down.
    fn epilogue(&self, frame: &Frame, out: &mut Vec<Instruction>);

    /// Appends `instruction`, whose immediate was a place in the frame, with `base + offset` instead.
    fn address_frame(
        &self,
        instruction: Instruction,
        base: Register,
        offset: i64,
        out: &mut Vec<Instruction>,
    );

    /// Applies `instruction` to `state`, if it is part of a prologue or an epilogue for `frame`.
    fn follow_frame(&self, instruction: &Instruction, frame: &Frame, state: &mut FrameState);

    /// The number that the psABI gives a real register for DWARF.
    fn dwarf_register(&self, register: Register) -> u16;

    /// How a debugger finds thread-local variables.
    fn thread_storage(&self) -> ThreadStorage;

    /// How code and data are laid out.
    fn code_model(&self) -> CodeModel;

    /// Emits an instruction that is not a jump or a branch.
    fn emit(&self, instruction: &Instruction, out: &mut Emitter);

    /// Emits a jump to a block.
    fn emit_jump(&self, to: callpipe_asm::Label, out: &mut Emitter);

    /// Emits a branch to `to`, taken if the condition of `branch` is `when`.
    fn emit_branch(
        &self,
        branch: &Instruction,
        when: bool,
        to: callpipe_asm::Label,
        out: &mut Emitter,
    );

    /// The text of an operand of inline assembly, with the letter that followed its `%`, if any.
    /// `None` if the letter means nothing.
    fn assembly_operand(&self, operand: AssemblyOperand, letter: Option<char>) -> Option<String>;
}

/// An operand of inline assembly, once registers are allocated.
#[derive(Clone, Copy)]
pub enum AssemblyOperand {
    /// This register, for a value of this many bytes.
    Register(Register, u32),
    /// Memory: any base register, a displacement, and its size in bytes.
    Memory(Option<Register>, Immediate, u32),
    /// A number or a symbol.
    Constant(Immediate),
}

/// The service through which a target provides its [`Backend`].
pub struct BackendService(pub Box<dyn Backend>);

impl BackendService {
    /// The back end of `target`.
    pub fn of(target: &Target) -> Result<&dyn Backend> {
        target.service::<Self>().map(|service| &*service.0)
    }
}
