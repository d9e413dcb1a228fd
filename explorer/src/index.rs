//! Packs all that was seen, under the index that the page reads first (`Index` in `page/types.d.ts`).

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use callpipe_core::plan::PassTime;
use callpipe_core::{Json, Plan, Target, with_threads};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::json;

use crate::code::{Counter, LISTINGS, Rows};
use crate::lines;
use crate::listing::Listing;
use crate::payload::{Blob, Payload};
use crate::places::Places;
use crate::recording::{self, bit_fields, items, take};
use crate::text::Text;
use crate::watch::{Branch, Form, Program, Run};

/// The bit fields of instructions are spread over this many blobs, by the remainder of their bits.
/// That keeps like instructions together.
const FIELD_BLOBS: usize = 32;

/// A finished run.
pub struct Seen<'a> {
    pub plan: &'a Plan,
    pub target: &'a Target,
    pub times: &'a [PassTime],
    pub only: Option<&'a [String]>,
    pub places: &'a Places<'a>,
    pub payload: &'a Payload,
    pub branches: &'a [Branch],
}

/// A form, with the number of its branch and its code.
type Counted<'a> = (usize, &'a Form, Rows<'a>);

#[derive(Serialize)]
struct Index<'a> {
    texts: Vec<PackedForm<'a>>,
    branches: Vec<PackedBranch<'a>>,
    #[serde(flatten)]
    rest: Json,
}

#[derive(Serialize)]
struct PackedForm<'a> {
    kind: &'a str,
    branch: usize,
    after: Option<usize>,
    listing: Cow<'a, Listing>,
}

#[derive(Serialize)]
struct PackedBranch<'a> {
    input: Option<&'a str>,
    kind: Option<&'a str>,
    source: Option<u32>,
    runs: &'a [Run],
    functions: Json,
}

impl<'a> Seen<'a> {
    /// Completes the payload.
    pub fn pack(&self, mut program: Program) {
        take(&mut program.executable, "symbols");
        let relocations = take(&mut program.executable, "relocations");
        with_threads(|| self.pack_with(&program, &relocations));
    }

    fn pack_with(&self, program: &Program, relocations: &Json) {
        let (payload, outcome) = (self.payload, &program.outcome);
        let own = Vec::from_iter(items(relocations).filter(|it| it["in_library"] != true));
        let pack_listings = || {
            let counter = Counter::new(program, self.branches);
            let forms = self.forms(&counter);
            let listed = (forms.iter().flat_map(|(.., code)| code)).filter_map(|code| code.bits);
            let patches = own.iter().flat_map(|it| [&it["before"], &it["after"]]);
            let patches = (patches.filter_map(Json::as_str)).flat_map(|words| words.split(' '));
            let fields = self.bit_fields(listed.chain(patches).collect());
            let texts = forms
                .par_iter()
                .with_max_len(1)
                .map(|&(branch, form, ref code)| {
                    let pack = || Cow::Owned(Listing::pack(&form.text, code, self.places, payload));
                    PackedForm {
                        kind: form.kind,
                        branch,
                        after: form.after,
                        listing: form.listing.as_ref().map_or_else(pack, Cow::Borrowed),
                    }
                });
            (texts.collect(), fields, counter.sources(self.places))
        };
        let pack_others = || {
            let has_steps = items(&outcome["steps"]).next().is_some();
            let steps = has_steps.then(|| recording::of(program, self.places, self.target));
            let steps = steps.map(|recording| payload.add(&recording));
            let relocations = self.relocations(&own, program);
            let branches = self.branches.par_iter().map(|it| self.branch(it));
            (steps, relocations, branches.collect())
        };
        let ((texts, fields, counts), (steps, relocations, branches)) =
            rayon::join(pack_listings, pack_others);

        // The source files are known only once everything else has asked for its places.
        let files = self.places.files().into_par_iter().enumerate();
        let files = files.map(|(number, file)| {
            let code = counts.get(&(number as u32)).map_or(&[][..], Vec::as_slice);
            let text = Text::plain(file.bytes().to_vec());
            let listing = Listing::pack(&text, code, self.places, payload);
            json!({ "name": file.name(), "listing": listing })
        });
        let if_any = |value: &Json| (!value.is_null()).then(|| payload.add(value));
        let rest = json!({
            "target": self.target.name,
            "only": self.only,
            "edges": self.edges(),
            "seconds": self.seconds(),
            "files": files.collect::<Vec<_>>(),
            "fields": fields,
            "executable": if_any(&program.executable),
            "relocations": relocations,
            "process": if_any(&program.process),
            "steps": steps,
            "lost_output": program.lost_output,
            "bias": program.bias,
            "outcome": Json::from_iter(
                ["exit_code", "instructions", "cycles", "timing", "problem"]
                    .map(|key| (key, outcome[key].clone())),
            ),
        });
        payload.add(&Index {
            texts,
            branches,
            rest,
        });
    }

