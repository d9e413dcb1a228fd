//! The functions that slots point to.
//!
//! All have one signature, so that the state stays in argument registers and a handler's last call
//! compiles to a jump. That jump is most of an instruction's cost, so most handlers do several
//! slots for one jump. All are made of [`attempt`], and through it of `Hart::execute`: nothing
//! here says what an instruction does.
//!
//! # Safety
//! Every handler relies on what `TraceWriter` and [`Interpreter::run_slots`] establish: the slot is
//! one of the interpreter's, made for that handler's kind; a slot that can fall through has another
//! after it; links and the jump cache lead to slots; and the pointers in [`Run`] are valid.
#![allow(unsafe_code)]

use std::hint::{assert_unchecked, black_box, cold_path};

use callpipe_guest::memory::{Access, Memory, Window};
use callpipe_riscv::isa::DYNAMIC_ROUNDING;

use super::kinds::ACTIONS;
use super::{Detail, Interpreter, Poll};
use crate::hart::{Action, Bus, DISCARD, Hart, Operands, Register, signed, unsigned};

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

/// Recent targets of indirect jumps: each an address with the first slot of its trace.
pub(super) struct JumpCache {
    by_target: [(u64, usize); JumpCache::SIZE],
    /// The last target of each jump. Where that is right again, the next slots can start while the
    /// target is still being computed, for it only confirms the entry and does not choose it.
    by_jump: [(u64, usize); JumpCache::SIZE],
}

impl JumpCache {
    const SIZE: usize = 2048;
    /// Targets are even.
    pub const EMPTY: JumpCache = JumpCache {
        by_target: [(1, 0); JumpCache::SIZE],
        by_jump: [(1, 0); JumpCache::SIZE],
    };

    pub fn insert(&mut self, pc: u64, slot: usize) {
        self.by_target[JumpCache::index(pc)] = (pc, slot);
    }

    #[inline(always)]
    fn get(&mut self, jump: *const Slot, pc: u64) -> Option<usize> {
        let last = &mut self.by_jump[jump.addr() / size_of::<Slot>() % JumpCache::SIZE];
        if last.0 == pc {
            return Some(last.1);
        }
        *last = self.by_target[JumpCache::index(pc)];
        (last.0 == pc).then_some(last.1)
    }

    fn index(pc: u64) -> usize {
        pc as usize / 2 % JumpCache::SIZE
    }
}

/// What handlers need besides their arguments.
pub(super) struct Run<'a> {
    address_mask: u64,
    jump_cache: &'a mut JumpCache,
    slots: *mut Slot,
    details: &'a [Detail],
    polls: &'a mut [Poll],
    memory: &'a mut Memory,
    exit: Option<Exit>,
}

/// Where the handlers stopped, and the fuel that is left.
type Stopped = (*mut Slot, i64);

/// Takes the slot, the processor, the fuel, the rest, and the way to memory.
pub(super) type Handler = unsafe fn(*mut Slot, &mut Hart, i64, &mut Run, Window) -> Stopped;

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
        let window = memory.window();
        let mut run = Run {
            address_mask: unsigned(self.xlen, !1),
            jump_cache: &mut self.jump_cache,
            slots,
            details: &self.details,
            polls: &mut self.polls,
            memory,
            exit: None,
        };
        let (mut slot, mut left) = (slots.wrapping_add(start), fuel as i64);
        loop {
            // SAFETY: this is a trace's first slot, or the one that a handler wanted to run next.
            (slot, left) = unsafe { ((*slot).handler)(slot, hart, left, &mut run, window) };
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
                .at(address)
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
                .at(address)
                .copy_from_nonoverlapping(bytes.as_ptr(), size.into())
        };
        Ok(())
    }

    fn misaligned(&self, _: u64) {}

    fn illegal(&self) {}
}

/// Takes a branch that does nothing, or does not take it, by one bit of the handler's address.
///
/// A processor predicts an indirect jump from the branches that led to it, and some, such as AMD's
/// Zen 3, remember only conditional ones. Without these, all the slots between two of the guest's
/// branches would look alike to it, and most dispatches would be mispredicted.
#[inline(always)]
fn leave_trail(handler: Handler) {
    // Functions are aligned to 16 bytes, so this is the lowest bit that varies.
    if handler as usize & 16 != 0 {
        black_box(());
    }
}

