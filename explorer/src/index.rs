//! Packs all that was seen, under the index that the page reads first (`Index` in `page/types.d.ts`).

use std::collections::{BTreeMap, BTreeSet};

use callpipe_asm::AssemblerService;
use callpipe_core::plan::PassTime;
use callpipe_core::{Json, Plan, Target, with_threads};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde_json::json;

use crate::code::{Counter, Rows};
use crate::listing::Listing;
use crate::payload::{Blob, Payload};
use crate::places::Places;
use crate::text::Text;
use crate::watch::{Branch, Form, Program};

/// The bit fields of instructions are spread over this many blobs, by the remainder of their bits.
const FIELD_BLOBS: usize = 31;

/// A finished run.
pub struct Seen<'a> {
    pub plan: &'a Plan,
    pub target: &'a Target,
    pub times: &'a [PassTime],
    pub places: &'a Places<'a>,
    pub branches: &'a [Branch],
}

/// A form, with the number of its branch and its code.
type Counted<'a> = (usize, &'a Form, Rows);

/// Removes a field of an object.
fn take(object: &mut Json, key: &str) -> Json {
    let removed = object
        .as_object_mut()
        .and_then(|fields| fields.shift_remove(key));
    removed.unwrap_or_default()
}

fn items(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

/// The instruction at which a run was cut short. One that could not be fetched has only an address.
fn unfinished(outcome: &Json) -> Json {
    let innermost = &outcome["backtrace"][0];
    match &outcome["unfinished"] {
        _ if outcome["problem"].is_null() => Json::Null,
        Json::Null if innermost.is_object() => {
            json!({ "address": innermost["address"], "function": innermost["function"], "text": "" })
        }
        instruction => instruction.clone(),
    }
}

impl Seen<'_> {
    /// The payload of the page.
    pub fn pack(&self, mut program: Program) -> String {
        let payload = Payload::default();
        let mut steps = take(&mut program.outcome, "steps");
        take(&mut program.executable, "symbols");
        let relocations = self.relocations(take(&mut program.executable, "relocations"), &program);
        let counter = Counter::new(&program, self.branches);
        let forms = self.forms(&counter);
        let (texts, branches): (Vec<_>, Vec<_>) = with_threads(|| {
            let texts = forms.par_iter().map(|(branch, form, code)| {
                let listing = Listing::pack(&form.text, code, self.places, &payload);
                json!({ "kind": form.kind, "branch": branch, "after": form.after, "listing": listing })
            });
            let branches = self.branches.par_iter().map(|it| self.branch(it, &payload));
            (texts.collect(), branches.collect())
        });
        for step in steps.as_array_mut().into_iter().flatten() {
            step["place"] = json!(counter.place_of(step, self.places));
        }
        let mut unfinished = unfinished(&program.outcome);
        if !unfinished.is_null() {
            unfinished["place"] = json!(counter.place_of(&unfinished, self.places));
        }

        let listed = forms.iter().flat_map(|(.., code)| code.values());
        let patches = relocations
            .iter()
            .flat_map(|it| [&it["before"], &it["after"]]);
        let others = patches.chain(items(&steps).chain([&unfinished]).map(|step| &step["bits"]));
        let words = (listed.filter_map(|code| code.bits.as_deref())).chain(
            others
                .filter_map(Json::as_str)
                .flat_map(|words| words.split(' ')),
        );
        let if_any = |value: &Json| (!value.is_null()).then(|| payload.add(value));
        let outcome = &program.outcome;
        let index = json!({
            "target": self.target.name,
            "edges": self.edges(),
            "texts": texts,
            "files": self.files(&counter, &payload),
            "branches": branches,
            "fields": self.bit_fields(words.collect(), &payload),
            "executable": if_any(&program.executable),
            "relocations": relocations.first().map(|_| payload.add(&relocations)),
            "process": if_any(&program.process),
            "steps": items(&steps).next().map(|_| payload.add(&steps)),
            "unfinished": unfinished,
            "lost_output": program.lost_output,
            "bias": program.bias,
            "outcome": Json::from_iter(
                ["exit_code", "instructions", "cycles", "timing", "problem", "first_registers"]
                    .map(|key| (key, outcome[key].clone())),
            ),
        });
        payload.finish(&index)
    }

    /// The program's own relocations, with their places.
    fn relocations(&self, all: Json, program: &Program) -> Vec<Json> {
        let mut own = Vec::from_iter(items(&all).filter(|it| it["in_library"] != true).cloned());
        for relocation in &mut own {
            let origin = relocation["address"]
                .as_u64()
                .map(|address| program.origin_at(address));
            relocation["place"] = json!(origin.and_then(|origin| self.places.of(origin)));
        }
        own
    }

    /// Every form that is not a source file, in order.
    fn forms(&self, counter: &Counter) -> Vec<Counted<'_>> {
        let mut all = Vec::<Counted>::new();
        let mut last_of_kind = BTreeMap::<&str, BTreeMap<usize, usize>>::new();
        for (number, branch) in self.branches.iter().enumerate() {
            for form in &branch.forms[usize::from(branch.source.is_some())..] {
                last_of_kind
                    .entry(form.kind)
                    .or_default()
                    .insert(number, all.len());
                all.push((number, form, Rows::default()));
            }
        }
        // Only the last form of a kind is what the next stage was given.
        for (kind, positions) in last_of_kind {
            let texts = Vec::from_iter(positions.values().map(|&at| &all[at].1.text));
            for (&at, code) in positions.values().zip(counter.listings(kind, &texts)) {
                all[at].2 = code;
            }
        }
        all
    }

    /// The source files. They are known only once everything else has asked for its places.
    fn files(&self, counter: &Counter, payload: &Payload) -> Json {
        let mut counts = counter.sources(self.places);
        let files = (0..).zip(self.places.files()).map(|(number, file)| {
            let code = counts.remove(&number).unwrap_or_default();
            let listing = Listing::pack(&Text::plain(file.bytes()), &code, self.places, payload);
            json!({ "name": file.name(), "listing": listing })
        });
        files.collect()
    }

    fn branch(&self, branch: &Branch, payload: &Payload) -> Json {
        // The engine gives a time for each stage that has run, in the order of the stages.
        let all_runs = self.branches.iter().flat_map(|branch| &branch.runs);
        let stages = BTreeSet::from_iter(all_runs.map(|run| run.stage));
        let times = BTreeMap::from_iter(stages.into_iter().zip(self.times));
        let runs = branch.runs.iter().map(|run| {
            let mut json = json!(run);
            json["seconds"] = times
                .get(&run.stage)
                .map_or(0.0, |it| it.time.as_secs_f64())
                .into();
            json
        });
        let functions = branch.functions.iter().map(|(name, function)| {
            json!({ "name": name, "place": function.place, "diffs": payload.add(&function.diffs) })
        });
        json!({
            "input": branch.input,
            "kind": branch.forms.first().map(|form| form.kind),
            "source": branch.source,
            "runs": Json::from_iter(runs),
            "functions": Json::from_iter(functions),
        })
    }

    /// The graph of artifacts: each kind that became another, with the pass that made it so.
    fn edges(&self) -> Json {
        let mut edges = IndexMap::new();
        let ends = self.branches.iter().filter(|branch| branch.input.is_some());
        let ends = Vec::from_iter(ends.filter_map(|branch| Some(branch.forms.last()?.kind)));
        for branch in self.branches {
            for (position, run) in branch.runs.iter().enumerate() {
                let mut takes = vec![run.takes];
                if branch.input.is_none() && position == 0 {
                    let stage = self.plan.stages().iter().find(|it| it.index == run.stage);
                    takes.clone_from(&ends);
                    takes.retain(|kind| stage.is_some_and(|stage| stage.takes(kind)));
                }
                for kind in takes.into_iter().filter(|&kind| kind != run.makes) {
                    edges.entry((kind, run.makes)).or_insert(&run.pass);
                }
            }
        }
        let edges = edges.into_iter();
        edges
            .map(|((from, to), pass)| json!({ "from": from, "to": to, "pass": pass }))
            .collect()
    }

    fn bit_fields(&self, words: BTreeSet<&str>, payload: &Payload) -> Vec<Blob> {
        let Ok(instruction_set) = AssemblerService::of(self.target) else {
            return Vec::new();
        };
        let mut tables = vec![BTreeMap::new(); FIELD_BLOBS];
        for bits in words {
            if let Ok(number) = u32::from_str_radix(bits, 16) {
                let fields = instruction_set.bit_fields(bits).into_iter();
                let fields = Vec::from_iter(fields.map(|it| (it.name, it.width, it.meaning)));
                tables[number as usize % FIELD_BLOBS].insert(bits, fields);
            }
        }
        tables.iter().map(|table| payload.add(table)).collect()
    }
}
