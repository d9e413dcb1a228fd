//! Ties the lines of sources and listings to the instructions that ran.
//!
//! The executable's listing has addresses, so its counts are exact. Assembly, layouts and objects
//! have none, but their code keeps its order and its origins: the third instruction with some origin
//! there is the third with that origin in the executable. A pseudo-instruction such as `call` stands
//! for several. Where the numbers still differ, a line gets the count of the nearest.

use std::ops::Range;

use callpipe_asm::{Assembly, Layout, Object};
use callpipe_core::{Artifact, Origin};
use callpipe_link::Executable;
use rustc_hash::FxHashMap;

use crate::places::Places;
use crate::recording::items;
use crate::text::Text;
use crate::watch::{Branch, Program};

/// What is known of the code on one line.
#[derive(Clone, Copy, Default)]
pub struct Code<'a> {
    /// Its address in the executable.
    pub address: Option<u64>,
    /// How many instructions it became there.
    pub instructions: u32,
    /// The encoding, if the line shows it.
    pub bits: Option<&'a str>,
    /// How often it ran; for a source line, how many instructions.
    pub count: Option<u64>,
    /// Whether the count may be that of a neighbour.
    pub estimate: bool,
    /// Whether it is a source line that instructions came from, where nothing counted them.
    pub compiled: bool,
}

/// The code of a text, by row.
pub type Rows<'a> = Vec<Code<'a>>;

/// The kinds whose lines are instructions.
pub const LISTINGS: [&str; 4] = [Assembly::KIND, Layout::KIND, Object::KIND, Executable::KIND];

/// The address and bits in a line such as `    10120   1101       addi    sp, sp, -32`, or in one
/// with bytes such as `    400120   48 83 ec 18   subq    $0x18, %rsp`.
/// The rest of the line comes with them.
fn address_and_bits(line: &str) -> Option<(u64, &str, &str)> {
    let (address, rest) = line.strip_prefix("    ")?.trim_ascii().split_once(' ')?;
    let (address, rest) = (u64::from_str_radix(address, 16).ok()?, rest.trim_ascii());
    let is_hex = |word: &str| word.bytes().all(|digit| digit.is_ascii_hexdigit());
    let mut words = rest.split_ascii_whitespace().peekable();
    let length = match words.next_if(|word| word.len() >= 4 && is_hex(word)) {
        Some(word) => word.len(),
        // The bytes of data are followed by their characters, between bars.
        None if rest.ends_with('|') => return None,
        None => {
            let bytes = words.take_while(|word| word.len() == 2 && is_hex(word));
            (3 * bytes.count()).checked_sub(1)?
        }
    };
    let (bits, rest) = rest.split_at_checked(length)?;
    Some((address, bits, rest))
}

/// The mnemonic of an instruction, and its first operand.
#[derive(Clone, Copy)]
struct Head<'a>(&'a str, &'a str);

impl<'a> Head<'a> {
    fn of(line: &'a str, skipped_words: usize) -> Self {
        let mut words = line.split_ascii_whitespace().skip(skipped_words);
        let mut next = || words.next().unwrap_or("");
        Self(next(), next())
    }
}

/// A line that is an instruction.
struct Instruction<'a> {
    /// The position of its text among those of its kind, and its row there.
    line: (usize, usize),
    /// Its address and bits, if the text has them.
    code: Code<'a>,
    head: Head<'a>,
}

type ByOrigin<'a> = FxHashMap<Origin, Vec<Instruction<'a>>>;

/// For each of `own`, the instructions of `linked` that it became, if that can be told.
fn expansions(own: &[Instruction], linked: &[Instruction]) -> Option<Vec<Range<usize>>> {
    if own.len() == linked.len() {
        return Some((0..own.len()).map(|at| at..at + 1).collect());
    }
    let (mut all, mut start) = (Vec::new(), 0);
    for (position, instruction) in own.iter().enumerate() {
        let Head(mnemonic, operand) = instruction.head;
        let run = |all: &[Instruction]| all.iter().take_while(|it| it.head.1 == operand).count();
        let length = match (mnemonic, linked.get(start)?.head.0) {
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

/// The instructions in texts of one of the [`LISTINGS`].
fn instructions<'a>(kind: &str, texts: &[&'a Text]) -> ByOrigin<'a> {
    let (has_bits, is_linked) = (LISTINGS[2..].contains(&kind), kind == Executable::KIND);
    let skipped_words = usize::from(kind == Layout::KIND);
    let mut all = ByOrigin::default();
    for (position, text) in texts.iter().enumerate() {
        let mut marks = text.marks();
        let found = (0..text.row_count()).filter_map(|row| {
            let (origin, mut code) = (marks.origin_of(row), Code::default());
            let line = str::from_utf8(text.line(row)).ok()?;
            let head;
            if has_bits {
                let (address, bits, rest) = address_and_bits(line)?;
                head = Head::of(rest, 0);
                (code.address, code.bits) = (is_linked.then_some(address), Some(bits));
            } else {
                head = Head::of(line, skipped_words);
                if !line.starts_with("    ") || head.0.is_empty() || head.0.starts_with('.') {
                    return None;
                }
            }
            let line = (position, row);
            Some((origin, Instruction { line, code, head }))
        });
        for (origin, instruction) in found {
            let alike = all.entry(origin).or_insert_with(|| Vec::with_capacity(1));
            alike.push(instruction);
        }
    }
    all
}

