//! The pass `load`: puts a listing's bytes into a memory that is otherwise zero.

use std::fmt::{self, Write};

use callpipe_core::{
    About, Artifact, Context, Diagnostic, Error, Json, Origin, Pass, Printer, Registration, Result,
    Session, register,
};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::layout::ADDRESS_BOUND;
use crate::listing::{Listing, hexadecimal};
use crate::step::State;
use crate::syntax::parse_line;

pub struct Process {
    pub state: State,
    /// The line that each byte of memory came from.
    pub origins: Vec<Origin>,
    /// A label for each address that has one in the listing's text.
    pub labels: FxHashMap<u64, String>,
}

struct Load;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The bytes of memory: a multiple of 8, up to 65536.
    memory: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { memory: 8192 }
    }
}

register!(Registration::pass::<Load>());

impl Pass for Load {
    const ABOUT: About =
        About::new("load", "Puts a Y86-64 listing into memory").only_for(crate::FAMILY);
    type In = Listing;
    type Out = Process;
    type Options = Options;

    fn run(
        Listing(entries): Listing,
        &Options { memory: size }: &Options,
        _: &Context,
    ) -> Result<Process> {
        if size > ADDRESS_BOUND || !size.is_multiple_of(8) {
            return Err(Error::new(format!(
                "`load.memory` must be a multiple of 8 up to {ADDRESS_BOUND}, not {size}"
            )));
        }
        let (mut memory, mut origins) = (vec![0; size as usize], vec![Origin::NONE; size as usize]);
        for entry in &entries {
            let Some(bytes) = entry.bytes.as_ref().filter(|bytes| !bytes.is_empty()) else {
                continue;
            };
            if entry.address.saturating_add(bytes.len() as u64) > size {
                let error = Diagnostic::error(
                    entry.origin,
                    format!("this lies beyond the {size} bytes of memory"),
                );
                return Err(error
                    .help("`--set load.memory=65536` gives the most")
                    .into());
            }
            memory[entry.address as usize..][..bytes.len()].copy_from_slice(bytes);
            origins[entry.address as usize..][..bytes.len()].fill(entry.origin);
        }
        if origins.iter().all(|origin| origin.is_none()) {
            let start = entries.first().map_or(Origin::NONE, |entry| entry.origin);
            return Err(Error::at(start, "the program has no code"));
        }
        let labels = entries.iter().filter_map(|entry| {
            entry.bytes.as_ref()?;
            let line = parse_line(&entry.text, entry.origin).ok()?;
            Some((entry.address, line.labels.into_iter().next()?.0))
        });
        Ok(Process {
            state: State::new(memory),
            origins,
            labels: labels.collect(),
        })
    }
}

impl Process {
    /// The address, origin and bytes of each stretch of memory that one line filled.
    fn stretches(&self) -> impl Iterator<Item = (usize, Origin, String)> {
        let mut end = 0;
        let stretches = self.origins.chunk_by(|a, b| a == b).map(move |same| {
            end += same.len();
            (end - same.len()..end, same[0])
        });
        let filled = stretches.filter(|(_, origin)| !origin.is_none());
        filled.map(|(range, origin)| (range.start, origin, hexadecimal(&self.state.memory[range])))
    }
}

impl Artifact for Process {
    const KIND: &'static str = "y86-process";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        let State {
            pc, flags, memory, ..
        } = &self.state;
        writeln!(out, "PC = {pc:#x}, CC {flags}, and every register is 0")?;
        writeln!(out, "memory of {} bytes, 0 but for", memory.len())?;
        self.stretches().try_for_each(|(address, origin, bytes)| {
            out.mark(origin);
            writeln!(out, "  {address:#06x}  {bytes}")
        })
    }

    fn to_json(&self, _: &Session) -> Json {
        let stretches = self
            .stretches()
            .map(|(address, _, bytes)| json!({ "address": address, "bytes": bytes }));
        json!({ "pc": self.state.pc, "size": self.state.memory.len(), "memory": Json::from_iter(stretches) })
    }
}
