//! The functions that slots point to.
//!
//! All have one signature, so that the state stays in argument registers and a handler's last call
//! compiles to a jump. That jump is most of an instruction's cost, so some handlers do two
//! slots for one jump. All are instances of `perform!`, and through it of `Hart::execute`: nothing
//! here says what an instruction does.
//!
//! # Safety
//! Every handler relies on what `TraceWriter` and [`Interpreter::run_slots`] establish: the slot is
//! one of the interpreter's, made for that handler's kind; a slot that can fall through has another
//! after it; links and the jump cache lead to slots; and the pointers in [`Run`] are valid.
#![allow(unsafe_code)]

use super::kinds::ACTIONS;
use super::{Detail, Interpreter, Poll};
use crate::hart::{Action, Bus, Hart, Operands, Register, signed, unsigned};
use crate::memory::{Access, Memory, Window};

/// One predecoded instruction, in 16 bytes.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub handler: Handler,
    /// The immediate; for a direct jump, the distance to its target in bytes; for a floating-point
    /// operation, the rounding mode; for a counter, the entries left.
    pub immediate: i32,
    pub rs1: Register,
    pub rs2: Register,
    pub rest: Rest,
}

impl Slot {
    /// # Safety
    /// The slot must be one that stays in the trace.
    #[inline(always)]
    unsafe fn operands(&self) -> Operands {
        // SAFETY: such a slot holds registers.
        let [rd, rs3] = unsafe { &self.rest.registers };
        Operands {
            rd: *rd,
            rs1: self.rs1,
            rs2: self.rs2,
            rs3: *rs3,
            rounding: self.immediate as u8,
            immediate: self.immediate as u64,
        }
    }
}

/// A slot that leaves the trace has no use for `rd` and `rs3`, and holds counts in their place.
#[derive(Clone, Copy)]
pub(super) union Rest {
    registers: [Register; 2],
    /// The instructions since the start of the trace, and how many of them are the library's.
    counts: [u8; 2],
}

impl Rest {
    pub fn registers(rd: u8, rs3: u8) -> Rest {
        Rest {
            registers: [Register::new(rd), Register::new(rs3)],
        }
    }

    pub fn counts(count: u8, in_library: bool) -> Rest {
        Rest {
            counts: [count, count * u8::from(in_library)],
        }
    }
}

/// Why the handlers returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    /// At the start of a trace, or at an `Unlinked` slot.
    OutOfFuel,
    /// A jump was taken for the first time.
    Unlinked,
    /// The target of an indirect jump, left in `Hart::pc`, is not in the cache.
    UnknownTarget,
    Hot,
    Step,
}

/// The first slots of recent targets of indirect jumps, by address.
pub(super) struct JumpCache(Box<[(u64, usize); JumpCache::SIZE]>);

impl JumpCache {
    const SIZE: usize = 2048;
    /// Targets are even.
    const EMPTY: (u64, usize) = (1, 0);

    pub fn new() -> JumpCache {
        JumpCache(Box::new([JumpCache::EMPTY; JumpCache::SIZE]))
    }

    pub fn clear(&mut self) {
        self.0.fill(JumpCache::EMPTY);
    }

    pub fn insert(&mut self, pc: u64, slot: usize) {
        self.0[JumpCache::index(pc)] = (pc, slot);
    }

    fn index(pc: u64) -> usize {
        pc as usize / 2 % JumpCache::SIZE
    }
}

/// What handlers need besides their arguments.
pub(super) struct Run<'a> {
    window: Window,
    address_mask: u64,
    jump_cache: &'a [(u64, usize); JumpCache::SIZE],
    slots: *mut Slot,
    details: &'a [Detail],
    polls: &'a mut [Poll],
    memory: &'a mut Memory,
    exit: Option<Exit>,
}

/// Where the handlers stopped, and the fuel that is left.
type Stopped = (*mut Slot, i64);

/// Takes the slot, the processor, the fuel and the rest.
pub(super) type Handler = unsafe fn(*mut Slot, &mut Hart, i64, &mut Run) -> Stopped;

