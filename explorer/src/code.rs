//! Ties the lines of sources and listings to the instructions that ran.
//!
//! The executable's listing has addresses, so its counts are exact. Assembly, layouts and objects
//! have none, but their code keeps its order and its origins: the third instruction with some origin
//! there is the third with that origin in the executable. A pseudo-instruction such as `call` stands
//! for several. Where the numbers still differ, a line gets the count of the nearest.

use std::ops::Range;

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

/// The mnemonic of an instruction, and its first operand.
struct Head(String, String);

impl Head {
    fn of(line: &str, skipped_words: usize) -> Self {
        let mut words = line.split_ascii_whitespace().skip(skipped_words);
        let mut next = || words.next().unwrap_or("").to_owned();
        Self(next(), next())
    }
}

/// For each of `own`, the instructions of `linked` that it became, if that can be told.
fn expansions(own: &[&Head], linked: &[&Head]) -> Option<Vec<Range<usize>>> {
    if own.len() == linked.len() {
        return Some((0..own.len()).map(|at| at..at + 1).collect());
    }
    let (mut all, mut start) = (Vec::new(), 0);
    for (position, Head(mnemonic, operand)) in own.iter().enumerate() {
        let run = |heads: &[&Head]| heads.iter().take_while(|it| it.1 == *operand).count();
        let length = match (&**mnemonic, &*linked.get(start)?.0) {
            // The steps of a constant all write its register.
            ("li", _) => run(&linked[start..]).saturating_sub(run(&own[position + 1..])),
            ("auipc", _) => 1,
            (_, "auipc") => 2,
            _ => 1,
        };
        all.push(start..start + length);
        start += length;
    }
    (start == linked.len() && !all.iter().any(Range::is_empty)).then_some(all)
}

/// The row and origin of each instruction in a text of this kind, with its address and bits if the
/// text has them.
fn instructions(kind: &str, text: &Text) -> Vec<(usize, Origin, Code, Head)> {
    if ![Assembly::KIND, Layout::KIND, Object::KIND, Executable::KIND].contains(&kind) {
        return Vec::new();
    }
    let lines = text.lines(0..text.bytes.len()).enumerate();
    let found = lines.filter_map(|(row, range)| {
        let (line, mut code) = (text.show(range.clone()), Code::default());
        let head;
        if let Assembly::KIND | Layout::KIND = kind {
            head = Head::of(&line, usize::from(kind == Layout::KIND));
            if !line.starts_with("    ") || head.0.is_empty() || head.0.starts_with('.') {
                return None;
            }
        } else {
            let (address, bits) = address_and_bits(&line)?;
            head = Head::of(&line, 1 + bits.split(' ').count());
            code.address = (kind == Executable::KIND).then_some(address);
            code.bits = Some(bits);
        }
        Some((row, text.origin_of(range), code, head))
    });
    found.collect()
}

/// The counts of a run, and the instructions of its executable.
pub struct Counter<'a> {
    program: &'a Program,
    by_origin: FxHashMap<Origin, Vec<(Code, Head)>>,
}

impl<'a> Counter<'a> {
    pub fn new(program: &'a Program, branches: &[Branch]) -> Self {
        let mut counter = Self {
            program,
            by_origin: FxHashMap::default(),
        };
        let mut forms = branches.iter().flat_map(|branch| &branch.forms);
        if let Some(linked) = forms.rfind(|form| form.kind == Executable::KIND) {
            for (_, origin, code, head) in instructions(linked.kind, &linked.text) {
                let code = counter.counted(code);
                counter
                    .by_origin
                    .entry(origin)
                    .or_default()
                    .push((code, head));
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
        let mut groups = FxHashMap::<Origin, Vec<(usize, usize, Head)>>::default();
        for (index, text) in texts.iter().enumerate() {
            for (row, origin, code, head) in instructions(kind, text) {
                all[index].insert(row, self.counted(code));
                groups.entry(origin).or_default().push((index, row, head));
            }
        }
        if kind == Executable::KIND {
            return all;
        }
        for (origin, own) in groups {
            let Some(linked) = self.by_origin.get(&origin) else {
                continue;
            };
            let is_uniform = linked.iter().all(|it| it.0.count == linked[0].0.count);
            let own_heads = Vec::from_iter(own.iter().map(|it| &it.2));
            let linked_heads = Vec::from_iter(linked.iter().map(|it| &it.1));
            let expansions = expansions(&own_heads, &linked_heads);
            for (position, &(index, row, _)) in own.iter().enumerate() {
                let code = all[index].entry(row).or_default();
                let Some(expansions) = &expansions else {
                    code.count = linked[position * linked.len() / own.len()].0.count;
                    code.estimate = !is_uniform;
                    continue;
                };
                let partners = &linked[expansions[position].clone()];
                (code.count, code.address) = (partners[0].0.count, partners[0].0.address);
                let words = Vec::from_iter(partners.iter().filter_map(|it| it.0.bits.as_deref()));
                code.bits.get_or_insert_with(|| words.join(" "));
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
