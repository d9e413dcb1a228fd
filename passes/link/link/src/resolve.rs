//! Symbol resolution: finds the files to link, and so a definition for each global name.
//!
//! Objects are always linked. A member of an archive is linked if it defines a name that is used and
//! still undefined, and may in turn need more. A shared object only promises that the loader will
//! find the name. Every library is open throughout, so their order matters only if two define the
//! same name: the first wins, and the embedded library comes last.
//!
//! A common symbol is only a tentative definition. It gives way to a library's variable.

use std::path::Path;

use callpipe_asm::object::{Definition, Machine, Section, SymbolName};
use callpipe_asm::{AssemblerService, Binding, Object, SymbolKind, Visibility};
use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use object::elf;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inputs::Inputs;
use crate::program::{Author, Import, Library, MAX_ERRORS, Output, Program, Referent};
use crate::{
    Archive, LibraryProvider, LinkInput, LinkOptions, MemberForm, Relocator, SharedObject,
    constructors, embedded,
};

/// An archive's index, and that of a member in it.
type Member = (usize, usize);

/// Every object that has been through the pass `instrument` uses this symbol.
const SIGN_OF_CHECKS: &str = "__check_declare";

struct Resolver<'a> {
    program: Program,
    /// The needed globals that no library has been asked for yet.
    wanted: Vec<u32>,
    /// What `--wrap` makes of the names of undefined symbols.
    renamed: FxHashMap<Name, Name>,
    /// The wrapped names that only the program can define, such as `main`.
    wrapped_for_all: FxHashSet<Name>,
    /// The COMDAT groups of which a copy has been chosen.
    groups: FxHashSet<Name>,
    archives: Vec<Archive>,
    /// The names whose first offer comes from an archive.
    members: FxHashMap<Name, Member>,
    /// The first shared object to offer each name.
    imports: FxHashMap<Name, Import>,
    extracted: FxHashSet<Member>,
    sought_commons: FxHashSet<Name>,
    is_strictly_aligned: bool,
    has_executable_stack: bool,
    relocator: &'a dyn Relocator,
    cx: &'a Context<'a>,
}

