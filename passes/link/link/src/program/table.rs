//! Enters a file's symbols in the table of globals, and chooses among the definitions of a name.

use callpipe_asm::object::{Definition, Symbol};
use callpipe_asm::{Binding, Object, SymbolKind, Visibility};
use callpipe_core::{Diagnostic, Name};

use super::{Author, File, Global, LOCAL, Program, SymbolId};

/// Of two definitions the one with the greater precedence wins. The program's own come before the
/// embedded library's, so that it can have a `getline` of its own, or replace `malloc`.
fn precedence(symbol: &Symbol, author: Author) -> (bool, u8) {
    let strength = match (symbol.binding, symbol.definition) {
        (Binding::Weak, _) => 0,
        (_, Definition::Common) => 1,
        _ => 2,
    };
    (author != Author::EmbeddedLibrary, strength)
}

impl File {
    /// Whether a symbol of this file only refers to its name, which another file must define.
    pub fn lacks(&self, symbol: &Symbol) -> bool {
        symbol.definition == Definition::Undefined
            || symbol
                .section()
                .is_some_and(|section| self.is_discarded[section])
    }
}

impl Program {
    /// The index in `globals` of a name, which is entered if it is new.
    pub fn global(&mut self, name: Name) -> u32 {
        *self.by_name.entry(name).or_insert_with(|| {
            self.globals.push(Global {
                name,
                definition: None,
                import: None,
                is_needed: false,
                visibility: Visibility::Default,
                is_thread_local: false,
            });
            self.globals.len() as u32 - 1
        })
    }

    /// The index in `globals` that a symbol of a new file gets.
    fn enter(&mut self, symbol: &Symbol) -> u32 {
        let Some(mut name) = symbol.global_name() else {
            return LOCAL;
        };
        // The default version of a symbol is the one that its plain name means.
        if symbol.definition != Definition::Undefined
            && self.output.is_dynamic()
            && let Some((plain, _)) = name.as_str().split_once("@@")
        {
            name = Name::new(plain);
        }
        let index = self.global(name);
        let global = &mut self.globals[index as usize];
        global.is_thread_local |= symbol.kind == SymbolKind::ThreadLocal;
        if symbol.visibility != Visibility::Default
            && matches!(
                global.visibility,
                Visibility::Default | Visibility::Protected
            )
        {
            global.visibility = symbol.visibility;
        }
        index
    }

    /// Adds a file and its symbols. Gives an error for each name that now has two definitions.
    pub fn add(
        &mut self,
        object: Object,
        author: Author,
        is_discarded: Vec<bool>,
    ) -> Vec<Diagnostic> {
        let globals = object.symbols.iter().map(|it| self.enter(it)).collect();
        let file = self.files.len();
        self.files.push(File {
            object,
            author,
            globals,
            is_discarded,
        });

        let mut errors = Vec::new();
        for index in 0..self.files[file].globals.len() {
            let global = self.files[file].globals[index];
            let id = SymbolId {
                file: file as u32,
                index: index as u32,
            };
            if global != LOCAL && !self.files[file].lacks(self.symbol(id)) {
                errors.extend(self.define(global, id));
            }
        }
        errors
    }

    fn define(&mut self, global: u32, new: SymbolId) -> Option<Diagnostic> {
        let old = *self.globals[global as usize].definition.get_or_insert(new);
        let [old_precedence, new_precedence] =
            [old, new].map(|id| precedence(self.symbol(id), self.files[id.file as usize].author));
        let symbol = *self.symbol(new);
        // A file can define a name twice only as `name` and `name@@VERSION`, and then the latter counts.
        if new_precedence > old_precedence
            || old.file == new.file && old != new && symbol.name.to_string().contains("@@")
        {
            self.globals[global as usize].definition = Some(new);
        } else if old.file != new.file
            && new_precedence == old_precedence
            && symbol.binding != Binding::Weak
        {
            if symbol.definition != Definition::Common {
                return Some(self.duplicate(old, new));
            }
            // Common symbols merge into one that is large and aligned enough for all.
            let merged = &mut self.files[old.file as usize].object.symbols[old.index as usize];
            (merged.size, merged.value) =
                (merged.size.max(symbol.size), merged.value.max(symbol.value));
        }
        None
    }

    fn duplicate(&self, first: SymbolId, second: SymbolId) -> Diagnostic {
        let file_name = |id: SymbolId| self.files[id.file as usize].object.name;
        let (name, origin) = (self.symbol(second).name, self.symbol(second).origin);
        Diagnostic::error(
            origin,
            format!(
                "`{name}` is defined twice, the second time in `{}`",
                file_name(second)
            ),
        )
        .note(
            self.symbol(first).origin,
            format!("it is first defined in `{}`", file_name(first)),
        )
    }
}
