//! Ties the lines of sources and listings to the instructions that ran.
//!
//! The executable's listing has addresses, so its counts are exact. Assembly, layouts and objects
//! have none, but their code keeps its order and its origins: the third instruction with some origin
//! there is the third with that origin in the executable. Where the numbers differ, because one
//! became several or the linker dropped some, a line gets the count of the nearest.

use callpipe_asm::{Assembly, Layout, Object};
use callpipe_core::{Artifact, Json, Origin};
use callpipe_link::Executable;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::places::{Place, Places};
use crate::text::Text;
use crate::watch::{Branch, Program};

/// What is known of the code on one line.
#[derive(Clone, Default, Serialize)]
pub struct Code {
    /// Its address in the executable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits: Option<String>,
    /// How often it ran; for a source line, how many instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Whether the count may be that of a neighbour.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimate: bool,
    /// Whether it is a source line that instructions came from, where nothing counted them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compiled: bool,
}

/// The code of a text, by row.
pub type Rows = FxHashMap<usize, Code>;

/// The address and bits in a line such as `    10120   1101       addi    sp, sp, -32`, or in one
/// with bytes such as `    400120   48 83 ec 18   subq    $0x18, %rsp`.
fn address_and_bits(line: &str) -> Option<(u64, String)> {
    let mut words = line
        .strip_prefix("    ")?
        .split_ascii_whitespace()
        .peekable();
    let address = u64::from_str_radix(words.next()?, 16).ok()?;
    let is_hex = |word: &str| word.bytes().all(|digit| digit.is_ascii_hexdigit());
    if let Some(word) = words.next_if(|word| word.len() >= 4 && is_hex(word)) {
        return Some((address, word.into()));
    }
    let bytes = Vec::from_iter(words.take_while(|word| word.len() == 2 && is_hex(word)));
    // The bytes of data are followed by their characters, between bars.
    (!bytes.is_empty() && !line.trim_end().ends_with('|')).then(|| (address, bytes.join(" ")))
}

/// The row and origin of each instruction in a text of this kind, with its address and bits if the
/// text has them.
fn instructions(kind: &str, text: &Text) -> Vec<(usize, Origin, Code)> {
    if ![Assembly::KIND, Layout::KIND, Object::KIND, Executable::KIND].contains(&kind) {
        return Vec::new();
    }
    let lines = text.lines(0..text.bytes.len()).enumerate();
    let found = lines.filter_map(|(row, range)| {
        let (line, mut code) = (text.show(range.clone()), Code::default());
        if let Assembly::KIND | Layout::KIND = kind {
            let mnemonic = line
                .split_ascii_whitespace()
                .nth(usize::from(kind == Layout::KIND))?;
            (line.starts_with("    ") && !mnemonic.starts_with('.')).then_some(())?;
        } else {
            let (address, bits) = address_and_bits(&line)?;
            code.address = (kind == Executable::KIND).then_some(address);
            code.bits = Some(bits);
        }
        Some((row, text.origin_of(range), code))
    });
    found.collect()
}

/// The counts of a run, and the instructions of its executable.
pub struct Counter<'a> {
    program: &'a Program,
    by_origin: FxHashMap<Origin, Vec<Code>>,
}

impl<'a> Counter<'a> {
    pub fn new(program: &'a Program, branches: &[Branch]) -> Self {
        let mut counter = Self {
            program,
            by_origin: FxHashMap::default(),
        };
        let mut forms = branches.iter().flat_map(|branch| &branch.forms);
        if let Some(linked) = forms.rfind(|form| form.kind == Executable::KIND) {
            for (_, origin, code) in instructions(linked.kind, &linked.text) {
                let code = counter.counted(code);
                counter.by_origin.entry(origin).or_default().push(code);
            }
        }
        counter.by_origin.remove(&Origin::NONE);
        counter
    }

    fn counted(&self, code: Code) -> Code {
        let count = code
            .address
            .zip(self.program.counts.as_ref())
            .map(|(address, counts)| {
                let found = counts.binary_search_by_key(&(address + self.program.bias), |it| it.0);
                found.map_or(0, |index| counts[index].1)
            });
        Code { count, ..code }
    }

    /// The code of texts that are of one kind, and in the order in which they were linked.
    pub fn listings(&self, kind: &str, texts: &[&Text]) -> Vec<Rows> {
        let mut all = vec![Rows::default(); texts.len()];
        let mut groups = FxHashMap::<Origin, Vec<(usize, usize)>>::default();
        for (index, text) in texts.iter().enumerate() {
            for (row, origin, code) in instructions(kind, text) {
                all[index].insert(row, self.counted(code));
                groups.entry(origin).or_default().push((index, row));
            }
        }
        if kind == Executable::KIND {
            return all;
        }
        for (origin, own) in groups {
            let Some(linked) = self.by_origin.get(&origin) else {
                continue;
            };
            let is_uniform = linked.iter().all(|code| code.count == linked[0].count);
            for (position, &(index, row)) in own.iter().enumerate() {
                let partner = &linked[position * linked.len() / own.len()];
                let code = all[index].entry(row).or_default();
                code.count = partner.count;
                if own.len() == linked.len() {
                    code.address = partner.address;
                    code.bits = code.bits.take().or_else(|| partner.bits.clone());
                } else {
                    code.estimate = !is_uniform;
                }
            }
        }
        all
    }

    /// The place of the instruction that ran at `address`.
    fn place_at(&self, address: u64, places: &Places) -> Option<Place> {
        places.of(self
            .program
            .origin_at(address.wrapping_sub(self.program.bias)))
    }

    /// The place of a recorded step or of a line of a profile.
    pub fn place_of(&self, item: &Json, places: &Places) -> Option<Place> {
        match item["address"].as_u64() {
            Some(address) if !self.program.origins.is_empty() => self.place_at(address, places),
            _ => places.named(item["file"].as_str()?, item["line"].as_u64()?),
        }
    }

    /// The instructions that each line of each source file ran, by the file's number.
    pub fn sources(&self, places: &Places) -> FxHashMap<u32, Rows> {
        let counts = match &self.program.counts {
            Some(counts) => {
                // A line whose code never ran counts 0, unlike one that has no code.
                let all = self.by_origin.keys().map(|&origin| (places.of(origin), 0));
                let ran = counts
                    .iter()
                    .map(|&(address, count)| (self.place_at(address, places), count));
                Vec::from_iter(all.chain(ran))
            }
            None => {
                let lines = self.program.outcome["profile"]["lines"]
                    .as_array()
                    .into_iter()
                    .flatten();
                Vec::from_iter(lines.map(|line| {
                    (
                        self.place_of(line, places),
                        line["instructions"].as_u64().unwrap_or(0),
                    )
                }))
            }
        };
        let mut files = FxHashMap::<u32, Rows>::default();
        if counts.is_empty() {
            for [file, row, _] in self
                .by_origin
                .keys()
                .filter_map(|&origin| places.of(origin))
            {
                let rows = files.entry(file).or_default();
                rows.entry(row as usize).or_default().compiled = true;
            }
        }
        for (place, count) in counts {
            if let Some([file, row, _]) = place {
                let code = files
                    .entry(file)
                    .or_default()
                    .entry(row as usize)
                    .or_default();
                *code.count.get_or_insert(0) += count;
            }
        }
        files
    }
}
