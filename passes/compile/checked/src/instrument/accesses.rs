//! The check before each access.
//!
//! Where the code names the variable, as in `table[i]`, the offset is compared with the variable's
//! size, which catches an index however far out it is. Any other access tests the shadow. So does
//! every access if unset bytes or races are looked for, since the shadow tells of those too.

use callpipe_core::Name;
use callpipe_ir::{
    Access, Constant, Detail, Function, Header, Inst, Instruction, MemoryType, Op, Ordering,
    Parameter, Slot, Value,
};
use callpipe_machine::memory::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

use super::decisions::is_undefined;
use super::globals;
use super::locals::Escapes;
use super::runtime::{self, word};
use super::walk::Walk;
use crate::shadow;

/// What the run-time part is told of an access, besides its size. `checks.h` has the meanings.
const SIGNED: u64 = 1 << 5;
const NAMED: u64 = 1 << 6;
const CONTAINED: u64 = 1 << 7;
const ATOMIC: u64 = 1 << 8;
const WRITES: u64 = 1 << 9;

/// The kinds of synchronisation, likewise.
const RELEASE: u64 = 0;
const ACQUIRE: u64 = 1;
const RELAXED_STORE: u64 = 2;
const RELAXED_LOAD: u64 = 3;
const FENCE: u64 = 4;

/// The most addresses whose checks are remembered at once.
const MAX_PASSED: usize = 32;

/// The shadow of a longer copy is tested by a call.
const LONGEST_INLINE: u64 = 32;

/// How many additions may lie between a variable and an address in it: one for each dimension.
const MAX_ADDITIONS: usize = 16;

#[derive(Clone, Copy)]
pub enum Length {
    Fixed(u64),
    Computed(Value),
}

/// Bytes that an instruction reads or writes.
#[derive(Clone, Copy)]
pub struct Touch {
    /// Which operand is their address.
    pub operand: usize,
    length: Length,
    is_write: bool,
}

/// All that `instruction` reads and writes.
pub fn touches(function: &Function, instruction: &Instruction) -> Vec<Touch> {
    let touch = |operand, length, is_write| Touch {
        operand,
        length,
        is_write,
    };
    if let Some(access) = instruction.access() {
        let length = Length::Fixed(access.ty.bytes().into());
        return vec![touch(0, length, instruction.op != Op::Load)];
    }
    if let Some(signature) = instruction.signature() {
        let each = (1..).zip(&signature.parameters);
        let by_value = each.filter_map(|(operand, parameter)| match parameter {
            Parameter::Scalar(_) => None,
            Parameter::Aggregate(from) => Some(touch(operand, Length::Fixed(from.size), false)),
            Parameter::Result(to) => Some(touch(operand, Length::Fixed(to.size), true)),
        });
        return by_value.collect();
    }
    let count = || match function.as_number(instruction.args[2]) {
        Some(bytes @ 0..) => Length::Fixed(bytes as u64),
        _ => Length::Computed(instruction.args[2]),
    };
    match instruction.op {
        Op::MemCopy => vec![touch(1, count(), false), touch(0, count(), true)],
        Op::MemSet => vec![touch(0, count(), true)],
        _ => Vec::new(),
    }
}

impl Touch {
    /// Whether the check can do without the shadow, if the variable is known.
    pub fn has_fixed_length(self) -> bool {
        matches!(self.length, Length::Fixed(_))
    }
}

/// A variable that code names.
#[derive(Clone, Copy)]
pub enum Root {
    Local(Slot),
    Global(Name),
}

/// The variable that `address` is computed from, with the offset if that is known.
pub fn root_of(function: &Function, mut address: Value) -> Option<(Root, Option<i64>)> {
    for additions in 0..MAX_ADDITIONS {
        let known = |offset| (additions == 0).then_some(offset);
        match (function.as_constant(address), function.operation(address)) {
            (Some(Constant::Slot(slot, at)), _) => return Some((Root::Local(slot), known(at))),
            (Some(Constant::Symbol(name, at)), _) => return Some((Root::Global(name), known(at))),
            (_, Some((Op::PtrAdd | Op::Add, &[base, _]))) => address = base,
            _ => break,
        }
    }
    None
}

