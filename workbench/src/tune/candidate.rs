//! A pipeline as data to mutate: the TOML that replays its plan.
//!
//! Only the first run of IR passes is reordered. A mutant may break a rule of order; the plan
//! refuses it then, and the search draws another.

use std::ops::Range;

use callpipe_core::{Artifact, Error, Pipeline, Registration, Result, Sources};
use callpipe_ir::Module;
use callpipe_lto::{EMBED_IR, INTERNALIZE};
use callpipe_profile::{GENERATE, USE};
use fastrand::Rng;
use toml::{Table, Value};

use crate::Subject;

/// How much longer than the original the run of IR passes may get, so that the search cannot buy
/// small gains with ever more compile time.
const MAX_EXTRA_PASSES: usize = 12;

/// These serve an option of the build, and improve nothing if they are just added.
const NOT_BY_THEMSELVES: [&str; 4] = [GENERATE, USE, EMBED_IR, INTERNALIZE];

#[derive(Clone)]
pub struct Candidate {
    /// The file without its list of passes.
    rest: Table,
    /// One entry for each stage of the plan.
    passes: Vec<Value>,
    /// The entries that may be moved, removed and added to.
    free: Range<usize>,
    longest: usize,
    /// The entries that may be added.
    choices: Vec<Value>,
}

fn name_of(entry: &Value) -> &str {
    entry
        .get("pass")
        .unwrap_or(entry)
        .as_str()
        .unwrap_or_default()
}

impl Candidate {
    pub fn of(subject: &Subject) -> Result<Self> {
        let mut rest: Table = subject.to_toml().parse().expect("a plan prints valid TOML");
        rest.remove("inputs");
        let Some(Value::Array(mut passes)) = rest.remove("passes") else {
            unreachable!("a plan lists its passes")
        };
        if let Some(Value::Table(groups)) = rest.get("groups") {
            // The plan defines each use of a group apart; those that are alike can be one again.
            for entry in &mut passes {
                let definition = groups.get(name_of(entry));
                if let Some((first, _)) =
                    groups.iter().find(|(_, other)| Some(*other) == definition)
                {
                    *entry = first.as_str().into();
                }
            }
        }
        let stages = subject.outline.stages();
        let first = stages
            .iter()
            .position(|stage| stage.makes() == Module::KIND);
        let first = first.ok_or_else(|| {
            Error::new("the pipeline makes no IR, so there is no order to search")
        })?;
        // There may be a front end for each of several languages.
        let front_ends = stages[first..]
            .iter()
            .take_while(|stage| stage.makes() == Module::KIND && !stage.keeps_kind());
        let start = first + front_ends.count();
        let length = stages[start..]
            .iter()
            .take_while(|stage| stage.makes() == Module::KIND)
            .count();
        let free = start..start + length;
        let registered = Registration::all().iter().filter(|pass| {
            pass.takes == [Module::KIND]
                && pass.makes == Module::KIND
                && !pass.joins
                && !NOT_BY_THEMSELVES.contains(&pass.about.name)
                && pass.serves(subject.target.family)
        });
        let mut choices = passes[free.clone()].to_vec();
        choices.extend(registered.map(|pass| pass.about.name.into()));
        let longest = length + MAX_EXTRA_PASSES;
        Ok(Self {
            rest,
            passes,
            free,
            longest,
            choices,
        })
    }

    /// The entry of each stage.
    pub fn passes(&self) -> &[Value] {
        &self.passes
    }

    /// How many stages there are up to the last that makes IR.
    pub fn reusable(&self) -> usize {
        self.free.end
    }

    /// Makes one random change, which may turn out to change nothing.
    pub fn mutate(&mut self, random: &mut Rng) {
        let Range { start, end } = self.free;
        let place = |random: &mut Rng| random.usize(start..end);
        match random.u8(0..8) {
            0..3 if self.free.len() < self.longest => {
                let entry = random.choice(&self.choices).cloned();
                let at = random.usize(start..=end);
                self.free.end += usize::from(entry.is_some());
                self.passes.splice(at..at, entry);
            }
            3 | 4 if start < end => {
                let entry = self.passes.remove(place(random));
                self.passes.insert(place(random), entry);
            }
            5 if start < end => {
                self.passes.remove(place(random));
                self.free.end -= 1;
            }
            _ => self.change_option(random),
        }
    }

    /// Changes a number, switch or choice of any pass that keeps its kind. The options of other
    /// passes, such as `lower.wrapv`, say what a program means.
    fn change_option(&mut self, random: &mut Rng) {
        let mut options = Vec::new();
        for (index, entry) in self.passes.iter().enumerate() {
            for pass in
                Registration::named(name_of(entry)).filter(|pass| pass.takes == [pass.makes])
            {
                options.extend(pass.options().into_iter().map(|option| (index, option)));
            }
        }
        let Some((index, option)) = random.choice(options) else {
            return;
        };
        let entry = &mut self.passes[index];
        let value = match entry
            .get(&option.name)
            .cloned()
            .or(Value::try_from(&option.default).ok())
        {
            Some(Value::Boolean(on)) => Value::from(!on),
            Some(Value::Integer(number)) if random.bool() => number.saturating_mul(2).max(1).into(),
            Some(Value::Integer(number)) => (number / 2).into(),
            _ => match random.choice(option.choices) {
                Some(choice) => choice.into(),
                None => return,
            },
        };
        let mut table = match &*entry {
            Value::Table(table) => table.clone(),
            name => Table::from_iter([("pass".into(), name.clone())]),
        };
        table.insert(option.name, value);
        *entry = table.into();
    }

    /// An ordinary pipeline file.
    pub fn to_toml(&self) -> String {
        let (mut tables, keys): (Table, Table) = self
            .rest
            .clone()
            .into_iter()
            .partition(|(_, value)| value.is_table());
        if let Some(Value::Table(groups)) = tables.get_mut("groups") {
            let lists = groups
                .values()
                .filter_map(|group| group.get("passes")?.as_array());
            let entries = lists.flatten().chain(&self.passes);
            let used: Vec<_> = entries.map(|entry| name_of(entry).to_owned()).collect();
            groups.retain(|name, _| used.iter().any(|used| used == name));
        }
        let passes: String = self
            .passes
            .iter()
            .map(|entry| format!("  {entry},\n"))
            .collect();
        format!("{keys}passes = [\n{passes}]\n\n{tables}")
    }

    /// Checks the candidate, which has the target and consent of `original`.
    pub fn to_subject(&self, original: &Subject) -> Result<Subject> {
        let sources = Sources::default();
        let file = sources.add("candidate.toml", self.to_toml().into_bytes(), false);
        let mut pipeline =
            Pipeline::parse(&*file.map_err(|why| Error::new(why.to_string()))?, &sources)?;
        pipeline.allows_commands = original.pipeline.allows_commands;
        Ok(Subject::new("tuned".into(), pipeline, original.target.clone())?.timed(original.runs))
    }
}