/// The counts of a run, and the instructions of its executable.
pub struct Counter<'a> {
    program: &'a Program,
    linked: ByOrigin<'a>,
}

impl<'a> Counter<'a> {
    pub fn new(program: &'a Program, branches: &'a [Branch]) -> Self {
        let mut forms = branches.iter().flat_map(|branch| &branch.forms);
        let executable = forms.rfind(|form| form.kind == Executable::KIND);
        let texts = Vec::from_iter(executable.map(|form| &form.text));
        let mut linked = instructions(Executable::KIND, &texts);
        if let Some(counts) = &program.counts {
            for Instruction { code, .. } in linked.values_mut().flatten() {
                let address = code.address.unwrap_or(0) + program.bias;
                let found = counts.binary_search_by_key(&address, |it| it.0);
                code.count = Some(found.map_or(0, |index| counts[index].1));
            }
        }
        Self { program, linked }
    }

    /// The code of texts that are of one of the [`LISTINGS`], and in the order in which they were
    /// linked.
    pub fn listings(&self, kind: &str, texts: &[&'a Text]) -> Vec<Rows<'a>> {
        let blank = |text: &&Text| vec![Code::default(); text.row_count()];
        let mut all = Vec::from_iter(texts.iter().map(blank));
        if kind == Executable::KIND {
            for Instruction { line, code, .. } in self.linked.values().flatten() {
                all[texts.len() - 1][line.1] = *code;
            }
            return all;
        }
        for (origin, own) in &instructions(kind, texts) {
            for Instruction { line, code, .. } in own {
                all[line.0][line.1] = *code;
            }
            let (Some(linked), false) = (self.linked.get(origin), origin.is_none()) else {
                continue;
            };
            let is_uniform = (linked.iter()).all(|it| it.code.count == linked[0].code.count);
            let expansions = expansions(own, linked);
            for (position, Instruction { line, .. }) in own.iter().enumerate() {
                let code = &mut all[line.0][line.1];
                let Some(expansions) = &expansions else {
                    code.count = linked[position * linked.len() / own.len()].code.count;
                    code.estimate = !is_uniform;
                    continue;
                };
                let partners = &linked[expansions[position].clone()];
                (code.count, code.address) = (partners[0].code.count, partners[0].code.address);
                code.instructions = partners.len() as u32;
            }
        }
        all
    }

    /// The instructions that each line of each source file ran, by the file's number.
    pub fn sources(&self, places: &Places) -> FxHashMap<u32, Rows<'static>> {
        let program = self.program;
        let compiled = self.linked.keys().map(|&origin| places.of(origin));
        let mut counts = Vec::new();
        if let Some(ran) = &program.counts {
            // A line whose code never ran counts 0, unlike one that has no code.
            counts.extend(compiled.map(|place| (place, Some(0))));
            let ran = ran.iter();
            counts.extend(ran.map(|&(at, count)| (program.place_at(at, places), Some(count))));
        } else {
            counts.extend(items(&program.outcome["profile"]["lines"]).map(|line| {
                let count = line["instructions"].as_u64().unwrap_or(0);
                (program.place_of(line, places), Some(count))
            }));
            if counts.is_empty() {
                counts.extend(compiled.map(|place| (place, None)));
            }
        }
        let mut files = FxHashMap::<u32, Rows>::default();
        for (place, count) in counts {
            let Some([file, row, _]) = place else {
                continue;
            };
            let (rows, row) = (files.entry(file).or_default(), row as usize);
            rows.resize(rows.len().max(row + 1), Code::default());
            match count {
                Some(count) => *rows[row].count.get_or_insert(0) += count,
                None => rows[row].compiled = true,
            }
        }
        files
    }
}
