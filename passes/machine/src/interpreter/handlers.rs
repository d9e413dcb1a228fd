//! The functions that slots point to.
//!
//! All have one signature, so that the state stays in argument registers and a handler's last call
//! compiles to a jump. That jump is most of an instruction's cost, so the commonest kinds also have
//! a handler for each ordered *pair*, which does two slots for one jump. All are instances of
//! `perform!`, and through it of `Hart::execute`: nothing here says what an instruction does.
//!
//! # Safety
//! Every handler relies on what `TraceWriter` and [`Interpreter::run_slots`] establish: the slot is
//! one of the interpreter's, made for that handler's kind; a slot that can fall through has another
//! after it; links and the jump cache lead to slots; and the pointers in [`Run`] are valid.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use callpipe_riscv::isa::{Op, Xlen};
use rustc_hash::FxHashMap;

use super::{Detail, Interpreter, Poll};
use crate::hart::{Action, Bus, Hart, Operands, Register, action, signed, unsigned};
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

/// Does one slot of a kind in [`OPS`], and moves `$slot` on unless control went elsewhere.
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

unsafe fn single<const KIND: usize>(
    slot: *mut Slot,
    hart: &mut Hart,
    fuel: i64,
    run: &mut Run,
) -> Stopped {
    // SAFETY: see the module's comment.
    unsafe {
        perform!(KIND, slot, hart, fuel, run);
        dispatch(slot, hart, fuel, run)
    }
}

unsafe fn pair<const FIRST: usize, const SECOND: usize>(
    slot: *mut Slot,
    hart: &mut Hart,
    fuel: i64,
    run: &mut Run,
) -> Stopped {
    // SAFETY: see the module's comment; the next slot is of the second kind.
    unsafe {
        perform!(FIRST, slot, hart, fuel, run);
        perform!(SECOND, slot, hart, fuel, run);
        dispatch(slot, hart, fuel, run)
    }
}

/// The same for floating point, where it pays to have the host's multiply-add inline.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "fma"))]
unsafe fn float_pair<const FIRST: usize, const SECOND: usize>(
    slot: *mut Slot,
    hart: &mut Hart,
    fuel: i64,
    run: &mut Run,
) -> Stopped {
    // SAFETY: see the module's comment; the next slot is of the second kind.
    unsafe {
        perform!(FIRST, slot, hart, fuel, run);
        perform!(SECOND, slot, hart, fuel, run);
        dispatch(slot, hart, fuel, run)
    }
}

fn has_multiply_add() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    true
}

