//! What each of GNU ld's options means for the pipeline, and which files they name.

use std::path::{Path, PathBuf};

use callpipe_core::pipeline::Setting;
use callpipe_core::plan::Input;
use callpipe_core::{Error, FileFormat, Result, Sources};
use callpipe_link::{Found, Output, Search};

use super::arguments::{Arguments, is_among, is_option, unsupported};
use super::file::File;
use super::recipe::{Recipe, X86_64};
use crate::sysroot::{Linking, Sysroot};
use crate::{Flag, Role};

/// These ask for what happens anyway. Groups are among them because every archive is searched until
/// the link ends, and `-hash-style` because both tables are always written.
const ALWAYS_SO: &str =
    "-start-group -end-group -( -) -hash-style=* -EL -O* -X -sort-common -sort-common=* -no-warn-execstack -no-warn-mismatch -eh-frame-hdr
    -no-copy-dt-needed-entries -undefined-version -no-warn-rwx-segments";
const KEYWORDS_ALWAYS_SO: &str = "text origin combreloc noseparate-code common-page-size=*";
/// A program does the same without these, so they get a warning instead of an error.
const UNHEEDED: &str = "-x -warn-common -no-eh-frame-hdr -no-undefined-version";

/// The options that turn one of `link` on, and those that turn it off.
const SWITCHES: [(&str, &str, &str); 12] = [
    ("unprotected", "-N -omagic", "-no-omagic"),
    ("gc-sections", "-gc-sections", "-no-gc-sections"),
    ("relax", "-relax", "-no-relax"),
    ("export-dynamic", "-E -export-dynamic", "-no-export-dynamic"),
    ("inherit-rpath", "-disable-new-dtags", "-enable-new-dtags"),
    ("build-id", "-build-id -build-id=sha1", "-build-id=none"),
    ("allow-undefined", "-zundefs", "-no-undefined -zdefs"),
    (
        "allow-undefined-in-libraries",
        "-allow-shlib-undefined",
        "-no-allow-shlib-undefined",
    ),
    ("bind-now", "-znow", "-zlazy"),
    ("relro", "-zrelro", "-znorelro"),
    ("no-delete", "-znodelete", ""),
    ("executable-stack", "-zexecstack", "-znoexecstack"),
];

/// The options whose value is that of one of `link`, and those that add theirs to a list.
const VALUES: [(&str, &str); 6] = [
    ("-sort-section=", "sort-sections"),
    ("-entry=", "entry"),
    ("-e=", "entry"),
    ("-soname=", "soname"),
    ("-h=", "soname"),
    ("-dynamic-linker=", "dynamic-linker"),
];
const LISTS: [(&str, &str); 8] = [
    ("-script=", "scripts"),
    ("-defsym=", "define-symbols"),
    ("-rpath=", "rpath"),
    ("-R", "rpath"),
    ("-undefined=", "undefined"),
    ("-u=", "undefined"),
    ("-wrap=", "wrap"),
    ("-version-script=", "version-scripts"),
];

/// What `-m` calls each target.
const EMULATIONS: [(&str, &str); 3] = [
    ("elf32lriscv*", "riscv32"),
    ("elf64lriscv*", "riscv64"),
    ("elf_x86_64", X86_64),
];

enum Item {
    File(File),
    Library(String),
}

/// The options that hold for the files that follow them.
#[derive(Clone, Copy, Default)]
struct State {
    is_whole: bool,
    is_as_needed: bool,
    is_static: bool,
}

/// The files and libraries of a link, in the order of the command line.
#[derive(Default)]
pub struct Link {
    items: Vec<(Item, State)>,
    state: State,
    pushed_states: Vec<State>,
    search: Vec<PathBuf>,
    /// The value of `-Map`.
    pub map: Option<PathBuf>,
    /// Whether `--version` is given, so that nothing is to be linked.
    pub asks_version: bool,
    /// Whether `-v` is given.
    pub shows_version: bool,
    is_pie: bool,
    /// Whether libraries are looked for only where the command line says.
    skips_system_folders: bool,
    /// The value of `--sysroot`.
    pub sysroot: Option<PathBuf>,
    pub(super) is_static: bool,
    pub(super) has_static_libgcc: bool,
    pub(super) has_start_files: bool,
    pub(super) has_default_libraries: bool,
}

