//! Alias analysis: whether two instructions can touch the same memory.
//!
//! Four things keep accesses apart: different offsets from one address, different [`Object`]s,
//! different [`AliasClass`]es, and `restrict`. A slot whose address never *escapes*, by being
//! stored, passed on or used as an integer, is private: only accesses that visibly start from it
//! can reach it. An address whose object is not known may point into anything that has escaped.
//!
//! The same goes for a `private` global. A callee's [`Footprint`](callpipe_ir::Footprint) says what a
//! call touches, and which of its arguments do not escape by it.

use std::cell::RefCell;

use callpipe_core::Name;
use callpipe_ir::analysis::User;
use callpipe_ir::{
    AliasClass, Attribute, Constant, Contents, Definition, Effect, Exit, Function, Header, Inst,
    Linkage, Op, Parameter, Reach, Region, Slot, SymbolKind, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::budget;

/// What an address was derived from, and so points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// A stack slot.
    Slot(Slot),
    /// A global.
    Symbol(Name),
    /// Whatever this `restrict` parameter points to, which nothing else reaches.
    Restrict(Value),
    /// Whatever another parameter of the function points to, which is older than the frame.
    Argument(Value),
}

/// Where an address starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Base {
    Slot(Slot),
    Symbol(Name),
    Value(Value),
}

/// Some bytes of memory.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    base: Base,
    offset: i64,
    size: Option<u64>,
    object: Option<Object>,
    class: AliasClass,
    restrict: u8,
}

impl Location {
    /// Equal for two locations exactly if they are sure to be the same bytes.
    pub fn key(&self) -> impl std::hash::Hash + Eq + Copy + use<> {
        (self.base, self.offset, self.size)
    }

    /// Equal for two locations that are a known distance apart.
    pub fn base_key(&self) -> impl std::hash::Hash + Eq + Copy + use<> {
        self.base
    }

    /// The value that its address starts from, unless that is a constant.
    pub fn base(&self) -> Option<Value> {
        match self.base {
            Base::Value(value) => Some(value),
            _ => None,
        }
    }

    /// What it lies in, if that is known.
    pub fn object(&self) -> Option<Object> {
        self.object
    }

    /// The slot that it lies in, if that is known.
    pub fn slot(&self) -> Option<Slot> {
        match self.object {
            Some(Object::Slot(slot)) => Some(slot),
            _ => None,
        }
    }

    /// Whether it is the same bytes as `other`, and whatever cannot touch one cannot touch the other.
    pub fn is_same(&self, other: &Location) -> bool {
        self.key() == other.key() && (self.class, self.restrict) == (other.class, other.restrict)
    }

    /// Whether it is sure to hold every byte of `other`.
    pub fn covers(&self, other: &Location) -> bool {
        let ends = self.end().zip(other.end());
        self.base == other.base
            && self.offset <= other.offset
            && ends.is_some_and(|(end, other_end)| end >= other_end)
    }

    /// The same, for asking whether a write may move past another access. A write can give
    /// allocated memory a new type, so only in a declared object do types keep the two apart.
    #[must_use]
    pub fn for_reordering_writes(mut self) -> Self {
        if !matches!(self.object, Some(Object::Slot(_) | Object::Symbol(_))) {
            self.class = AliasClass::ANY;
        }
        self
    }

    fn end(&self) -> Option<i128> {
        Some(i128::from(self.offset) + i128::from(self.size?))
    }
}