/// The variables that a function's accesses name. This is found before SSA form, in which an access
/// through a pointer variable would look the same.
pub struct Named {
    roots: FxHashMap<(Inst, usize), (Root, Option<i64>)>,
    escaping: Vec<Slot>,
    escapes: FxHashSet<Slot>,
    /// The slot that is only for the checker to read.
    unread: Option<Slot>,
}

impl Named {
    pub fn new(function: &Function, escapes: &Escapes, unread: Option<Slot>) -> Named {
        let mut roots = FxHashMap::default();
        for inst in function.all_insts() {
            for touch in touches(function, &function[inst]) {
                if touch.has_fixed_length()
                    && let Some(root) = root_of(function, function[inst].args[touch.operand])
                {
                    roots.insert((inst, touch.operand), root);
                }
            }
        }
        Named {
            roots,
            unread,
            escaping: escapes.keys().copied().collect(),
            escapes: escapes.keys().copied().collect(),
        }
    }
}

/// What has been tested since the last call. Only a call can add marks to the shadow.
#[derive(Clone, Default)]
pub struct Passed {
    /// For a base and an offset: how many bytes are there and set, and whether they were written.
    bytes: FxHashMap<(Value, i64), (u64, bool)>,
    /// The address of the shadow of each base.
    shadows: FxHashMap<Value, Value>,
    mirror_bit: Option<Value>,
}

impl Passed {
    /// What holds where two paths meet.
    pub fn meet(mut self, other: &Passed) -> Passed {
        self.bytes.retain(|place, (size, was_written)| {
            let (other_size, other_written) = other.bytes.get(place).copied().unwrap_or_default();
            (*size, *was_written) = (other_size.min(*size), other_written && *was_written);
            *size > 0
        });
        (self.shadows).retain(|base, shadow| other.shadows.get(base) == Some(shadow));
        if self.mirror_bit != other.mirror_bit {
            self.mirror_bit = None;
        }
        self
    }
}

fn size_of(root: Root, function: &Function, header: &Header) -> Option<u64> {
    match root {
        Root::Local(slot) => Some(function[slot].size),
        Root::Global(name) => globals::size(header.symbols.get(&name)?, function.pointer_type()),
    }
}

