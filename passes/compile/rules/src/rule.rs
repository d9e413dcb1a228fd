//! A rule as a file has it: a TOML table of `from`, `to` and the rest.

use callpipe_core::pipeline::{Node, unknown_key};
use callpipe_core::{Error, Origin, Result};
use callpipe_ir::{Op, Type};

use crate::check::{self, Source};
use crate::form::{Form, Test};
use crate::instance::{self, Instance};
use crate::refute;
use crate::syntax::Term;
use crate::types::TypeSet;

const MOST_RULES: usize = 2000;
const MOST_VARIANTS: usize = 32;

/// A rewrite rule whose syntax and types are right. Whether it is true is for a prover to say.
#[derive(Clone, Debug)]
pub struct Rule {
    label: String,
    origin: Origin,
    pub(crate) forms: Vec<Form>,
}

impl Rule {
    /// Its `name`, or else its text.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Where it is written.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The outermost operation of `from`, in each variant.
    pub fn operations(&self) -> impl Iterator<Item = Op> {
        self.forms
            .iter()
            .filter_map(|form| match form.pattern[0].0 {
                Test::Operation { op, .. } => Some(op),
                _ => None,
            })
    }

    /// What must be proved, on a target whose addresses have the type `pointer`.
    pub fn instances(&self, pointer: Type) -> Vec<Instance> {
        let mut instances = Vec::new();
        for form in &self.forms {
            for types in form.typing.assignments(pointer) {
                instances.extend(instance::all_of(form, &types, pointer, self.origin));
            }
        }
        instances
    }

    /// Tries it on boundary values, and fails with the counterexample if there is one.
    pub fn refute(&self) -> Result<()> {
        refute::on_boundaries(self)
    }

    fn read(table: Node) -> Result<Self> {
        let (mut name, mut from, mut to, mut condition, mut types) = (None, None, None, None, None);
        for (key, value) in table.entries()? {
            match key.0.as_str() {
                "name" => name = Some(value.text()?),
                "from" => from = Some(value),
                "to" => to = Some(value),
                "if" => condition = Some(value),
                "type" => types = Some((read_types(value)?, value.origin())),
                _ => return Err(unknown_key(&key, &["from", "to", "if", "type", "name"])),
            }
        }
        let (Some(from), Some(to)) = (from, to) else {
            return Err(Error::at(table.origin(), "a rule needs `from` and `to`"));
        };
        let source = Source {
            from: Term::parse(from)?,
            to: Term::parse(to)?,
            condition: condition.map(Term::parse).transpose()?,
            types,
        };
        let label = match name {
            Some(name) => name.to_owned(),
            None => {
                let mut text = format!("{} => {}", from.text()?, to.text()?);
                if let Some(condition) = condition {
                    text += &format!(" if {}", condition.text()?);
                }
                if let Some((types, _)) = types {
                    text += &format!(" for {types}");
                }
                Vec::from_iter(text.split_ascii_whitespace()).join(" ")
            }
        };
        Ok(Self {
            label,
            origin: from.origin_within(0),
            forms: variants(&source)?,
        })
    }
}

/// Reads the rules of a table that has the one key `rewrites`.
pub fn read_rules(table: Node) -> Result<Vec<Rule>> {
    let mut rules = None;
    for (key, list) in table.entries()? {
        if key.0 != "rewrites" {
            return Err(unknown_key(&key, &["rewrites"]));
        }
        if let Some(extra) = list.items()?.nth(MOST_RULES) {
            let message = format!("a pass has at most {MOST_RULES} rules");
            return Err(Error::at(extra.origin(), message));
        }
        rules = Some(list.items()?.map(Rule::read).collect::<Result<_>>()?);
    }
    rules.ok_or_else(|| Error::at(table.origin(), "this table needs `rewrites = […]`"))
}

/// `"i32"` or `["i32", "i64"]`
fn read_types(value: Node) -> Result<TypeSet> {
    let names = value.items().map_or_else(|_| vec![value], Vec::from_iter);
    let mut types = TypeSet::EMPTY;
    for name in names {
        types = types.with(name.data()?);
    }
    if types == TypeSet::EMPTY {
        return Err(Error::at(value.origin(), "`type` is empty"));
    }
    Ok(types)
}

/// The first variant takes the first choice of every word, the second the second, and so on.
fn variants(source: &Source) -> Result<Vec<Form>> {
    let mut words = Vec::new();
    for term in [&source.from, &source.to]
        .into_iter()
        .chain(&source.condition)
    {
        term.collect_choices(&mut words);
    }
    let Some(first) = words.first() else {
        return Ok(vec![check::form(source, 0)?]);
    };
    let count_of = |term: &Term| term.word.split('|').count();
    let count = count_of(first);
    if count > MOST_VARIANTS {
        let message = format!("a word has at most {MOST_VARIANTS} choices");
        return Err(first.error(message).into());
    }
    if let Some(other) = words.iter().find(|word| count_of(word) != count) {
        let message = format!("expected {count} choices, found {}", count_of(other));
        let note = "choices are taken together with these";
        return Err(other.error(message).note(first.origin(), note).into());
    }
    let variant = |index| {
        Ok(Form {
            variant: Some(first.choice(index).into()),
            ..check::form(source, index)?
        })
    };
    (0..count).map(variant).collect()
}
