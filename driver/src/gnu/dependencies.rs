//! The `-M` options: a rule that tells Make which files an object was made from.

use std::path::{Path, PathBuf};

use callpipe_core::{Result, Sources};

use super::arguments::Arguments;
use super::file::renamed;

/// What those options say.
#[derive(Default)]
pub struct Dependencies {
    pub are_wanted: bool,
    /// The rule is the only output.
    pub replace_output: bool,
    omit_system_headers: bool,
    /// An empty rule for each header keeps Make going when that header is deleted.
    add_empty_rules: bool,
    file: Option<PathBuf>,
    targets: Vec<String>,
}

impl Dependencies {
    /// Takes `word` if it is one of these options.
    pub(super) fn take(&mut self, word: &str, rest: &mut Arguments) -> Result<bool> {
        match word {
            "-M" | "-MM" | "-MD" | "-MMD" => {
                self.are_wanted = true;
                self.replace_output |= !word.ends_with('D');
                self.omit_system_headers = word.starts_with("-MM");
            }
            "-MP" => self.add_empty_rules = true,
            _ if let Some(path) = rest.value(word, "-MF")? => self.file = Some(path.into()),
            _ if let Some(target) = rest.value(word, "-MT")? => self.targets.push(target),
            _ if let Some(target) = rest.value(word, "-MQ")? => self.targets.push(quote(&target)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The file to write, and the rule for `source`, whose compilation is all that `sources` has
    /// seen. `output` is the value of `-o`.
    pub fn rule(
        &self,
        source: &Path,
        output: Option<&Path>,
        sources: &Sources,
    ) -> (PathBuf, String) {
        let (object, file) = match output {
            _ if self.replace_output => (
                renamed(source, "o"),
                output.unwrap_or(Path::new("-")).into(),
            ),
            Some(output) => (output.into(), output.with_extension("d")),
            None => (renamed(source, "o"), renamed(source, "d")),
        };
        let mut names = Vec::new();
        for file in sources.files_read() {
            let name = quote(file.name());
            // Make cannot look at the headers that are built into callpipe.
            let is_on_disk = Path::new(file.name()).is_file();
            if is_on_disk
                && !(self.omit_system_headers && file.is_system())
                && !names.contains(&name)
            {
                names.push(name);
            }
        }
        let targets = if self.targets.is_empty() {
            quote(&object.to_string_lossy())
        } else {
            self.targets.join(" ")
        };
        let mut rules = format!("{targets}: {}\n", names.join(" \\\n "));
        if self.add_empty_rules {
            let source = quote(&source.to_string_lossy());
            rules.extend(
                names
                    .iter()
                    .filter(|&name| *name != source)
                    .map(|header| format!("{header}:\n")),
            );
        }
        (self.file.clone().unwrap_or(file), rules)
    }
}

/// Escapes what Make would otherwise read as syntax.
fn quote(path: &str) -> String {
    let mut quoted = String::new();
    for character in path.trim_start_matches("./").chars() {
        match character {
            '$' => quoted.push('$'),
            ' ' | '\t' | '#' | ':' => quoted.push('\\'),
            _ => {}
        }
        quoted.push(character);
    }
    quoted
}
