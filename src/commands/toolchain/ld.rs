//! `callpipe ld`, and the linking that `cc` ends with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::{Error, FileFormat, Observer, Result, Sources};
use callpipe_link::find_library;

use super::arguments::{Arguments, Words, is_among, is_option, only_static, unsupported};
use super::recipe::{self, File, Recipe};
use super::{VERSION, answer};
use crate::console::{Failure, Status};
use crate::sysroot::Sysroot;

const HELP: &str = "Usage: callpipe ld [OPTION...] FILE...

  -o FILE                     Write the executable there, instead of to a.out
  -L DIR, -l NAME             Link libNAME.a; -lc is the embedded library unless a folder has one
  --sysroot DIR               Search that system's folders too
  -e SYMBOL                   Start there, instead of at _start
  -m elf32lriscv              Link 32-bit objects
  -Map FILE                   Write the link map
  --whole-archive             Link every member of the archives up to --no-whole-archive
  --no-gc-sections            Keep what the program cannot reach
  --no-relax                  Do not shorten calls and accesses to data";

/// These ask for what happens anyway, or concern only the shared libraries that a static program
/// lacks. Groups are among them because every archive is searched until the link ends.
const ALWAYS_SO: &str = "-static -Bstatic -Bdynamic -dn -no-pie -nostdlib -start-group -end-group -( -) -as-needed
    -no-as-needed -no-undefined -E -export-dynamic -no-export-dynamic -hash-style=* -S -strip-debug -EL -O*
    -build-id=none -sort-common -no-dynamic-linker";
const KEYWORDS_ALWAYS_SO: &str = "noexecstack now lazy defs text norelro";
const DYNAMIC: &str =
    "-shared -Bshareable -pie -pic-executable -soname* -h -rpath* -R -dynamic-linker*";
/// A program does the same without these, so they get a warning instead of an error.
const UNHEEDED: &str = "-s -strip-all -x -X -build-id* -eh-frame-hdr -warn-common";

enum Item {
    File(File),
    Library(String),
}

/// The files and libraries of a link, in the order of the command line.
#[derive(Default)]
pub(super) struct Link {
    /// Each with whether `--whole-archive` covers it.
    items: Vec<(Item, bool)>,
    takes_whole_archives: bool,
    search: Vec<PathBuf>,
    map: Option<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub has_start_files: bool,
    pub has_default_libraries: bool,
}

pub fn run(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut arguments = Arguments::new(&words.words, sources).map_err(Failure::usage)?;
    let (mut recipe, mut link) = (Recipe::new("full"), Link::default());
    while let Some(word) = arguments.next() {
        match word.as_str() {
            "--version" => return answer(VERSION),
            "-v" | "-V" if words.words.len() == 1 => return answer(VERSION),
            "--help" => return answer(HELP),
            _ => link
                .take(&word, &mut arguments, &mut recipe)
                .map_err(Failure::usage)?,
        }
    }
    let sysroot = link.find_sysroot(&recipe, sources)?;
    link.run(&mut recipe, sysroot.as_ref(), &[], sources)
}

impl Link {
    /// Takes one word for the linker, whether from its own command line or from `cc -Wl,`.
    pub fn take(&mut self, word: &str, rest: &mut Arguments, recipe: &mut Recipe) -> Result<()> {
        if !is_option(word) {
            let format = FileFormat::of_path(Path::new(word));
            return self.add_file(File {
                path: word.into(),
                format,
            });
        }
        // A long option may have one dash or two.
        let option = word
            .strip_prefix('-')
            .filter(|rest| rest.starts_with('-'))
            .unwrap_or(word);
        let mut unheeded = |option: &str| {
            recipe
                .warnings
                .notices
                .push(format!("the linker option `{option}` has no effect"))
        };
        match option {
            "-gc-sections" | "-no-gc-sections" => {
                recipe.set("link", "gc-sections", option == "-gc-sections")
            }
            "-relax" | "-no-relax" => recipe.set("link", "relax", option == "-relax"),
            "-whole-archive" | "-no-whole-archive" => {
                self.takes_whole_archives = option == "-whole-archive"
            }
            _ if is_among(option, ALWAYS_SO) => {}
            _ if is_among(option, DYNAMIC) => return Err(only_static(word)),
            _ if is_among(option, UNHEEDED) => unheeded(word),
            _ if let Some(keyword) = rest.value(word, "-z")? => match keyword.as_str() {
                "relro" => unheeded("-z relro"),
                _ if is_among(&keyword, KEYWORDS_ALWAYS_SO) => {}
                _ => return Err(unsupported(&format!("-z {keyword}"))),
            },
            _ if let Some(path) = rest.value(option, "-Map=")? => self.map = Some(path.into()),
            _ if let Some(path) = rest.value(option, "-sysroot=")? => {
                self.sysroot = Some(path.into())
            }
            _ if let Some(symbol) = rest.value(option, "-entry=")? => {
                recipe.set("link", "entry", symbol)
            }
            _ if let Some(symbol) = rest.value(word, "-e=")? => recipe.set("link", "entry", symbol),
            _ if let Some(folder) = rest.value(word, "-L")? => self.search.push(folder.into()),
            _ if let Some(name) = rest.value(word, "-l")? => self.add_library(&name),
            _ if recipe.take(word, rest)? => {}
            _ if let Some(emulation) = rest.value(word, "-m")? => {
                let bits = ["32", "64"]
                    .into_iter()
                    .find(|bits| emulation.starts_with(&format!("elf{bits}lriscv")));
                let bits = bits.ok_or_else(|| unsupported(&format!("-m {emulation}")))?;
                recipe.target = Some(format!("riscv{bits}"));
            }
            _ => return Err(unsupported(word)),
        }
        Ok(())
    }