/// Any instruction that stays in the trace, from its details.
#[cold]
#[inline(never)]
unsafe fn general(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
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
unsafe fn far_address(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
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

unsafe fn poll(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    // SAFETY: see the module's comment.
    unsafe {
        run.polls[(*slot).immediate as usize].vote(*hart.x_mut((*slot).rs1) & run.address_mask);
        dispatch(slot.add(1), hart, fuel, run)
    }
}

unsafe fn count(slot: *mut Slot, hart: &mut Hart, fuel: i64, run: &mut Run) -> Stopped {
    // SAFETY: see the module's comment.
    unsafe {
        if (*slot).immediate == 0 {
            return run.stop(Exit::Hot, slot, fuel);
        }
        (*slot).immediate -= 1;
        dispatch(slot.add(1), hart, fuel, run)
    }
}

/// The operations with handlers of their own. The first [`PAIRED`], which compiled C runs most,
/// also have one for each pair, and so have the next eight. An RV32 operation uses its word form's.
#[rustfmt::skip]
const OPS: [Op; 88] = {
    use Op::*;
    [
        Jal, Jalr, Lui, Addi, Add, Addiw, Addw, Subw, Sub, Andi, And, Or, Xor, Slli, Srli, Slliw,
        Srliw, Ld, Lw, Lbu, Lhu, Lh, Sd, Sw, Sb, Sh, Beq, Bne, Blt, Bge, Bltu, Bgeu,
        Fld, Fsd, FaddD, FsubD, FmulD, FdivD, FmaddD, FnmsubD,
        Lb, Lwu, Ori, Xori, Srai, Sraiw, Sll, Srl, Sra, Sllw, Srlw, Sraw, Slt, Sltu, Slti, Sltiu,
        Mul, Mulw, Mulh, Mulhu, Div, Divu, Divw, Divuw, Rem, Remu, Remw, Remuw,
        FsqrtD, FmsubD, FsgnjD, FeqD, FltD, FleD, FmvXD, FmvDX,
        Flw, Fsw, FaddS, FsubS, FmulS, FdivS, FmaddS, FltS, Csrrs, Csrrw, Sh2add, Sh3add,
    ]
};

const PAIRED: usize = 32;

const ACTIONS: [Action; OPS.len()] = {
    let mut actions = [Action::Fence; OPS.len()];
    let mut index = 0;
    while index < OPS.len() {
        actions[index] = action(OPS[index], Xlen::Rv64).unwrap();
        index += 1;
    }
    actions
};

/// The table of a handler's instances for each first kind and each second kind.
macro_rules! pairs {
    ($handler:ident, [$($first:literal)*], $seconds:tt) => { [$(pairs!($handler, $first, $seconds)),*] };
    ($handler:ident, $first:literal, [$($second:literal)*]) => { [$($handler::<$first, $second>),*] };
}
macro_rules! singles {
    ($($eighth:literal)*) => { [$([
        single::<{ 8 * $eighth }>, single::<{ 8 * $eighth + 1 }>, single::<{ 8 * $eighth + 2 }>,
        single::<{ 8 * $eighth + 3 }>, single::<{ 8 * $eighth + 4 }>, single::<{ 8 * $eighth + 5 }>,
        single::<{ 8 * $eighth + 6 }>, single::<{ 8 * $eighth + 7 }>,
    ]),*] };
}

/// Nothing follows the two jumps, so they have no row.
static PAIRS: [[Handler; PAIRED]; PAIRED - 2] = pairs!(pair, [2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31], [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]);
static FLOAT_PAIRS: [[Handler; 8]; 8] =
    pairs!(float_pair, [32 33 34 35 36 37 38 39], [32 33 34 35 36 37 38 39]);
static SINGLES: [[Handler; 8]; OPS.len() / 8] = singles!(0 1 2 3 4 5 6 7 8 9 10);

/// Which handler a slot has: an index into [`OPS`], or one of the constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(usize);

impl Kind {
    pub const JUMP: Kind = Kind(0);
    pub const JUMP_REGISTER: Kind = Kind(1);
    pub const GENERAL: Kind = Kind(OPS.len());
    pub const COUNT: Kind = Kind(OPS.len() + 1);
    pub const STEP: Kind = Kind(OPS.len() + 2);
    pub const UNLINKED: Kind = Kind(OPS.len() + 3);
    pub const FAR_ADDRESS: Kind = Kind(OPS.len() + 4);
    pub const POLL: Kind = Kind(OPS.len() + 5);

    pub fn of(action: Action) -> Kind {
        static KINDS: LazyLock<FxHashMap<Action, usize>> =
            LazyLock::new(|| ACTIONS.into_iter().zip(0..).collect());
        KINDS
            .get(&action)
            .map_or(Kind::GENERAL, |&index| Kind(index))
    }

    pub fn handler(self) -> Handler {
        match self {
            Kind::GENERAL => general,
            Kind::FAR_ADDRESS => far_address,
            Kind::COUNT => count,
            Kind::POLL => poll,
            Kind::STEP => |slot, _, fuel, run| run.stop(Exit::Step, slot, fuel),
            Kind::UNLINKED => |slot, _, fuel, run| run.stop(Exit::Unlinked, slot, fuel),
            Kind(index) => SINGLES.as_flattened()[index],
        }
    }

    pub fn paired_with(self, second: Kind) -> Option<Handler> {
        let find = |row: &[Handler], start: usize| row.get(second.0.checked_sub(start)?).copied();
        match self.0 {
            2..PAIRED => find(&PAIRS[self.0 - 2], 0),
            PAIRED.. if has_multiply_add() => find(FLOAT_PAIRS.get(self.0 - PAIRED)?, PAIRED),
            _ => None,
        }
    }
}
