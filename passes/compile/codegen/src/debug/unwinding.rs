//! Describes the frame at each instruction, with `.cfi_*` directives.
//!
//! A function may have several prologues and epilogues, in any order, so no stretch of its text
//! simply "has a frame". Instead the target says what each instruction does to the frame, and that
//! is carried along the edges to each block. Directives then state the difference from whatever was
//! emitted last.

use callpipe_asm::{Chunk, Unwind};
use cranelift_entity::SecondaryMap;

use crate::{Backend, Block, Frame, Function, Instruction, Register, RegisterSet};

/// How much of its [`Frame`] a function has made at some point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameState {
    /// The register from which the top of the frame is found.
    pub base: Register,
    /// How far above that it is.
    pub offset: i64,
    /// The caller's registers that are in their places in the frame.
    pub saved: RegisterSet,
}

pub struct Unwinding<'a> {
    frame: &'a Frame,
    backend: &'a dyn Backend,
    at_start: SecondaryMap<Block, Option<FrameState>>,
    current: FrameState,
}

impl<'a> Unwinding<'a> {
    /// Starts at the function's first instruction.
    pub fn new(function: &'a Function, backend: &'a dyn Backend, out: &mut Chunk) -> Self {
        let frame = function.frame.as_ref().expect("`frame` has run");
        let registers = backend.registers();
        let current = FrameState {
            base: registers.stack_pointer,
            offset: registers.pushed_by_call().into(),
            saved: RegisterSet::default(),
        };
        let mut at_start = SecondaryMap::<Block, Option<FrameState>>::new();
        let mut work = vec![(function.entry(), current)];
        while let Some((block, mut state)) = work.pop() {
            if at_start[block].is_none() {
                at_start[block] = Some(state);
                for instruction in &function[block].instructions {
                    backend.follow_frame(instruction, frame, &mut state);
                }
                work.extend(
                    function[block]
                        .successors
                        .iter()
                        .map(|edge| (edge.block, state)),
                );
            }
        }
        out.unwind(Unwind::Start { is_simple: false });
        Unwinding {
            frame,
            backend,
            at_start,
            current,
        }
    }

    pub fn start_block(&mut self, block: Block, out: &mut Chunk) {
        self.change_to(self.at_start[block].unwrap_or(self.current), out);
    }

    /// Follows an instruction that has just been emitted.
    pub fn follow(&mut self, instruction: &Instruction, out: &mut Chunk) {
        let mut state = self.current;
        self.backend
            .follow_frame(instruction, self.frame, &mut state);
        self.change_to(state, out);
    }

    fn change_to(&mut self, new: FrameState, out: &mut Chunk) {
        let old = std::mem::replace(&mut self.current, new);
        if old == new {
            return;
        }
        if old.base != new.base {
            out.unwind(Unwind::Cfa(
                self.backend.dwarf_register(new.base),
                new.offset as i32,
            ));
        } else if old.offset != new.offset {
            out.unwind(Unwind::CfaOffset(new.offset as i32));
        }
        for &(register, offset) in &self.frame.saved {
            let number = self.backend.dwarf_register(register);
            match [old, new].map(|state| state.saved.contains(register)) {
                [false, true] => out.unwind(Unwind::Saved(number, offset as i32)),
                [true, false] => out.unwind(Unwind::Restored(number)),
                _ => {}
            }
        }
    }
}