/// The arguments of a handler. They are passed one by one, which keeps them in registers.
struct State<'a, 'b> {
    slot: *mut Slot,
    hart: &'a mut Hart,
    fuel: i64,
    run: &'a mut Run<'b>,
    window: Window,
}

impl State<'_, '_> {
    #[inline(always)]
    unsafe fn call(self, handler: Handler) -> Stopped {
        // SAFETY: the caller passes a handler that suits the slot.
        unsafe { handler(self.slot, self.hart, self.fuel, self.run, self.window) }
    }

    /// Goes on at the slot. Without tail calls, that is by way of the loop in `run_slots`.
    #[inline(always)]
    unsafe fn dispatch(self) -> Stopped {
        if !cfg!(tail_calls) {
            return (self.slot, self.fuel);
        }
        // SAFETY: see the module's comment.
        unsafe {
            let handler = (*self.slot).handler;
            leave_trail(handler);
            self.call(handler)
        }
    }

    /// Goes on at the slot after this one.
    #[inline(always)]
    unsafe fn proceed(mut self) -> Stopped {
        self.slot = self.slot.wrapping_add(1);
        // SAFETY: see the module's comment.
        unsafe { self.dispatch() }
    }

    #[inline(always)]
    fn stop(self, exit: Exit) -> Stopped {
        self.run.exit = Some(exit);
        (self.slot, self.fuel)
    }

    /// Pays for the instructions of the trace, which this slot leaves.
    #[inline(always)]
    unsafe fn pay(&mut self) {
        // SAFETY: see the module's comment. Any two bytes are counts.
        let [count, library_count] = unsafe { &(*self.slot).rest.counts };
        self.hart.library_instructions += u64::from(*library_count);
        self.fuel -= i64::from(*count);
    }

    /// Leaves the trace for the one that starts at `target`.
    #[inline(always)]
    unsafe fn transfer(mut self, target: *mut Slot) -> Stopped {
        // SAFETY: see the module's comment.
        unsafe {
            self.pay();
            self.slot = target;
            if self.fuel < 0 {
                cold_path();
                return self.stop(Exit::OutOfFuel);
            }
            self.dispatch()
        }
    }

    #[inline(always)]
    unsafe fn jump(self) -> Stopped {
        // SAFETY: see the module's comment.
        unsafe {
            let target = self.slot.byte_offset((*self.slot).immediate as isize);
            self.transfer(target)
        }
    }

    #[inline(always)]
    unsafe fn jump_to_register(mut self) -> Stopped {
        // SAFETY: see the module's comment.
        unsafe {
            let Slot { rs1, immediate, .. } = *self.slot;
            let target =
                self.hart.x_mut(rs1).wrapping_add(immediate as u64) & self.run.address_mask;
            if let Some(index) = self.run.jump_cache.get(self.slot, target) {
                let target = self.run.slots.add(index);
                return self.transfer(target);
            }
            cold_path();
            self.hart.pc = target;
            self.pay();
            self.stop(Exit::UnknownTarget)
        }
    }
}

/// Does a slot of a kind in [`ACTIONS`], and tells whether the next slot follows. It does not if
/// a jump is taken, or if the instruction is an unusual case, and then nothing has changed.
///
/// This is not `inline(always)`, so that it is cut down once for each kind, and only then copied
/// into thousands of groups.
#[inline]
unsafe fn attempt<const KIND: usize>(slot: &Slot, hart: &mut Hart, window: Window) -> bool {
    match const { ACTIONS[KIND] } {
        Action::Branch(condition) => !condition.holds(*hart.x_mut(slot.rs1), *hart.x_mut(slot.rs2)),
        Action::Jump | Action::JumpRegister => false,
        _ => {
            let operands = Operands {
                // `TraceWriter` gives an instruction with a mode of its own to `general`.
                rounding: DYNAMIC_ROUNDING,
                // SAFETY: the slot stays in the trace.
                ..unsafe { slot.operands() }
            };
            let Operands {
                rd, rs1, rs2, rs3, ..
            } = operands;
            let is_real = |register| (register as u8) < DISCARD;
            // SAFETY: only the destination of an integer result can be `DISCARD`. Knowing that, the
            // compiler need not keep the numbers within the floating-point registers.
            unsafe {
                assert_unchecked(is_real(rs1));
                assert_unchecked(is_real(rs2));
                assert_unchecked(is_real(rs3));
                assert_unchecked(!const { ACTIONS[KIND].writes_float() } || is_real(rd));
            }
            let bus = &mut Quick(window);
            hart.execute(const { ACTIONS[KIND] }, operands, bus).is_ok()
        }
    }
}