/// What is needed to answer alias questions about one function.
///
/// ```
/// use callpipe_analysis::Aliases;
/// use callpipe_ir::{Function, Header};
///
/// let function = Function::parse(
///     "function @f(i64 %p, i64 %q, i64 %r, i64 %i) {
///        restrict %p
///        %1: i64 = ptradd %p, %i
///        store i32 %1, 0
///        store i32 %q, 1
///        store i32 %r, 2
///        return
///      }",
/// )?;
/// let header = Header::default();
/// let aliases = Aliases::new(&function, &header);
/// let written = function.all_insts().filter_map(|inst| aliases.location(&function, inst));
/// let [p, q, r] = &written.collect::<Vec<_>>()[..] else { panic!() };
/// assert!(!aliases.may_overlap(p, q));
/// assert!(aliases.may_overlap(q, r));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct Aliases<'a> {
    header: &'a Header,
    /// After `longjmp`, code sees what was stored on a path that no edge shows.
    returns_twice: bool,
    escaped: FxHashSet<Object>,
    /// The objects of the block parameters and `select`s that have been asked about.
    merged: RefCell<FxHashMap<Value, Option<Object>>>,
}

impl<'a> Aliases<'a> {
    /// Finds the objects that escape.
    pub fn new(function: &Function, header: &'a Header) -> Self {
        let mut aliases = Self {
            header,
            returns_twice: function.slot_bound() > 0
                && !function.calls_returning_twice(header).is_empty(),
            escaped: FxHashSet::default(),
            merged: RefCell::default(),
        };
        let named = function
            .constants()
            .filter_map(|(value, constant)| match constant {
                Constant::Slot(slot, _) => Some((value, Object::Slot(slot))),
                // A pass may have made an address from it that is too long a way to follow.
                Constant::Symbol(name, _) if is_private_symbol(header, name) => {
                    Some((value, Object::Symbol(name)))
                }
                _ => None,
            });
        let restricted = function
            .restricted
            .iter()
            .map(|&value| (value, Object::Restrict(value)));
        let mut seen = FxHashSet::default();
        for (root, object) in named.chain(restricted) {
            if !aliases.escaped.contains(&object)
                && aliases.escapes(function, root, object, &mut seen)
            {
                aliases.escaped.insert(object);
            }
        }
        aliases
    }

    /// Whether this function lets `address` escape, which is a parameter of it or a constant.
    pub fn lets_escape(&self, function: &Function, address: Value) -> bool {
        named_by(function, address)
            .is_none_or(|object| self.escapes(function, address, object, &mut FxHashSet::default()))
    }

    /// Follows `root` forwards. Each value derived from it must still be seen to lie in `object`.
    fn escapes(
        &self,
        function: &Function,
        root: Value,
        object: Object,
        seen: &mut FxHashSet<Value>,
    ) -> bool {
        let mut work: SmallVec<[Value; 8]> = smallvec![root];
        while let Some(address) = work.pop() {
            let mut stays = |derived: Value| {
                let is_inside = self.object_of(function, derived) == Some(object);
                if is_inside && seen.insert(derived) {
                    work.push(derived);
                }
                is_inside
            };
            let is_harmless = |user: User| match user {
                User::Inst(inst) => {
                    let (op, args) = (function[inst].op, &function[inst].args);
                    match op {
                        Op::Load
                        | Op::Store
                        | Op::MemSet
                        | Op::Expire
                        | Op::Prefetch
                        | Op::VLoad
                        | Op::VStore
                        | Op::Gather => !args[1..].contains(&address),
                        Op::MemCopy => args[2] != address,
                        Op::Call => self.is_only_lent(function, inst, address),
                        _ => {
                            op.is_comparison()
                                || function[inst].effect() == Effect::Pure
                                    && function[inst].result.is_some_and(&mut stays)
                        }
                    }
                }
                User::Terminator(block) => {
                    let terminator = function.terminator(block);
                    (terminator.operand != Some(address)
                        || matches!(terminator.exit, Exit::Branch { .. }))
                        && function.passed_to(block, address).all(&mut stays)
                }
            };
            if !function.users(address).into_iter().all(is_harmless) {
                return true;
            }
        }
        false
    }

    /// Whether `call` keeps no hold of `address`. The callee never sees that of an aggregate that it
    /// is passed, and its result's is of no use once it has returned.
    fn is_only_lent(&self, function: &Function, call: Inst, address: Value) -> bool {
        let (args, callee) = (
            &function[call].args,
            function.footprint_of_call(call, self.header),
        );
        let mut passed = (0..).zip(arguments(function, call));
        args[0] != address
            && passed.all(|(position, (arg, parameter))| {
                arg != address
                    || !matches!(parameter, Parameter::Scalar(_))
                    || callee.is_some_and(|it| it.borrows.contains(&position))
            })
    }

