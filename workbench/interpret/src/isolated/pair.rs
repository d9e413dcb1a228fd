//! A function before and after a change, with one address for each object that either names.

use callpipe_core::Name;
use callpipe_ir::{
    Attribute, Constant, Contents, Data, Footprint, Function, Header, Inst, Item, Linkage,
    Parameter, Reach, Region, Slot, StackSlot, Symbol, SymbolKind, Type,
};
use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Provenance;

/// A larger constant is treated as data that may hold anything.
const MAX_CONSTANT_BYTES: u64 = 1 << 16;

/// Which version of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The one that the pass was given.
    Before,
    /// The one that it made.
    After,
}

/// What kind of object it is.
#[derive(Clone, Debug)]
pub enum Storage {
    /// A stack slot.
    Slot,
    /// A symbol whose contents are not known.
    Global,
    /// A weak symbol, whose address may be null.
    Weak,
    /// A symbol that holds this for ever.
    Constant(Data),
}

/// A stack slot or a symbol.
#[derive(Clone, Debug)]
pub struct Object {
    /// As the IR's text has it.
    pub name: String,
    /// What kind it is.
    pub storage: Storage,
    /// In bytes, if this module says.
    pub size: Option<u64>,
    /// Whether it is a symbol that no address of unknown provenance can reach.
    pub is_private: bool,
    /// In bytes.
    pub align: u32,
    /// The lowest address that it can have. It may start up to [`Pair::PLAY`] bytes later.
    pub base: u64,
}

/// Two versions of a function, which have one signature.
pub struct Pair<'a> {
    /// By [`Side`].
    pub functions: [Function; 2],
    /// That of the module before the change.
    pub header: &'a Header,
    /// In the order of their addresses.
    pub objects: Vec<Object>,
    /// Library functions that the change stops or starts calling. Only the C standard says
    /// whether that is right, so a run is followed up to such a call and no further.
    pub replaced: FxHashSet<Name>,
    slots: [FxHashMap<Slot, u32>; 2],
    /// The objects of the slots that are surely the same in both versions.
    kept: FxHashSet<u32>,
    symbols: FxHashMap<Name, u32>,
    has_restrict: bool,
}

impl<'a> Pair<'a> {
    /// How far an object's address may be from its [`base`](Object::base).
    pub const PLAY: u64 = 1 << 16;

    /// The size that is allowed for an object of another file.
    const ROOM: u64 = 1 << 16;

