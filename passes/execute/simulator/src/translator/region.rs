//! Regions: blocks of guest code that are translated together.
//!
//! A baseline region is what can be reached from a hot address without following a call, or
//! the nearest part of that. Its blocks know nothing of each other: each is an entry, and all
//! their edges lead outside. `selection` puts optimised regions together from the same blocks.

use std::collections::VecDeque;
use std::ops::Range;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::reg;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::idioms;
use crate::hart::{Action, DISCARD, Hart, Instruction};
use crate::library::LibraryCode;

/// The most instructions in a baseline region, whose farther parts may never run.
const MAX_INSTRUCTIONS: usize = 256;

/// The most instructions in a block.
pub(super) const MAX_BLOCK: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Block(usize),
    /// A guest address that the region does not hold, within the [`Inlined`] call of this number.
    Outside(u64, usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub target: Target,
    /// The share of its block's runs that go this way.
    pub chance: f32,
}

/// How a block ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    /// By running into other code.
    Continue,
    /// Its second edge is the one that is taken.
    Branch(Instruction),
    /// A direct jump, or a call that is inlined.
    Jump(Instruction),
    /// A return or any other jump through a register, with the target that it usually has.
    JumpRegister(Instruction, Option<u64>),
    /// A direct or indirect call, with the same. Its edge is the return.
    Call(Instruction, Option<u64>),
    /// The return from an inlined call, which must go to this address.
    Return(Instruction, u64),
    /// A jump through a register that usually stays in the region. Its edge leads to the hub.
    Switch(Instruction),
    /// The empty block through which all switches go. Its edges lead to the cases.
    Hub,
    /// An empty block that goes on if a switch is for its address.
    Case,
    /// At the address of something that only `Hart::step` can do, and that may not come back.
    Step(u64),
}

#[derive(Debug)]
pub(super) struct Block {
    pub pc: u64,
    /// The address after its last instruction.
    pub end_pc: u64,
    /// The number of the [`Inlined`] call that it is part of.
    pub call: usize,
    pub body: Range<usize>,
    pub end: End,
    pub edges: SmallVec<[Edge; 2]>,
    /// Whether control can come in from outside.
    pub is_entry: bool,
    /// Whether it has been seen to fail guards, and must assume only what holds on every way in.
    pub is_cautious: bool,
}

/// A call whose callee has been copied into the region.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inlined {
    pub call: Instruction,
    /// The number of the call that this one is part of.
    pub parent: usize,
}

#[derive(Debug)]
pub(super) struct Region {
    pub blocks: Vec<Block>,
    pub instructions: Vec<Instruction>,
    /// By number, from 1. Number 0 stands for the region's own function.
    pub inlined: Vec<Inlined>,
    /// A region is the library's entirely or not at all.
    pub in_library: bool,
    /// What its custom instructions mean.
    pub custom: CustomSet,
}

/// The manual's hints for a return-address stack ("Unconditional Jumps") name these two.
fn is_link(register: u8) -> bool {
    const T0: u8 = 5;
    register == reg::RA || register == T0
}

pub(super) fn is_return(jump: &Instruction) -> bool {
    jump.rd == DISCARD && is_link(jump.rs1) && jump.immediate == 0
}

/// How the instruction ends a block, if it does, and the addresses of the block's edges.
fn ending(last: Instruction) -> Option<(End, SmallVec<[u64; 2]>)> {
    let (target, next) = (last.immediate, last.next());
    Some(match last.action {
        Action::Branch(_) => (End::Branch(last), smallvec![next, target]),
        Action::Jump | Action::JumpRegister if is_link(last.rd) => {
            (End::Call(last, None), smallvec![next])
        }
        Action::Jump => (End::Jump(last), smallvec![target]),
        Action::JumpRegister => (End::JumpRegister(last, None), smallvec![]),
        Action::FenceInstructions | Action::Breakpoint => (End::Step(last.pc), smallvec![]),
        _ => return None,
    })
}

impl End {
    /// The instruction that ends the block, if it has one of its own.
    pub fn instruction(&self) -> Option<&Instruction> {
        match self {
            End::Branch(last)
            | End::Jump(last)
            | End::JumpRegister(last, _)
            | End::Call(last, _)
            | End::Return(last, _)
            | End::Switch(last) => Some(last),
            End::Continue | End::Hub | End::Case | End::Step(_) => None,
        }
    }
}

impl Block {
    /// A block without instructions.
    pub fn empty(pc: u64, call: usize, end: End) -> Block {
        Block {
            pc,
            end_pc: pc,
            call,
            body: 0..0,
            end,
            edges: SmallVec::new(),
            is_entry: false,
            is_cautious: false,
        }
    }

