//! Memory SSA (Novillo, 2007): all of memory as one variable in SSA form.
//!
//! Each write makes a new state from the one before, and states merge where edges do. So a question
//! about one location walks from write to write, past all other instructions, and asks the alias
//! analysis about each.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use callpipe_ir::{Block, Function, Inst};
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

use crate::{Aliases, Location, budget};

/// All of memory at some point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryState {
    /// The merge of what the edges into a block bring; for the entry, what the caller left.
    Phi(Block),
    /// What this write leaves.
    Def(Inst),
}

/// The memory states of a function. They stay true while loads and stores are removed.
///
/// ```
/// use callpipe_analysis::{Aliases, MemorySsa, MemoryState};
/// use callpipe_ir::{Function, Header};
///
/// let function = Function::parse(
///     "function @f() -> i32 {
///        store i32 @a, 1
///        store i32 @b, 2
///        %1: i32 = load i32 @a
///        return %1
///      }",
/// )?;
/// let header = Header::default();
/// let aliases = Aliases::new(&function, &header);
/// let memory = MemorySsa::new(&function, &aliases);
/// let &[to_a, to_b, load] = memory.accesses(function.entry()) else { panic!() };
/// assert_eq!(memory.before(load), MemoryState::Def(to_b));
/// let location = aliases.location(&function, load).unwrap();
/// assert_eq!(memory.clobber(&function, &location, memory.before(load)), MemoryState::Def(to_a));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct MemorySsa<'a> {
    aliases: &'a Aliases<'a>,
    /// Each instruction that touches memory, block by block, and the state before each.
    accesses: Vec<Inst>,
    states: Vec<MemoryState>,
    indices: SecondaryMap<Inst, u32>,
    spans: SecondaryMap<Block, Range<u32>>,
    at_end: SecondaryMap<Block, Option<MemoryState>>,
    /// The last walk that passed the start of each block.
    visited: RefCell<SecondaryMap<Block, u32>>,
    walks: Cell<u32>,
}

impl<'a> MemorySsa<'a> {
    /// Finds the state before each access.
    pub fn new(function: &Function, aliases: &'a Aliases<'a>) -> Self {
        let mut memory = Self {
            aliases,
            accesses: Vec::new(),
            states: Vec::new(),
            indices: SecondaryMap::with_capacity(function.inst_bound()),
            spans: SecondaryMap::with_capacity(function.block_bound()),
            at_end: SecondaryMap::with_capacity(function.block_bound()),
            visited: RefCell::default(),
            walks: Cell::default(),
        };
        let flow = function.control_flow();
        for &block in flow.reverse_postorder() {
            // No phi is needed where every edge is known to bring one state.
            let mut incoming = flow
                .predecessors(block)
                .iter()
                .map(|&(from, _)| memory.at_end[from]);
            let first = incoming.next().flatten();
            let common = first.filter(|&first| incoming.all(|other| other == Some(first)));
            let (mut state, start) = (
                common.unwrap_or(MemoryState::Phi(block)),
                memory.accesses.len() as u32,
            );
            for inst in function
                .insts(block)
                .filter(|&inst| aliases.touches_memory(function, inst))
            {
                memory.indices[inst] = memory.accesses.len() as u32;
                memory.accesses.push(inst);
                memory.states.push(state);
                if aliases.writes_memory(function, inst) {
                    state = MemoryState::Def(inst);
                }
            }
            memory.spans[block] = start..memory.accesses.len() as u32;
            memory.at_end[block] = Some(state);
        }
        memory
    }

    /// The instructions of `block` that touch memory, in order, with any that were removed since.
    pub fn accesses(&self, block: Block) -> &[Inst] {
        let span = &self.spans[block];
        &self.accesses[span.start as usize..span.end as usize]
    }

    /// The state that one of the [accesses](Self::accesses) finds.
    pub fn before(&self, access: Inst) -> MemoryState {
        self.states[self.indices[access] as usize]
    }

    /// The state in which a block ends.
    pub fn at_end(&self, block: Block) -> MemoryState {
        self.at_end[block].expect("the block is reachable")
    }

    /// The nearest state, from `state` back, that may have changed `location`: a write or a phi.
    pub fn clobber(
        &self,
        function: &Function,
        location: &Location,
        mut state: MemoryState,
    ) -> MemoryState {
        for _ in 0..budget::MEMORY_STATES {
            match state {
                MemoryState::Def(write) if !self.aliases.may_write(function, write, location) => {
                    state = self.before(write)
                }
                _ => break,
            }
        }
        state
    }

    /// Whether `location` holds in the state `now` what it held in `then`, on every way between.
    /// The place where `then` was seen must dominate that of `now`.
    pub fn is_unchanged(
        &self,
        function: &Function,
        location: &Location,
        then: MemoryState,
        now: MemoryState,
    ) -> bool {
        if then == now {
            return true;
        }
        let (flow, mut visited) = (function.control_flow(), self.visited.borrow_mut());
        let mut work: SmallVec<[MemoryState; 16]> = smallvec![now];
        self.walks.update(|walks| walks + 1);
        for _ in 0..budget::MEMORY_STATES {
            match work.pop() {
                None => return true,
                Some(state) if state == then => {}
                Some(MemoryState::Def(write)) => {
                    if self.aliases.may_write(function, write, location) {
                        return false;
                    }
                    work.push(self.before(write));
                }
                Some(MemoryState::Phi(block)) => {
                    let edges = flow.predecessors(block);
                    if edges.is_empty() || edges.len() > budget::MEMORY_STATES {
                        return false;
                    } else if std::mem::replace(&mut visited[block], self.walks.get())
                        != self.walks.get()
                    {
                        work.extend(edges.iter().map(|&(from, _)| self.at_end(from)));
                    }
                }
            }
        }
        false
    }
}
