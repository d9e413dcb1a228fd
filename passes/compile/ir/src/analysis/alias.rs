//! Alias analysis: whether two instructions can touch the same memory.
//!
//! Three things keep accesses apart: different offsets from one address, different objects, and
//! different [`AliasClass`]es. A slot whose address is never passed on or stored is *private*:
//! only accesses that visibly start from it can reach it.

use callpipe_core::Name;
use cranelift_entity::SecondaryMap;

use crate::{
    AliasClass, Attribute, Constant, Contents, Effect, Function, Header, Inst, Linkage, Op,
    Parameter, Slot, SymbolKind, Value,
};

/// How many additions back the object of an address is looked for.
const DEPTH: u32 = 4;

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
    /// `None` if it is not known.
    size: Option<u64>,
    /// The slot or symbol that it lies in, if that is known.
    object: Option<Base>,
    class: AliasClass,
}

impl Location {
    /// Equal for two locations exactly if they are sure to be the same bytes.
    pub fn key(&self) -> impl std::hash::Hash + Eq + Copy + use<> {
        (self.base, self.offset, self.size)
    }

    /// The value that its address starts from, unless that is a constant.
    pub fn base(&self) -> Option<Value> {
        match self.base {
            Base::Value(value) => Some(value),
            _ => None,
        }
    }

    /// Whether it is the same bytes as `other`, and whatever cannot touch one cannot touch the other.
    pub fn is_same(&self, other: &Location) -> bool {
        self.key() == other.key() && self.class == other.class
    }

    /// The same, for asking whether two writes may change places. A write can give allocated
    /// memory a new type, so only in a declared object do types keep writes apart.
    #[must_use]
    pub fn for_reordering_writes(self) -> Self {
        Self {
            class: if self.object.is_some() {
                self.class
            } else {
                AliasClass::ANY
            },
            ..self
        }
    }

    /// `errno` is an `int` of the library's.
    fn may_be_errno(&self) -> bool {
        self.size.is_none_or(|size| size <= 4)
            && match self.object {
                Some(Base::Symbol(name)) => name.as_str().contains("errno"),
                object => object.is_none(),
            }
    }

    /// The slot that it lies in, if that is known.
    pub fn slot(&self) -> Option<Slot> {
        if let Some(Base::Slot(slot)) = self.object {
            Some(slot)
        } else {
            None
        }
    }
}

/// What is needed to answer alias questions about one function in SSA form.
pub struct Aliases<'a> {
    header: &'a Header,
    is_shared: SecondaryMap<Slot, bool>,
}

impl<'a> Aliases<'a> {
    /// Finds the private slots.
    pub fn new(function: &Function, header: &'a Header) -> Self {
        let mut is_shared = SecondaryMap::new();
        let slot_of = |value, depth| {
            if let Some(Base::Slot(slot)) = object_of(function, value, depth) {
                Some(slot)
            } else {
                None
            }
        };
        for &block in function
            .blocks()
            .iter()
            .filter(|_| function.slot_bound() > 0)
        {
            for inst in function.insts(block) {
                let instruction = &function[inst];
                for (index, slot) in instruction
                    .args
                    .iter()
                    .enumerate()
                    .filter_map(|(index, &arg)| Some((index, slot_of(arg, DEPTH)?)))
                {
                    is_shared[slot] |= match instruction.op {
                        // The sum must still be seen to lie in the slot.
                        Op::Add => {
                            instruction.result.and_then(|sum| slot_of(sum, DEPTH)) != Some(slot)
                        }
                        Op::Load | Op::Store | Op::MemSet | Op::Expire => index > 0,
                        Op::MemCopy => index > 1,
                        op => !op.is_comparison(),
                    };
                }
            }
            function
                .terminator(block)
                .uses()
                .filter_map(|used| slot_of(used, DEPTH))
                .for_each(|slot| is_shared[slot] = true);
        }
        Self { header, is_shared }
    }

    /// Whether only accesses that visibly start from `slot` can reach it.
    pub fn is_private(&self, slot: Slot) -> bool {
        !self.is_shared[slot]
    }

    /// The memory that a load or store accesses, or that a copy or fill writes.
    pub fn location(&self, function: &Function, inst: Inst) -> Option<Location> {
        self.operand_location(function, inst, 0)
    }