    /// The blocks of the region that can run next, each with its chance.
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = (usize, f32)> {
        self.edges.iter().filter_map(|edge| match edge.target {
            Target::Block(index) => Some((index, edge.chance)),
            Target::Outside(..) => None,
        })
    }
}

impl Region {
    pub fn new(hart: &Hart, in_library: bool) -> Region {
        Region {
            blocks: Vec::new(),
            instructions: Vec::new(),
            inlined: Vec::new(),
            in_library,
            custom: hart.custom.clone(),
        }
    }

    /// The baseline region for `hart.pc`. It stops at code that is already translated.
    pub fn discover(
        hart: &Hart,
        memory: &Memory,
        library: &LibraryCode,
        is_translated: impl Fn(u64) -> bool,
    ) -> Region {
        let (root, xlen, custom) = (hart.pc, hart.xlen, &hart.custom);
        let (in_library, stretch) = library.stretch(root);
        let belongs = |pc| pc == root || stretch.contains(&pc) && !is_translated(pc);

        // First find the instructions, and the leaders: the addresses at which blocks start.
        let mut found = FxHashMap::default();
        let mut leaders = FxHashSet::default();
        let mut queue = VecDeque::from([root]);
        while let Some(mut pc) = queue.pop_front() {
            if !leaders.insert(pc) {
                continue;
            }
            let (mut previous, mut length) = (None, 0);
            while found.len() < MAX_INSTRUCTIONS && belongs(pc) {
                if found.contains_key(&pc) || length == MAX_BLOCK {
                    queue.push_back(pc);
                    break;
                }
                let fetched = Instruction::fetch(memory, pc, xlen, custom).ok();
                found.insert(pc, fetched);
                let Some(instruction) = fetched else { break };
                if let Some((_, targets)) = ending(instruction.after(previous.as_ref(), xlen)) {
                    queue.extend(targets);
                    break;
                }
                (pc, previous, length) = (instruction.next(), fetched, length + 1);
            }
        }

        // The guest's compiler has already put the likely paths in line.
        let mut starts = Vec::from_iter(leaders.iter().filter(|pc| found.contains_key(pc)));
        starts.sort_unstable();
        let mut region = Region::new(hart, in_library);
        for &start in starts {
            let fetch = |pc| match pc == start || !leaders.contains(&pc) {
                true => found.get(&pc).copied(),
                false => None,
            };
            region.add_block(start, 0, hart, fetch).is_entry = true;
        }
        region
    }

    /// Adds the block at `start`, with every edge leading outside. `fetch` gives nothing where the
    /// block is to end, and no instruction where there is none.
    pub fn add_block(
        &mut self,
        start: u64,
        call: usize,
        hart: &Hart,
        fetch: impl Fn(u64) -> Option<Option<Instruction>>,
    ) -> &mut Block {
        let (first, mut pc) = (self.instructions.len(), start);
        let (end, targets) = loop {
            let body = &self.instructions[first..];
            let instruction = match fetch(pc).filter(|_| body.len() < MAX_BLOCK) {
                None => break (End::Continue, smallvec![pc]),
                Some(None) => break (End::Step(pc), smallvec![]),
                Some(Some(instruction)) => instruction.after(body.last(), hart.xlen),
            };
            pc = instruction.next();
            match ending(instruction) {
                Some(ending) => break ending,
                None => self.instructions.push(instruction),
            }
        };
        idioms::rewrite(&mut self.instructions[first..], hart.xlen);
        let edge = |&pc: &u64| Edge {
            target: Target::Outside(pc, call),
            chance: 1.0,
        };
        self.blocks.push_mut(Block {
            end_pc: pc,
            body: first..self.instructions.len(),
            edges: targets.iter().map(edge).collect(),
            ..Block::empty(start, call, end)
        })
    }

    /// Whether any instruction reads or writes a control and status register.
    pub fn accesses_status(&self) -> bool {
        self.instructions
            .iter()
            .any(|instruction| matches!(instruction.action, Action::Csr { .. }))
    }

    /// A block's instructions, but for the one that ends it.
    pub fn body(&self, block: &Block) -> &[Instruction] {
        &self.instructions[block.body.clone()]
    }

    /// All of a block's instructions.
    pub fn whole<'a>(
        &'a self,
        block: &'a Block,
    ) -> impl DoubleEndedIterator<Item = &'a Instruction> {
        self.body(block).iter().chain(block.end.instruction())
    }

    /// The inlined call of this number and those that it is part of, from the innermost out.
    pub fn calls(&self, number: usize) -> impl Iterator<Item = &Inlined> {
        let get = |number: usize| self.inlined.get(number.checked_sub(1)?);
        std::iter::successors(get(number), move |inlined| get(inlined.parent))
    }
}
