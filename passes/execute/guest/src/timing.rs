//! Where a run's cycles went.

use std::fmt;

use callpipe_core::Json;
use serde_json::json;

/// Why the pipeline loses a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// An instruction needs what the one before it loads.
    LoadUse,
    /// Without forwarding, an instruction needs a result that is not written back yet.
    Operand,
    /// The wrong instructions were fetched after a branch or jump.
    Branch,
    /// A multiplication holds the execute stage.
    Multiply,
    /// A division or square root does.
    Divide,
    /// Other floating-point arithmetic does.
    Float,
    /// A fetch misses.
    InstructionCache,
    /// A load or store misses.
    DataCache,
    /// A vector instruction holds the execute stage.
    Vector,
    /// An instruction that the pipeline has added does.
    Custom,
}

/// The name of each [`Cause`], in order.
const CAUSES: [&str; 10] = [
    "load-use",
    "operand",
    "branch",
    "multiply",
    "divide",
    "float",
    "instruction-cache",
    "data-cache",
    "vector",
    "custom",
];

/// How often a cache or a predictor was asked, and how often it failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Misses {
    /// All accesses, or all branches and jumps.
    pub tries: u64,
    /// Those that missed.
    pub misses: u64,
}

impl Misses {
    /// Notes one more try.
    #[inline]
    pub fn count(&mut self, is_hit: bool) {
        self.tries += 1;
        self.misses += u64::from(!is_hit);
    }

    /// The share that missed.
    pub fn rate(self) -> f64 {
        self.misses as f64 / self.tries.max(1) as f64
    }
}

/// The figures of a timed run. The cycles are the instructions, the stalls, and four that fill the
/// pipeline.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// From the first fetch to the last write-back.
    pub cycles: u64,
    /// How many instructions completed.
    pub instructions: u64,
    /// The cycles lost, by [`Cause`].
    pub stalls: [u64; CAUSES.len()],
    /// The predictor's record.
    pub branches: Misses,
    /// The record of each cache that there is.
    pub instruction_cache: Option<Misses>,
    /// See `instruction_cache`.
    pub data_cache: Option<Misses>,
}

impl Report {
    /// Cycles per instruction.
    pub fn cpi(&self) -> f64 {
        self.cycles as f64 / self.instructions.max(1) as f64
    }

    /// The cycles lost to each [`Cause`], under its name.
    pub fn stalls_by_name(&self) -> impl Iterator<Item = (&'static str, u64)> {
        CAUSES.into_iter().zip(self.stalls)
    }

    fn records(&self) -> impl Iterator<Item = (&'static str, Misses)> {
        let all = [
            ("predictor", Some(self.branches)),
            ("instruction-cache", self.instruction_cache),
            ("data-cache", self.data_cache),
        ];
        all.into_iter()
            .filter_map(|(name, record)| Some((name, record?)))
    }

    /// What `--stats` has under `timing`.
    pub fn to_json(&self) -> Json {
        let key = |name: &str| name.replace('-', "_");
        let stalls = self
            .stalls_by_name()
            .map(|(name, cycles)| (key(name), Json::from(cycles)));
        let mut all = json!({ "cpi": self.cpi(), "stalls": Json::from_iter(stalls) });
        for (name, record) in self.records() {
            all[key(name)] = json!({ "tries": record.tries, "misses": record.misses, "miss_rate": record.rate() });
        }
        all
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "cycles        {} for {} instructions: CPI {:.3}",
            self.cycles,
            self.instructions,
            self.cpi()
        )?;
        for (name, cycles) in self.stalls_by_name().filter(|&(_, cycles)| cycles > 0) {
            let share = 100.0 * cycles as f64 / self.cycles as f64;
            writeln!(
                out,
                "  stalls  {name:<18} {cycles:>12}  {share:5.1}% of cycles"
            )?;
        }
        for (name, record) in self.records() {
            writeln!(
                out,
                "  misses  {name:<18} {:>12}  {:5.1}% of {}",
                record.misses,
                100.0 * record.rate(),
                record.tries
            )?;
        }
        Ok(())
    }
}