impl Link {
    /// Takes one word for the linker, whether from its own command line or from `cc -Wl,`.
    pub fn take(&mut self, word: &str, rest: &mut Arguments, recipe: &mut Recipe) -> Result<()> {
        if !is_option(word) {
            let format = FileFormat::of_path(Path::new(word));
            self.add_file(File {
                path: word.into(),
                format,
            });
            return Ok(());
        }
        // A long option may have one dash or two.
        let option = word
            .strip_prefix('-')
            .filter(|rest| rest.starts_with('-'))
            .unwrap_or(word);
        let keyword = rest.value(word, "-z")?;
        let option = &keyword
            .as_ref()
            .map_or(option.into(), |keyword| format!("-z{keyword}"))[..];
        if take_setting(option, rest, recipe)? {
            return Ok(());
        }
        match option {
            "-shared" | "-Bshareable" => recipe.linker = Some("link-shared"),
            "-r" | "-i" | "-relocatable" => {
                recipe.linker = Some("link-partial");
                (self.has_start_files, self.has_default_libraries) = (false, false);
            }
            "-version" => self.asks_version = true,
            "-v" | "-V" => self.shows_version = true,
            _ if let Some(size) = option.strip_prefix("-zmax-page-size=") => {
                recipe.set(Role::Linker, "page-size", number(size, 10, word)?)
            }
            _ if let Some(address) = rest.value(option, "-Ttext=")? => {
                recipe.set(Role::Linker, "text-address", number(&address, 16, word)?)
            }
            _ if let Some(address) = rest.value(option, "-Tdata=")? => {
                recipe.set(Role::Linker, "data-address", number(&address, 16, word)?)
            }
            _ if is_among(option, "-Tbss -Tbss=* -Ttext-segment* -Trodata-segment*") => {
                return Err(unsupported(word));
            }
            _ if let Some(path) = rest.value(option, "-T")? => {
                recipe.append(Role::Linker, "scripts", path)
            }
            "-pie" | "-pic-executable" | "-no-pie" => self.is_pie = option != "-no-pie",
            "-whole-archive" | "-no-whole-archive" => {
                self.state.is_whole = option == "-whole-archive"
            }
            "-as-needed" | "-no-as-needed" => self.state.is_as_needed = option == "-as-needed",
            "-static" | "-Bstatic" | "-dn" | "-non_shared" => self.state.is_static = true,
            "-Bdynamic" | "-dy" | "-call_shared" => self.state.is_static = false,
            "-push-state" => self.pushed_states.push(self.state),
            "-pop-state" => {
                self.state = self
                    .pushed_states
                    .pop()
                    .ok_or_else(|| Error::new("`--pop-state` has no `--push-state`"))?
            }
            "-fatal-warnings" => recipe.warnings.fatal_in.push(Role::Linker),
            "-nostdlib" => self.skips_system_folders = true,
            "-Bsymbolic" => recipe.set(Role::Linker, "symbolic", "all"),
            "-Bsymbolic-functions" => recipe.set(Role::Linker, "symbolic", "functions"),
            "-s" | "-strip-all" => recipe.set(Role::Linker, "strip", "all"),
            "-S" | "-strip-debug" => recipe.set(Role::Linker, "strip", "debug"),
            _ if let Some(keyword) = keyword => {
                if !is_among(&keyword, KEYWORDS_ALWAYS_SO) {
                    return Err(unsupported(&format!("-z {keyword}")));
                }
            }
            _ if is_among(option, ALWAYS_SO) => {}
            _ if is_among(option, UNHEEDED) => recipe
                .warnings
                .notices
                .push(format!("the linker option `{word}` has no effect")),
            // The link never opens the libraries' own libraries, so it need not find them.
            _ if rest.value(option, "-rpath-link=")?.is_some() => {}
            _ if let Some(path) = rest.value(option, "-Map=")? => self.map = Some(path.into()),
            _ if let Some(path) = rest.value(option, "-sysroot=")? => {
                self.sysroot = Some(path.into())
            }
            _ if let Some(folder) = rest.value(word, "-L")? => self.search.push(folder.into()),
            _ if let Some(name) = rest.value(word, "-l")? => self.add_library(&name),
            _ if recipe.take(word, rest)? => {}
            _ if let Some(emulation) = rest.value(word, "-m")? => {
                let found = EMULATIONS.iter().find(|row| is_among(&emulation, row.0));
                let (_, target) = found.ok_or_else(|| unsupported(&format!("-m {emulation}")))?;
                recipe.target = Some((*target).into());
            }
            _ => return Err(unsupported(word)),
        }
        Ok(())
    }

    pub(super) fn add_file(&mut self, file: File) {
        self.items.push((Item::File(file), self.state));
    }

    fn add_library(&mut self, name: &str) {
        self.items.push((Item::Library(name.into()), self.state));
    }

