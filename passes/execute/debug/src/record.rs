//! `execute.record`: keeps the first steps of a run, so that they can be played in both directions.

use std::ops::ControlFlow;

use callpipe_core::{Json, Statistics};
use callpipe_guest::memory::Memory;
use callpipe_load::{SourceMap, Symbols};
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::{FLOAT_REGISTER_NAMES, REGISTER_NAMES, Xlen, reg};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Class, DataAccess, Register, Step, Watcher};
use callpipe_simulator::timing::{FiveStage, Passage, Processor};
use serde_json::json;

/// Each step takes about two kilobytes as JSON.
const MOST_STEPS: u32 = 200_000;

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

/// A [`Watcher`] that keeps the first steps.
pub struct Recorder {
    limit: usize,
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

fn hex(value: u64) -> Json {
    format!("{value:#x}").into()
}

fn registers_to_json(registers: &[(&'static str, u64)]) -> Json {
    (registers.iter().map(|&(name, value)| (name, hex(value)))).collect()
}

/// By the hints of the unprivileged manual's "Unconditional Jumps", for the usual link register.
fn flow(step: &Step) -> Option<&'static str> {
    match (step.class, step.decoded.rd, step.decoded.rs1) {
        (Class::Jump | Class::IndirectJump, reg::RA, _) => Some("call"),
        (Class::IndirectJump, 0, reg::RA) => Some("return"),
        _ => None,
    }
}

impl Recorder {
    /// Prepares to keep `limit` steps of `hart`, timed as on `processor`.
    pub fn new(limit: u32, hart: &Hart, processor: &Processor) -> Result<Self, String> {
        if limit > MOST_STEPS {
            return Err(format!("`record` keeps at most {MOST_STEPS} steps"));
        }
        let named = REGISTER_NAMES.into_iter().zip(integers(hart));
        Ok(Self {
            limit: limit as usize,
            xlen: hart.xlen,
            custom: hart.custom.clone(),
            first_registers: [("pc", hart.pc)].into_iter().chain(named.skip(1)).collect(),
            integers: integers(hart),
            old: Vec::new(),
            unfinished: None,
            timer: FiveStage::new(processor)?,
            records: Vec::new(),
        })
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
        Statistics::from_iter([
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
        if self.records.len() < self.limit {
            (self.old, self.unfinished) = (stored(step, hart, memory), Some(*step));
        }
        ControlFlow::Continue(())
    }

    #[inline]
    fn retired(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        if self.records.len() < self.limit {
            self.keep(step, hart, memory);
        }
        ControlFlow::Continue(())
    }
}
