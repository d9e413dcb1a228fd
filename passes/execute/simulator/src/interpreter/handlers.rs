//! The functions that slots point to.
//!
//! All have one signature, so that the state stays in argument registers and a handler's last call
//! compiles to a jump. That jump is most of an instruction's cost, so most handlers do several
//! slots for one jump. All are made of [`attempt`], and through it of `Hart::execute`: nothing
//! here says what an instruction does.
//!
//! The latest integer and the latest `double` that were computed travel in argument registers too.
//! Half of all instructions read one of them, and would otherwise wait for it to go through memory.
//!
//! # Safety
//! Every handler relies on what `TraceWriter` and [`Interpreter::run_slots`] establish: the slot is
//! one of the interpreter's, made for that handler's kind; a slot that can fall through has another
//! after it; links and the jump cache lead to slots; and the pointers in [`Run`] are valid.
#![allow(unsafe_code)]

use std::hint::{assert_unchecked, black_box, cold_path};
use std::mem;

use callpipe_guest::memory::{Access, Memory, PAGE_SIZE, Window};
use callpipe_riscv::isa::{DYNAMIC_ROUNDING, reg};

use super::kinds::{self, KINDS, STACK_REACH, Shortcut};
use super::{Detail, Interpreter, SLICE};
use crate::float::{Environment, Rounding};
use crate::hart::{Action, Bus, DISCARD, Hart, Operands, Register, signed, unsigned};

/// One predecoded instruction, in 16 bytes.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub head: Head,
    /// The immediate; for a direct jump, the distance to its target in bytes; for a floating-point
    /// operation, the rounding mode; for a counter, the entries left.
    pub immediate: i32,
    pub rs1: Register,
    pub rs2: Register,
    pub rest: Rest,
}

/// The slot after an indirect jump never runs. It holds the jump's last target, with the distance
/// to that trace for its immediate.
#[derive(Clone, Copy)]
pub(super) union Head {
    pub handler: Handler,
    pub target: u64,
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
pub(super) struct JumpCache([(u64, usize); JumpCache::SIZE]);

impl JumpCache {
    const SIZE: usize = 4096;
    /// Targets are even.
    pub const EMPTY: JumpCache = JumpCache([(1, 0); JumpCache::SIZE]);

    #[inline(always)]
    pub fn row(&mut self, pc: u64) -> &mut (u64, usize) {
        &mut self.0[pc as usize / 2 % JumpCache::SIZE]
    }
}

/// What handlers need besides their arguments.
#[repr(C)]
pub(super) struct Run<'a> {
    /// It is moved here, so that one pointer serves for both.
    hart: Hart,
    /// The values of `sp` for which [`STACK_REACH`] bytes are known to be writable: the least, and
    /// how many there are.
    stack: (u64, u64),
    address_mask: u64,
    jump_cache: &'a mut JumpCache,
    slots: *mut Slot,
    details: &'a [Detail],
    memory: &'a mut Memory,
    /// Where the latest results wait, between handlers that cannot jump to each other.
    latest: (u64, f64),
    exit: Option<Exit>,
}

/// Where the handlers stopped, and the fuel that is left.
type Stopped = (*mut Slot, i64);

/// Takes the slot, the rest, the fuel, the latest results, and the way to memory.
pub(super) type Handler = unsafe fn(*mut Slot, &mut Run, i64, u64, f64, Window) -> Stopped;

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
            hart: mem::replace(hart, Hart::new(self.xlen, 0)),
            stack: (0, 0),
            address_mask: unsigned(self.xlen, !1),
            jump_cache: &mut self.jump_cache,
            slots,
            details: &self.details,
            memory,
            latest: (0, 0.0),
            exit: None,
        };
        let fuel = fuel.min(i64::MAX as u64) as i64;
        let (mut slot, mut left) = (slots.wrapping_add(start), fuel);
        loop {
            let ((integer, float), slice) = (run.latest, left.min(SLICE));
            // SAFETY: this is a trace's first slot, or the one that a handler wanted to run next.
            let stopped =
                unsafe { ((*slot).head.handler)(slot, &mut run, slice, integer, float, window) };
            (slot, left) = (stopped.0, left - (slice - stopped.1));
            if let Some(exit) = run.exit.take()
                && (exit != Exit::OutOfFuel || left < 0)
            {
                let index = run.index_of(slot);
                *hart = run.hart;
                hart.instructions += fuel.wrapping_sub(left) as u64;
                return (exit, index);
            }
        }
    }
}

