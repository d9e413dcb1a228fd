//! The flags of `cc` that a program needs, whichever pipeline builds it.

use std::path::Path;

use callpipe_core::pipeline::Setting;
use callpipe_core::{Error, Pipeline, Result, Sources, Target};

use super::arguments::{is_among, is_option};
use super::{CcOptions, Warnings, recipe};
use crate::{Role, add_debug_information};

/// These say which build to make, and that is the choice of whoever measures the program.
const OF_THE_BUILD: &str =
    "-O* -flto* -fprofile-generate* -fprofile-use* -march* -mabi* -m64 --target*
    --sysroot* -c -S -E -fsyntax-only -o* -M* -x* -save-temps* -shared -pie -nostdlib -nostartfiles
    -nodefaultlibs -Wl,-Map* -Wl,--whole-archive --version --help -dump* -print-* @*";

/// The value of each is a path.
const WITH_PATHS: [&str; 5] = ["-I", "-L", "-isystem", "-idirafter", "-include"];

/// The value of each may be the next word.
const WITH_VALUES: &str = "-D -U -l -u -e -z -Xlinker";

/// Flags such as `-DSIZE=9` and `-fwrapv`, as a `program.toml` lists them.
#[derive(Clone, Debug, Default)]
pub struct ProgramFlags {
    words: Vec<String>,
}

impl ProgramFlags {
    /// Checks `words`, whose paths start at `folder`. An error comes with the number of its word.
    pub fn new(words: &[&str], folder: &Path) -> Result<Self, (usize, Error)> {
        let (mut flags, mut rest) = (Self::default(), words.iter().enumerate());
        while let Some((index, &word)) = rest.next() {
            let refusal = |why: &str| (index, Error::new(format!("`{word}` {why}")));
            let mut next = || {
                rest.next()
                    .map(|it| *it.1)
                    .ok_or_else(|| refusal("needs a value"))
            };
            let first = flags.words.len();
            if !is_option(word) {
                return Err(refusal("is no flag; sources go in `files`"));
            } else if is_among(word, OF_THE_BUILD) {
                return Err(refusal(
                    "is not for a program to choose; the pipeline or the command does that",
                ));
            } else if let Some(name) = WITH_PATHS.iter().find(|&it| word.starts_with(it)) {
                let path = match &word[name.len()..] {
                    "" => next()?,
                    attached => attached,
                };
                let path = folder.join(path).to_string_lossy().into();
                flags.words.extend([name.to_string(), path]);
            } else if is_among(word, WITH_VALUES) {
                flags.words.extend([word.into(), next()?.into()]);
            } else {
                flags.words.push(word.into());
            }
            // Whether a flag suits the processor shows only when that is known.
            let own = &flags.words[first..];
            (parse(own, "riscv64").or_else(|_| parse(own, recipe::X86_64)))
                .map_err(|it| (index, it))?;
        }
        Ok(flags)
    }

    /// The flags for another compiler.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// What the flags make of warnings.
    pub fn warnings(&self, target: &Target) -> Result<Warnings> {
        Ok(parse(&self.words, target.name)?.recipe.warnings)
    }

    /// Edits `pipeline` as the flags say.
    pub fn apply(&self, pipeline: &mut Pipeline, target: &Target) -> Result<()> {
        if self.words.is_empty() {
            return Ok(());
        }
        let (usual, options) = (parse(&[], target.name)?, parse(&self.words, target.name)?);
        let recipe = options.recipe;
        if !recipe.extensions.is_empty() {
            return Err(Error::new(
                "a program cannot choose its processor's extensions; use `--march`",
            ));
        }
        recipe::edit(pipeline, &recipe.skipped, &recipe.added)?;
        if recipe.has_debug_information {
            add_debug_information(pipeline)?;
        }
        // What `cc` sets without being asked must not undo the pipeline's own options.
        let is_usual = |(role, setting): &(Role, Setting)| {
            let mut usual = usual.recipe.settings.iter();
            usual.any(|(its, it)| (its, &it.key, &it.value) == (role, &setting.key, &setting.value))
        };
        let settings = recipe.settings.into_iter().filter(|it| !is_usual(it));
        for (role, setting) in settings.chain(options.link.library_settings()) {
            match role {
                Role::Pass(_) | Role::AssemblyParser => role.set_if_present(pipeline, &setting)?,
                _ => role.set(pipeline, &setting)?,
            }
        }
        Ok(())
    }
}

fn parse(words: &[String], target: &str) -> Result<CcOptions> {
    let build = ["-O2".into(), format!("--target={target}")];
    let mut options = CcOptions::parse(&[&build, words].concat(), &Sources::default())?;
    options.choose_headers(None);
    Ok(options)
}
