//! The description of the source for a debugger, in the IR's terms.
//!
//! A C type is described when something first needs it. The description restores the typedefs that
//! checking saw through: a declaration that starts with one has it at the heart of its type.

use std::sync::Arc;

use callpipe_core::{Name, Origin, Sources};
use callpipe_ir::debug::{self, Encoding, Home, Layer, Line, Qualifier, Size, TypeId};
use callpipe_ir::{Constant, Value};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::place::Place;
use super::{DebugLevel, Lowering};
use crate::arithmetic::Basic;
use crate::ast::TagKind;
use crate::qualifiers::Qualifiers;
use crate::symbol::Symbol;
use crate::typed::{
    Definition, ExprId, Function, Global, GlobalScope, LocalId, Named, StmtId, StmtKind, Storage,
    TypedefId, Unit,
};
use crate::types::{Class, Length, TagId, Type, TypeKind};

const QUALIFIERS: [(Qualifiers, Qualifier); 4] = [
    (Qualifiers::CONST, Qualifier::Const),
    (Qualifiers::VOLATILE, Qualifier::Volatile),
    (Qualifiers::RESTRICT, Qualifier::Restrict),
    (Qualifiers::ATOMIC, Qualifier::Atomic),
];

pub(super) fn describe(unit: &Unit, directory: &str, sources: &Sources) -> debug::Unit {
    let mut describer = Describer {
        unit,
        sources,
        out: debug::Unit {
            directory: directory.into(),
            ..debug::Unit::default()
        },
        files: FxHashMap::default(),
        types: FxHashMap::default(),
        enumerators: FxHashMap::default(),
    };
    describer.everything();
    describer.out
}

/// What has been described already.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Type(Type, Option<TypedefId>),
    Typedef(TypedefId),
    Tag(TagId),
    Qualified(Qualifiers, Option<TypeId>),
}

struct Describer<'a> {
    unit: &'a Unit,
    sources: &'a Sources,
    out: debug::Unit,
    files: FxHashMap<Arc<str>, u32>,
    types: FxHashMap<Key, TypeId>,
    enumerators: FxHashMap<TagId, Vec<(Name, i64)>>,
}