pub(crate) fn resolve(
    mut inputs: Inputs,
    output: Output,
    options: &LinkOptions,
    relocator: &dyn Relocator,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Program> {
    let instruction_set = AssemblerService::of(cx.target())?;
    let mut machine = instruction_set.machine(instruction_set.default_mode().features);
    // With no library to compile for the target's ABI, the objects need only agree with each other.
    if let (None, Some(LinkInput::Object(first))) = (embedded, inputs.files.first()) {
        machine.flags = first.machine.flags;
    }
    let renamed = options.wrap.iter().flat_map(|name| {
        let [plain, wrap, real] =
            ["", "__wrap_", "__real_"].map(|prefix| Name::new(&format!("{prefix}{name}")));
        [(plain, wrap), (real, plain)]
    });
    let wrapped = options.wrap.iter().map(|name| Name::new(name));
    let is_outside_library = |name: &Name| !embedded.is_some_and(|it| it.defines(*name));
    let mut resolver = Resolver {
        program: Program::new(output, machine, options),
        wanted: Vec::new(),
        renamed: renamed.collect(),
        wrapped_for_all: wrapped.filter(is_outside_library).collect(),
        groups: FxHashSet::default(),
        archives: Vec::new(),
        members: FxHashMap::default(),
        imports: FxHashMap::default(),
        extracted: FxHashSet::default(),
        sought_commons: FxHashSet::default(),
        is_strictly_aligned: options.strict_align,
        has_executable_stack: options.executable_stack,
        relocator,
        cx,
    };
    let Program { entry, roots, .. } = &resolver.program;
    for name in entry.iter().chain(roots).copied().collect::<Vec<_>>() {
        let global = resolver.program.global(name);
        resolver.need(global);
    }
    let mut early_archives = 0;
    for input in inputs.files {
        match input {
            LinkInput::Object(object) => resolver.add(object, Author::User)?,
            LinkInput::Archive(archive) => {
                let is_early =
                    early_archives == resolver.archives.len() && !resolver.has_use_for(&archive);
                early_archives += usize::from(is_early);
                resolver.add_archive(archive);
            }
            LinkInput::Shared(library) => {
                let is_needed = !inputs.as_needed.contains(&library.file.name);
                resolver.add_library(*library, is_needed, options)?;
            }
        }
    }
    resolver.warn_of_early_archives(early_archives);

    let has_own_loader = relocator.conventions().has_own_loader;
    let holds_library = output == Output::Static || output != Output::Shared && !has_own_loader;
    // Where the system's loader does the loading, the program may have no helpers to share.
    let holds_helpers = !has_own_loader || options.only_helpers;
    let mut missing = Vec::new();
    while !resolver.wanted.is_empty()
        || !inputs.end_files.is_empty()
        || resolver.replace_commons(embedded)?
    {
        missing.extend(resolver.search_libraries(holds_library)?);
        if !inputs.end_files.is_empty() {
            for object in std::mem::take(&mut inputs.end_files) {
                resolver.add(object, Author::User)?;
            }
        } else if let Some(embedded) = embedded {
            let is_copied = |name: &mut Name| match output {
                Output::Shared => holds_helpers && embedded.is_helper(*name),
                _ => holds_library || embedded.is_start_up(*name),
            };
            missing.retain(|&name| resolver.is_undefined(name));
            let names: Vec<_> = missing.extract_if(.., is_copied).collect();
            for object in embedded.members_defining(&names, resolver.member_form(), cx)? {
                resolver.add(object, Author::EmbeddedLibrary)?;
            }
        }
    }
    if resolver.is_checked() {
        resolver.report_unchecked(embedded.is_some() && !output.is_dynamic())?;
    }
    if cx.error_count() > 0 {
        return Err(Error::reported());
    }
    if output.is_dynamic() {
        let embedded = embedded.filter(|_| !(output == Output::Shared && options.only_helpers));
        if embedded.is_some() && !has_own_loader {
            resolver.refuse_second_c_library()?;
        } else if embedded.is_some() {
            missing.retain(|&name| resolver.is_undefined(name));
            let library =
                embedded::shared_object(missing, &|name| !resolver.is_undefined(name), cx)?;
            resolver.add_library(library, false, options)?;
            // What it uses in turn is the loader's business.
            let added = resolver.program.libraries.len() - 1;
            resolver.program.libraries[added].is_needed = true;
        }
        resolver.import_the_rest();
    }
    Ok(resolver.program)
}

/// Whether the object has a definition that a common symbol gives way to: neither weak, nor
/// common, nor a function.
fn defines_variable(object: &Object, name: Name) -> bool {
    object.symbols.iter().any(|symbol| {
        symbol.global_name() == Some(name)
            && symbol.binding == Binding::Global
            && !matches!(
                symbol.definition,
                Definition::Undefined | Definition::Common
            )
            && matches!(symbol.kind, SymbolKind::Object | SymbolKind::Unknown)
    })
}

impl Resolver<'_> {
    fn is_undefined(&self, name: Name) -> bool {
        self.program.definition_of(name).is_none()
    }

    fn is_checked(&self) -> bool {
        self.program.find(Name::new(SIGN_OF_CHECKS)).is_some()
    }

    /// How the embedded library must be compiled to suit the program.
    fn member_form(&self) -> MemberForm {
        let own = (self.program.files.iter()).filter(|file| file.author != Author::EmbeddedLibrary);
        let mut sections = own.flat_map(|file| &file.object.sections);
        MemberForm {
            is_position_independent: self.program.output.is_dynamic(),
            is_for_debugging: sections.any(|section| section.name.name.as_str() == ".debug_info"),
            is_checked: self.is_checked(),
            is_strictly_aligned: self.is_strictly_aligned,
            is_threaded: (MemberForm::SIGNS_OF_THREADS.iter())
                .any(|name| self.program.find(Name::new(name)).is_some()),
        }
    }

    /// Looks in the libraries for a variable to take the place of each common symbol that has not
    /// been looked for yet. Tells whether there were any such symbols.
    fn replace_commons(&mut self, embedded: Option<&dyn LibraryProvider>) -> Result<bool> {
        let mut commons = Vec::new();
        for index in 0..self.program.globals.len() as u32 {
            let name = self.program.globals[index as usize].name;
            if self.is_common(name) && self.sought_commons.insert(name) {
                commons.push((index, name));
            }
        }
        if commons.is_empty() {
            return Ok(false);
        }
        // An index lists common symbols too, so the first member with the name may not do.
        for archive in 0..self.archives.len() {
            for (name, member) in self.archives[archive].index.clone() {
                if self.is_common(name) && !self.extracted.contains(&(archive, member)) {
                    let object = self.archives[archive].extract(member)?;
                    if defines_variable(&object, name) {
                        self.extracted.insert((archive, member));
                        self.add(object, Author::User)?;
                    }
                }
            }
        }
        for (index, name) in commons {
            if self.is_common(name) && self.is_library_variable(name, embedded)? {
                self.members.remove(&name);
                self.program.globals[index as usize].definition = None;
                self.program.globals[index as usize].is_needed = false;
                self.need(index);
            }
        }
        Ok(true)
    }

    fn is_common(&self, name: Name) -> bool {
        let definition = self.program.definition_of(name);
        definition.is_some_and(|id| self.program.symbol(id).definition == Definition::Common)
    }

    /// Whether a shared object, or else the embedded library, has a variable of that name.
    fn is_library_variable(
        &self,
        name: Name,
        embedded: Option<&dyn LibraryProvider>,
    ) -> Result<bool> {
        if let Some(global) = self.program.find(name)
            && self.program.globals[global as usize].visibility != Visibility::Default
        {
            return Ok(false);
        }
        if let Some(&import) = self.imports.get(&name) {
            let symbol = self.program.imported(import);
            return Ok(symbol.kind == SymbolKind::Object && !symbol.is_weak);
        }
        let Some(embedded) = embedded.filter(|embedded| embedded.defines(name)) else {
            return Ok(false);
        };
        let members = embedded.members_defining(&[name], self.member_form(), self.cx)?;
        Ok(members.iter().any(|member| defines_variable(member, name)))
    }

    /// Says which parts of a program with memory checks go without.
    fn report_unchecked(&self, holds_library: bool) -> Result<()> {
        if !holds_library {
            return Err(Error::new(
                "memory checks need a static link with the embedded C library",
            ));
        }
        if self.is_strictly_aligned {
            return Err(Error::new(
                "memory checks make misaligned accesses, so they cannot be had with `strict-align`",
            ));
        }
        let sign = Some(Name::new(SIGN_OF_CHECKS));
        for file in (self.program.files.iter()).filter(|file| file.author == Author::User) {
            let Object { name, symbols, .. } = &file.object;
            if !symbols.iter().any(|symbol| symbol.global_name() == sign) {
                let message = format!("what `{name}` reads and writes is not checked");
                let help = "memory checks are added when C is compiled; give the `.c` file if there is one";
                self.cx
                    .report(Diagnostic::warning(Origin::NONE, message).help(help));
            }
        }
        Ok(())
    }

    /// The system's loader would bring glibc in, and give half of its names the embedded meanings.
    fn refuse_second_c_library(&self) -> Result<()> {
        for library in (self.program.libraries.iter()).filter(|library| library.is_needed) {
            let mut names = library.interface.needed.iter().chain([&library.name]);
            if let Some(other) = names.find(|name| name.as_str().starts_with("libc.so")) {
                let path = library.path.display();
                let message =
                    format!("`{path}` brings `{other}`, but the link has the embedded C library");
                let help = "compile and link with `--sysroot /`";
                return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
            }
        }
        Ok(())
    }

    fn merged_machine(&self, file: &str, machine: Machine) -> Result<Machine> {
        let own = self.program.machine;
        let merged = match machine.number == own.number {
            true => self.relocator.merge_machines(own, machine),
            false => Err(format!(
                "it is for {}, not for {}",
                machine.processor(),
                own.processor()
            )),
        };
        merged.map_err(|why| Error::new(format!("cannot link `{file}`: {why}")))
    }

    fn need(&mut self, global: u32) {
        if !std::mem::replace(&mut self.program.globals[global as usize].is_needed, true) {
            self.wanted.push(global);
        }
    }

    /// A dynamic link cannot wrap the C library's calls of itself, so a static one does not either.
    fn wrap(&self, object: &mut Object, author: Author) {
        for symbol in &mut object.symbols {
            if symbol.definition == Definition::Undefined
                && let Some(name) = symbol.global_name()
                && let Some(&other) = self.renamed.get(&name)
                && (author == Author::User || self.wrapped_for_all.contains(&name))
            {
                symbol.name = SymbolName::Named(other);
            }
        }
    }

    /// Tells for each section of a new file whether it can never be a part of the program.
    fn discard_sections(&mut self, object: &Object) -> Vec<bool> {
        let is_discarded = |section: &Section| {
            let name = &section.name;
            // What each object says of the processor's features is not true of the whole.
            let is_property =
                name.kind == elf::SHT_NOTE.0 && name.name.as_str() == ".note.gnu.property";
            let is_copy = name.group.is_some_and(|group| self.groups.contains(&group));
            !name.is_allocated() || is_property || is_copy
        };
        let discarded = object.sections.iter().map(is_discarded).collect();
        let groups = object.sections.iter().filter_map(|it| it.name.group);
        self.groups.extend(groups);
        discarded
    }

    fn add(&mut self, mut object: Object, author: Author) -> Result<()> {
        self.program.machine = self.merged_machine(object.name.as_str(), object.machine)?;
        let runs_its_stack = |section: &Section| {
            section.size == 0
                && section.name.is_code()
                && section.name.name.as_str() == ".note.GNU-stack"
        };
        if !self.has_executable_stack && object.sections.iter().any(runs_its_stack) {
            let message = format!(
                "`{}` asks for an executable stack, which it gets only with `-z execstack`",
                object.name
            );
            self.cx.report(Diagnostic::warning(Origin::NONE, message));
        }
        constructors::modernize(&mut object);
        self.wrap(&mut object, author);
        let is_discarded = self.discard_sections(&object);
        let (file, symbol_count) = (self.program.files.len(), object.symbols.len());
        let errors = self.program.add(object, author, is_discarded);
        for error in errors.into_iter().take(MAX_ERRORS) {
            self.cx.report(error);
        }
        for index in 0..symbol_count {
            let added = &self.program.files[file];
            let symbol = &added.object.symbols[index];
            if let Referent::Global(global) = self.program.referent(file, index as u32)
                && added.lacks(symbol)
                && symbol.binding != Binding::Weak
            {
                self.need(global);
            }
        }
        if self.cx.error_count() < MAX_ERRORS {
            Ok(())
        } else {
            Err(Error::reported())
        }
    }

    fn add_archive(&mut self, archive: Archive) {
        for &(name, member) in archive
            .index
            .iter()
            .filter(|(name, _)| !self.imports.contains_key(name))
        {
            self.members
                .entry(name)
                .or_insert((self.archives.len(), member));
        }
        self.archives.push(archive);
    }

    fn add_library(
        &mut self,
        SharedObject { file, interface }: SharedObject,
        is_needed: bool,
        options: &LinkOptions,
    ) -> Result<()> {
        self.merged_machine(&file.name, interface.machine)?;
        let path = Path::new(&file.name);
        let is_searched = options
            .search
            .iter()
            .any(|folder| Some(&**folder) == path.parent());
        let file_name = path
            .file_name()
            .filter(|_| is_searched)
            .unwrap_or(path.as_os_str());
        let name = interface
            .soname
            .unwrap_or_else(|| Name::new(&file_name.to_string_lossy()));
        let libraries = &mut self.program.libraries;
        let library = libraries
            .iter()
            .position(|known| known.name == name)
            .unwrap_or(libraries.len());
        if library == libraries.len() {
            for (symbol, export) in (0..)
                .zip(&interface.symbols)
                .filter(|(_, symbol)| symbol.is_exported)
            {
                let plain = (!export.is_superseded).then_some(export.name);
                let versioned = export
                    .version
                    .map(|version| Name::new(&format!("{}@{version}", export.name)));
                for name in plain.into_iter().chain(versioned) {
                    self.imports.entry(name).or_insert(Import {
                        library: library as u32,
                        symbol,
                    });
                }
            }
            libraries.push(Library {
                path: path.into(),
                name,
                interface,
                is_needed: false,
            });
        }
        if is_needed {
            self.need_library(library);
        }
        Ok(())
    }

    /// What a library uses is looked for as well, though only the loader can insist on it.
    fn need_library(&mut self, index: usize) {
        let library = &mut self.program.libraries[index];
        if !std::mem::replace(&mut library.is_needed, true) {
            let uses = library.interface.imports().filter(|symbol| !symbol.is_weak);
            for name in uses.map(|symbol| symbol.name).collect::<Vec<_>>() {
                let global = self.program.global(name);
                self.wanted.push(global);
            }
        }
    }

    /// Whether a linker that reads each file once, in order, would take anything from the archive.
    fn has_use_for(&self, archive: &Archive) -> bool {
        archive
            .index
            .iter()
            .any(|&(name, _)| self.program.find(name).is_some() && self.is_undefined(name))
    }

    /// Such a linker would have passed over the first `count` archives, and then failed.
    fn warn_of_early_archives(&self, count: usize) {
        if count == 0 {
            return;
        }
        let later = self.archives[count..]
            .iter()
            .flat_map(|archive| &archive.index);
        let later: FxHashSet<_> = later
            .map(|(name, _)| name)
            .chain(self.imports.keys())
            .collect();
        let mut warned = FxHashSet::default();
        for file in &self.program.files {
            for symbol in &file.object.symbols {
                if let Some(name) = symbol
                    .global_name()
                    .filter(|name| self.is_undefined(*name) && !later.contains(name))
                    && symbol.binding != Binding::Weak
                    && let Some(&(archive, _)) = self.members.get(&name)
                    && warned.insert(archive)
                {
                    let (archive, user) = (self.archives[archive].name, file.object.name);
                    let message = format!(
                        "`{archive}` is given too early: `{user}` comes later, and needs its `{name}`"
                    );
                    let help =
                        "give each archive after the files that use it; GNU ld would not link this";
                    self.cx
                        .report(Diagnostic::warning(Origin::NONE, message).help(help));
                }
            }
        }
    }

    /// Gets all that is wanted from the archives and shared objects, and gives the names that they lack.
    /// Those that only shared objects use count if the output `holds_library` for them.
    fn search_libraries(&mut self, holds_library: bool) -> Result<Vec<Name>> {
        let mut missing = Vec::new();
        while !self.wanted.is_empty() {
            let mut in_archives = Vec::new();
            for index in std::mem::take(&mut self.wanted) {
                let global = &self.program.globals[index as usize];
                if global.definition.is_some() {
                    continue;
                } else if let Some(&member) = self.members.get(&global.name) {
                    in_archives.push((global.name, member));
                } else if let Some(import) = self.imports.get(&global.name) {
                    let (library, libraries) = (import.library as usize, &self.program.libraries);
                    let brings_it = |other: &Library| {
                        other.is_needed && other.interface.needed.contains(&libraries[library].name)
                    };
                    if global.is_needed || !libraries.iter().any(brings_it) {
                        self.need_library(library);
                    }
                } else if global.is_needed || holds_library {
                    missing.push(global.name);
                }
            }
            self.extract(in_archives)?;
        }
        Ok(missing)
    }

    /// Members are parsed in parallel and added in order. One may define what a later one was
    /// wanted for, and the later one is then left out, as if they came one by one.
    fn extract(&mut self, wanted: Vec<(Name, Member)>) -> Result<()> {
        let members: FxHashSet<_> = wanted.iter().map(|&(_, member)| member).collect();
        let archives = &self.archives;
        let mut parsed: FxHashMap<_, _> = Vec::from_iter(members)
            .into_par_iter()
            .map(|(archive, member)| ((archive, member), archives[archive].extract(member)))
            .collect();
        for (name, member) in wanted {
            if self.is_undefined(name)
                && self.extracted.insert(member)
                && let Some(object) = parsed.remove(&member)
            {
                self.add(object?, Author::User)?;
            }
        }
        Ok(())
    }

    /// Binds each name that no object defines to the shared object that offers it.
    fn import_the_rest(&mut self) {
        let Program {
            globals, libraries, ..
        } = &mut self.program;
        for global in globals.iter_mut().filter(|global| {
            global.definition.is_none() && global.visibility == Visibility::Default
        }) {
            let offer = self.imports.get(&global.name).copied();
            global.import = offer.filter(|import| libraries[import.library as usize].is_needed);
        }
    }
}
