//! The `frame` pass: gives every slot an offset, and adds the prologue and epilogues.
//!
//! ```text
//!   stack arguments from the caller
//!   ------------------------------- the stack pointer at the call: the top
//!   register arguments of a variadic function
//!   return address and callee-saved registers
//!   the guard of a stack protector
//!   large slots
//!   small slots
//!   (memory from `alloca`)
//!   stack arguments for callees
//!   ------------------------------- the stack pointer
//! ```
//!
//! Small slots go nearest to the base register, where offsets fit the short instructions. On a
//! target with a red zone, a function that calls nothing keeps them below the stack pointer.

use callpipe_core::{About, Context, Error, FunctionPass, Registration, Result, register};
use cranelift_entity::SecondaryMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shrink_wrap::{close_forwards, needs_frame};
use crate::{
    ALLOCATED, BackendService, Block, FRAMED, Function, Header, Immediate, Instruction, Kind,
    Module, Operand, Register, RegisterFile, RegisterSet, Slot,
};

/// Offsets must fit the 32-bit constants of every target.
const MAX_FRAME_BYTES: u64 = (1 << 31) - (1 << 16);

/// What a prologue must do.
#[derive(Clone)]
pub struct Frame {
    /// How far the stack pointer comes to lie below the top.
    pub size: i64,
    /// How much of that, from the top, holds the saved registers, rounded to keep the stack aligned.
    pub saved_size: i64,
    /// The registers to save, each with its (negative) offset from the top of the frame.
    pub saved: Vec<(Register, i64)>,
    /// Whether to set the frame pointer.
    pub has_frame_pointer: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct FrameOptions {
    /// Keep nothing below the stack pointer, for code whose stack interrupts use too.
    no_red_zone: bool,
}

struct LayOutFrame;

register!(Registration::function_pass::<LayOutFrame>());

impl FunctionPass for LayOutFrame {
    const ABOUT: About = About::new(
        "frame",
        "Frame lowering: lays out the stack frame, and inserts the prologue and epilogues",
    )
    .requires(&[ALLOCATED])
    .forbids(&[FRAMED])
    .provides(&[FRAMED]);
    type On = Module;
    type Options = FrameOptions;