impl Describer<'_> {
    fn everything(&mut self) {
        let unit = self.unit;
        self.file(unit.source.as_str().into());
        for stmt in unit.stmts.values() {
            self.line(stmt.origin);
        }
        for &(tag, name, value) in &unit.declarations.enumerators {
            let value = (self.name(name), value);
            self.enumerators.entry(tag).or_default().push(value);
        }
        for global in unit.globals.values() {
            let (Some(symbol), Some(name)) = (global.name, global.identifier) else {
                continue;
            };
            let named = Named {
                name,
                ty: global.ty,
                typedef: global.typedef,
                origin: global.origin,
            };
            if let Definition::Code(index) = global.definition {
                let function = self.function(named, global, index);
                self.out.functions.insert(symbol, function);
            } else if global.scope != GlobalScope::Private
                && unit.types.class(global.ty) != Class::Function
            {
                let variable = self.variable(named, debug::Storage::Static(symbol), 0);
                self.out.globals.push(variable);
            }
        }
        // People ask for their own types and enumerators even if no variable has them.
        for (id, typedef) in &unit.declarations.typedefs {
            if !self.sources.is_system(typedef.origin) {
                self.typedef(id);
            }
        }
        for (id, tag) in &unit.types.tags {
            if tag.has_body && !self.sources.is_system(tag.origin) {
                self.tag(id);
            }
        }
    }

    fn name(&self, symbol: Symbol) -> Name {
        Name::new(&self.unit.lexemes.symbols.text(symbol))
    }

    fn file(&mut self, name: Arc<str>) -> u32 {
        *self.files.entry(name).or_insert_with_key(|name| {
            self.out.files.push(name.to_string());
            self.out.files.len() as u32 - 1
        })
    }

    fn line(&mut self, origin: Origin) -> Line {
        let place = self.sources.place(origin);
        place.map_or((0, 0), |place| (self.file(place.file), place.line))
    }

    fn function(&mut self, named: Named, global: &Global, index: usize) -> debug::Subprogram {
        let (unit, declarations) = (self.unit, &self.unit.declarations);
        let signature = unit.types.signature(named.ty).expect("it is a function");
        let (mut variables, mut outer_scopes) = (Vec::new(), Vec::new());
        // The scopes around the current one: the number of each, and its first inner scope.
        let mut open: Vec<(u32, usize)> = Vec::new();
        for (number, (index, scope)) in (0..).zip(declarations.scopes_of(index)) {
            while open.pop_if(|&mut (_, first)| index < first).is_some() {}
            outer_scopes.extend(open.last().map(|&(outer, _)| outer));
            open.push((number, scope.scopes.start));
            for &(named, storage) in &declarations.variables[scope.variables.clone()] {
                let storage = match storage {
                    Storage::Parameter(local) => debug::Storage::Parameter(local.as_u32()),
                    Storage::Local(local) | Storage::Allocated(local) => {
                        debug::Storage::Local(local.as_u32())
                    }
                    Storage::Static(id) => match unit.globals[id].name {
                        Some(symbol) => debug::Storage::Static(symbol),
                        // Nothing uses it, so it has no symbol; and no home has this key.
                        None => debug::Storage::Local(u32::MAX),
                    },
                };
                variables.push(self.variable(named, storage, number));
            }
        }
        debug::Subprogram {
            name: self.name(named.name),
            line: self.line(named.origin),
            result: self.ty(signature.result, named.typedef),
            is_external: global.scope == GlobalScope::External,
            has_prototype: signature.has_prototype,
            is_variadic: signature.is_variadic,
            variables,
            outer_scopes,
        }
    }

    fn variable(&mut self, named: Named, storage: debug::Storage, scope: u32) -> debug::Variable {
        let (types, mut ty, mut layers) = (&self.unit.types, named.ty, Vec::new());
        let size = |ty| match types.variable_size(ty) {
            Some(local) => Size::Stored(local.as_u32()),
            None => Size::Fixed(types[ty].size),
        };
        while types[ty].is_variably_modified {
            let (inner, layer) = match types[ty].kind {
                TypeKind::Array(inner, _) => {
                    let (whole, element) = (size(ty), size(inner));
                    (inner, Layer::Array { whole, element })
                }
                TypeKind::Pointer(inner) => (inner, Layer::Pointer),
                // Fixed offsets would misdescribe such a struct.
                _ => {
                    ty = Type::VOID;
                    break;
                }
            };
            layers.push(layer);
            ty = inner;
        }
        layers.reverse();
        debug::Variable {
            name: self.name(named.name),
            line: self.line(named.origin),
            ty: self.ty(ty, named.typedef),
            layers,
            storage,
            scope,
        }
    }

    /// Describes a type once. It has its number from the start, since a struct may point to itself.
    fn once(&mut self, key: Key, describe: impl FnOnce(&mut Self) -> debug::Type) -> TypeId {
        if let Some(&id) = self.types.get(&key) {
            return id;
        }
        let id = self.out.types.len() as TypeId;
        self.types.insert(key, id);
        self.out.types.push(debug::Type::Pointer(None));
        self.out.types[id as usize] = describe(self);
        id
    }

    /// `ty`, with `typedef` in the place of the part that it stands for.
    fn ty(&mut self, ty: Type, typedef: Option<TypedefId>) -> Option<TypeId> {
        let (bare, qualifiers) = (ty.unqualified(), ty.qualifiers());
        let stands_for = typedef.map(|id| (id, self.unit.declarations.typedefs[id].ty));
        let (mut id, included) = match (stands_for, self.unit.types[ty].kind) {
            (Some((id, named)), _) if named.unqualified() == bare && ty.is(named.qualifiers()) => {
                (Some(self.typedef(id)), named.qualifiers())
            }
            (_, TypeKind::Basic(Basic::Void)) => (None, Qualifiers::NONE),
            (_, TypeKind::Record(tag) | TypeKind::Enum(tag)) => {
                (Some(self.tag(tag)), Qualifiers::NONE)
            }
            // The elements of an array have its qualifiers.
            (_, TypeKind::Array(..)) => (Some(self.unnamed(bare, typedef)), qualifiers),
            (_, TypeKind::Pointer(_) | TypeKind::Function(_)) => {
                (Some(self.unnamed(bare, typedef)), Qualifiers::NONE)
            }
            _ => (Some(self.unnamed(bare, None)), Qualifiers::NONE),
        };
        for (flag, qualifier) in QUALIFIERS {
            if qualifiers.without(included).contains(flag) {
                let qualified = debug::Type::Qualified(qualifier, id);
                id = Some(self.once(Key::Qualified(flag, id), |_| qualified));
            }
        }
        id
    }

    /// [`Describer::ty`] for a type that objects have.
    fn object_type(&mut self, ty: Type, typedef: Option<TypedefId>) -> TypeId {
        self.ty(ty, typedef).expect("no object has the type `void`")
    }

    fn typedef(&mut self, id: TypedefId) -> TypeId {
        let named = self.unit.declarations.typedefs[id];
        self.once(Key::Typedef(id), |this| debug::Type::Typedef {
            name: this.name(named.name),
            of: this.ty(named.ty, named.typedef),
        })
    }

    /// A type that is neither qualified nor a tag's.
    fn unnamed(&mut self, ty: Type, typedef: Option<TypedefId>) -> TypeId {
        let (types, data) = (&self.unit.types, self.unit.types[ty]);
        let base = |name: &str, encoding| debug::Type::Base {
            name: Name::new(name),
            size: data.size,
            encoding,
        };
        self.once(Key::Type(ty, typedef), |this| match data.kind {
            TypeKind::Pointer(target) => debug::Type::Pointer(this.ty(target, typedef)),
            TypeKind::Array(element, length) => debug::Type::Array {
                of: this.object_type(element, typedef),
                length: match length {
                    Length::Fixed(length) => Some(length),
                    Length::Unknown | Length::Variable(_) => None,
                },
            },
            TypeKind::Vector(lane, lanes) => debug::Type::Array {
                of: this.object_type(Type::basic(lane), None),
                length: Some(lanes.into()),
            },
            TypeKind::Function(id) => {
                let signature = &types.signatures[id];
                let parameters = signature.parameters.iter();
                let parameters = parameters.map(|&ty| this.object_type(ty, None)).collect();
                debug::Type::Function {
                    result: this.ty(signature.result, typedef),
                    parameters: signature.has_prototype.then_some(parameters),
                    is_variadic: signature.is_variadic,
                }
            }
            TypeKind::Complex(part) => base(&format!("complex {}", part.name()), Encoding::Complex),
            _ => base(
                data.basic.name(),
                match (data.basic, data.size, data.is_signed) {
                    (Basic::Bool, ..) => Encoding::Boolean,
                    _ if data.class == Class::Float => Encoding::Float,
                    (_, 1, true) => Encoding::SignedCharacter,
                    (_, 1, false) => Encoding::UnsignedCharacter,
                    (_, _, true) => Encoding::Signed,
                    (_, _, false) => Encoding::Unsigned,
                },
            ),
        })
    }

    fn tag(&mut self, id: TagId) -> TypeId {
        let types = &self.unit.types;
        let (tag, data) = (&types.tags[id], types[types.tag_type(id)]);
        let name = tag.name.map(|name| self.name(name));
        self.once(Key::Tag(id), |this| {
            if tag.kind == TagKind::Enum {
                return debug::Type::Enum {
                    name,
                    of: this.object_type(Type::basic(data.basic), None),
                    size: data.size,
                    values: this.enumerators.remove(&id).unwrap_or_default(),
                };
            }
            let fields = types.fields_of(id).map(|field| &types.fields[field]);
            let members = fields
                .filter(|field| !field.is_padding())
                .map(|field| debug::Member {
                    name: field.name.map(|name| this.name(name)),
                    ty: this.object_type(field.ty, field.typedef),
                    offset: field.offset,
                    bits: field.bits.map(|bits| (bits.start, bits.width)),
                });
            debug::Type::Record {
                members: members.collect(),
                name,
                is_union: tag.kind == TagKind::Union,
                size: data.is_complete.then_some(data.size),
            }
        })
    }
}

