//! Counts the cycles that a program takes on the classic five-stage pipeline.
//!
//! Instructions go through fetch, decode, execute, memory and write-back in order, and a stage holds
//! one at a time. So nothing needs simulating cycle by cycle: an instruction enters a stage as soon
//! as it is done with the last one and the instruction before it has moved on.
//!
//! ```text
//!   ld  a0, 0(a1)     F D X M W
//!   add a0, a0, a2      F D D X M W       the load-use stall
//!   bnez a0, L            F F D X M W
//!   L: …                          F D X   two cycles lost to a wrong prediction
//! ```
//!
//! Most instructions wait for nothing and follow one that did not either. The pipeline then *flows*:
//! every stage is a cycle later than for the last, and one number stands for all five.

mod cache;
mod predictor;

use std::ops::ControlFlow;

use callpipe_guest::memory::Memory;
pub use callpipe_guest::timing::{Cause, Misses, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hart::Hart;
use crate::hart::vector::VectorWork;
use crate::stepping::{Class, Step, Watcher};
use cache::Cache;
pub use cache::CacheShape;
use predictor::Predictor;
pub use predictor::Strategy;

/// A model of how long instructions take.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    /// Fetch, decode, execute, memory and write-back.
    FiveStage,
}

/// The processor that is modelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default)]
pub struct Processor {
    /// With `timing`: whether a result goes straight to the next instruction's execute stage.
    pub forwarding: bool,
    /// With `timing`: the cycles that a multiplication stays in the execute stage.
    pub multiply_cycles: u16,
    /// The same for a division, a remainder or a square root.
    pub divide_cycles: u16,
    /// The same for other floating-point arithmetic.
    pub float_cycles: u16,
    /// With `timing`: the bits of a vector that are worked on in a cycle.
    pub vector_bits: u32,
    /// With `timing`: how the way of a branch is guessed.
    pub predictor: Strategy,
    /// The number of the predictor's counters, a power of two.
    pub predictor_entries: u32,
    /// With `timing`: a table of `size`, `line`, `ways` and `miss-cycles`. Unset, no fetch waits.
    pub instruction_cache: Option<CacheShape>,
    /// The same for loads and stores.
    pub data_cache: Option<CacheShape>,
}

impl Default for Processor {
    fn default() -> Self {
        Self {
            forwarding: true,
            multiply_cycles: 3,
            divide_cycles: 20,
            float_cycles: 3,
            vector_bits: 128,
            predictor: Strategy::NotTaken,
            predictor_entries: 1024,
            instruction_cache: None,
            data_cache: None,
        }
    }
}

/// The cycle in which an instruction enters each stage. The first is cycle 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Passage {
    /// It is read from the instruction cache.
    pub fetch: u64,
    /// Its registers are read.
    pub decode: u64,
    /// Its result, its address or the way of its branch is computed.
    pub execute: u64,
    /// It loads or stores.
    pub memory: u64,
    /// Its result goes into its register, which takes one cycle.
    pub write_back: u64,
}

/// A [`Watcher`] that times each instruction.
pub struct FiveStage {
    processor: Processor,
    predictor: Predictor,
    instruction_cache: Option<Cache>,
    data_cache: Option<Cache>,
    /// It is out of date if others have flowed after it.
    latest: Passage,
    /// The cycle in which the next instruction reaches the memory stage, if it waits for nothing;
    /// 0 if the pipeline does not flow.
    flow: u64,
    /// The first cycle in which the address of the next instruction is known.
    redirect: u64,
    /// When the value of each register can enter the execute stage, by [`Register::index`](crate::stepping::Register::index).
    /// Any byte is a valid index.
    ready: [u64; 256],
    /// The same for the vector registers.
    vectors_ready: [u64; 32],
    report: Report,
}