    /// Whether `call` passes by value, or with `is_result` returns, an aggregate that may overlap
    /// `location`.
    fn moves_aggregate(
        &self,
        function: &Function,
        call: Inst,
        is_result: bool,
        location: &Location,
    ) -> bool {
        arguments(function, call).any(|(address, parameter)| {
            let is_moved = match parameter {
                Parameter::Scalar(_) => false,
                Parameter::Aggregate(_) => !is_result,
                Parameter::Result(_) => is_result,
            };
            is_moved && self.may_lie_in(self.object_of(function, address), location)
        })
    }

    fn may_lie_in(&self, object: Option<Object>, location: &Location) -> bool {
        let anywhere_in_it = Location {
            object,
            restrict: 0,
            ..*location
        };
        !self.are_in_different_objects(&anywhere_in_it, location)
    }

    /// The object that `address` points into, if every way to it starts from the same one.
    pub fn object_of(&self, function: &Function, address: Value) -> Option<Object> {
        let root = strip_offsets(function, address)?;
        if let Some(object) = named_by(function, root) {
            return Some(object);
        }
        let is_merge = matches!(function.definition(root), Definition::Parameter(_))
            || matches!(function.operation(root), Some((Op::Select, _)));
        if !is_merge {
            return None;
        }
        *(self.merged.borrow_mut().entry(root)).or_insert_with(|| common_object(function, root))
    }

    /// Whether only the accesses and calls that visibly start from `slot` can reach it.
    pub fn is_private(&self, slot: Slot) -> bool {
        !self.returns_twice && !self.escaped.contains(&Object::Slot(slot))
    }

    /// The memory that a load or store accesses, or that a copy or fill writes.
    pub fn location(&self, function: &Function, inst: Inst) -> Option<Location> {
        self.operand_location(function, inst, 0)
    }

    /// The memory that a load or a copy reads.
    pub fn source(&self, function: &Function, inst: Inst) -> Option<Location> {
        match function[inst].op {
            Op::Load | Op::VLoad | Op::Gather => self.operand_location(function, inst, 0),
            Op::MemCopy => self.operand_location(function, inst, 1),
            _ => None,
        }
    }

    fn operand_location(
        &self,
        function: &Function,
        inst: Inst,
        operand: usize,
    ) -> Option<Location> {
        let instruction = &function[inst];
        let (size, class, restrict) = match (instruction.op, instruction.access()) {
            (_, Some(access)) => (
                Some(access.ty.bytes().into()),
                access.alias,
                access.restrict,
            ),
            (Op::MemCopy | Op::MemSet, _) => {
                let size = function.as_number(instruction.args[2]);
                (
                    size.and_then(|size| size.try_into().ok()),
                    AliasClass::ANY,
                    0,
                )
            }
            (Op::Expire, _) => (None, AliasClass::ANY, 0),
            _ => (
                vector_size(function, inst),
                instruction.lane_access()?.alias,
                0,
            ),
        };
        let (start, offset) = function.base_and_offset(instruction.args[operand]);
        let may_go_down = instruction.lane_access().is_some() && !function.is_contiguous(inst);
        let (base, more) = match function.as_constant(start) {
            Some(Constant::Slot(slot, offset)) => (Base::Slot(slot), offset),
            Some(Constant::Symbol(name, offset)) => (Base::Symbol(name), offset),
            _ => (Base::Value(start), 0),
        };
        Some(Location {
            base,
            offset: if may_go_down {
                i64::MIN
            } else {
                offset.wrapping_add(more)
            },
            size,
            object: self.object_of(function, start),
            class,
            restrict,
        })
    }