    /// The memory that a load or a copy reads.
    pub fn source(&self, function: &Function, inst: Inst) -> Option<Location> {
        match function[inst].op {
            Op::Load => self.operand_location(function, inst, 0),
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
        let (size, class) = match (instruction.op, instruction.access()) {
            (_, Some(access)) => (Some(access.ty.bytes().into()), access.alias),
            (Op::MemCopy | Op::MemSet, _) => (
                function
                    .as_number(instruction.args[2])
                    .and_then(|size| size.try_into().ok()),
                AliasClass::ANY,
            ),
            (Op::Expire, _) => (None, AliasClass::ANY),
            _ => return None,
        };
        let address = instruction.args[operand];
        let (start, offset) = function.base_and_offset(address);
        let (base, more) = match function.as_constant(start) {
            Some(Constant::Slot(slot, offset)) => (Base::Slot(slot), offset),
            Some(Constant::Symbol(name, offset)) => (Base::Symbol(name), offset),
            _ => (Base::Value(start), 0),
        };
        Some(Location {
            base,
            offset: offset.wrapping_add(more),
            size,
            object: object_of(function, address, DEPTH),
            class,
        })
    }

    /// Whether two locations can share a byte. Where both start from one value, it must hold the
    /// same address for both.
    pub fn may_overlap(&self, a: &Location, b: &Location) -> bool {
        if a.base == b.base {
            let ends_before = |a: &Location, b: &Location| {
                a.size
                    .is_some_and(|size| i128::from(a.offset) + i128::from(size) <= b.offset.into())
            };
            return !ends_before(a, b) && !ends_before(b, a);
        }
        a.class.may_overlap(b.class)
            && match (a.object, b.object) {
                (Some(a), Some(b)) if a == b => true,
                (Some(Base::Symbol(a)), Some(Base::Symbol(b))) => {
                    self.may_have_other_names(a) || self.may_have_other_names(b)
                }
                (Some(_), Some(_)) => false,
                (Some(Base::Slot(slot)), None) | (None, Some(Base::Slot(slot))) => {
                    self.is_shared[slot]
                }
                _ => true,
            }
    }

    /// Whether two locations stay apart however far each address moves within its object.
    pub fn are_in_different_objects(&self, a: &Location, b: &Location) -> bool {
        let untyped = |location: &Location| Location {
            class: AliasClass::ANY,
            ..*location
        };
        a.base != b.base && !self.may_overlap(&untyped(a), &untyped(b))
    }

    fn may_have_other_names(&self, name: Name) -> bool {
        self.header.symbols.get(&name).is_some_and(|symbol| {
            symbol.linkage == Linkage::Weak || matches!(symbol.contents, Contents::Alias(_))
        })
    }

    /// Whether `inst` calls a function that touches no memory but `errno`, and that returns.
    pub fn sets_only_errno(&self, function: &Function, inst: Inst) -> bool {
        let callee = function
            .callee(inst)
            .and_then(|name| self.header.symbols.get(&name));
        let parameters = function[inst]
            .signature()
            .into_iter()
            .flat_map(|each| &each.parameters);
        callee.is_some_and(|callee| callee.is(Attribute::Math)) && { parameters }
            .all(|parameter| matches!(parameter, Parameter::Scalar(_)))
    }

    /// Whether `inst` can change what is at `location`.
    pub fn may_write(&self, function: &Function, inst: Inst, location: &Location) -> bool {
        let is_constant = |name| {
            self.header
                .symbols
                .get(&name)
                .is_some_and(|symbol| symbol.kind == SymbolKind::Constant)
        };
        if function.effect(inst, self.header) != Effect::Writes
            || matches!(location.object, Some(Base::Symbol(name)) if is_constant(name))
        {
            return false;
        }
        if self.sets_only_errno(function, inst) {
            return location.may_be_errno();
        }
        let instruction = &function[inst];
        match self.location(function, inst) {
            // An atomic access may show what another thread or a signal handler wrote.
            Some(written)
                if instruction
                    .access()
                    .is_none_or(|access| access.ordering.is_none()) =>
            {
                instruction.op != Op::Load && self.may_overlap(&written, location)
            }
            _ => location.slot().is_none_or(|slot| self.is_shared[slot]),
        }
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
            Op::Store | Op::MemSet | Op::Expire if is_plain => false,
            Op::Load if is_plain => reads(0),
            Op::MemCopy => reads(1),
            Op::Call if self.sets_only_errno(function, inst) => false,
            _ => {
                function.effect(inst, self.header) >= Effect::Reads
                    && (reads(0) || location.slot().is_none_or(|slot| self.is_shared[slot]))
            }
        }
    }

    /// Whether `location` is sure to exist, so that it can be loaded where the program would not.
    pub fn is_always_valid(&self, function: &Function, location: &Location) -> bool {
        let size = match location.base {
            Base::Slot(slot) => Some(function[slot].size),
            Base::Symbol(name) => {
                self.header
                    .symbols
                    .get(&name)
                    .and_then(|symbol| match &symbol.contents {
                        Contents::Data(data) if data.0.len() < 64 => {
                            Some(data.size(function.pointer_type().bytes()))
                        }
                        // Of another file's object, only the first scalar is sure to be there.
                        _ => location.size.filter(|_| symbol.linkage != Linkage::Weak),
                    })
            }
            Base::Value(_) => None,
        };
        let end = u64::try_from(location.offset)
            .ok()
            .zip(location.size)
            .map(|(offset, size)| offset + size);
        end.is_some() && end <= size
    }
}

/// The slot or symbol that `address` points into, if it is a short sum that starts from one.
fn object_of(function: &Function, address: Value, depth: u32) -> Option<Base> {
    match (function.as_constant(address), function.operation(address)) {
        (Some(Constant::Slot(slot, _)), _) => Some(Base::Slot(slot)),
        (Some(Constant::Symbol(name, _)), _) => Some(Base::Symbol(name)),
        // A difference of addresses can lead from one object to another.
        (_, Some((Op::Add, args)))
            if args
                .iter()
                .any(|&arg| is_difference_of_addresses(function, arg)) =>
        {
            None
        }
        (_, Some((Op::Add, args))) if depth > 0 => args
            .iter()
            .find_map(|&arg| object_of(function, arg, depth - 1)),
        _ => None,
    }
}

fn is_difference_of_addresses(function: &Function, value: Value) -> bool {
    matches!(function.operation(value), Some((Op::Sub, &[_, right])) if matches!(function.as_constant(right), Some(Constant::Slot(..) | Constant::Symbol(..))))
}
