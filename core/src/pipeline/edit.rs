//! Changes to a pipeline, from `[[edit]]` tables and from the command line.

use super::layers::{MAX_STEPS, too_long};
use super::{Pipeline, Setting, Step};
use crate::{Diagnostic, Error, Origin, Registration, Result};

/// Picks uses of a pass or group: `NAME` is all of them, and `NAME#2` the second.
#[derive(Clone, Debug)]
pub struct Selector {
    pub(crate) name: String,
    pub(crate) number: Option<usize>,
    origin: Origin,
}

impl Selector {
    /// Reads `NAME` or `NAME#N`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_at(text, Origin::NONE)
    }

    pub(super) fn parse_at(text: &str, origin: Origin) -> Result<Self> {
        let Some((name, digits)) = text.split_once('#') else {
            return Ok(Self {
                name: text.into(),
                number: None,
                origin,
            });
        };
        match digits.parse() {
            Ok(number @ 1..) => Ok(Self {
                name: name.into(),
                number: Some(number),
                origin,
            }),
            _ => Err(Error::at(
                origin,
                format!("in `{text}`, expected a number from 1 after `#`"),
            )),
        }
    }

    /// Checks that `pipeline` has what this picks, and returns how many uses the name has.
    pub(crate) fn check(&self, pipeline: &Pipeline) -> Result<usize> {
        let Self {
            name,
            number,
            origin,
        } = self;
        let names = pipeline.names();
        match (names.iter().filter(|used| *used == name).count(), *number) {
            (0, _) => {
                let error =
                    Diagnostic::error(*origin, format!("the pipeline does not use `{name}`"));
                let mut used = names.iter().flat_map(|used| Registration::named(used));
                Err(
                    match used.find(|pass| pass.about.stands_in_for.contains(&&**name)) {
                        Some(pass) => error.help(format!(
                            "on this target, `{}` takes its place",
                            pass.about.name
                        )),
                        None => error.suggest(name, names),
                    }
                    .into(),
                )
            }
            (uses, Some(number)) if number > uses => Err(Error::at(
                *origin,
                format!("there is no `{name}#{number}`: the last use is `{name}#{uses}`"),
            )),
            (uses, _) => Ok(uses),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    InsertAfter,
    InsertBefore,
    Replace,
    Remove,
}

/// A change to the list of passes.
#[derive(Clone, Debug)]
pub struct Edit {
    pub(super) at: Selector,
    pub(super) action: Action,
    pub(super) steps: Vec<Step>,
}

impl Edit {
    /// Removes the uses that `at` picks.
    pub fn remove(at: Selector) -> Self {
        Self::new(at, Action::Remove, &[])
    }

    /// Puts `names` in the place of each use that `at` picks.
    pub fn replace(at: Selector, names: &[&str]) -> Self {
        Self::new(at, Action::Replace, names)
    }

    /// Puts `names` after each use that `at` picks.
    pub fn insert_after(at: Selector, names: &[&str]) -> Self {
        Self::new(at, Action::InsertAfter, names)
    }

    /// Puts `names` before each use that `at` picks.
    pub fn insert_before(at: Selector, names: &[&str]) -> Self {
        Self::new(at, Action::InsertBefore, names)
    }

    fn new(at: Selector, action: Action, names: &[&str]) -> Self {
        Self {
            at,
            action,
            steps: names
                .iter()
                .map(|name| Step::named(name, Origin::NONE))
                .collect(),
        }
    }
}

impl Pipeline {
    /// Applies `edit`.
    pub fn edit(&mut self, edit: &Edit) -> Result<()> {
        let new = self.expand(&edit.steps)?;
        if edit.at.check(self)? * new.len() + self.names().len() > MAX_STEPS {
            return Err(too_long(edit.at.origin));
        }
        rewrite(
            &mut self.steps,
            &edit.at,
            &mut 0,
            &mut |old| match edit.action {
                Action::InsertAfter => [&[old][..], &new].concat(),
                Action::InsertBefore => [&new[..], &[old]].concat(),
                Action::Replace | Action::Remove => new.clone(),
            },
        );
        Ok(())
    }

    /// Applies edits whose numbers all count uses in the pipeline as it is now.
    pub fn edit_together(&mut self, mut edits: Vec<Edit>) -> Result<()> {
        // Later uses first, so that removing one does not renumber the others.
        edits.sort_by_key(|edit| std::cmp::Reverse(edit.at.number));
        for edit in &edits {
            self.edit(edit)?;
        }
        Ok(())
    }

    /// The pipeline with just one pass or group: the first use that `at` picks, with its options,
    /// or a new use if there is none of that name.
    pub fn only(&self, at: &Selector) -> Result<Self> {
        let mut steps = Vec::new();
        if at.number.is_none() && !self.uses(&at.name) {
            steps = self.expand(&[Step::named(&at.name, at.origin)])?;
        } else {
            at.check(self)?;
            rewrite(&mut self.steps.clone(), at, &mut 0, &mut |step| {
                steps.push(step);
                Vec::new()
            });
            steps.truncate(1);
        }
        Ok(Self {
            steps,
            ..self.clone()
        })
    }

    /// Sets an option of the uses that `at` picks, over whatever the files say.
    pub fn set(&mut self, at: &Selector, setting: &Setting) -> Result<()> {
        at.check(self)?;
        if self.groups.contains_key(&at.name) {
            return Err(Error::new(format!(
                "`{}` is a group; only passes have options",
                at.name
            )));
        }
        rewrite(&mut self.steps, at, &mut 0, &mut |mut step| {
            step.settings.push(setting.clone());
            vec![step]
        });
        Ok(())
    }
}

/// Replaces each step that `at` picks with what `change` makes of it.
fn rewrite(
    steps: &mut Vec<Step>,
    at: &Selector,
    seen: &mut usize,
    change: &mut impl FnMut(Step) -> Vec<Step>,
) {
    for mut step in std::mem::take(steps) {
        if step.name == at.name {
            *seen += 1;
            if at.number.is_none_or(|number| number == *seen) {
                steps.extend(change(step));
                continue;
            }
        }
        if let Some(group) = &mut step.group {
            rewrite(&mut group.steps, at, seen, change);
        }
        steps.push(step);
    }
}