impl Lowering<'_> {
    /// An aggregate parameter stays where the caller put it, so a debugger is given its address.
    pub(super) fn keep_address(&mut self, parameter: LocalId, address: Value) {
        let ty = self.types.size_type;
        let slot = self.scratch(ty);
        self.store(Place::object(slot, self.types.align(ty)), ty, address);
        self.kept_addresses.push((parameter, slot));
    }

    /// Ties the finished code to the description of `function`.
    pub(super) fn bind(&mut self, function: &Function) {
        let (unit, declarations) = (self.unit, &self.unit.declarations);
        let Definition::Code(index) = unit.globals[function.global].definition else {
            unreachable!("a function is defined by its code")
        };
        let (mut scopes, mut allocated) = (FxHashMap::default(), Vec::new());
        for (number, (_, scope)) in (0..).zip(declarations.scopes_of(index)) {
            for &(_, storage) in &declarations.variables[scope.variables.clone()] {
                if let Storage::Allocated(local) = storage {
                    allocated.push(local);
                }
            }
            let exprs = scope
                .exprs
                .clone()
                .map(|id| unit.exprs[ExprId::new(id)].origin);
            let stmts = scope.stmts.clone().map(|id| unit.stmts[StmtId::new(id)]);
            // A block lies in the scope around it, but a `for` has the origin of its block.
            let stmts = stmts.filter(|stmt| !matches!(stmt.kind, StmtKind::Block(_)));
            if number > 0 {
                let origins = exprs.chain(stmts.map(|stmt| stmt.origin));
                scopes.extend(origins.map(|origin| (origin, number)));
            }
        }
        allocated.sort_unstable_by_key(|local| local.index());
        let is_allocated = |local: LocalId| {
            (allocated.binary_search_by_key(&local.index(), |each| each.index())).is_ok()
        };
        let stored = (self.storage.iter())
            .filter_map(|(local, &address)| Some((local, address?, is_allocated(local))));
        let kept = (self.kept_addresses.iter()).map(|&(local, address)| (local, address, true));
        let homes = stored
            .chain(kept)
            .filter_map(|(local, address, is_indirect)| {
                match self.builder.as_constant(address)? {
                    Constant::Slot(slot, _) if self.options.debug != DebugLevel::Lines => {
                        Some(Home {
                            key: local.as_u32(),
                            slot,
                            is_indirect,
                        })
                    }
                    _ => None,
                }
            });
        let homes = homes.collect();
        self.builder.bind(scopes, homes);
        if self.options.debug == DebugLevel::Values {
            let keys = self.storage.iter().filter_map(|(local, &storage)| {
                let is_plain = self.frame.locals[local].name.is_some() && !is_allocated(local);
                Some((
                    local.as_u32(),
                    storage.filter(|&it| is_plain && self.builder.is_variable(it))?,
                ))
            });
            let keys = keys.collect();
            self.builder.follow_variables(keys);
        }
    }
}