/// Defines a handler from what it does with its [`State`].
macro_rules! handler {
    ($(#[$attribute:meta])* $name:ident $(<$($kind:ident),+>)? |$state:pat_param| $body:expr) => {
        $(#[$attribute])*
        pub(super) unsafe fn $name$(<$(const $kind: usize),+>)?(
            slot: *mut Slot,
            hart: &mut Hart,
            fuel: i64,
            run: &mut Run,
            window: Window,
        ) -> Stopped {
            let $state = State { slot, hart, fuel, run, window };
            $body
        }
    };
}

/// Defines a handler for consecutive slots of the given kinds.
macro_rules! group {
    (float $($rest:tt)*) => {
        group!(#[cfg_attr(target_arch = "x86_64", target_feature(enable = "fma"))] $($rest)*);
    };
    ($(#[$attribute:meta])* $name:ident: $($kind:ident)+) => {
        // SAFETY: see the module's comment.
        handler!($(#[$attribute])* $name<$($kind),+> |mut state| unsafe {
            $(
                if !attempt::<$kind>(&*state.slot, state.hart, state.window) {
                    return if const { matches!(ACTIONS[$kind], Action::Branch(_) | Action::Jump) } {
                        state.jump()
                    } else if const { matches!(ACTIONS[$kind], Action::JumpRegister) } {
                        state.jump_to_register()
                    } else {
                        state.call(general)
                    };
                }
                state.slot = state.slot.add(1);
            )+
            state.dispatch()
        });
    };
}

group!(single: A);
group!(pair: A B);
group!(triple: A B C);
group!(quadruple: A B C D);
// For floating point it pays to have the host's multiply-add inline.
group!(float float_single: A);
group!(float float_pair: A B);
group!(float float_triple: A B C);

handler!(
    /// Any instruction that stays in the trace, from its details.
    #[cold]
    #[inline(never)]
    general |state| {
        #[inline(never)]
        unsafe fn completes(slot: *mut Slot, hart: &mut Hart, run: &mut Run) -> bool {
            let Detail { pc, action, .. } = run.details[run.index_of(slot)];
            // SAFETY: see the module's comment.
            let operands = unsafe { (*slot).operands() };
            hart.execute_precisely(action, operands, pc, run.memory).is_ok()
        }
        // SAFETY: see the module's comment.
        unsafe {
            match completes(state.slot, state.hart, state.run) {
                true => state.proceed(),
                false => state.stop(Exit::Step),
            }
        }
    }
);

handler!(
    /// An address too large for a slot, given by its distance from the instruction.
    far_address |state| {
        // SAFETY: see the module's comment.
        let Operands { rd, immediate, .. } = unsafe { (*state.slot).operands() };
        let pc = state.run.details[state.run.index_of(state.slot)].pc;
        *state.hart.x_mut(rd) = signed(state.hart.xlen, pc.wrapping_add(immediate));
        // SAFETY: see the module's comment.
        unsafe { state.proceed() }
    }
);

handler!(
    /// Records the target of the indirect jump that follows.
    poll |state| {
        // SAFETY: see the module's comment.
        let Slot { immediate, rs1, .. } = unsafe { *state.slot };
        let target = *state.hart.x_mut(rs1) & state.run.address_mask;
        state.run.polls[immediate as usize].vote(target);
        // SAFETY: see the module's comment.
        unsafe { state.proceed() }
    }
);

handler!(
    /// Counts an entry to the trace.
    count |state| {
        // SAFETY: see the module's comment.
        unsafe {
            if (*state.slot).immediate == 0 {
                return state.stop(Exit::Hot);
            }
            (*state.slot).immediate -= 1;
            state.proceed()
        }
    }
);

handler!(
    /// An instruction that only `Hart::step` can do.
    step |state| state.stop(Exit::Step)
);

handler!(
    /// The target of a jump that has not been taken yet.
    unlinked |state| state.stop(Exit::Unlinked)
);