    /// The files, without the libraries that `-l` names.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.items.iter().filter_map(|(item, _)| match item {
            Item::File(file) => Some(file),
            Item::Library(_) => None,
        })
    }

    /// What `-L` and `-l` say, as settings of the linker.
    pub(super) fn library_settings(&self) -> impl Iterator<Item = (Role, Setting)> {
        let folders = self.search.iter();
        let names = self.items.iter().filter_map(|(item, _)| match item {
            Item::Library(name) => Some(Flag::Library.setting(name)),
            Item::File(_) => None,
        });
        (folders.map(|it| Flag::LibraryFolder.setting(&it.to_string_lossy()))).chain(names)
    }

    /// The system that `--sysroot` names, if any.
    pub fn find_sysroot(&self, recipe: &Recipe, sources: &Sources) -> Result<Option<Sysroot>> {
        let find = |folder| Sysroot::find(folder, &recipe.target(sources)?);
        self.sysroot.as_deref().map(find).transpose()
    }

    /// Opens the files and libraries, and tells the linker of `recipe` how to treat them.
    pub fn inputs(
        &self,
        recipe: &mut Recipe,
        sysroot: Option<&Sysroot>,
        sources: &Sources,
    ) -> Result<Vec<Input>> {
        let system_folders = match sysroot {
            Some(sysroot) if !self.skips_system_folders => sysroot.library_folders(),
            _ => &[],
        };
        let folders: Vec<_> = self.search.iter().chain(system_folders).cloned().collect();
        recipe.set(Role::Linker, "embedded-library", self.has_default_libraries);
        recipe.set(Role::Linker, "only-helpers", !self.has_default_libraries);
        let mut inputs = Vec::new();
        for (item, state) in &self.items {
            let search = Search {
                folders: &folders,
                sysroot: self.sysroot.as_deref(),
                is_static: self.is_static || state.is_static,
                sources,
            };
            inputs.extend(open(item, *state, &search, recipe)?);
        }
        for folder in &self.search {
            recipe.add_flag(Flag::LibraryFolder, &folder.to_string_lossy());
        }
        recipe.set(Role::Linker, "static", self.is_static);
        recipe.set(Role::Linker, "pie", self.is_pie);
        if let Some(sysroot) = sysroot.filter(|_| recipe.linker != Some("link-partial")) {
            let output = match self {
                _ if recipe.linker == Some("link-shared") => Output::Shared,
                Link {
                    is_static: true, ..
                } => Output::Static,
                Link { is_pie: true, .. } => Output::Movable,
                _ => Output::Dynamic,
            };
            recipe.settings.extend(sysroot.link_settings(Linking {
                output,
                has_start_files: self.has_start_files,
                has_libraries: self.has_default_libraries,
                has_static_libgcc: self.has_static_libgcc,
            }));
        }
        Ok(inputs)
    }
}

/// A number that has `0x` before it, or else is in the base `usual`.
fn number(text: &str, usual: u32, option: &str) -> Result<u64> {
    let (digits, base) = text
        .strip_prefix("0x")
        .map_or((text, usual), |digits| (digits, 16));
    u64::from_str_radix(digits, base)
        .map_err(|_| Error::new(format!("`{option}` needs a number, not `{text}`")))
}

/// Takes `option` if all that it does is set one of `link`.
fn take_setting(option: &str, rest: &mut Arguments, recipe: &mut Recipe) -> Result<bool> {
    if let Some((key, on, _)) = SWITCHES
        .into_iter()
        .find(|(_, on, off)| is_among(option, on) || is_among(option, off))
    {
        recipe.set(Role::Linker, key, is_among(option, on));
        return Ok(true);
    }
    for (names, set) in [
        (&VALUES[..], Recipe::set as fn(&mut _, _, _, String)),
        (&LISTS, Recipe::append),
    ] {
        for &(name, key) in names {
            if let Some(value) = rest.value(option, name)? {
                // With a file, this option means `--just-symbols`.
                if name == "-R" && Path::new(&value).is_file() {
                    return Err(unsupported("-R FILE"));
                }
                set(recipe, Role::Linker, key, value);
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The files that an item stands for. A library becomes files here, so that it keeps its place
/// among the others.
fn open(item: &Item, state: State, search: &Search, recipe: &mut Recipe) -> Result<Vec<Input>> {
    let found = match item {
        Item::File(file) if file.is_source() => return Ok(vec![file.open(search.sources)?]),
        Item::File(file) => search.open(&file.path)?,
        Item::Library(name) if let Some(path) = search.library(name) => search.open(&path)?,
        Item::Library(name)
            if search.is_static
                && Search {
                    is_static: false,
                    ..*search
                }
                .library(name)
                .is_some() =>
        {
            return Err(search.missing(name));
        }
        // `link` knows which names stand for the embedded library, and refuses the others.
        Item::Library(name) => {
            recipe.add_flag(Flag::Library, name);
            recipe.set(Role::Linker, "embedded-library", true);
            if name != "gcc" {
                recipe.set(Role::Linker, "only-helpers", false);
            }
            return Ok(Vec::new());
        }
    };
    let mut inputs = Vec::new();
    for Found { file, is_as_needed } in found {
        // The contents decide, because some of glibc's `.a` files are objects.
        let format = FileFormat::all()
            .into_iter()
            .find(|format| format.magic.is_some_and(|is| is(file.bytes())));
        let input = match format {
            Some(format) => Input { file, format },
            None => Input::new(file)?,
        };
        let name = input.file.name();
        match input.format.kind {
            "executable" => {
                return Err(Error::new(format!(
                    "cannot link `{name}`: it is an executable"
                )));
            }
            "archive" if state.is_whole => recipe.append(Role::Linker, "whole-archives", name),
            "shared-object" if is_as_needed || state.is_as_needed => {
                recipe.append(Role::Linker, "as-needed", name)
            }
            _ => {}
        }
        inputs.push(input);
    }
    Ok(inputs)
}
