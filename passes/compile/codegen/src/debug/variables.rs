//! The entries for functions, blocks and variables (DWARF 5, chapters 3 and 4).
//!
//! The place of a variable is a small program that computes its address. Those of locals start from
//! the canonical frame address, so they hold wherever the stack pointer is. A variable without a
//! place is what a debugger calls "optimized out".

use callpipe_asm::{Chunk, Operation, SectionName, Symbol, Value};
use callpipe_core::Name;
use callpipe_ir::debug::{Layer, Size, Storage, Subprogram, Variable};
use callpipe_ir::{Contents, Linkage, Position, SymbolKind};
use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::entry::{Entry, Expression, Field, Shape};
use super::lines::{Lines, Meaning};
use super::types::reference;
use super::{Dwarf, Locations, bounds_of, declared_at};
use crate::{Function, Register, Slot};

/// Where a variable of the source is, throughout its function.
#[derive(Clone, Copy)]
pub struct Home {
    /// Its key in the description of the source.
    pub key: u32,
    /// The slot that holds it.
    pub slot: Slot,
    /// Its offset in the slot; after `frame`, from the top of the frame.
    pub offset: i64,
    /// The address is then rounded down to a multiple of this.
    pub align: u32,
    /// Whether only its address is there.
    pub is_indirect: bool,
}

/// How a target finds the thread-local variables of an executable.
pub struct ThreadStorage {
    /// The register that points at them, if a debugger can find them from one.
    pub pointer: Option<Register>,
    /// The relocation that stores a variable's offset among them, in a word.
    pub relocation: u32,
    /// How much less than the offset it stores.
    pub bias: i64,
}

/// Where the variables of a function are, by their keys: in one place, or as the list at a label says.
#[derive(Default)]
pub(super) struct Homes {
    fixed: FxHashMap<u32, Home>,
    lists: FxHashMap<u32, Symbol>,
}

impl Home {
    fn address(&self) -> Expression {
        let mut address = Expression::default().then_with(DW_OP_fbreg, self.offset);
        if self.align > 1 {
            address = (address.then_with(DW_OP_consts, -i64::from(self.align))).then(DW_OP_and);
        }
        if self.is_indirect {
            address.then(DW_OP_deref)
        } else {
            address
        }
    }
}

/// The program that divides the size of an array by that of an element.
fn length(whole: Size, element: Size, homes: &Homes) -> Option<Field<'static>> {
    let bytes = |size| match size {
        Size::Fixed(bytes) => Some(Expression::default().then_with(DW_OP_consts, bytes as i64)),
        Size::Stored(key) => Some(homes.fixed.get(&key)?.address().then(DW_OP_deref)),
    };
    Some(Field::Program(vec![
        bytes(whole)?,
        bytes(element)?.then(DW_OP_div),
    ]))
}