impl FiveStage {
    /// An empty pipeline with cold caches, or why `processor` cannot exist.
    pub fn new(processor: &Processor) -> Result<Self, String> {
        if processor
            .multiply_cycles
            .min(processor.divide_cycles)
            .min(processor.float_cycles)
            == 0
        {
            return Err("an operation takes at least one cycle".into());
        } else if processor.vector_bits < 64 {
            return Err("`vector-bits` must be at least 64, the widest element".into());
        }
        let cache = |name, shape: Option<CacheShape>| {
            shape
                .map(Cache::new)
                .transpose()
                .map_err(|why| format!("in `{name}`, {why}"))
        };
        Ok(Self {
            processor: processor.clone(),
            predictor: Predictor::new(processor.predictor, processor.predictor_entries)?,
            instruction_cache: cache("instruction-cache", processor.instruction_cache)?,
            data_cache: cache("data-cache", processor.data_cache)?,
            // As if an instruction had gone just ahead.
            latest: Passage {
                fetch: 0,
                decode: 0,
                execute: 1,
                memory: 2,
                write_back: 3,
            },
            flow: 0,
            redirect: 0,
            ready: [0; 256],
            vectors_ready: [0; 32],
            report: Report::default(),
        })
    }

    /// The way of the latest instruction through the stages.
    #[inline]
    pub fn latest(&self) -> Passage {
        if self.flow <= self.latest.write_back {
            return self.latest;
        }
        Passage {
            fetch: self.flow - 4,
            decode: self.flow - 3,
            execute: self.flow - 2,
            memory: self.flow - 1,
            write_back: self.flow,
        }
    }

    /// The figures so far.
    pub fn report(&self) -> Report {
        Report {
            cycles: self.latest().write_back + 1,
            instruction_cache: self.instruction_cache.as_ref().map(|cache| cache.misses),
            data_cache: self.data_cache.as_ref().map(|cache| cache.misses),
            ..self.report.clone()
        }
    }

    #[inline]
    fn execute_cycles(&self, class: Class) -> (u64, Cause) {
        let (cycles, cause) = match class {
            Class::Multiply => (self.processor.multiply_cycles, Cause::Multiply),
            Class::Divide | Class::FloatDivide => (self.processor.divide_cycles, Cause::Divide),
            Class::Float => (self.processor.float_cycles, Cause::Float),
            _ => (1, Cause::Operand),
        };
        (cycles.into(), cause)
    }
}

impl Watcher for FiveStage {
    #[inline(always)]
    fn retired(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
        let fetch_miss = (self.instruction_cache.as_mut())
            .map_or(0, |cache| cache.fetch(step.address, step.decoded.length));
        let data_miss = match (&step.access, &mut self.data_cache) {
            (Some(access), Some(cache)) => cache.access(access.address, access.size),
            _ => 0,
        };
        let can_flow = step.is_brief
            && fetch_miss | data_miss == 0
            && (step.indices[..3].iter()).all(|&it| self.ready[usize::from(it)] < self.flow);
        if can_flow {
            let memory = self.flow;
            self.flow = memory + 1;
            self.finish(step, step.class, [memory - 1, memory, memory + 1], hart);
        } else {
            self.pass_slowly(step, [fetch_miss, data_miss], hart);
        }
        ControlFlow::Continue(())
    }
}

impl FiveStage {
    #[inline(never)]
    fn pass_slowly(&mut self, step: &Step, misses: [u64; 2], hart: &Hart) {
        if let Some(work) = step.vector_work(hart) {
            return self.pass_vector(step, work, misses[0], hart);
        }
        let work = match step.custom_cycles {
            Some(cycles) => (cycles.into(), Cause::Custom),
            None => self.execute_cycles(step.class),
        };
        self.pass(step, step.class, 0, work, misses, hart);
    }

