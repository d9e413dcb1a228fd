//! `execute.record`: keeps a stretch of a run, so that its steps can be played in both directions.
//!
//! A repeatable run can be recorded again from any other point. That is how the playground steps
//! through a long one, and stops at breakpoints, with a simulator that never pauses.

use std::cell::OnceCell;
use std::ops::{ControlFlow, Range};

use callpipe_core::{Json, SourceFile, Sources, Statistics};
use callpipe_guest::memory::Memory;
use callpipe_load::{Process, SourceMap, Symbols};
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::{FLOAT_REGISTER_NAMES, REGISTER_NAMES, Xlen, reg};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Class, DataAccess, Register, Step, Watcher};
use callpipe_simulator::timing::{FiveStage, Passage, Processor};
use serde_json::json;

use crate::prelude::Prelude;

/// Each step takes about two kilobytes as JSON.
const MOST_STEPS: u32 = 200_000;

/// How many calls are told of, beyond those that the recorded steps could return from.
const SPARE_CALLS: usize = 64;

/// Where a recording starts, and whether the run ends with it. The default is the first step.
#[derive(Default)]
pub struct Window {
    /// How many steps at least come before it.
    pub from: u64,
    /// If there is this or `depth`, it waits further for a step at one of these addresses,
    pub at: Option<Vec<Range<u64>>>,
    /// or for one with at most this many calls under way.
    pub depth: Option<usize>,
    /// Whether to pause the program once the recording is full.
    pub pauses: bool,
}

impl Window {
    /// The addresses of the code of `FILE:LINE`, or of all of `FILE`. As in the explorer, lines are
    /// those of the file as it was saved, whatever `#line` says.
    pub fn code_of(place: &str, process: &Process, sources: &Sources) -> Vec<Range<u64>> {
        let (name, line) = match place.rsplit_once(':') {
            Some((name, line)) if let Ok(line) = line.parse::<usize>() => (name, Some(line)),
            _ => (place, None),
        };
        let bytes_in = |file: &SourceFile| {
            let Some(line) = line else {
                return 0..usize::MAX;
            };
            let lines = file.bytes().split_inclusive(|&byte| byte == b'\n');
            let end_of = |count| lines.clone().take(count).map(<[u8]>::len).sum();
            end_of(line.saturating_sub(1))..end_of(line)
        };
        let (origins, bytes) = (&process.executable.origins, OnceCell::new());
        let mut code = Vec::new();
        for (index, &(start, origin)) in origins.iter().enumerate() {
            if let Some((file, offset)) = sources.locate(origin)
                && file.name() == name
                && bytes.get_or_init(|| bytes_in(&file)).contains(&offset)
            {
                let end = origins.get(index + 1).map_or(u64::MAX, |next| next.0);
                code.push(start + process.bias..end.saturating_add(process.bias));
            }
        }
        code
    }

    #[inline]
    fn starts_at(&self, address: u64, prelude: &Prelude) -> bool {
        let holds = |ranges: &Vec<Range<u64>>| {
            let after = ranges.partition_point(|range| range.end <= address);
            ranges.get(after).is_some_and(|it| it.start <= address)
        };
        prelude.steps >= self.from
            && (self.at.is_none() && self.depth.is_none()
                || self.at.as_ref().is_some_and(holds)
                || self.depth.is_some_and(|most| prelude.depth() <= most))
    }
}