    /// The relocations with their places, as a list for each field, which compresses best.
    fn relocations(&self, own: &[&Json], program: &Program) -> Blob {
        let column = |key| Vec::from_iter(own.iter().map(|it| &it[key]));
        let place = |it: &&Json| self.places.of(program.origin_at(it["address"].as_u64()?));
        let keys = [
            "address", "type", "symbol", "value", "before", "after", "working",
        ];
        let columns = BTreeMap::from_iter(keys.map(|key| (key, column(key))));
        self.payload
            .add(&(Vec::from_iter(own.iter().map(place)), columns))
    }

    /// Every form that is not a source file, in order.
    fn forms<'c>(&self, counter: &Counter<'c>) -> Vec<Counted<'c>>
    where
        'a: 'c,
    {
        let mut all = Vec::<Counted>::new();
        let mut last_of_kind = BTreeMap::<&str, BTreeMap<usize, usize>>::new();
        for (number, branch) in self.branches.iter().enumerate() {
            for form in branch.made_forms() {
                // Only the last form of a kind is what the next stage was given.
                if LISTINGS.contains(&form.kind) {
                    let positions = last_of_kind.entry(form.kind).or_default();
                    positions.insert(number, all.len());
                }
                all.push((number, form, Rows::default()));
            }
        }
        let counted = last_of_kind.par_iter().map(|(kind, positions)| {
            let texts = Vec::from_iter(positions.values().map(|&at| &all[at].1.text));
            Vec::from_iter(positions.values().zip(counter.listings(kind, &texts)))
        });
        for (&at, code) in counted.collect::<Vec<_>>().into_iter().flatten() {
            all[at].2 = code;
        }
        all
    }

    /// The time of each stage, by its index.
    fn seconds(&self) -> BTreeMap<usize, f32> {
        // The engine gives a time for each stage that has run, in the order of the stages.
        let all_runs = self.branches.iter().flat_map(|branch| &branch.runs);
        let stages = BTreeSet::from_iter(all_runs.map(|run| run.stage));
        let times = self.times.iter().map(|it| it.time.as_secs_f32());
        stages.into_iter().zip(times).collect()
    }

    fn branch(&self, branch: &'a Branch) -> PackedBranch<'a> {
        let diffs = lines::store(branch.functions.values().map(|it| &it.diffs), self.payload);
        let functions = branch.functions.iter().zip(diffs).map(|((name, function), diffs)| {
            json!({ "name": name, "place": function.place, "diffs": diffs })
        });
        PackedBranch {
            input: branch.input.as_deref(),
            kind: branch.forms.first().map(|form| form.kind),
            source: branch.source,
            runs: &branch.runs,
            functions: functions.collect(),
        }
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

    fn bit_fields(&self, words: FxHashSet<&str>) -> Vec<Blob> {
        // Only a selection shows them elsewhere, and nothing is selected just after an edit.
        if (self.only).is_some_and(|only| !only.iter().any(|it| it == "relocations")) {
            return Vec::new();
        }
        let mut tables = vec![Vec::new(); FIELD_BLOBS];
        for bits in words.into_iter().filter(|bits| bits.len() <= 8) {
            if let Ok(number) = u32::from_str_radix(bits, 16) {
                tables[number as usize % FIELD_BLOBS].push(bits);
            }
        }
        let pack = |words| self.payload.add(&bit_fields(words, self.target));
        tables.into_par_iter().map(pack).collect()
    }
}