impl Interpreter {
    /// Runs from a trace's first slot, and returns why and at which slot that ended.
    pub(super) fn run_slots(
        &mut self,
        start: usize,
        hart: &mut Hart,
        memory: &mut Memory,
        fuel: u64,
    ) -> (Exit, usize) {
        let slots = self.slots.as_mut_ptr();
        let mut run = Run {
            window: memory.window(),
            address_mask: unsigned(self.xlen, !1),
            jump_cache: &self.jump_cache.0,
            slots,
            details: &self.details,
            polls: &mut self.polls,
            memory,
            exit: None,
        };
        let (mut slot, mut left) = (slots.wrapping_add(start), fuel as i64);
        loop {
            // SAFETY: this is a trace's first slot, or the one that a handler wanted to run next.
            (slot, left) = unsafe { ((*slot).handler)(slot, hart, left, &mut run) };
            if let Some(exit) = run.exit {
                hart.instructions += (fuel as i64 - left) as u64;
                return (exit, run.index_of(slot));
            }
        }
    }
}

impl Run<'_> {
    fn index_of(&self, slot: *mut Slot) -> usize {
        (slot.addr() - self.slots.addr()) / size_of::<Slot>()
    }

    #[inline(always)]
    fn stop(&mut self, exit: Exit, slot: *mut Slot, fuel: i64) -> Stopped {
        self.exit = Some(exit);
        (slot, fuel)
    }
}

/// The bus for aligned accesses that are allowed. For any other, the general handler takes over.
struct Quick(Window);

impl Bus for Quick {
    type Error = ();
    const IS_QUICK: bool = true;

    #[inline(always)]
    fn load(&mut self, address: u64, size: u8) -> Result<u64, ()> {
        // SAFETY: a `Quick` exists only within a run, which borrows the memory.
        unsafe { self.0.allows(address, size, Access::Read) }
            .then_some(())
            .ok_or(())?;
        let mut bytes = [0; 8];
        // SAFETY: the access was just found to be allowed, and `size` is at most 8.
        unsafe {
            self.0
                .base
                .add(address as usize)
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), size.into())
        };
        Ok(u64::from_le_bytes(bytes))
    }

    #[inline(always)]
    fn store(&mut self, address: u64, size: u8, value: u64) -> Result<(), ()> {
        // SAFETY: a `Quick` exists only within a run, which borrows the memory exclusively.
        unsafe { self.0.allows(address, size, Access::Write) }
            .then_some(())
            .ok_or(())?;
        let bytes = value.to_le_bytes();
        // SAFETY: the access was just found to be allowed, and `size` is at most 8.
        unsafe {
            self.0
                .base
                .add(address as usize)
                .copy_from_nonoverlapping(bytes.as_ptr(), size.into())
        };
        Ok(())
    }

    fn misaligned(&self, _: u64) {}

    fn illegal(&self) {}
}

/// Goes on at `slot`. Without tail calls, that is by way of the loop in `run_slots`.
#[inline(always)]
unsafe fn dispatch(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    if !cfg!(tail_calls) {
        return (slot, fuel);
    }
    // SAFETY: the caller passes a slot.
    unsafe { ((*slot).handler)(slot, hart, fuel, run) }
}

/// Leaves the trace from `slot` for `target`, and pays for the instructions so far.
#[inline(always)]
unsafe fn transfer(
    slot: &Slot,
    target: *mut Slot,
    hart: &mut Hart,
    fuel: i64,
    run: &mut Run,
) -> Stopped {
    let fuel = pay(slot, hart, fuel);
    if fuel < 0 {
        return run.stop(Exit::OutOfFuel, target, fuel);
    }
    // SAFETY: the caller passes a slot.
    unsafe { dispatch(target, hart, fuel, run) }
}

#[inline(always)]
fn pay(slot: &Slot, hart: &mut Hart, fuel: i64) -> i64 {
    // SAFETY: any two bytes are counts.
    let [count, library_count] = unsafe { &slot.rest.counts };
    hart.library_instructions += u64::from(*library_count);
    fuel - i64::from(*count)
}