    /// Whether two locations can share a byte, where at least one is written. If both start from
    /// one value, it must hold the same address for both, as it does within one iteration.
    pub fn may_overlap(&self, a: &Location, b: &Location) -> bool {
        if a.base == b.base {
            let ends_before =
                |a: &Location, b: &Location| a.end().is_some_and(|end| end <= b.offset.into());
            return !ends_before(a, b) && !ends_before(b, a);
        }
        a.class.may_overlap(b.class) && !self.are_in_different_objects(a, b)
    }

    /// Whether two locations stay apart however far each address moves within its object.
    pub fn are_in_different_objects(&self, a: &Location, b: &Location) -> bool {
        use Object::*;
        if a.restrict != b.restrict && a.restrict != 0 && b.restrict != 0 {
            return true;
        }
        match (a.object, b.object) {
            (a, b) if a == b => false,
            (Some(Symbol(a)), Some(Symbol(b))) => {
                !self.may_have_other_names(a) && !self.may_have_other_names(b)
            }
            (Some(Symbol(name)), Some(Argument(_)) | None)
            | (Some(Argument(_)) | None, Some(Symbol(name))) => {
                is_private_symbol(self.header, name) && !self.escaped.contains(&Symbol(name))
            }
            (Some(Argument(_)), Some(Argument(_))) => false,
            (Some(_), Some(_)) => true,
            (Some(object @ (Slot(_) | Restrict(_))), None)
            | (None, Some(object @ (Slot(_) | Restrict(_)))) => !self.escaped.contains(&object),
            _ => false,
        }
    }

    fn may_have_other_names(&self, name: Name) -> bool {
        self.header.symbols.get(&name).is_some_and(|symbol| {
            symbol.linkage == Linkage::Weak || matches!(symbol.contents, Contents::Alias(_))
        })
    }

    /// Whether `inst` reads or writes memory, or may.
    #[inline]
    pub fn touches_memory(&self, function: &Function, inst: Inst) -> bool {
        let op = function[inst].op;
        op.effect() >= Effect::Reads
            && !op.is_inert()
            && function.effect(inst, self.header) >= Effect::Reads
    }

    /// Whether `inst` writes memory, or may. A volatile or atomic load counts.
    #[inline]
    pub fn writes_memory(&self, function: &Function, inst: Inst) -> bool {
        let op = function[inst].op;
        op.effect() >= Effect::Reads
            && !op.is_inert()
            && function.effect(inst, self.header) == Effect::Writes
    }

    /// Whether the program may stop, wait or be seen to act at `inst`. If so, what follows is not
    /// sure to run, and must not be moved before it if it can trap.
    pub fn may_stop(&self, function: &Function, inst: Inst) -> bool {
        let instruction = &function[inst];
        let is_plain_store = instruction.op == Op::Store
            && instruction.access().is_some_and(|access| access.is_plain());
        self.writes_memory(function, inst)
            && !is_plain_store
            && instruction.op != Op::VStore
            && !instruction.op.is_marker()
            && !self.sets_only_errno(function, inst)
    }

    /// Whether `inst` calls a function that touches no memory but `errno`, and that returns.
    pub fn sets_only_errno(&self, function: &Function, inst: Inst) -> bool {
        let is_scalar = |parameter: &Parameter| matches!(parameter, Parameter::Scalar(_));
        function.calls(inst, self.header, Attribute::Math)
            && function[inst]
                .signature()
                .is_some_and(|it| it.parameters.iter().all(is_scalar))
    }

    /// `errno` is an `int` that the library defines, unless the program does so under that name.
    fn may_be_errno(&self, location: &Location) -> bool {
        location.size.is_none_or(|size| size <= 4)
            && match location.object {
                Some(Object::Symbol(name)) => {
                    name.as_str() == "errno"
                        || self
                            .header
                            .symbols
                            .get(&name)
                            .is_none_or(|symbol| !symbol.is_definitive())
                }
                Some(Object::Slot(_)) => false,
                _ => true,
            }
    }

    /// Whether code that this function cannot see can reach `location`.
    fn is_shared(&self, location: &Location) -> bool {
        location.slot().is_none_or(|slot| !self.is_private(slot))
    }

