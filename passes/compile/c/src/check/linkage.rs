//! Globals: how several declarations make one (C17 6.2.2, 6.9), and which ones the unit needs.

use callpipe_core::{Diagnostic, Name};
use callpipe_ir::Attribute;
use cranelift_entity::EntitySet;

use super::Checker;
use super::declaration::Declared;
use super::scope::Meaning;
use crate::ast::Storage;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{
    Base, Definition, Global, GlobalId, GlobalScope, Properties, Static, Stmt, StmtKind,
};
use crate::types::{Class, Length, Type, TypeKind};

impl Declared<'_> {
    pub(super) fn properties(&self) -> Properties {
        let mut properties = Properties {
            asm_label: self.declarator.asm_label,
            ..self.requests.properties
        };
        if self.specifiers.is_noreturn {
            properties.attributes.insert(Attribute::NoReturn);
        }
        properties
    }
}

/// A file's own `static` function of such a name would catch the calls that the compiler makes, so
/// it gets another. All the other names that it calls are reserved.
const CALLED_BY_GENERATED_CODE: [&str; 8] = [
    "memcpy", "memset", "fma", "fmaf", "fmal", "sqrt", "sqrtf", "sqrtl",
];

impl Checker<'_> {
    pub(super) fn new_global(
        &mut self,
        identifier: Option<Symbol>,
        ty: Type,
        scope: GlobalScope,
        definition: Definition,
    ) -> GlobalId {
        let mut properties = Properties::default();
        let spelling = identifier.map_or(&b""[..], |name| self.unit.lexemes.symbols.bytes(name));
        if matches!(
            spelling,
            b"setjmp" | b"_setjmp" | b"sigsetjmp" | b"__sigsetjmp" | b"vfork" | b"getcontext"
        ) {
            properties.attributes.insert(Attribute::ReturnsTwice);
        }
        self.unit.globals.push(Global {
            identifier,
            name: None,
            ty,
            typedef: None,
            scope,
            definition,
            is_thread_local: false,
            is_constexpr: false,
            is_inline: false,
            needs_external_definition: false,
            is_inline_only: false,
            is_address_taken: false,
            properties,
            origin: self.origin,
        })
    }

    fn conflict(&self, global: GlobalId, message: String) -> Diagnostic {
        self.error(message)
            .note(self.unit.globals[global].origin, "the earlier declaration")
    }

    /// Finds or makes the global that a declaration with linkage names, and puts it in scope.
    pub(super) fn link(&mut self, declared: &Declared, is_function: bool) -> Fallible<GlobalId> {
        let &Declared {
            name,
            ty,
            specifiers,
            ..
        } = declared;
        let is_static = specifiers.storage == Some(Storage::Static) || specifiers.is_constexpr;
        match specifiers.storage {
            Some(Storage::Register) if declared.declarator.asm_label.is_some() => {
                return self.fail("global register variables are not supported");
            }
            Some(storage @ (Storage::Auto | Storage::Register | Storage::Typedef)) => {
                return self.fail(format!(
                    "`{}` is not allowed for a function, or outside one",
                    storage.text()
                ));
            }
            _ if is_static && !self.scopes.at_file_scope() => {
                return self.fail("a function declared inside another cannot be `static`");
            }
            _ if is_function && specifiers.is_thread_local => {
                return self.fail("a function cannot be thread-local");
            }
            _ => {}
        }
        let global = match self.linked[name] {
            Some(global) => {
                // `extern` takes over the linkage of a visible declaration (C17 6.2.2p4).
                let inherits =
                    (is_function || specifiers.storage == Some(Storage::Extern)) && !is_static;
                let earlier = &self.unit.globals[global];
                if !inherits && is_static != (earlier.scope == GlobalScope::Internal) {
                    let message = format!(
                        "`{}` is declared both with and without `static`",
                        self.name(name)
                    );
                    return Err(self.conflict(global, message).into());
                }
                if earlier.is_thread_local != specifiers.is_thread_local {
                    let message = format!(
                        "`{}` is declared both with and without `_Thread_local`",
                        self.name(name)
                    );
                    return Err(self.conflict(global, message).into());
                }
                global
            }
            None => {
                let id = self.new_global(
                    Some(name),
                    ty,
                    if is_static {
                        GlobalScope::Internal
                    } else {
                        GlobalScope::External
                    },
                    Definition::None,
                );
                let global = &mut self.unit.globals[id];
                (global.is_thread_local, global.is_constexpr) =
                    (specifiers.is_thread_local, specifiers.is_constexpr);
                id
            }
        };
        if !self.scopes.own(name).is_some_and(
            |earlier| matches!(earlier.meaning, Meaning::Global(same) if same == global),
        ) {
            self.bind_new(name, Meaning::Global(global))?;
        }
        self.linked[name] = Some(global);
        Ok(global)
    }

    /// Adds what a declaration says to its global.
    pub(super) fn redeclare(
        &mut self,
        id: GlobalId,
        declared: &Declared,
        defines: bool,
    ) -> Fallible<()> {
        let &Declared {
            name,
            ty,
            specifiers,
            ref requests,
            ..
        } = declared;
        self.unit.globals[id].properties.may_be_unused |= requests.may_be_unused;
        let was_implicit = self
            .implicit
            .iter()
            .position(|&implicit| implicit == id)
            .map(|index| self.implicit.swap_remove(index));
        let earlier = &self.unit.globals[id];
        let (earlier_type, types) = (earlier.ty, &mut self.unit.types);
        let merged = if types.are_compatible(earlier_type, ty) {
            types.composite(ty, earlier_type)
        } else if was_implicit.is_some()
            && types
                .signature(ty)
                .is_some_and(|signature| signature.result == Type::VOID)
        {
            ty
        } else {
            let message = format!(
                "`{}` is declared as `{}` here, but as `{}` before",
                self.name(name),
                self.spell(ty),
                self.spell(earlier_type)
            );
            return Err(self.conflict(id, message).into());
        };
        let defines = defines || requests.alias.is_some() && !requests.properties.is_weak_reference;
        if defines
            && !matches!(earlier.definition, Definition::None | Definition::Tentative)
            && !earlier.is_inline_only
        {
            let error = self.error(format!("`{}` is defined twice", self.name(name)));
            return Err(error.note(earlier.origin, "the first definition").into());
        }
        let target = requests
            .alias
            .map(|target| self.unit.text(target))
            .map(|target| self.unit.lexemes.symbols.intern(target.as_bytes()));

        let global = &mut self.unit.globals[id];
        global.ty = merged;
        if declared.properties().is_gnu_inline && !global.properties.is_gnu_inline {
            // Earlier prototypes were judged by C99's rules, which no longer apply.
            global.needs_external_definition = false;
        }
        global.properties.merge(declared.properties());
        global.properties.visibility = global.properties.visibility.or(specifiers.visibility);
        global.is_inline |= specifiers.is_inline;
        let is_gnu_inline = global.properties.is_gnu_inline || self.unit.lexemes.standard.is_c89();
        let is_extern = specifiers.storage == Some(Storage::Extern);
        // In GNU's older rules, `extern inline` means what C99's plain `inline` does, and the reverse.
        global.needs_external_definition |= self.function.is_none()
            && if is_gnu_inline {
                specifiers.is_inline && !is_extern
            } else {
                !specifiers.is_inline || is_extern
            };
        if defines {
            global.is_inline_only = is_gnu_inline && specifiers.is_inline && is_extern;
        }
        if defines || matches!(global.definition, Definition::None) {
            global.origin = self.origin;
        }
        if global.properties.is_weak_reference {
            global.properties.asm_label = requests.alias.or(global.properties.asm_label);
        } else if let Some(target) = target {
            global.definition = Definition::Alias(target);
        }
        Ok(())
    }

    /// Checks a part of a function. Unless it is `reached`, or a label leads into it, it gives no
    /// reason to emit an inline function, whose own needs the program may not meet.
    #[inline]
    pub(super) fn reached_if<T>(
        &mut self,
        is_reached: bool,
        check: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Fallible<T> {
        let (references, statements) = (self.frame.references.len(), self.unit.stmts.len());
        let checked = check(self)?;
        let is_label = |stmt: &Stmt| {
            matches!(
                stmt.kind,
                StmtKind::Label(_) | StmtKind::Case(..) | StmtKind::Default(_)
            )
        };
        if !is_reached
            && !self.unit.stmts.values().as_slice()[statements..]
                .iter()
                .any(is_label)
        {
            let globals = &self.unit.globals;
            let inline = self
                .frame
                .references
                .extract_if(references.., |id| globals[*id].is_inline);
            self.unreached.extend(inline);
        }
        Ok(checked)
    }

    pub(super) fn finish_unit(&mut self) -> Fallible<()> {
        self.check_wrapper_copies()?;
        self.add_nested_functions();
        for weak in std::mem::take(&mut self.unit.lexemes.pragmas.weak) {
            self.origin = weak.origin;
            let model = weak
                .target
                .and_then(|target| self.linked[target])
                .map(|target| self.unit.globals[target].ty);
            let declared = self.linked[weak.name].or_else(|| {
                Some(self.new_global(
                    Some(weak.name),
                    model?,
                    GlobalScope::External,
                    Definition::None,
                ))
            });
            if let Some(global) = declared.map(|global| &mut self.unit.globals[global]) {
                global.properties.is_weak = true;
                global.definition = weak.target.map_or(global.definition, Definition::Alias);
            }
        }
        for id in self.unit.globals.keys() {
            self.attempt(|this| this.settle(id))?;
        }
        self.name_needed_globals()
    }

    /// Decides what only the end of the unit can.
    fn settle(&mut self, id: GlobalId) -> Fallible<()> {
        let global = &mut self.unit.globals[id];
        self.origin = global.origin;
        match (global.definition, self.unit.types[global.ty].kind) {
            (Definition::None | Definition::Tentative, _)
                if global.properties.is_weak_reference =>
            {
                (global.definition, global.scope) = (Definition::None, GlobalScope::External);
                global.properties.is_weak = true;
            }
            (Definition::None, TypeKind::Function(_))
                if let Some(resolver) = global.properties.resolver =>
            {
                let resolver = self.unit.text(resolver);
                let resolver = self.unit.lexemes.symbols.intern(resolver.as_bytes());
                let resolver = self.alias_target(id, resolver)?;
                self.unit.globals[resolver]
                    .properties
                    .attributes
                    .insert(Attribute::Used);
            }
            _ if global.properties.is_weak_reference || global.properties.resolver.is_some() => {
                return self.fail(
                    "`weakref` is for what has no definition here, and `ifunc` for such a function",
                );
            }
            (Definition::Code(_), _) if global.scope == GlobalScope::External => {
                let is_gnu_inline =
                    global.properties.is_gnu_inline || self.unit.lexemes.standard.is_c89();
                global.is_inline_only = !global.needs_external_definition
                    && if is_gnu_inline {
                        global.is_inline_only
                    } else {
                        global.is_inline
                    };
                // A call may use the inline definition (C17 6.7.4p7). Choosing it always makes
                // a program link whether or not the pipeline inlines.
                if global.is_inline_only && !is_gnu_inline && !global.is_address_taken {
                    (global.is_inline_only, global.scope) = (false, GlobalScope::Internal);
                }
            }
            (Definition::Code(_), _) => global.is_inline_only = false,
            // C17 6.9.2p5.
            (Definition::Tentative, TypeKind::Array(element, Length::Unknown))
                if global.scope != GlobalScope::Private =>
            {
                global.ty = self.unit.types.array_of(element, Length::Fixed(1));
                self.warn("this array has no length, so it gets one element");
            }
            (Definition::Tentative, _) if global.scope != GlobalScope::Private => {
                let properties = &mut global.properties;
                properties.is_common |= self.options.common && !properties.is_never_common;
                let (name, ty) = (global.identifier.expect("it has linkage"), global.ty);
                self.require_complete(name, ty)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Names what the object file must have, and all that those things mention.
    fn name_needed_globals(&mut self) -> Fallible<()> {
        let is_root = |global: &Global| {
            let Properties {
                attributes,
                constructor,
                destructor,
                ..
            } = global.properties;
            let is_kept =
                attributes.contains(Attribute::Used) || constructor.or(destructor).is_some();
            match (global.definition, global.scope) {
                (Definition::None, _) => global.properties.resolver.is_some(),
                (_, GlobalScope::External) => !global.is_inline_only,
                (_, GlobalScope::Internal) => is_kept || !global.is_inline,
                (_, GlobalScope::Private) => is_kept,
            }
        };
        let mut waiting: Vec<GlobalId> = self
            .unit
            .globals
            .iter()
            .filter(|(_, global)| is_root(global))
            .map(|(id, _)| id)
            .collect();
        let mut needed = EntitySet::with_capacity(self.unit.globals.len());
        while let Some(id) = waiting.pop() {
            if !needed.insert(id) {
                continue;
            }
            match self.unit.globals[id].definition {
                Definition::Code(index) => waiting.extend(
                    self.functions[index]
                        .frame
                        .references
                        .iter()
                        .filter(|&&other| !needed.contains(other)),
                ),
                Definition::Data(pieces) => {
                    waiting.extend(self.unit.pieces[pieces].iter().filter_map(|piece| {
                        match self.unit.static_value(piece.value) {
                            Some(Static::Address(Base::Global(global), _)) => Some(global),
                            _ => None,
                        }
                    }))
                }
                Definition::Alias(target) => {
                    waiting.extend(self.attempt(|this| this.alias_target(id, target))?)
                }
                _ => {}
            }
        }
        let mut private = 0;
        for id in needed.iter() {
            let global = &self.unit.globals[id];
            let identifier = global
                .identifier
                .map(|name| self.unit.lexemes.symbols.text(name));
            private += usize::from(global.scope == GlobalScope::Private);
            let name = match (global.properties.asm_label, identifier, global.definition) {
                (Some(label), ..) => Name::new(&self.unit.text(label)),
                (_, Some(identifier), _)
                    if global.scope == GlobalScope::Internal
                        && CALLED_BY_GENERATED_CODE.contains(&&*identifier) =>
                {
                    Name::new(&format!("{identifier}.static"))
                }
                (_, Some(identifier), _) if global.scope != GlobalScope::Private => {
                    Name::new(&identifier)
                }
                (_, Some(identifier), _) => Name::new(&format!("{identifier}.{private}")),
                (.., Definition::String(_)) => Name::new(&format!(".L.str.{private}")),
                _ => Name::new(&format!(".L.data.{private}")),
            };
            match global.definition {
                Definition::Code(index) => self.functions[index].name = Some(name),
                Definition::None
                    if global.scope == GlobalScope::Internal
                        && global.properties.resolver.is_none()
                        && self.unit.types.class(global.ty) == Class::Function =>
                {
                    self.reporter.warn(Diagnostic::warning(
                        global.origin,
                        format!("the `static` function `{name}` is used but never defined"),
                    ));
                }
                _ => {}
            }
            self.unit.globals[id].name = Some(name);
        }
        for &id in self.unreached.iter().filter(|&&id| !needed.contains(id)) {
            let global = &mut self.unit.globals[id];
            let symbols = &self.unit.lexemes.symbols;
            global.name = global.identifier.map(|name| Name::new(&symbols.text(name)));
            (global.definition, global.is_inline_only) = (Definition::None, false);
        }
        Ok(())
    }

    /// The definition whose name for the linker is `target`.
    fn alias_target(&mut self, alias: GlobalId, target: Symbol) -> Fallible<GlobalId> {
        let (unit, spelling) = (&self.unit, self.unit.lexemes.symbols.bytes(target));
        let is_target = |&id: &GlobalId| {
            let global = &unit.globals[id];
            let is_named = global.properties.asm_label.map_or(
                global.identifier == Some(target) && global.scope != GlobalScope::Private,
                |label| *unit.lexemes.strings[label].bytes == *spelling,
            );
            is_named && id != alias && !matches!(global.definition, Definition::None)
        };
        let found = self.linked[target]
            .into_iter()
            .chain(unit.globals.keys())
            .find(is_target);
        self.origin = unit.globals[alias].origin;
        found.ok_or_else(|| {
            self.error(format!(
                "this is an alias of `{}`, which the file does not define",
                self.name(target)
            ))
            .into()
        })
    }
}