    fn run(
        function: &mut Function,
        _: &Header,
        options: &FrameOptions,
        cx: &Context,
    ) -> Result<()> {
        let backend = BackendService::of(cx.target())?;
        let registers = backend.registers();
        backend.after_allocation(function);
        let (frame, from_top) = lay_out(function, registers, options)?;
        let (base, top) = if frame.has_frame_pointer {
            (
                registers.frame_pointer,
                registers.frame_pointer_depth.into(),
            )
        } else {
            (registers.stack_pointer, frame.size)
        };
        let outgoing = function
            .outgoing_bytes
            .next_multiple_of(registers.stack_align.into()) as i64;

        let (region, starts) = framed_region(function, registers);
        let mut new = Vec::new();
        for (index, block) in function.blocks.iter_mut() {
            if starts[index] {
                backend.prologue(&frame, &mut new);
                for instruction in &mut new {
                    instruction.origin = function.origin;
                }
            }
            for instruction in block.instructions.drain(..) {
                let (origin, first_new) = (instruction.origin, new.len());
                match instruction.immediate {
                    Immediate::Slot(slot, offset) => {
                        backend.address_frame(
                            instruction,
                            base,
                            (top + from_top[slot]).wrapping_add(offset),
                            &mut new,
                        );
                    }
                    Immediate::Incoming(offset) => {
                        backend.address_frame(instruction, base, top + offset, &mut new)
                    }
                    Immediate::AboveOutgoing => backend.address_frame(
                        instruction,
                        registers.stack_pointer,
                        outgoing,
                        &mut new,
                    ),
                    Immediate::Assembly(index) => {
                        let mut instruction = instruction;
                        let addresses = function.assembly[index as usize].addresses_mut();
                        for (own_base, displacement) in addresses {
                            *displacement = Immediate::Number(match *displacement {
                                Immediate::Slot(slot, offset) => top + from_top[slot] + offset,
                                Immediate::Incoming(offset) => top + offset,
                                _ => continue,
                            });
                            *own_base = Some(instruction.operands.len());
                            instruction.operands.push(Operand::read(base));
                        }
                        new.push(instruction);
                    }
                    _ if instruction.kind == Kind::Arguments => {}
                    _ if instruction.kind == Kind::Return && region[index] => {
                        backend.epilogue(&frame, &mut new);
                        new.push(instruction);
                    }
                    _ => new.push(instruction),
                }
                for instruction in &mut new[first_new..] {
                    instruction.origin = origin;
                }
            }
            // The emptied list becomes the next block's, which saves an allocation.
            std::mem::swap(&mut block.instructions, &mut new);
        }
        // A slot that nothing uses has been given no room.
        if let Some(variables) = &mut function.variables {
            variables.slot_offsets = function
                .slots
                .keys()
                .map(|slot| (slot, from_top[slot]))
                .collect();
        }
        function.homes.retain(|home| from_top[home.slot] != 0);
        for home in &mut function.homes {
            home.offset += from_top[home.slot];
        }
        if frame.size > i64::from(registers.pushed_by_call()) {
            cx.count("bytes", frame.size as usize);
            cx.count("saved-registers", frame.saved.len());
            cx.changed(function.origin, "frames", || {
                let (name, size, saved) = (function.name, frame.size, frame.saved.len());
                format!("the frame of `{name}` takes {size} bytes; registers saved: {saved}")
            });
        }
        function.slots.clear();
        function.frame = Some(frame);
        Ok(())
    }
}

/// The blocks that run with the frame in place, and those of them that start with the prologue.
fn framed_region(
    function: &mut Function,
    registers: &RegisterFile,
) -> (SecondaryMap<Block, bool>, SecondaryMap<Block, bool>) {
    let callee_saved: RegisterSet = registers.callee_saved.iter().copied().collect();
    let needs_it = |instruction: &Instruction| {
        needs_frame(instruction)
            || instruction
                .defs()
                .any(|register| callee_saved.contains(register))
    };
    let mut region = SecondaryMap::with_default(true);
    if function.late_prologue.is_some() {
        for (block, data) in &function.blocks {
            region[block] = data.instructions.iter().any(needs_it);
        }
        close_forwards(function, &mut region);
    }
    let mut starts = SecondaryMap::new();
    if region[function.entry()] {
        starts[function.entry()] = true;
        return (region, starts);
    }
    let mut is_reached_from_inside = SecondaryMap::<Block, bool>::new();
    for (_, data) in function.blocks.iter().filter(|&(block, _)| region[block]) {
        for edge in &data.successors {
            is_reached_from_inside[edge.block] = true;
        }
    }
    for (from, edge) in function.edges_into(&region).collect::<Vec<_>>() {
        let mut start = function[from].successors[edge].block;
        if is_reached_from_inside[start] {
            start = function.split_edge(from, edge);
        }
        starts[start] = true;
    }
    (region, starts)
}

/// The frame, and the offset of each slot from its top.
fn lay_out(
    function: &Function,
    registers: &RegisterFile,
    options: &FrameOptions,
) -> Result<(Frame, SecondaryMap<Slot, i64>)> {
    let (mut written, mut is_leaf) = (RegisterSet::default(), true);
    let mut is_used = SecondaryMap::<Slot, bool>::with_capacity(function.slots.len());
    for instruction in function.instructions() {
        for register in instruction.defs() {
            written.insert(register);
        }
        is_leaf &= !matches!(instruction.kind, Kind::Call | Kind::Assembly);
        match (instruction.kind, instruction.immediate) {
            (Kind::Call, _) => {
                if let Some(register) = registers.return_address {
                    written.insert(register);
                }
            }
            (_, Immediate::Assembly(index)) => {
                let assembly = &function.assembly[index as usize];
                let claimed = assembly.clobbers.union(instruction.fixed_registers());
                if function.has_frame_pointer && claimed.contains(registers.frame_pointer) {
                    let message = "this `asm` needs the register that holds the frame pointer";
                    return Err(Error::at(instruction.origin, message));
                }
                written = written.union(assembly.clobbers);
                for displacement in assembly.displacements() {
                    if let Immediate::Slot(slot, _) = displacement {
                        is_used[slot] = true;
                    }
                }
            }
            (_, Immediate::Slot(slot, _)) => is_used[slot] = true,
            _ => {}
        }
    }
    if function.has_frame_pointer {
        written = written.union(
            registers
                .return_address
                .into_iter()
                .chain([registers.frame_pointer])
                .collect(),
        );
    }

    let mut depth = function.variadic_bytes + u64::from(registers.pushed_by_call());
    let mut take = |(size, align): (u64, u32)| {
        depth = depth
            .saturating_add(size)
            .min(MAX_FRAME_BYTES + 1)
            .next_multiple_of(align.into());
        depth as i64
    };
    // The caller's frame pointer lies beside the return address, which links the frames.
    let link = function
        .has_frame_pointer
        .then_some(registers.frame_pointer);
    let to_save = (registers.return_address.into_iter().chain(link))
        .chain(registers.callee_saved_for(function))
        .filter(|&register| written.contains(register));
    let save = |register: Register| {
        let bytes = registers.bytes[register.class() as usize];
        (register, -take((bytes.into(), bytes)))
    };
    let saved: Vec<_> = to_save.map(save).collect();
    let saved_depth = take((0, 1));
    let saved_size = (saved_depth as u64).next_multiple_of(registers.stack_align.into()) as i64;

    let mut slots: Vec<_> = function
        .slots
        .keys()
        .filter(|&slot| is_used[slot])
        .collect();
    slots.sort_by_key(|&slot| function.slots[slot].0);
    if !function.has_frame_pointer {
        slots.reverse();
    }
    if function.guard.is_some() {
        // Arrays come next, so that running past the end of one reaches no other variable first.
        slots.sort_by_key(|&slot| (Some(slot) != function.guard, !function.slots[slot].0));
    }
    let mut from_top = SecondaryMap::with_capacity(function.slots.len());
    for slot in slots {
        from_top[slot] = -take(function.slots[slot]);
    }
    // `alloca` hands out memory from the end of the outgoing area, so that end must be aligned too.
    if function.has_frame_pointer {
        take((0, registers.stack_align));
    }
    let fits_red_zone = registers.red_zone > 0
        && !options.no_red_zone
        && is_leaf
        && !function.has_frame_pointer
        && take((0, 1)) - saved_depth <= registers.red_zone.into();
    let size = match fits_red_zone {
        true => saved_depth,
        false => take((function.outgoing_bytes, registers.stack_align)),
    };
    if size as u64 > MAX_FRAME_BYTES {
        return Err(Error::at(
            function.origin,
            format!(
                "the local variables of `{}` take more than 2 GiB",
                function.name
            ),
        ));
    }
    Ok((
        Frame {
            size,
            saved_size,
            saved,
            has_frame_pointer: function.has_frame_pointer,
        },
        from_top,
    ))
}