impl Walk<'_> {
    /// Keeps `inst` with its checks, if it reads or writes memory.
    pub fn access(&mut self, inst: Inst) -> bool {
        let instruction = self.builder[inst].clone();
        let (args, tracks) = (&instruction.args, self.options.tracks_bytes());
        match (instruction.op, &instruction.detail) {
            (Op::MemSet, _) if is_undefined(&self.builder, args[1]) => self.declaration(inst),
            (Op::MemCopy | Op::MemSet, _) if tracks => self.copy_or_fill(inst),
            (_, &Detail::Access(access)) if tracks => self.load_or_store(inst, access),
            (Op::MemCopy | Op::MemSet, _) | (_, Detail::Access(_)) => {
                self.check_bounds(inst);
                self.check_marks(inst);
                self.keep(inst);
            }
            (
                Op::Expire | Op::StackRestore | Op::VaStart | Op::VaArgAggregate | Op::Asm,
                detail,
            ) => {
                // The code generator or the assembly does these writes.
                let written = match detail {
                    Detail::Aggregate(layout) => vec![(args[1], layout.size)],
                    Detail::Asm(asm) => (asm.operands.iter().zip(args))
                        .filter(|(operand, _)| operand.is_output())
                        .map(|(operand, &address)| (address, operand.ty.bytes().into()))
                        .collect(),
                    _ if instruction.op == Op::VaStart => {
                        vec![(args[0], self.builder.pointer_type().bytes().into())]
                    }
                    _ => Vec::new(),
                };
                for (address, size) in written.into_iter().filter(|_| tracks) {
                    self.set_bytes(address, size);
                }
                self.keep(inst);
                self.passed = Passed::default();
            }
            (Op::Fence, _) => {
                let nothing = word(&mut self.builder, 0);
                self.synchronise(nothing, FENCE);
                self.keep(inst);
                self.passed.bytes.clear();
            }
            _ => return false,
        }
        true
    }

    fn declaration(&mut self, inst: Inst) {
        let (args, origin) = (self.builder[inst].args.clone(), self.builder.origin);
        self.builder.remove(inst);
        if let Some(Constant::Slot(slot, _)) = self.builder.as_constant(args[0])
            && self.options.unset
        {
            let source = runtime::describe_slot(self.builder[slot]);
            self.unset_bytes(args[0], args[2], &source, origin);
            self.passed = Passed::default();
        }
    }

    /// The library's variables are not declared unset, and the kernel may fill one that lies where
    /// an older frame has left unset bits.
    pub fn clear_own_slots(&mut self) {
        if self.options.trust_own {
            for &slot in &self.named.escaping {
                let (address, size) = (self.builder.slot_address(slot), self.builder[slot].size);
                self.set_bytes(address, size);
            }
        }
    }

    /// The variable that an access names, if its size vouches for the access.
    fn variable_of(&self, inst: Inst, operand: usize) -> Option<Root> {
        let &(root, _) = self.named.roots.get(&(inst, operand))?;
        (self.options.trust_own || size_of(root, &self.builder, self.header).is_some())
            .then_some(root)
    }

    /// Compares the offset of each access that names a variable with the size of that.
    pub fn check_bounds(&mut self, inst: Inst) {
        if self.options.trust_own || !self.options.memory {
            return;
        }
        for touch in touches(&self.builder, &self.builder[inst]) {
            let (Length::Fixed(bytes @ 1..), Some(&(root, offset))) =
                (touch.length, self.named.roots.get(&(inst, touch.operand)))
            else {
                continue;
            };
            let Some(size) = size_of(root, &self.builder, self.header) else {
                continue;
            };
            let end = offset.and_then(|at| u64::try_from(at).ok()?.checked_add(bytes));
            if end.is_some_and(|end| end <= size) {
                continue;
            }
            let address = self.builder[inst].args[touch.operand];
            let start = match root {
                Root::Local(slot) => self.builder.slot_address(slot),
                Root::Global(name) => self.builder.address_of(name),
            };
            let offset = self.builder.binary(Op::Sub, address, start);
            let room = (size + 1).saturating_sub(bytes);
            let is_outside = self.builder.binary_with(Op::UGe, offset, room);
            self.fail_if(is_outside, |walk| {
                let builder = &mut walk.builder;
                if let Root::Local(slot) = root {
                    let slot = builder[slot];
                    let description = walk.descriptions.of_slot(builder, slot);
                    runtime::declare(builder, slot.origin, [start, description], [size, 0]);
                }
                let [bytes, is_write] = [bytes, touch.is_write.into()].map(|it| word(builder, it));
                runtime::call(
                    builder,
                    "__check_failed",
                    &[address, bytes, is_write, start],
                );
            });
        }
    }

    /// Where only misuse of memory is looked for, any shadow that is not zero is the end.
    pub fn check_marks(&mut self, inst: Inst) {
        for touch in touches(&self.builder, &self.builder[inst]) {
            if !self.options.memory || self.variable_of(inst, touch.operand).is_some() {
                continue;
            }
            let address = self.builder[inst].args[touch.operand];
            let (test, length) = match touch.length {
                Length::Fixed(bytes) if bytes == 0 || self.has_passed(address, bytes, false) => {
                    continue;
                }
                Length::Fixed(bytes) => {
                    self.note_passed(address, bytes, false);
                    (
                        self.test_shadow(address, bytes),
                        word(&mut self.builder, bytes),
                    )
                }
                Length::Computed(length) => (None, length),
            };
            let [is_write, none] = [touch.is_write.into(), 0].map(|it| word(&mut self.builder, it));
            let mut args = [address, length, is_write, none];
            match test {
                Some(test) => self.fail_if(test, |walk| {
                    args[0] = walk.again(address);
                    runtime::call(&mut walk.builder, "__check_failed", &args);
                }),
                None => runtime::call(&mut self.builder, "__check_range", &args[..3]),
            }
        }
    }

    fn load_or_store(&mut self, inst: Inst, access: Access) {
        self.check_bounds(inst);
        let Instruction { op, result, .. } = self.builder[inst];
        let (address, size) = (self.builder[inst].args[0], u64::from(access.ty.bytes()));
        let (variable, is_atomic) = (self.variable_of(inst, 0), access.ordering.is_some());
        let (needs_no_test, is_contained) = match variable {
            Some(Root::Local(slot)) => (
                self.named.unread == Some(slot),
                !self.named.escapes.contains(&slot),
            ),
            Some(Root::Global(name)) => {
                let symbol = self.header.symbols.get(&name);
                (symbol.is_some_and(|it| it.constant_data().is_some()), false)
            }
            None => (false, false),
        };
        if needs_no_test || is_contained && !self.options.unset {
            return self.keep(inst);
        }
        let flags = [
            (
                SIGNED,
                !matches!(access.ty, MemoryType::U8 | MemoryType::U16),
            ),
            (NAMED, variable.is_some()),
            (CONTAINED, is_contained),
            (ATOMIC, is_atomic),
            (WRITES, op != Op::Load),
        ];
        let how =
            (flags.iter().filter(|(_, holds)| *holds)).fold(size, |how, (flag, _)| how | flag);
        let is_store = matches!(op, Op::Store | Op::AtomicSwap);
        let stored = (self.builder[inst].args.get(1).copied()).filter(|_| is_store);
        let handle = stored.and_then(|value| self.handle(value));
        // A race between two reads is none, so a read does not vouch for a write.
        let needs_write = is_store && self.options.races;
        if handle.is_none() && !is_atomic && self.has_passed(address, size, needs_write) {
            return self.keep(inst);
        }
        let shadow = self.test_shadow(address, size);
        let test = self.any(shadow.into_iter().chain(handle));
        let test = test.expect("a scalar is short");
        match result.filter(|_| !is_store) {
            Some(result) => {
                let test = self.builder.resize(test, self.builder.pointer_type(), true);
                self.find_handles(test, &[result], |walk, _| {
                    let address = walk.again(address);
                    walk.ask_aside("__check_load", &[address], how)
                });
            }
            None => self.when(Some(test), |walk| {
                let handle = handle.unwrap_or_else(|| word(&mut walk.builder, 0));
                let address = walk.again(address);
                walk.call_aside("__check_store", &[address, handle], how);
            }),
        }
        // Another thread may have its turn at any point, so a release comes first and an acquire last.
        if let Some(ordering) = access.ordering.filter(|_| op != Op::Load) {
            let is_relaxed = matches!(ordering, Ordering::Relaxed | Ordering::Acquire);
            self.synchronise(address, if is_relaxed { RELAXED_STORE } else { RELEASE });
        }
        self.keep(inst);
        if let Some(ordering) = access.ordering.filter(|_| op != Op::Store) {
            let is_relaxed = matches!(ordering, Ordering::Relaxed | Ordering::Release);
            self.synchronise(address, if is_relaxed { RELAXED_LOAD } else { ACQUIRE });
        }
        if is_atomic || handle.is_some() {
            self.passed.bytes.clear();
        } else if !result.is_some_and(|it| self.decisions.doubtful.contains(&it)) {
            self.note_passed(address, size, is_store);
        }
    }

    /// Tells of an atomic operation, if the program has threads. The library tells of its own.
    fn synchronise(&mut self, address: Value, kind: u64) {
        if self.options.races && !self.options.trust_own {
            let variable = runtime::variable(&mut self.builder, "__check_clean");
            let word = Access::new(self.builder.pointer_type());
            let has_threads = self.builder.load(word, variable);
            self.when(Some(has_threads), |walk| {
                walk.call_aside("__check_synchronise", &[address], kind);
            });
        }
    }

    fn copy_or_fill(&mut self, inst: Inst) {
        self.check_bounds(inst);
        let (op, args) = (self.builder[inst].op, self.builder[inst].args.clone());
        let (to, from, count) = (args[0], args[1], args[2]);
        let size = self.builder.as_number(count).map(|size| size as u64);
        self.passed.bytes.clear();
        match (op, size) {
            (_, Some(0)) => {}
            (Op::MemCopy, Some(size @ ..=LONGEST_INLINE)) => {
                let shadows = [to, from].map(|address| self.test_shadow(address, size));
                let test = self.any(shadows.into_iter().flatten());
                self.when(test, |walk| walk.call_aside("__check_copy", &args, 0));
            }
            (_, Some(size @ ..=LONGEST_INLINE)) => self.set_bytes(to, size),
            _ => {
                let name = if op == Op::MemCopy {
                    "__check_move"
                } else {
                    "__check_fill"
                };
                runtime::call(&mut self.builder, name, &[to, from, count]);
                return self.builder.remove(inst);
            }
        }
        self.keep(inst);
    }

    /// Checks that these bytes may be written, and takes them to be set from now on.
    pub fn set_bytes(&mut self, address: Value, size: u64) {
        if size > 0 {
            let (test, size) = (
                self.test_shadow(address, size),
                word(&mut self.builder, size),
            );
            self.when(test, |walk| {
                walk.call_aside("__check_set", &[address, size], 0)
            });
        }
    }

    /// An address as a base, which the accesses to one struct share, and a short offset.
    fn split(&mut self, address: Value) -> (Value, i64) {
        let builder = &mut self.builder;
        let parts = match builder.as_constant(address) {
            Some(Constant::Slot(slot, offset)) => (builder.slot_address(slot), offset),
            Some(Constant::Symbol(name, offset)) => (builder.address_of(name), offset),
            _ => builder.base_and_offset(address),
        };
        match parts {
            (_, -2048..2048) => parts,
            _ => (address, 0),
        }
    }

    /// The same address, worked out where cold code needs it. The access itself needs no sum.
    fn again(&mut self, address: Value) -> Value {
        let (base, offset) = self.split(address);
        self.builder.offset(base, offset)
    }

    fn has_passed(&mut self, address: Value, size: u64, as_write: bool) -> bool {
        let place = self.split(address);
        let passed = self.passed.bytes.get(&place);
        passed.is_some_and(|&(known, was_written)| size <= known && (was_written || !as_write))
    }

    fn note_passed(&mut self, address: Value, size: u64, is_write: bool) {
        if self.passed.bytes.len() < MAX_PASSED {
            let place = self.split(address);
            self.passed.bytes.insert(place, (size, is_write));
        }
    }

    /// It takes two instructions to make on RV64. Loops have it hoisted, and elsewhere the tests
    /// between two calls share it.
    fn mirror_bit(&mut self) -> Value {
        let pointer = self.builder.pointer_type();
        let bit = shadow::mirror_bit(Memory::size_for(pointer.bits()));
        if pointer.bits() == 32 || self.loops.innermost(self.block).is_some() {
            return word(&mut self.builder, bit);
        }
        *self.passed.mirror_bit.get_or_insert_with(|| {
            let one = word(&mut self.builder, 1);
            let one = self.builder.op(Op::Opaque, &[one]);
            self.builder.binary_with(Op::Shl, one, bit.ilog2())
        })
    }

    /// A value that is zero if the shadow of all those bytes is, unless they are too many.
    pub fn test_shadow(&mut self, address: Value, size: u64) -> Option<Value> {
        if size > LONGEST_INLINE {
            return None;
        }
        let (pointer, (base, start)) = (self.builder.pointer_type(), self.split(address));
        let shadow = self.passed.shadows.get(&base).copied();
        let shadow = shadow.unwrap_or_else(|| {
            let bit = self.mirror_bit();
            self.builder.binary(Op::Xor, base, bit)
        });
        if self.passed.shadows.len() < MAX_PASSED {
            self.passed.shadows.insert(base, shadow);
        }
        let (mut parts, mut offset) = (Vec::new(), 0);
        while offset < size {
            let width = (1 << (size - offset).ilog2()).min(pointer.bytes());
            let at = self.builder.offset(shadow, start + offset as i64);
            parts.push((self.builder).load(Access::new(MemoryType::int(width, true)), at));
            offset += u64::from(width);
        }
        self.any(parts)
    }
}