    pub fn add_file(&mut self, file: File) -> Result<()> {
        if file.format.is_none() && file.path.extension().is_some_and(|ending| ending == "so") {
            return Err(only_static(&file.path.to_string_lossy()));
        }
        self.items
            .push((Item::File(file), self.takes_whole_archives));
        Ok(())
    }

    pub fn add_library(&mut self, name: &str) {
        self.items
            .push((Item::Library(name.into()), self.takes_whole_archives));
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.items.iter().filter_map(|(item, _)| match item {
            Item::File(file) => Some(file),
            Item::Library(_) => None,
        })
    }

    pub fn find_sysroot(
        &self,
        recipe: &Recipe,
        sources: &Sources,
    ) -> Result<Option<Sysroot>, Failure> {
        let find = |folder| Sysroot::find(folder, &recipe.target(sources)?);
        self.sysroot
            .as_deref()
            .map(find)
            .transpose()
            .map_err(Failure::usage)
    }

    pub fn run(
        &self,
        recipe: &mut Recipe,
        sysroot: Option<&Sysroot>,
        observers: &[&dyn Observer],
        sources: &Arc<Sources>,
    ) -> Status {
        recipe.warnings.show_notices(sources);
        let system_folders = sysroot.iter().flat_map(|sysroot| sysroot.library_folders());
        let search: Vec<_> = self.search.iter().chain(system_folders).cloned().collect();
        let mut inputs = Vec::new();
        let mut uses_embedded_library = self.has_default_libraries;
        // A library becomes a file here, so that it keeps its place among the other archives.
        for (item, is_whole) in &self.items {
            let input = match item {
                Item::File(file) => file.open(sources)?,
                Item::Library(name) if let Some(path) = find_library(name, &search) => {
                    File { path, format: None }.open(sources)?
                }
                // `link` knows which names stand for the embedded library, and refuses the others.
                Item::Library(name) => {
                    recipe.append("link", "libraries", name.as_str());
                    uses_embedded_library = true;
                    continue;
                }
            };
            if input.format.kind == "executable" {
                let name = input.file.name();
                return Err(Error::new(format!(
                    "cannot link `{name}`: it is an executable or a shared library"
                ))
                .into());
            }
            if *is_whole {
                recipe.append("link", "whole-archives", input.file.name());
            }
            inputs.push(input);
        }
        if inputs.is_empty() {
            return Err(Failure::usage(Error::new("there are no input files")));
        }
        recipe.set("link", "embedded-library", uses_embedded_library);
        if let Some(sysroot) = sysroot {
            recipe
                .settings
                .extend(sysroot.link_settings(self.has_start_files, self.has_default_libraries)?);
        }
        let made = recipe.run(inputs, "link", observers, sources)?;
        if let Some(path) = &self.map {
            recipe::write(
                path,
                made.artifact.view(&made.session).as_bytes(),
                false,
                sources,
            )?;
        }
        made.write(recipe.output.as_deref().unwrap_or(Path::new("a.out")))?;
        // The process is about to end, and freeing a large artifact takes time.
        std::mem::forget(made);
        Ok(0)
    }
}
