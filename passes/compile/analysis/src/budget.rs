//! How hard each analysis tries. Past its budget, one answers that it does not know.

/// The values that the search for an address's object looks at.
pub const OBJECT_STEPS: usize = 24;

/// The values that are followed from a parameter, to see whether it decides anything.
pub const DERIVED_VALUES: usize = 8;

/// The memory states that a walk through memory SSA passes.
pub const MEMORY_STATES: usize = 150;

/// The sweeps in which known bits must settle. A fact crosses one back edge in each.
pub const KNOWN_BITS_SWEEPS: u32 = 12;

/// The dominators whose branches a range takes into account.
pub const GUARDS: usize = 12;

/// How many instructions back a range looks.
pub const RANGE_DEPTH: u32 = 4;

/// The edges into a block over which the range of a parameter is joined.
pub const RANGE_EDGES: usize = 3;

/// How many instructions deep a block is evaluated on numbers.
pub const EVALUATION_DEPTH: u32 = 3;

/// The values that one scalar evolution looks at.
pub const EVOLUTION_STEPS: u32 = 256;

/// The terms of a polynomial, and the factors of a term.
pub const TERMS: usize = 8;

/// The iterations that are simulated to find a trip count.
pub const SIMULATED_ITERATIONS: usize = 1024;

/// The instructions that each of those iterations may run.
pub const SIMULATED_INSTRUCTIONS: usize = 8;

/// The loads and stores of a loop nest whose dependences are found.
pub const DEPENDENCE_ACCESSES: usize = 64;

/// The levels of such a nest.
pub const DEPENDENCE_LEVELS: u32 = 6;

/// The most levels of loops that are worked on as a whole. Looking through each loop of a taller
/// nest would take quadratic time, and its outer levels hardly run beside the inner ones.
pub const NEST_HEIGHT: u32 = 16;