/// A step with its effects.
struct Record {
    step: Step,
    /// The registers that it changed, `pc` among them.
    registers: Vec<(&'static str, u64)>,
    /// Each store, with what its memory held before and after.
    stored: Vec<((DataAccess, u64), u64)>,
    passage: Passage,
    /// The cycles that it lost, by cause.
    stalls: Vec<(&'static str, u64)>,
}

/// A [`Watcher`] that keeps some steps.
pub struct Recorder {
    limit: usize,
    window: Window,
    prelude: Prelude,
    has_started: bool,
    /// Whether a step has begun after the last that was kept.
    has_more: bool,
    first_stack_pointer: u64,
    xlen: Xlen,
    custom: CustomSet,
    first_registers: Vec<(&'static str, u64)>,
    /// The integer registers after the last step. The environment may change any of them.
    integers: [u64; 32],
    /// What the step under way is about to overwrite.
    old: Vec<(DataAccess, u64)>,
    /// A step that began and never completed.
    unfinished: Option<Step>,
    /// A pipeline of its own, so that the rest of the run need not be timed.
    timer: FiveStage,
    records: Vec<Record>,
}

fn integers(hart: &Hart) -> [u64; 32] {
    std::array::from_fn(|number| hart.register(number as u8))
}

/// Each store of the step, with what its memory holds now.
fn stored(step: &Step, hart: &Hart, memory: &Memory) -> Vec<(DataAccess, u64)> {
    let stores = step.accesses(hart).iter().filter(|access| access.writes);
    let held = |&access: &DataAccess| {
        Some((
            access,
            memory.load(access.address, access.size.into()).ok()?,
        ))
    };
    stores.filter_map(held).collect()
}

pub(crate) fn hex(value: u64) -> Json {
    format!("{value:#x}").into()
}

fn registers_to_json(registers: &[(&'static str, u64)]) -> Json {
    (registers.iter().map(|&(name, value)| (name, hex(value)))).collect()
}

/// By the hints of the unprivileged manual's "Unconditional Jumps", for the usual link register.
#[inline]
pub(crate) fn flow(step: &Step) -> Option<&'static str> {
    match (step.class, step.decoded.rd, step.decoded.rs1) {
        (Class::Jump | Class::IndirectJump, reg::RA, _) => Some("call"),
        (Class::IndirectJump, 0, reg::RA) => Some("return"),
        _ => None,
    }
}

impl Recorder {
    /// Prepares to keep `limit` steps of `hart`, timed as on `processor`.
    pub fn new(
        limit: u32,
        mut window: Window,
        hart: &Hart,
        processor: &Processor,
    ) -> Result<Self, String> {
        if limit > MOST_STEPS {
            return Err(format!("`record` keeps at most {MOST_STEPS} steps"));
        }
        if let Some(ranges) = &mut window.at {
            // Those of a file and of one of its lines may be the same, but none overlap otherwise.
            ranges.sort_by_key(|range| (range.start, range.end));
        }
        Ok(Self {
            limit: limit as usize,
            window,
            prelude: Prelude::default(),
            has_started: false,
            has_more: false,
            first_stack_pointer: u64::MAX,
            xlen: hart.xlen,
            custom: hart.custom.clone(),
            first_registers: Vec::new(),
            integers: integers(hart),
            old: Vec::new(),
            unfinished: None,
            timer: FiveStage::new(processor)?,
            records: Vec::new(),
        })
    }

    /// Whether it has paused the program, because it is full.
    pub fn has_paused(&self) -> bool {
        self.has_more && self.window.pauses
    }

    #[cold]
    fn start(&mut self, hart: &Hart) {
        (self.has_started, self.integers) = (true, integers(hart));
        self.first_stack_pointer = hart.register(reg::SP);
        let floats = (0..32).map(Register::Float);
        let floats = floats.map(|register| (register.name(), register.value(hart)));
        let all = &mut self.first_registers;
        all.push(("pc", hart.pc));
        all.extend(REGISTER_NAMES.into_iter().zip(self.integers).skip(1));
        all.extend(floats.filter(|&(_, bits)| bits != 0));
    }

    #[inline(never)]
    fn pass_over(&mut self, step: &Step, hart: &Hart, memory: &Memory) {
        // The caches and the predictor are then as they would be in a run that is timed.
        _ = self.timer.retired(step, hart, memory);
        self.prelude.note(step, hart, memory);
    }

    #[inline(never)]
    fn begin(&mut self, step: &Step, hart: &Hart, memory: &Memory) {
        (self.old, self.unfinished) = (stored(step, hart, memory), Some(*step));
    }

    #[inline(never)]
    fn keep(&mut self, step: &Step, hart: &Hart, memory: &Memory) {
        let stalls_before = self.timer.report().stalls;
        _ = self.timer.retired(step, hart, memory);
        let report = self.timer.report();
        let stalls = (report.stalls_by_name().zip(stalls_before))
            .map(|((cause, now), before)| (cause, now - before))
            .filter(|&(_, cycles)| cycles > 0);

        let before = std::mem::replace(&mut self.integers, integers(hart));
        let changed = (0..32).filter(|&number| {
            before[number] != self.integers[number]
                || step.writes == Some(Register::Integer(number as u8))
        });
        let mut registers = vec![("pc", hart.pc)];
        registers.extend(changed.map(|number| (REGISTER_NAMES[number], self.integers[number])));
        if let Some(register @ Register::Float(number)) = step.writes {
            let name = FLOAT_REGISTER_NAMES[usize::from(number)];
            registers.push((name, register.value(hart)));
        }
        self.unfinished = None;
        self.records.push(Record {
            step: *step,
            registers,
            stored: (self.old.drain(..))
                .zip(stored(step, hart, memory).iter().map(|store| store.1))
                .collect(),
            passage: self.timer.latest(),
            stalls: stalls.collect(),
        });
    }

    /// The fields that the recording adds to the JSON of an outcome.
    pub fn to_json(&self, symbols: &Symbols, lines: &SourceMap) -> Statistics {
        let instruction = |step: &Step| {
            let line = lines.line_at(step.address);
            json!({
                "address": step.address,
                "bits": format!("{:01$x}", step.word, 2 * usize::from(step.decoded.length)),
                "text": self.custom.disassemble(&step.decoded, step.address, self.xlen),
                "function": symbols.name_at(step.address),
                "file": line.as_ref().map(|line| &*line.file),
                "line": line.as_ref().map(|line| line.line),
            })
        };
        let steps = self.records.iter().map(|record| {
            let (step, mut fields) = (&record.step, instruction(&record.step));
            let stores = record.stored.iter().map(|&((access, old), new)| {
                json!({ "address": access.address, "size": access.size, "old": hex(old), "new": hex(new) })
            });
            fields["flow"] = flow(step).into();
            fields["registers"] = registers_to_json(&record.registers);
            fields["memory"] = Json::from_iter(stores);
            fields["stages"] = json!(record.passage);
            fields["stalls"] = Json::from_iter(record.stalls.iter().copied());
            fields
        });
        let earlier = (self.prelude.steps > 0).then(|| {
            let most_calls = self.records.len() + SPARE_CALLS;
            (self.prelude).to_json(most_calls, self.first_stack_pointer, symbols, instruction)
        });
        Statistics::from_iter([
            ("earlier".into(), earlier.into()),
            ("has_more".into(), self.has_more.into()),
            (
                "first_registers".into(),
                registers_to_json(&self.first_registers),
            ),
            ("steps".into(), steps.collect()),
            (
                "unfinished".into(),
                self.unfinished.as_ref().map(instruction).into(),
            ),
        ])
    }
}

impl Watcher for Recorder {
    #[inline]
    fn before(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        if !self.has_started {
            if !self.window.starts_at(step.address, &self.prelude) {
                return ControlFlow::Continue(());
            }
            self.start(hart);
        }
        if self.records.len() < self.limit {
            self.begin(step, hart, memory);
            return ControlFlow::Continue(());
        }
        self.has_more = true;
        match self.window.pauses {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    #[inline]
    fn retired(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        if !self.has_started {
            self.pass_over(step, hart, memory);
        } else if self.records.len() < self.limit {
            self.keep(step, hart, memory);
        }
        ControlFlow::Continue(())
    }
}