    /// A vector goes through the execute stage in *beats* of `vector-bits`. The multiplier and the
    /// floating-point unit take a new beat in each cycle, and the divider does not.
    #[inline(never)]
    fn pass_vector(&mut self, step: &Step, work: &VectorWork, fetch_miss: u64, hart: &Hart) {
        let (elements, (latency, _)) = (work.elements as u64, self.execute_cycles(work.class));
        let beats = (elements * u64::from(work.width)).div_ceil(self.processor.vector_bits.into());
        let cycles = match work.class {
            _ if work.is_serial => latency * elements.max(1),
            Class::Divide | Class::FloatDivide => latency * beats.max(1),
            _ => latency + beats.saturating_sub(1),
        };
        let mut data_miss = 0;
        if let Some(cache) = &mut self.data_cache {
            for access in &work.accesses {
                data_miss += cache.access(access.address, access.size);
            }
        }
        let members = |set: u32| (0..32).filter(move |number| set >> number & 1 != 0);
        let operands = members(work.reads).map(|number| self.vectors_ready[number]);
        let (operands, cycles) = (operands.max().unwrap_or(0), (cycles, Cause::Vector));
        let ready = self.pass(
            step,
            work.class,
            operands,
            cycles,
            [fetch_miss, data_miss],
            hart,
        );
        members(work.writes).for_each(|number| self.vectors_ready[number] = ready);
    }

    /// Takes an instruction through the stages, and returns when its result can be used. Any
    /// operands but those that `step` names are ready in the cycle `operands`.
    #[inline(always)]
    fn pass(
        &mut self,
        step: &Step,
        class: Class,
        operands: u64,
        (work, work_cause): (u64, Cause),
        [fetch_miss, data_miss]: [u64; 2],
        hart: &Hart,
    ) -> u64 {
        let ahead = self.latest();
        let [first, second, third, _] = step.indices.map(usize::from);
        let operands = operands
            .max(self.ready[first])
            .max(self.ready[second])
            .max(self.ready[third]);

        let fetch = ahead.decode.max(self.redirect);
        let decode = ahead.execute.max(fetch + 1 + fetch_miss);
        let could_execute = ahead.memory.max(decode + 1);
        let execute = could_execute.max(operands);
        let memory = ahead.write_back.max(execute + work);
        let write_back = memory + 1 + data_miss;
        self.latest = Passage {
            fetch,
            decode,
            execute,
            memory,
            write_back,
        };

        self.flow = if write_back == decode + 3 {
            write_back
        } else {
            0
        };
        let ready = self.finish(step, class, [execute, execute + work, write_back], hart);

        let wait_cause = match self.processor.forwarding {
            true => Cause::LoadUse,
            false => Cause::Operand,
        };
        let mut lost = write_back - ahead.write_back - 1;
        if lost > 0 {
            // Where waits overlap, the later stage takes the blame.
            for (cycles, cause) in [
                (data_miss, Cause::DataCache),
                (work - 1, work_cause),
                (execute - could_execute, wait_cause),
                (fetch_miss, Cause::InstructionCache),
                (u64::MAX, Cause::Branch),
            ] {
                let share = cycles.min(lost);
                self.report.stalls[cause as usize] += share;
                lost -= share;
            }
        }
        ready
    }

    /// Notes an instruction's result and the way that it goes, given when it starts to execute, is
    /// done with that, and writes back. Returns when the result can be used.
    #[inline(always)]
    fn finish(
        &mut self,
        step: &Step,
        class: Class,
        [execute, executed, write_back]: [u64; 3],
        hart: &Hart,
    ) -> u64 {
        let ready = match (self.processor.forwarding, class) {
            // The register file is written in the first half of a cycle, and read in the second.
            (false, _) => write_back + 1,
            (true, Class::Memory) => write_back,
            (true, _) => executed,
        };
        self.ready[usize::from(step.indices[3])] = ready;
        self.report.instructions += 1;
        if matches!(class, Class::Branch | Class::Jump | Class::IndirectJump) {
            self.report.branches.tries += 1;
            if !self.predictor.guesses(step, hart.pc) {
                self.report.branches.misses += 1;
                (self.latest, self.flow, self.redirect) = (self.latest(), 0, execute + 1);
            }
        }
        ready
    }
}