    /// Whether one of the `regions` of the footprint that `call` has can overlap `location`.
    fn is_among(
        &self,
        function: &Function,
        call: Inst,
        regions: &[Region],
        location: &Location,
    ) -> bool {
        regions.iter().any(|region| {
            let object = match region.reach {
                Reach::Any => return self.is_shared(location),
                Reach::Errno => return self.may_be_errno(location),
                Reach::Escaped => None,
                Reach::Symbol(name) => Some(Object::Symbol(name)),
                Reach::Parameter(position) => {
                    match function[call].args.get(1 + position as usize) {
                        Some(&address) => self.object_of(function, address),
                        None => return self.is_shared(location),
                    }
                }
            };
            // Programs do pass the address of a variable as that of another type.
            let is_variable = matches!(object, Some(Object::Slot(_) | Object::Symbol(_)));
            (region.class.may_overlap(location.class) || is_variable && object == location.object)
                && self.may_lie_in(object, location)
        })
    }

    /// Whether `inst` can change what is at `location`.
    pub fn may_write(&self, function: &Function, inst: Inst, location: &Location) -> bool {
        let is_constant = |name| {
            (self.header.symbols.get(&name))
                .is_some_and(|symbol| symbol.kind == SymbolKind::Constant)
        };
        if !self.writes_memory(function, inst) {
            return false;
        }
        let instruction = &function[inst];
        // An atomic access may show what another thread or a signal handler wrote.
        let is_atomic = instruction
            .access()
            .is_some_and(|access| access.ordering.is_some());
        let reaches = match self.location(function, inst) {
            Some(written) if !is_atomic => {
                instruction.op != Op::Load && self.may_overlap(&written, location)
            }
            Some(written) => self.is_shared(location) || self.may_overlap(&written, location),
            None if instruction.op == Op::RestrictScope => location.restrict != 0,
            None if self.sets_only_errno(function, inst) => self.may_be_errno(location),
            None if self.moves_aggregate(function, inst, true, location) => true,
            None => match function.footprint_of_call(inst, self.header) {
                Some(callee) => self.is_among(function, inst, &callee.writes, location),
                None => self.is_shared(location),
            },
        };
        reaches && !matches!(location.object, Some(Object::Symbol(name)) if is_constant(name))
    }

    /// Whether `inst` can see what is at `location`.
    pub fn may_read(&self, function: &Function, inst: Inst, location: &Location) -> bool {
        let instruction = &function[inst];
        let reads = |operand| {
            self.operand_location(function, inst, operand)
                .is_some_and(|read| self.may_overlap(&read, location))
        };
        let is_plain = instruction.access().is_none_or(|access| access.is_plain());
        match instruction.op {
            Op::Store | Op::VStore | Op::MemSet | Op::Expire if is_plain => false,
            Op::Load | Op::VLoad | Op::Gather if is_plain => reads(0),
            Op::MemCopy => reads(1),
            Op::RestrictScope => location.restrict != 0,
            Op::Call if self.sets_only_errno(function, inst) => false,
            _ if !self.touches_memory(function, inst) => false,
            Op::Call if self.moves_aggregate(function, inst, false, location) => true,
            _ => match function.footprint_of_call(inst, self.header) {
                Some(callee) => self.is_among(function, inst, &callee.reads, location),
                None => self.is_shared(location) || reads(0),
            },
        }
    }

    /// Whether `location` is sure to exist, so that it can be loaded where the program would not.
    pub fn is_always_valid(&self, function: &Function, location: &Location) -> bool {
        let size = match location.base {
            Base::Slot(slot) => Some(function[slot].size),
            Base::Symbol(name) => {
                (self.header.symbols.get(&name)).and_then(|symbol| match &symbol.contents {
                    Contents::Data(data) if data.0.len() < 64 => {
                        Some(data.size(function.pointer_type().bytes()))
                    }
                    _ if symbol.linkage == Linkage::Weak => None,
                    // Of another file's object, only the first scalar is sure to be there.
                    _ => location.size,
                })
            }
            Base::Value(_) => None,
        };
        let ends = location.end().zip(size);
        location.offset >= 0 && ends.is_some_and(|(end, size)| end <= size.into())
    }
}