impl Dwarf<'_> {
    fn static_address(&self, name: Name, kind: SymbolKind) -> Field<'static> {
        let (size, value) = (self.address_size, name.into());
        let ending_in = |operation, last| Expression {
            last: Some(last),
            ..Expression::default().then(operation)
        };
        if kind != SymbolKind::ThreadLocal {
            return Field::Program(vec![ending_in(DW_OP_addr, Operation::Data { size, value })]);
        }
        let storage = self.backend.thread_storage();
        let constant = if size == 8 {
            DW_OP_const8u
        } else {
            DW_OP_const4u
        };
        let kind = storage.relocation;
        // Only the loader knows where a library's are, and a debugger has to ask it.
        let from_offset = match (self.header.position, storage.pointer) {
            (Position::Library, _) | (_, None) => {
                Expression::default().then(DW_OP_form_tls_address)
            }
            (_, Some(pointer)) => {
                let pointer = DwOp(DW_OP_breg0.0 + self.backend.dwarf_register(pointer) as u8);
                (Expression::default().then_with(pointer, storage.bias)).then(DW_OP_plus)
            }
        };
        Field::Program(vec![
            ending_in(constant, Operation::Relocated { kind, value }),
            from_offset,
        ])
    }

    /// Appends the entry for a variable, after those for a type that depends on other variables.
    pub(super) fn variable(
        &self,
        variable: &Variable,
        homes: &Homes,
        entries: &mut Vec<Entry>,
        out: &mut Chunk,
    ) {
        let mut ty = reference(variable.ty);
        for &layer in &variable.layers {
            let entry = match layer {
                Layer::Pointer => self.pointer_to(ty),
                Layer::Array { whole, element } => {
                    let length = length(whole, element, homes).unwrap_or(Field::Absent);
                    Entry::new(Shape::Array, [ty])
                        .with([Entry::new(Shape::ComputedLength, [length])])
                }
            };
            let label = out.new_label();
            entries.push(entry.at(label));
            ty = Field::Reference(label.into());
        }
        let (name, [file, line]) = (
            Field::Text(variable.name.as_str()),
            declared_at(variable.line),
        );
        let (mut is_external, mut is_elsewhere, mut list) = (false, false, Field::Absent);
        let location = match variable.storage {
            Storage::Parameter(key) | Storage::Local(key) => {
                list = homes
                    .lists
                    .get(&key)
                    .map_or(Field::Absent, |&it| Field::Offset(Value::address(it, 0)));
                (homes.fixed.get(&key)).map(|home| Field::Program(vec![home.address()]))
            }
            Storage::Static(name) => self.header.symbols.get(&name).and_then(|symbol| {
                is_external = symbol.linkage != Linkage::Internal;
                is_elsewhere = symbol.contents == Contents::Declared;
                (!is_elsewhere).then(|| self.static_address(name, symbol.kind))
            }),
        };
        let location = location.unwrap_or(Field::Absent);
        let [external, elsewhere] = [is_external, is_elsewhere].map(Field::Flag);
        entries.push(match variable.storage {
            Storage::Parameter(_) => {
                Entry::new(Shape::Parameter, [name, file, line, ty, location, list])
            }
            _ => Entry::new(
                Shape::Variable,
                [name, file, line, external, elsewhere, ty, location, list],
            ),
        });
    }

    /// Appends the subtree of a function whose code has been emitted.
    pub fn function(
        &self,
        function: &Function,
        lines: Lines,
        locations: Option<Locations>,
        out: &mut Chunk,
    ) {
        let regions = lines.into_regions();
        let Some(source) = self.unit.functions.get(&function.name) else {
            return;
        };
        // A scope that has no code left is not described, so nothing would refer to its lists.
        let described = (source.variables.iter())
            .filter(|it| it.scope == 0 || !regions[it.scope as usize].ranges.is_empty())
            .filter_map(|it| match it.storage {
                Storage::Parameter(key) | Storage::Local(key) => Some(key),
                Storage::Static(_) => None,
            });
        let homes = Homes {
            fixed: function
                .homes
                .iter()
                .map(|&home| (home.key, home))
                .collect(),
            lists: locations
                .map(|it| it.write(described, self, out))
                .unwrap_or_default(),
        };
        let mut contents: Vec<Vec<Entry>> = regions.iter().map(|_| Vec::new()).collect();
        for variable in &source.variables {
            self.variable(
                variable,
                &homes,
                &mut contents[variable.scope as usize],
                out,
            );
        }
        if source.is_variadic {
            contents[0].push(Entry::new(Shape::MoreParameters, []));
        }
        let (mut roots, mut inlined) = (Vec::new(), FxHashMap::<Name, Symbol>::default());
        // A region comes after the one around it, so this finishes each before its parent.
        for (index, region) in regions.iter().enumerate().skip(1).rev() {
            let children = std::mem::take(&mut contents[index]);
            if region.ranges.is_empty() {
                continue;
            }
            let ranges = self.ranges(region.ranges.iter().copied(), out);
            let entry = match region.meaning {
                Meaning::Scope => Entry::new(Shape::Block, [ranges]),
                Meaning::Call { callee, file, line } => {
                    let source = &self.unit.functions[&callee];
                    let label = *inlined.entry(callee).or_insert_with(|| {
                        let label = out.new_label();
                        roots.push(inlined_function(source).at(label));
                        label.into()
                    });
                    let [file, line] = [file, line].map(|number| Field::Number(number.into()));
                    let fields = [Field::Reference(label), ranges, file, line];
                    let mut call = Entry::new(Shape::InlinedCall, fields);
                    self.inlined_variables(source, &mut call.children, out);
                    call
                }
            };
            contents[region.parent].push(entry.with(children));
        }
        let ([file, line], [start, end]) = (declared_at(source.line), bounds_of(function.name));
        let fields = [
            Field::Text(source.name.as_str()),
            file,
            line,
            Field::Flag(source.is_external),
            Field::Flag(source.has_prototype),
            Field::Address(start.into()),
            Field::Address(end.into()),
            Field::Program(vec![Expression::default().then(DW_OP_call_frame_cfa)]),
            reference(source.result),
        ];
        roots.push(Entry::new(Shape::Function, fields).with(contents.swap_remove(0)));
        out.section(SectionName::standard(".debug_info"));
        for entry in roots.iter() {
            entry.write(self.address_size, out);
        }
    }

    /// Inlined code has lost its scopes, so all its names are listed together, lest a debugger take
    /// one for a global. Only a name that means one thing throughout can be given a place.
    fn inlined_variables(&self, source: &Subprogram, entries: &mut Vec<Entry>, out: &mut Chunk) {
        let mut meanings = FxHashMap::<Name, usize>::default();
        for variable in &source.variables {
            *meanings.entry(variable.name).or_default() += 1;
        }
        for variable in &source.variables {
            let storage = match (meanings.remove(&variable.name), variable.storage) {
                (None, _) => continue,
                (Some(1), storage @ Storage::Static(_)) if variable.scope == 0 => storage,
                (_, Storage::Static(_)) => Storage::Local(0),
                (_, storage) => storage,
            };
            let variable = Variable {
                storage,
                ..variable.clone()
            };
            self.variable(&variable, &Homes::default(), entries, out);
        }
    }
}

fn inlined_function(source: &Subprogram) -> Entry<'static> {
    let [file, line] = declared_at(source.line);
    let fields = [
        Field::Text(source.name.as_str()),
        file,
        line,
        Field::Flag(source.has_prototype),
        Field::Number(DW_INL_inlined.0.into()),
        reference(source.result),
    ];
    Entry::new(Shape::InlinedFunction, fields)
}
