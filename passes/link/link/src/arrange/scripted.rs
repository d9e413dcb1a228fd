//! The output sections that a script describes, and a place among them for the *orphans*: the input
//! sections that it does not mention.

use std::ops::Range;

use object::elf;

use super::{Arrangement, OutputSection, Rank};
use crate::LinkOptions;
use crate::program::{Program, SectionId};
use crate::script::{Command, Item, OutputDescription, Script, Statement, sort};

/// One thing to do in a run of the script.
pub(crate) enum Step<'a> {
    Statement(&'a Statement),
    Output {
        /// Its position among the output sections; none if it would be empty.
        index: Option<usize>,
        /// None if it is made of orphans.
        description: Option<&'a OutputDescription>,
        /// For each item of the description, how many inputs it and those before it take.
        ends: Vec<usize>,
    },
}

/// Gives the script's output sections, its steps, and the inputs that it leaves.
pub(super) fn arrange<'a>(
    script: &'a Script,
    inputs: impl Iterator<Item = SectionId>,
    program: &Program,
    options: &LinkOptions,
) -> (Vec<OutputSection>, Vec<Step<'a>>, Vec<SectionId>) {
    let descriptions = Vec::from_iter(script.outputs());
    let mut taken = Vec::from_iter(
        descriptions
            .iter()
            .map(|it| vec![Vec::new(); it.items.len()]),
    );
    let mut untaken = Vec::new();
    for id in inputs {
        // What is discarded here is a table that the linker has made, and the program needs it.
        match script
            .taker(program, id)
            .filter(|it| !descriptions[it.0].is_discard())
        {
            Some((output, item, _)) => taken[output][item].push(id),
            None => untaken.push(id),
        }
    }

    let (mut outputs, mut steps, mut taken) = (Vec::new(), Vec::new(), taken.into_iter());
    for command in &script.commands {
        let description = match command {
            Command::Statement(statement) => {
                steps.push(Step::Statement(statement));
                continue;
            }
            Command::Output(description) => &**description,
        };
        let (mut output, mut ends) = (OutputSection::new(description.name), Vec::new());
        for (item, mut inputs) in description
            .items
            .iter()
            .zip(taken.next().unwrap_or_default())
        {
            if let Item::Inputs(pattern) = item {
                options
                    .sort_sections
                    .into_iter()
                    .for_each(|it| sort(&mut inputs, it, program));
                pattern
                    .orders
                    .iter()
                    .rev()
                    .for_each(|&it| sort(&mut inputs, it, program));
            }
            inputs.into_iter().for_each(|id| output.add(id, program));
            ends.push(output.inputs.len());
        }
        let has = |test: fn(&Item) -> bool| description.items.iter().any(test);
        let has_data = has(|item| matches!(item, Item::Data(..)));
        if has_data && output.name.is_zero_filled() {
            output.name.kind = elf::SHT_PROGBITS.0;
        }
        // Room that only the script makes, such as a stack, is there to be written.
        if output.inputs.is_empty() {
            output.name.flags = (elf::SHF_ALLOC
                | if has_data {
                    elf::SHF_ALLOC
                } else {
                    elf::SHF_WRITE
                })
            .0 as u32;
        }
        if description.is_noload {
            output.name.kind = elf::SHT_NOBITS.0;
        }
        output.rank = Rank::of(&output.name, false);
        let exists =
            !output.inputs.is_empty() || has_data || has(|item| matches!(item, Item::Statement(_)));
        steps.push(Step::Output {
            index: exists.then_some(outputs.len()),
            description: Some(description),
            ends,
        });
        outputs.extend(exists.then_some(output));
    }
    (outputs, steps, untaken)
}

/// Adds each orphan to the output section of its name, or else puts it after the most alike.
pub(super) fn adopt<'a>(
    orphans: Vec<OutputSection>,
    outputs: &mut Vec<OutputSection>,
    mut steps: Vec<Step<'a>>,
    program: &Program,
) -> Vec<Step<'a>> {
    for orphan in orphans {
        if let Some(output) = outputs
            .iter_mut()
            .find(|it| it.name.name == orphan.name.name)
        {
            orphan
                .inputs
                .into_iter()
                .for_each(|id| output.add(id, program));
            output.rank = Rank::of(&output.name, false);
            continue;
        }
        let ranks = steps
            .iter()
            .enumerate()
            .filter_map(|(position, step)| match *step {
                Step::Output {
                    index: Some(index), ..
                } if !outputs[index].inputs.is_empty() => Some((outputs[index].rank, position)),
                _ => None,
            });
        let is_empty = orphan
            .inputs
            .iter()
            .all(|&id| program.section(id).size == 0);
        let position = match ranks.filter(|it| it.0 <= orphan.rank).max() {
            Some((_, position)) if !is_empty => position + 1,
            _ => steps.len(),
        };
        steps.insert(
            position,
            Step::Output {
                index: Some(outputs.len()),
                description: None,
                ends: Vec::new(),
            },
        );
        outputs.push(orphan);
    }
    // The offsets of thread-local variables count from an address that is aligned for them all.
    let thread_local = outputs.iter().filter(|it| it.name.is_thread_local());
    if let Some(alignment) = thread_local.map(|it| it.alignment).max() {
        let first = outputs
            .iter_mut()
            .filter(|it| it.name.is_thread_local())
            .min_by_key(|it| it.rank);
        first.expect("there is one").alignment = alignment;
    }
    steps
}

impl Arrangement<'_> {
    /// The largest stretch of code that no statement of the script interrupts.
    pub fn longest_run_of_code(&self, program: &Program) -> Option<(usize, Range<usize>)> {
        let mut runs = Vec::new();
        for step in &self.steps {
            if let Step::Output {
                index: Some(index),
                ends,
                ..
            } = step
                && self.loaded[*index].name.is_code()
            {
                let all = [&[0], &ends[..], &[self.loaded[*index].inputs.len()]].concat();
                runs.extend(all.windows(2).map(|pair| (*index, pair[0]..pair[1])));
            }
        }
        runs.into_iter().max_by_key(|(index, run)| {
            let inputs = self.loaded[*index].inputs[run.clone()].iter();
            inputs
                .map(|&id| u64::from(program.section(id).size))
                .sum::<u64>()
        })
    }
}