impl Run<'_> {
    fn index_of(&self, slot: *mut Slot) -> usize {
        (slot.addr() - self.slots.addr()) / size_of::<Slot>()
    }

    #[inline(always)]
    fn sp(&self) -> u64 {
        self.hart.x[usize::from(reg::SP)]
    }

    #[inline(always)]
    fn knows_stack(&self) -> bool {
        self.sp().wrapping_sub(self.stack.0) < self.stack.1
    }

    /// Finds out how far around `sp` memory is writable.
    fn survey_stack(&mut self) {
        const EITHER_WAY: usize = 3;
        let (window, page) = (self.memory.window(), self.sp() & !(PAGE_SIZE - 1));
        let writable = |step: u64| {
            let pages =
                (1..=EITHER_WAY as u64).map(|count| page.wrapping_add(count.wrapping_mul(step)));
            // SAFETY: the memory is alive.
            let is_writable = |&page: &u64| unsafe { window.allows(page, 1, Access::Write) };
            pages.take_while(is_writable).count() as u64 * PAGE_SIZE
        };
        let (below, above) = (writable(PAGE_SIZE.wrapping_neg()), writable(PAGE_SIZE));
        let (start, size) = (page.wrapping_sub(below), below + PAGE_SIZE + above);
        if self.memory.bytes_mut(start, size).is_ok() {
            self.stack = (start, size - STACK_REACH);
        }
    }
}

/// The bus of a kind. It does aligned accesses that are allowed, and any that the kind knows to be
/// on the stack. For others, the general handler takes over.
struct Quick<const KIND: usize> {
    window: Window,
    /// The value for the kind's [`Shortcut`].
    integer: u64,
    float: f64,
}

impl<const KIND: usize> Quick<KIND> {
    const ACTION: Action = KINDS[KIND].0;
    const SHORTCUT: Shortcut = KINDS[KIND].1;

    #[inline(always)]
    fn check(&self, address: u64, size: u8, access: Access) -> Result<(), ()> {
        // SAFETY: a `Quick` exists only within a run, which borrows the memory exclusively.
        let is_allowed = matches!(Self::SHORTCUT, Shortcut::Stack)
            || unsafe { self.window.allows(address, size, access) };
        if is_allowed { Ok(()) } else { Err(()) }
    }

    #[inline(always)]
    fn is_at_hand(operand: usize, is_float: bool) -> bool {
        Self::ACTION.reads_float(operand) == is_float
            && match Self::SHORTCUT {
                Shortcut::None => false,
                Shortcut::Latest(forwarded) => usize::from(forwarded) == operand,
                Shortcut::Stack => operand == 0,
            }
    }
}

impl<const KIND: usize> Bus for Quick<KIND> {
    type Error = ();
    const IS_QUICK: bool = true;

    #[inline(always)]
    fn integer(&self, operand: usize, in_register: u64) -> u64 {
        match Self::is_at_hand(operand, false) {
            true => self.integer,
            false => in_register,
        }
    }

    #[inline(always)]
    fn float(&self, operand: usize, in_register: u64) -> u64 {
        match Self::is_at_hand(operand, true) {
            true => self.float.to_bits(),
            false => in_register,
        }
    }

