//! Version scripts, which say what a shared object exports and under which versions.
//!
//! ```text
//! SHAPES_1 { global: area; circle_*; local: *; };
//! SHAPES_2 { volume; } SHAPES_1;
//! ```

use callpipe_core::{Error, Name, Result, SourceFile};
use glob::Pattern;
use rustc_hash::FxHashMap;

use crate::script::Words;

/// A version's number has 15 bits, and the libraries' versions need numbers too.
const MAX_VERSIONS: usize = 1 << 14;

/// A version that the output defines.
pub(crate) struct Version {
    pub name: Name,
    pub parents: Vec<Name>,
}

/// What a script says of a symbol.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Global(Option<Name>),
    Local,
}

#[derive(Default)]
pub(crate) struct VersionScript {
    pub versions: Vec<Version>,
    names: FxHashMap<Name, Scope>,
    patterns: Vec<(Pattern, Scope)>,
}

/// A pattern of the shell's. The crate `glob` lacks `[^…]`, and takes `**` to be about folders.
fn pattern(text: &str) -> Result<Pattern, glob::PatternError> {
    let mut characters: Vec<char> = text.replace("[^", "[!").chars().collect();
    characters.dedup_by(|one, other| (*one, *other) == ('*', '*'));
    Pattern::new(&String::from_iter(characters))
}

impl VersionScript {
    /// Adds what a file says.
    pub fn read(&mut self, file: &SourceFile) -> Result<()> {
        let mut words = Words::of(file, b"{};:")?;
        // An empty file would export everything, which is the opposite of what scripts are for.
        if words.is_empty() {
            return Err(Error::new(format!(
                "the version script `{}` is empty",
                file.name()
            )));
        }
        while !words.is_empty() {
            if words.eat("{") {
                self.read_symbols(None, &mut words)?;
                words.expect(";")?;
                continue;
            }
            let word = words.name()?;
            let name = Name::new(word.text);
            if self.defines(name) {
                return Err(Error::at(
                    word.origin,
                    format!("the version `{name}` is defined twice"),
                ));
            } else if self.versions.len() == MAX_VERSIONS {
                return Err(Error::at(
                    word.origin,
                    format!("there are more than {MAX_VERSIONS} versions"),
                ));
            }
            words.expect("{")?;
            self.read_symbols(Some(name), &mut words)?;
            let mut parents = Vec::new();
            while !words.eat(";") {
                let parent = words.name()?;
                let name = Name::new(parent.text);
                if !self.defines(name) || parents.contains(&name) {
                    return Err(Error::at(
                        parent.origin,
                        format!("expected an earlier version, not `{name}`"),
                    ));
                }
                parents.push(name);
            }
            self.versions.push(Version { name, parents });
        }
        // The last pattern that matches wins. As in GNU ld, any beats a lone `*`, then a global one
        // beats a local one, and then a later version beats an earlier one.
        self.patterns.sort_by_key(|(pattern, scope)| {
            (pattern.as_str() != "*", matches!(scope, Scope::Global(_)))
        });
        Ok(())
    }

    /// Reads up to the brace that closes a version.
    fn read_symbols(&mut self, version: Option<Name>, words: &mut Words) -> Result<()> {
        let (mut scope, mut depth) = (Scope::Global(version), 1_usize);
        while depth > 0 {
            if words.eat("}") {
                depth -= 1;
                continue;
            } else if words.eat(";") {
                continue;
            }
            let word = words.name()?;
            if word.is("global") && words.eat(":") {
                scope = Scope::Global(version);
            } else if word.is("local") && words.eat(":") {
                scope = Scope::Local;
            } else if word.is("extern") {
                let language = words.name()?;
                if language.text != "C" {
                    let message = format!("`extern \"{}\"` is not supported", language.text);
                    return Err(Error::at(language.origin, message));
                }
                words.expect("{")?;
                depth += 1;
            } else if word.is_quoted || !word.text.contains(['*', '?', '[']) {
                self.names.entry(Name::new(word.text)).or_insert(scope);
            } else {
                let pattern = pattern(word.text).map_err(|why| Error::at(word.origin, why.msg))?;
                self.patterns.push((pattern, scope));
            }
        }
        Ok(())
    }

    pub fn defines(&self, version: Name) -> bool {
        self.versions.iter().any(|known| known.name == version)
    }

    pub fn scope_of(&self, symbol: Name) -> Scope {
        let by_pattern = || {
            let found = self
                .patterns
                .iter()
                .rfind(|(pattern, _)| pattern.matches(symbol.as_str()));
            found.map_or(Scope::Global(None), |&(_, scope)| scope)
        };
        self.names.get(&symbol).copied().unwrap_or_else(by_pattern)
    }
}
