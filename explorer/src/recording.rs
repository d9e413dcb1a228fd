//! Turns the steps in the JSON of an outcome into a `Recording` of `page/types.d.ts`.

use std::collections::{BTreeMap, BTreeSet};

use callpipe_asm::AssemblerService;
use callpipe_core::{Json, Target};
use indexmap::IndexMap;
use serde_json::json;

use crate::places::Places;
use crate::watch::Program;

const STAGES: [&str; 5] = ["fetch", "decode", "execute", "memory", "write_back"];

/// Removes a field of an object.
pub fn take(object: &mut Json, key: &str) -> Json {
    object.get_mut(key).map(Json::take).unwrap_or_default()
}

pub fn items(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

/// The bit fields of each word that the target can take apart, as names, widths and meanings.
pub fn bit_fields<'a>(
    words: Vec<&'a str>,
    target: &Target,
) -> BTreeMap<&'a str, Vec<impl serde::Serialize + use<>>> {
    let Ok(instruction_set) = AssemblerService::of(target) else {
        return BTreeMap::new();
    };
    let fields_of = |bits| {
        let fields = instruction_set.bit_fields(bits).into_iter();
        Vec::from_iter(fields.map(|it| (it.name, it.width, it.meaning)))
    };
    let words = BTreeSet::from_iter(words).into_iter();
    words.map(|bits| (bits, fields_of(bits))).collect()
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

/// The instructions of a recording, each once however often it ran.
struct Instructions<'a> {
    program: &'a Program,
    places: &'a Places<'a>,
    /// By address and text, since a program may change its code.
    all: IndexMap<(Option<u64>, Option<&'a str>), Json>,
}

impl<'a> Instructions<'a> {
    /// The position of the instruction of a step.
    fn number(&mut self, step: &'a Json) -> Option<usize> {
        step.as_object()?;
        let entry = (self.all).entry((step["address"].as_u64(), step["text"].as_str()));
        let number = entry.index();
        entry.or_insert_with(|| {
            let keys = ["address", "text", "bits", "function", "flow"];
            let mut fields = Json::from_iter(keys.map(|key| (key, step[key].clone())));
            fields["spot"] = json!(self.program.place_of(step, self.places));
            fields
        });
        Some(number)
    }
}

fn stores(step: &Json) -> Json {
    let store = |it: &Json| json!([it["address"], it["size"].as_u64().unwrap_or(8), it["new"]]);
    items(&step["memory"]).map(store).collect()
}

/// The recording of the program's run.
pub fn of(program: &Program, places: &Places, target: &Target) -> Json {
    let (outcome, unfinished) = (&program.outcome, unfinished(&program.outcome));
    let mut instructions = Instructions {
        program,
        places,
        all: IndexMap::new(),
    };
    // Each cycle is given by the one before it, so that like steps look alike.
    let mut last_fetch = 0;
    let steps = Json::from_iter(items(&outcome["steps"]).map(|step| {
        let mut last = last_fetch;
        let stages = step["stages"].as_object().map(|cycles| {
            last_fetch = cycles[STAGES[0]].as_i64().unwrap_or(0);
            STAGES.map(|name| {
                let cycle = cycles[name].as_i64().unwrap_or(0);
                cycle - std::mem::replace(&mut last, cycle)
            })
        });
        let number = instructions.number(step);
        json!([
            number,
            step["registers"],
            stores(step),
            stages,
            step["stalls"]
        ])
    }));
    let earlier = &outcome["earlier"];
    let calls = Json::from_iter(items(&earlier["calls"]).map(|call| {
        let number = instructions.number(call);
        json!([
            number,
            call["number"],
            call["callee"],
            call["stack_pointer"]
        ])
    }));
    let earlier_stores = Json::from_iter(
        items(&earlier["stores"])
            .map(|it| json!([instructions.number(it), it["number"], stores(it)])),
    );
    let [previous, unfinished] =
        [&earlier["previous"], &unfinished].map(|it| instructions.number(it));
    let count = items(&steps).count() as u64;
    let has_more = (outcome["has_more"].as_bool())
        .unwrap_or(count < outcome["instructions"].as_u64().unwrap_or(0));
    let words = instructions
        .all
        .values()
        .filter_map(|it| it["bits"].as_str());
    let mut recording = json!({
        "files": Vec::from_iter(places.files().iter().map(|file| file.name())),
        "fields": bit_fields(words.collect(), target),
        "first": earlier["steps"].as_u64().unwrap_or(0),
        "registers": outcome["first_registers"],
        "previous": previous,
        "stack_top": earlier["stack_top"].as_u64().unwrap_or(0),
        "hidden_calls": earlier["hidden_calls"].as_u64().unwrap_or(0),
        "has_more": has_more,
        "unfinished": unfinished,
        "problem": outcome["problem"],
        "exit_code": outcome["exit_code"],
    });
    // The macro would copy these.
    recording["instructions"] = instructions.all.into_values().collect();
    (recording["steps"], recording["calls"]) = (steps, calls);
    recording["stores"] = earlier_stores;
    recording
}