    /// Lays out the objects. `headers` are by [`Side`]. Slots are the same object if they look
    /// alike and come in the same order, or if they have the same index below `common_slots`.
    pub fn new(functions: [Function; 2], headers: [&'a Header; 2], common_slots: usize) -> Self {
        let is_marked = |inst: Inst| {
            functions[0][inst]
                .access()
                .is_some_and(|access| access.restrict != 0)
        };
        let mut pair = Self {
            has_restrict: !functions[0].restricted.is_empty()
                || functions[0].all_insts().any(is_marked),
            functions,
            header: headers[0],
            objects: Vec::new(),
            replaced: FxHashSet::default(),
            slots: Default::default(),
            kept: FxHashSet::default(),
            symbols: FxHashMap::default(),
        };
        let (mut slots, mut names) = ([Vec::new(), Vec::new()], Vec::new());
        for (function, slots) in pair.functions.iter().zip(&mut slots) {
            let mut seen = FxHashSet::default();
            names.extend(&function.labels);
            function.for_each_use(|value| match function.as_constant(value) {
                Some(Constant::Slot(slot, _)) if seen.insert(slot) => slots.push(slot),
                Some(Constant::Symbol(name, _)) => names.push(name),
                _ => {}
            });
        }
        names.reverse();
        while let Some(name) = names.pop() {
            pair.add_symbol(name, headers, &mut names);
        }
        pair.add_slots(slots, common_slots);
        pair
    }

    fn add_symbol(&mut self, name: Name, headers: [&Header; 2], more: &mut Vec<Name>) -> u32 {
        if let Some(&known) = self.symbols.get(&name) {
            return known;
        }
        let found =
            (self.functions.iter().zip(headers)).find_map(|(it, header)| it.symbol(header, name));
        let symbol: Option<Symbol> = found.cloned();
        let word = self.pointer_type().bytes();
        let (storage, size) = match symbol.as_ref().map(|it| (it, &it.contents)) {
            Some((it, _)) if it.linkage == Linkage::Weak => (Storage::Weak, None),
            Some((_, &Contents::Alias(other))) => {
                // Until the other name has its object, this one ends a circle of aliases.
                self.symbols.insert(name, 0);
                let index = self.add_symbol(other, headers, more);
                self.symbols.insert(name, index);
                return index;
            }
            Some((it, _))
                if let Some(data) = it.constant_data()
                    && data.size(word) <= MAX_CONSTANT_BYTES =>
            {
                more.extend(data.references());
                (Storage::Constant(data.clone()), Some(data.size(word)))
            }
            Some((it, Contents::Data(data))) if it.is_definitive() => {
                (Storage::Global, Some(data.size(word)))
            }
            _ => (Storage::Global, None),
        };
        let is_private = symbol.as_ref().is_some_and(|it| it.is(Attribute::Private));
        let footprint = symbol.iter().flat_map(|it| &it.footprint);
        for region in footprint.flat_map(|it| it.reads.iter().chain(&it.writes)) {
            if let Reach::Symbol(name) = region.reach {
                more.push(name);
            }
        }
        let align = symbol
            .filter(|it| it.kind != SymbolKind::Function)
            .map_or(1, |it| it.align);
        let index = self.add(format!("@{name}"), storage, size, align);
        self.objects[index as usize].is_private = is_private;
        self.symbols.insert(name, index);
        index
    }

    fn add_slots(&mut self, used: [Vec<Slot>; 2], common: usize) {
        let look = |slot: &StackSlot| (slot.name, slot.size, slot.align);
        let [before, after] = &self.functions;
        let is_common = |slot: Slot| {
            slot.index() < common.min(after.slot_bound())
                && (look(&before[slot]), before[slot].origin)
                    == (look(&after[slot]), after[slot].origin)
        };
        // Each slot, with what tells its object from those of the others that look the same.
        let mut keys = Vec::new();
        for (side, (function, used)) in self.functions.iter().zip(used).enumerate() {
            let mut counts = FxHashMap::<_, usize>::default();
            for slot in used {
                let count = counts.entry(look(&function[slot])).or_default();
                *count += usize::from(!is_common(slot));
                let key = if is_common(slot) {
                    Ok(slot)
                } else {
                    Err(*count)
                };
                keys.push((side, slot, (look(&function[slot]), key)));
            }
        }
        let mut objects = FxHashMap::default();
        for (side, slot, key @ ((name, size, align), identity)) in keys {
            let index = *objects.entry(key).or_insert_with(|| {
                let name = name.map_or(format!("${}", slot.index()), |name| format!("${name}"));
                self.add(name, Storage::Slot, Some(size), align)
            });
            if side == 1 && identity.is_ok() && self.slots[0].contains_key(&slot) {
                self.kept.insert(index);
            }
            self.slots[side].insert(slot, index);
        }
    }

    fn add(&mut self, name: String, storage: Storage, size: Option<u64>, align: u32) -> u32 {
        let first = if self.pointer_type() == Type::I32 {
            0x1000_0000
        } else {
            0x5500_0000_0000
        };
        let end = |last: &Object| {
            last.base
                .saturating_add(last.size.unwrap_or(Self::ROOM))
                .min(1 << 62)
        };
        let free = self.objects.last().map_or(first, end) + Self::PLAY;
        let base = free.next_multiple_of(Self::PLAY.max(align.into()));
        self.objects.push(Object {
            name,
            storage,
            size,
            is_private: false,
            align,
            base,
        });
        self.objects.len() as u32 - 1
    }

    /// One of the two.
    pub fn function(&self, side: Side) -> &Function {
        &self.functions[side as usize]
    }

    /// The integer type that holds an address.
    pub fn pointer_type(&self) -> Type {
        self.functions[0].pointer_type()
    }

    /// The object that an address names, the offset into it, and its provenance.
    pub fn locate(&self, side: Side, address: Constant) -> Option<(u32, i64, Option<Provenance>)> {
        let (index, offset) = match address {
            Constant::Slot(slot, offset) => (self.slots[side as usize][&slot], offset),
            Constant::Symbol(name, offset) => (self.symbols[&name], offset),
            Constant::Number(_) | Constant::Undefined => return None,
        };
        Some((index, offset, self.provenance_of(index)))
    }

    /// That of the address of an object.
    pub fn provenance_of(&self, object: u32) -> Option<Provenance> {
        match self.objects[object as usize].storage {
            Storage::Slot => Some(Provenance::Slot(object)),
            // It may be another name for any of the others.
            Storage::Weak => None,
            Storage::Global | Storage::Constant(_) => Some(Provenance::Global(object)),
        }
    }

    /// Whether only addresses of this provenance reach its object, as long as none of them escapes.
    pub fn is_exclusive(&self, provenance: Provenance) -> bool {
        match provenance {
            Provenance::Slot(_) | Provenance::Argument(_) => false,
            Provenance::Global(object) => self.objects[object as usize].is_private,
            Provenance::Restrict(_) => true,
        }
    }

    pub(super) fn has_restrict(&self) -> bool {
        self.has_restrict
    }

    /// What an event or query may do to memory, with the aggregates that it passes and returns.
    pub fn footprint(&self, side: Side, inst: Inst) -> Footprint {
        let (function, any) = (self.function(side), vec![Region::whole(Reach::Any)]);
        let mut footprint = match function.footprint_of_call(inst, self.header) {
            Some(known) => known.clone(),
            None => Footprint {
                reads: any.clone(),
                writes: any,
                borrows: Vec::new(),
            },
        };
        for (position, parameter) in (0..).zip(
            function[inst]
                .signature()
                .iter()
                .flat_map(|it| &it.parameters),
        ) {
            let regions = match parameter {
                Parameter::Scalar(_) => continue,
                Parameter::Aggregate(_) => &mut footprint.reads,
                Parameter::Result(_) => &mut footprint.writes,
            };
            regions.push(Region::whole(Reach::Parameter(position)));
            footprint.borrows.push(position);
        }
        footprint
    }

    /// The object of a symbol that either function, or a constant of theirs, names.
    pub fn symbol(&self, name: Name) -> u32 {
        self.symbols[&name]
    }

    /// Whether both versions use this slot, and pairing the two took no guess.
    pub(super) fn is_kept(&self, object: u32) -> bool {
        self.kept.contains(&object)
    }

    /// The provenance of the parameter at `position`.
    pub fn provenance_of_parameter(&self, side: Side, position: usize) -> Option<Provenance> {
        let function = self.function(side);
        let parameter = function.parameters(function.entry())[position];
        match function.restricted.contains(&parameter) {
            _ if function.type_of(parameter) != self.pointer_type() => None,
            true => Some(Provenance::Restrict(position as u32)),
            false => Some(Provenance::Argument(position as u32)),
        }
    }

    /// The bytes of constant data. `byte` makes a known one, and `address` makes each of those of
    /// an object's address plus an offset, less any other object's.
    pub fn bytes_of<T>(
        &self,
        data: &Data,
        byte: impl Fn(u8) -> T,
        address: impl Fn(u32, i64, Option<u32>, u32) -> T,
    ) -> Vec<T> {
        let (mut bytes, word) = (Vec::new(), self.pointer_type().bytes());
        for item in &data.0 {
            let places = 0..item.size(word) as u32;
            match *item {
                Item::Numbers {
                    bytes: ref known, ..
                } => bytes.extend(known.iter().map(|&it| byte(it))),
                Item::Zeros(_) => bytes.extend(places.map(|_| byte(0))),
                Item::Address(name, offset) => {
                    bytes.extend(
                        places.map(|place| address(self.symbol(name), offset, None, place)),
                    );
                }
                Item::Difference { plus, minus, .. } => {
                    bytes.extend(places.map(|place| {
                        address(self.symbol(plus), 0, Some(self.symbol(minus)), place)
                    }));
                }
            }
        }
        bytes
    }
}

impl Object {
    /// How many bytes from its start are sure to exist. Of another file's object, that is the
    /// first scalar.
    pub fn sure_size(&self) -> u64 {
        match self.storage {
            Storage::Weak => 0,
            _ => self.size.unwrap_or(16),
        }
    }
}
