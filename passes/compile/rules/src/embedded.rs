//! Rules that are built into a pass, and the list of all rules that a pipeline uses.

use std::sync::OnceLock;

use callpipe_core::pipeline::Node;
use callpipe_core::{Error, Pipeline, Result, Sources};

use crate::{Rule, RulePass, RuleSet, read_rules};

/// A file of rules inside the binary. It is read when it is first needed, and is not tried on
/// boundary values, so register a [`PassRules`] for `prove` to find it.
pub struct RuleFile {
    name: &'static str,
    text: &'static str,
    set: OnceLock<RuleSet>,
}

/// Makes the files of a pass known to [`used_by`].
pub struct PassRules {
    /// The name of the pass.
    pub pass: &'static str,
    /// Its files.
    pub files: &'static [&'static RuleFile],
}

inventory::collect!(PassRules);

impl RuleFile {
    /// `text` has the one key `rewrites`, and messages call it `name`.
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Self {
            name,
            text,
            set: OnceLock::new(),
        }
    }

    /// Reads the rules anew, with their origins in `sources`.
    pub fn read(&self, sources: &Sources) -> Result<Vec<Rule>> {
        let file = sources.add(self.name, self.text.as_bytes(), false);
        Node::read(
            &*file.map_err(|why| Error::new(why.to_string()))?,
            read_rules,
        )
    }

    /// The rules, ready to be applied. Their origins mean nothing.
    ///
    /// # Panics
    ///
    /// If the file has a mistake.
    pub fn set(&self) -> &RuleSet {
        self.set.get_or_init(|| {
            let sources = Sources::default();
            RuleSet::new(self.read(&sources).unwrap_or_else(|why| {
                let said = why.into_diagnostic().map(|it| it.render(&sources, false));
                panic!("{}", said.unwrap_or_default())
            }))
        })
    }
}

/// Each pass of `pipeline` that has rules, with those rules, in the order of first use.
pub fn used_by(pipeline: &Pipeline, sources: &Sources) -> Result<Vec<(String, Vec<Rule>)>> {
    let mut passes: Vec<(String, Vec<Rule>)> = Vec::new();
    for name in pipeline.names() {
        if passes.iter().any(|(known, _)| known == name) {
            continue;
        }
        let mut rules = Vec::new();
        if let Some(pass) = pipeline.declared::<RulePass>(name) {
            rules.extend_from_slice(pass.rules());
        }
        for built_in in inventory::iter::<PassRules>().filter(|it| it.pass == name) {
            for file in built_in.files {
                rules.extend(file.read(sources)?);
            }
        }
        if !rules.is_empty() {
            passes.push((name.into(), rules));
        }
    }
    Ok(passes)
}