    #[inline(always)]
    fn load(&mut self, address: u64, size: u8) -> Result<u64, ()> {
        self.check(address, size, Access::Read)?;
        let mut bytes = [0; 8];
        // SAFETY: the access was just found to be allowed, and `size` is at most 8.
        unsafe {
            self.window
                .at(address)
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), size.into())
        };
        Ok(u64::from_le_bytes(bytes))
    }

    #[inline(always)]
    fn store(&mut self, address: u64, size: u8, value: u64) -> Result<(), ()> {
        self.check(address, size, Access::Write)?;
        let bytes = value.to_le_bytes();
        // SAFETY: the access was just found to be allowed, and `size` is at most 8.
        unsafe {
            self.window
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
    run: &'a mut Run<'b>,
    fuel: i64,
    integer: u64,
    float: f64,
    window: Window,
    /// `sp`, while this handler knows that the stack is there.
    stack: Option<u64>,
    /// Whether this handler has seen that the host's arithmetic will do.
    rounds_as_host: bool,
}

impl State<'_, '_> {
    #[inline(always)]
    unsafe fn call(self, handler: Handler) -> Stopped {
        // SAFETY: the caller passes a handler that suits the slot.
        unsafe {
            handler(
                self.slot,
                self.run,
                self.fuel,
                self.integer,
                self.float,
                self.window,
            )
        }
    }

    /// Goes on at the slot. Without tail calls, that is by way of the loop in `run_slots`.
    #[inline(always)]
    unsafe fn dispatch(self) -> Stopped {
        if !cfg!(tail_calls) {
            self.run.latest = (self.integer, self.float);
            return (self.slot, self.fuel);
        }
        // SAFETY: see the module's comment.
        unsafe {
            let handler = (*self.slot).head.handler;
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
        self.run.hart.library_instructions += u64::from(*library_count);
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
    unsafe fn jump_to_register<const KIND: usize>(mut self) -> Stopped {
        // SAFETY: see the module's comment.
        unsafe {
            let Slot { rs1, immediate, .. } = *self.slot;
            let base = self.bus::<KIND>().integer(0, *self.run.hart.x_mut(rs1));
            let target = base.wrapping_add(immediate as u64) & self.run.address_mask;
            // Where the last target is right again, the next slots can start while this one is
            // still being computed, for it only confirms them and does not choose them.
            let last = self.slot.add(1);
            if (*last).head.target == target {
                let start = self.slot.byte_offset((*last).immediate as isize);
                return self.transfer(start);
            }
            self.integer = target;
            self.call(new_target)
        }
    }

    #[inline(always)]
    fn bus<const KIND: usize>(&self) -> Quick<KIND> {
        Quick {
            window: self.window,
            integer: self.stack.unwrap_or(self.integer),
            float: self.float,
        }
    }
}

/// Does a slot of a kind in [`KINDS`], and tells whether the next slot follows. It does not if a
/// jump is taken, or if the instruction is an unusual case, and then nothing has changed.
///
/// This is not `inline(always)`, so that it is cut down once for each kind, and only then copied
/// into thousands of groups.
#[inline]
unsafe fn attempt<const KIND: usize>(state: &mut State) -> bool {
    // SAFETY: see the module's comment.
    let slot = unsafe { &*state.slot };
    // One test serves all the accesses to the stack that come in a row.
    if const { !matches!(KINDS[KIND].1, Shortcut::Stack) } {
        state.stack = None;
    } else if state.stack.is_none() {
        if !state.run.knows_stack() {
            return false;
        }
        state.stack = Some(state.run.sp());
    }
    // The same goes for arithmetic, until the mode or the flags may have been set.
    if const { matches!(KINDS[KIND].0, Action::Csr { .. }) } {
        state.rounds_as_host = false;
    } else if const { kinds::is_arithmetic(KINDS[KIND].0) } && !state.rounds_as_host {
        if !Environment::suits_host(state.run.hart.rounding, state.run.hart.flags) {
            return false;
        }
        state.rounds_as_host = true;
    }
    let (bus, hart) = (&mut state.bus::<KIND>(), &mut state.run.hart);
    match const { KINDS[KIND].0 } {
        Action::Branch(condition) => {
            let a = bus.integer(0, *hart.x_mut(slot.rs1));
            !condition.holds(a, bus.integer(1, *hart.x_mut(slot.rs2)))
        }
        Action::Jump | Action::JumpRegister => false,
        _ => {
            let operands = Operands {
                // `TraceWriter` gives an instruction with a mode of its own to `general`.
                rounding: match const { kinds::is_arithmetic(KINDS[KIND].0) } {
                    true => Rounding::NearestEven as u8,
                    false => DYNAMIC_ROUNDING,
                },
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
                assert_unchecked(!const { KINDS[KIND].0.writes_float() } || is_real(rd));
            }
            if hart
                .execute(const { KINDS[KIND].0 }, operands, bus)
                .is_err()
            {
                return false;
            }
            if const { kinds::keeps_integer(KINDS[KIND].0) } {
                state.integer = *hart.x_mut(rd);
            } else if const { kinds::keeps_float(KINDS[KIND].0) } {
                state.float = f64::from_bits(*hart.f_mut(rd));
            }
            true
        }
    }
}

/// Defines a handler from what it does with its [`State`].
macro_rules! handler {
    ($(#[$attribute:meta])* $name:ident $(<$($kind:ident),+>)? |$state:pat_param| $body:expr) => {
        $(#[$attribute])*
        pub(super) unsafe fn $name$(<$(const $kind: usize),+>)?(
            slot: *mut Slot,
            run: &mut Run,
            fuel: i64,
            integer: u64,
            float: f64,
            window: Window,
        ) -> Stopped {
            let $state = State { slot, run, fuel, integer, float, window, stack: None, rounds_as_host: false };
            $body
        }
    };
}

/// Defines a handler for consecutive slots of the given kinds, and another that has the host's
/// multiply-add inline. Only x86-64 uses the latter, and only for groups that have one.
macro_rules! group {
    ($name:ident $fused:ident: $($kind:ident)+) => {
        group!($name: $($kind)+);
        group!(#[cfg_attr(target_arch = "x86_64", target_feature(enable = "fma"))] $fused: $($kind)+);
    };
    ($(#[$attribute:meta])* $name:ident: $($kind:ident)+) => {
        // SAFETY: see the module's comment.
        handler!($(#[$attribute])* #[allow(dead_code)] $name<$($kind),+> |mut state| unsafe {
            $(
                if !attempt::<$kind>(&mut state) {
                    return if const { matches!(KINDS[$kind].0, Action::Branch(_) | Action::Jump) } {
                        state.jump()
                    } else if const { matches!(KINDS[$kind].0, Action::JumpRegister) } {
                        state.jump_to_register::<$kind>()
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

group!(group_1 fused_1: A);
group!(group_2 fused_2: A B);
group!(group_3 fused_3: A B C);
group!(group_4 fused_4: A B C D);
group!(group_5 fused_5: A B C D E);
group!(group_6 fused_6: A B C D E F);

handler!(
    /// Any instruction that stays in the trace, from its details.
    #[cold]
    #[inline(never)]
    general |mut state| {
        #[inline(never)]
        unsafe fn completes(slot: *mut Slot, run: &mut Run) -> bool {
            let Detail { pc, action, latest, .. } = run.details[run.index_of(slot)];
            // SAFETY: see the module's comment.
            let operands = unsafe { (*slot).operands() };
            if operands.rs1 as u8 == reg::SP && !run.knows_stack() {
                run.survey_stack();
            }
            let result = run.hart.execute_precisely(action, operands, pc, run.memory);
            let [integer, float] = latest.map(Register::new);
            run.latest = (*run.hart.x_mut(integer), f64::from_bits(*run.hart.f_mut(float)));
            result.is_ok()
        }
        // SAFETY: see the module's comment.
        unsafe {
            if !completes(state.slot, state.run) {
                return state.stop(Exit::Step);
            }
            (state.integer, state.float) = state.run.latest;
            state.proceed()
        }
    }
);

handler!(
    /// An indirect jump whose target, given as the latest integer, is not its last.
    #[inline(never)]
    new_target |mut state| {
        let (pc, index) = *state.run.jump_cache.row(state.integer);
        // SAFETY: see the module's comment.
        unsafe {
            if pc != state.integer {
                cold_path();
                state.run.hart.pc = state.integer;
                state.pay();
                return state.stop(Exit::UnknownTarget);
            }
            let (start, last) = (state.run.slots.add(index), &mut *state.slot.add(1));
            (last.head.target, last.immediate) = (pc, start.byte_offset_from(state.slot) as i32);
            state.transfer(start)
        }
    }
);

handler!(
    /// An address too large for a slot, given by its distance from the instruction.
    far_address |mut state| {
        // SAFETY: see the module's comment.
        let Operands { rd, immediate, .. } = unsafe { (*state.slot).operands() };
        let pc = state.run.details[state.run.index_of(state.slot)].pc;
        state.integer = signed(state.run.hart.xlen, pc.wrapping_add(immediate));
        *state.run.hart.x_mut(rd) = state.integer;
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