/// How many bytes in a row a vector access is sure to touch, if those are all.
fn vector_size(function: &Function, inst: Inst) -> Option<u64> {
    let instruction = &function[inst];
    if !function.is_contiguous(inst) || instruction.lane_mask().is_some() {
        return None;
    }
    let ty = function.vector_type_of(instruction.result.unwrap_or_else(|| instruction.args[2]));
    (!ty.is_scalable()).then(|| ty.bytes().into())
}

/// The arguments of `inst`, each with how it is passed. There are none unless it is a call.
fn arguments(function: &Function, inst: Inst) -> impl Iterator<Item = (Value, &Parameter)> {
    let parameters = function[inst]
        .signature()
        .map_or(&[][..], |it| &it.parameters);
    function[inst].args.iter().copied().skip(1).zip(parameters)
}

fn is_private_symbol(header: &Header, name: Name) -> bool {
    (header.symbols.get(&name)).is_some_and(|symbol| symbol.is(Attribute::Private))
}

/// `address` without what was added to it. An integer sum counts only if it adds a number, since
/// anything else may be the distance to another object.
fn strip_offsets(function: &Function, mut address: Value) -> Option<Value> {
    for _ in 0..budget::OBJECT_STEPS {
        address = match function.operation(address) {
            Some((Op::PtrAdd, &[base, offset])) if !is_distance_from_object(function, offset) => {
                base
            }
            Some((Op::Add, &[base, offset])) if function.as_number(offset).is_some() => base,
            Some((Op::Copy | Op::Opaque, &[same])) => same,
            _ => return Some(address),
        };
    }
    None
}

/// C does not let `a + (p - a)` leave `a`, but programs that move a buffer mean it to.
fn is_distance_from_object(function: &Function, value: Value) -> bool {
    matches!(function.operation(value), Some((Op::Sub, &[_, from]))
        if matches!(function.as_constant(from), Some(Constant::Slot(..) | Constant::Symbol(..))))
}

fn named_by(function: &Function, value: Value) -> Option<Object> {
    match function.definition(value) {
        Definition::Constant(Constant::Slot(slot, _)) => Some(Object::Slot(slot)),
        Definition::Constant(Constant::Symbol(name, _)) => Some(Object::Symbol(name)),
        Definition::Parameter(block) if block != function.entry() => None,
        Definition::Parameter(_) if function.restricted.contains(&value) => {
            Some(Object::Restrict(value))
        }
        Definition::Parameter(_) => Some(Object::Argument(value)),
        _ => None,
    }
}

/// The values of which `value` is one, if it is a block parameter or a `select`.
fn merged_into(function: &Function, value: Value) -> Option<SmallVec<[Value; 4]>> {
    match (function.definition(value), function.operation(value)) {
        (Definition::Parameter(block), _) => {
            let (flow, position) = (
                function.control_flow(),
                function.parameter_position(block, value)?,
            );
            (flow.predecessors(block).len() <= budget::OBJECT_STEPS)
                .then(|| function.incoming(&flow, block, position).collect())
        }
        (_, Some((Op::Select, args))) => Some(args[1..].into()),
        _ => None,
    }
}

fn common_object(function: &Function, merge: Value) -> Option<Object> {
    let mut seen: SmallVec<[Value; 8]> = smallvec![merge];
    let mut common = None;
    for index in 0..budget::OBJECT_STEPS {
        let Some(&value) = seen.get(index) else {
            return common;
        };
        if let Some(object) = named_by(function, value) {
            if *common.get_or_insert(object) != object {
                return None;
            }
            continue;
        }
        for source in merged_into(function, value)? {
            let source = strip_offsets(function, source)?;
            if !seen.contains(&source) {
                seen.push(source);
            }
        }
    }
    None
}