/// Does one slot of a kind in [`ACTIONS`], and moves `$slot` on unless control went elsewhere.
macro_rules! perform {
    ($kind:ident, $slot:ident, $hart:ident, $fuel:ident, $run:ident) => {
        let this = &*$slot;
        match const { ACTIONS[$kind] } {
            Action::Branch(condition)
                if !condition.holds(*$hart.x_mut(this.rs1), *$hart.x_mut(this.rs2)) => {}
            Action::Branch(_) | Action::Jump => {
                return transfer(
                    this,
                    $slot.byte_offset(this.immediate as isize),
                    $hart,
                    $fuel,
                    $run,
                );
            }
            Action::JumpRegister => {
                let target =
                    $hart.x_mut(this.rs1).wrapping_add(this.immediate as u64) & $run.address_mask;
                let (known, index) = $run.jump_cache[JumpCache::index(target)];
                if known == target {
                    return transfer(this, $run.slots.add(index), $hart, $fuel, $run);
                }
                $hart.pc = target;
                return $run.stop(Exit::UnknownTarget, $slot, pay(this, $hart, $fuel));
            }
            _ => {
                let operands = this.operands();
                if $hart
                    .execute(const { ACTIONS[$kind] }, operands, &mut Quick($run.window))
                    .is_err()
                {
                    return general($slot, $hart, $fuel, $run);
                }
            }
        }
        let $slot = $slot.add(1);
    };
}

/// Defines a handler for consecutive slots of the given kinds.
macro_rules! handler {
    ($(#[$attribute:meta])* $name:ident: $($kind:ident)+) => {
        $(#[$attribute])*
        pub(super) unsafe fn $name<$(const $kind: usize),+>(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
            // SAFETY: see the module's comment.
            unsafe {
                $(perform!($kind, slot, hart, fuel, run);)+
                dispatch(slot, hart, fuel, run)
            }
        }
    };
}

handler!(single: ONLY);
handler!(pair: FIRST SECOND);
handler!(
    /// For floating point it pays to have the host's multiply-add inline.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "fma"))]
    float_pair: FIRST SECOND
);

/// Any instruction that stays in the trace, from its details.
#[cold]
#[inline(never)]
pub(super) unsafe fn general(
    slot: *mut Slot,
    hart: &mut Hart,
    fuel: i64,
    run: &mut Run,
) -> Stopped {
    #[inline(never)]
    unsafe fn completes(slot: *mut Slot, hart: &mut Hart, run: &mut Run) -> bool {
        let Detail { pc, action, .. } = run.details[run.index_of(slot)];
        // SAFETY: see the module's comment.
        let operands = unsafe { (*slot).operands() };
        hart.execute_precisely(action, operands, pc, run.memory)
            .is_ok()
    }
    // SAFETY: see the module's comment.
    if !unsafe { completes(slot, hart, run) } {
        return run.stop(Exit::Step, slot, fuel);
    }
    // SAFETY: see the module's comment.
    unsafe { dispatch(slot.add(1), hart, fuel, run) }
}

/// An address too large for a slot, given by its distance from the instruction.
pub(super) unsafe fn far_address(
    slot: *mut Slot,
    hart: &mut Hart,
    fuel: i64,
    run: &mut Run,
) -> Stopped {
    // SAFETY: see the module's comment.
    unsafe {
        let Operands { rd, immediate, .. } = (*slot).operands();
        *hart.x_mut(rd) = signed(
            hart.xlen,
            run.details[run.index_of(slot)].pc.wrapping_add(immediate),
        );
        dispatch(slot.add(1), hart, fuel, run)
    }
}

pub(super) unsafe fn poll(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    // SAFETY: see the module's comment.
    unsafe {
        run.polls[(*slot).immediate as usize].vote(*hart.x_mut((*slot).rs1) & run.address_mask);
        dispatch(slot.add(1), hart, fuel, run)
    }
}

pub(super) unsafe fn count(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    // SAFETY: see the module's comment.
    unsafe {
        if (*slot).immediate == 0 {
            return run.stop(Exit::Hot, slot, fuel);
        }
        (*slot).immediate -= 1;
        dispatch(slot.add(1), hart, fuel, run)
    }
}

pub(super) fn step(slot: *mut Slot, _: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    run.stop(Exit::Step, slot, fuel)
}

pub(super) fn unlinked(slot: *mut Slot, _: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    run.stop(Exit::Unlinked, slot, fuel)
}
