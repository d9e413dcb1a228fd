//! Finding a region: the blocks that can be reached from a hot address without following a call.
//!
//! That is usually the rest of a function. The search stops at code that is already translated,
//! so little is translated twice. Blocks keep the order of their addresses, because the guest's
//! compiler has already put the likely paths in line.

use std::ops::Range;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::reg;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::hart::{Action, DISCARD, Hart, Instruction};
use crate::library::LibraryCode;

/// The most instructions in a region, which bounds the time that one takes to translate.
pub(super) const MAX_INSTRUCTIONS: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Block(usize),
    /// A guest address that the region does not hold.
    Outside(u64),
}

/// How a block ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    /// By running into other code.
    Continue(Target),
    Branch {
        branch: Instruction,
        taken: Target,
        otherwise: Target,
    },
    Jump(Instruction, Target),
    /// A return, or any other jump through a register.
    JumpRegister(Instruction),
    /// A direct or indirect call, which returns to the next block, an entry.
    Call(Instruction),
    /// At the address of something that only `Hart::step` can do, and that may not come back.
    Step(u64),
}

#[derive(Debug)]
pub(super) struct Block {
    pub pc: u64,
    /// Whether this is an empty block at which control comes in from outside.
    pub is_entry: bool,
    body: Range<usize>,
    pub end: End,
}

#[derive(Debug)]
pub(super) struct Region {
    /// In the order in which they are laid out. The first is the entry for the hot address.
    pub blocks: Vec<Block>,
    instructions: Vec<Instruction>,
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

/// How the instruction ends a block, if it does, with every target still outside.
fn ending(instruction: Instruction) -> Option<End> {
    let (target, next) = (
        Target::Outside(instruction.immediate),
        Target::Outside(instruction.next()),
    );
    Some(match instruction.action {
        Action::Branch(_) => End::Branch {
            branch: instruction,
            taken: target,
            otherwise: next,
        },
        Action::Jump | Action::JumpRegister if is_link(instruction.rd) => End::Call(instruction),
        Action::Jump => End::Jump(instruction, target),
        Action::JumpRegister => End::JumpRegister(instruction),
        Action::FenceInstructions | Action::Breakpoint => End::Step(instruction.pc),
        _ => return None,
    })
}

impl End {
    fn targets_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        let targets = match self {
            End::Continue(target) | End::Jump(_, target) => [Some(target), None],
            End::Branch {
                taken, otherwise, ..
            } => [Some(taken), Some(otherwise)],
            _ => [None, None],
        };
        targets.into_iter().flatten()
    }

    /// Whether control can go on in another region.
    pub fn leaves_region(mut self) -> bool {
        matches!(self, End::JumpRegister(_) | End::Call(_))
            || self
                .targets_mut()
                .any(|target| matches!(target, Target::Outside(_)))
    }

    /// The instruction that ends the block, if it has one of its own.
    pub fn instruction(&self) -> Option<&Instruction> {
        match self {
            End::Branch { branch: last, .. }
            | End::Jump(last, _)
            | End::JumpRegister(last)
            | End::Call(last) => Some(last),
            End::Continue(_) | End::Step(_) => None,
        }
    }
}

impl Region {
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
        let mut queue = std::collections::VecDeque::from([root]);
        while let Some(mut pc) = queue.pop_front() {
            if !leaders.insert(pc) {
                continue;
            }
            let mut previous = None;
            while found.len() < MAX_INSTRUCTIONS && belongs(pc) {
                if found.contains_key(&pc) {
                    leaders.insert(pc);
                    break;
                }
                let fetched = Instruction::fetch(memory, pc, xlen, custom).ok();
                found.insert(pc, fetched);
                let Some(instruction) = fetched else { break };
                if let Some(mut end) = ending(instruction.after(previous.as_ref(), xlen)) {
                    if let End::Call(call) = end {
                        queue.push_back(call.next());
                    }
                    for target in end.targets_mut() {
                        if let Target::Outside(pc) = *target {
                            queue.push_back(pc);
                        }
                    }
                    break;
                }
                (pc, previous) = (instruction.next(), fetched);
            }
        }

        let mut starts: Vec<u64> = leaders
            .iter()
            .copied()
            .filter(|pc| found.contains_key(pc))
            .collect();
        starts.sort_unstable();
        // The root comes first, unless that would part it from code that runs into it.
        let reaches_root = |instruction: &Instruction| {
            instruction.next() == root
                && matches!(ending(*instruction), None | Some(End::Branch { .. }))
        };
        let before_root =
            [2, 4].map(|length| found.get(&root.wrapping_sub(length)).copied().flatten());
        if !before_root.iter().flatten().any(reaches_root) {
            let position = starts.partition_point(|&pc| pc < root);
            starts.rotate_left(position);
        }

        let mut region = Region {
            blocks: Vec::new(),
            instructions: Vec::with_capacity(found.len()),
            in_library,
            custom: custom.clone(),
        };
        let mut block_at = FxHashMap::default();
        region.add_entry(root);
        for start in starts {
            block_at.insert(start, region.blocks.len());
            let (first, mut pc) = (region.instructions.len(), start);
            let end = loop {
                let instruction = match found
                    .get(&pc)
                    .filter(|_| pc == start || !leaders.contains(&pc))
                {
                    None => break End::Continue(Target::Outside(pc)),
                    Some(None) => break End::Step(pc),
                    Some(Some(instruction)) => {
                        instruction.after(region.instructions[first..].last(), xlen)
                    }
                };
                if let Some(end) = ending(instruction) {
                    break end;
                }
                region.instructions.push(instruction);
                pc = instruction.next();
            };
            region.blocks.push(Block {
                pc: start,
                is_entry: false,
                body: first..region.instructions.len(),
                end,
            });
            if let End::Call(call) = end {
                region.add_entry(call.next());
            }
        }
        for target in region
            .blocks
            .iter_mut()
            .flat_map(|block| block.end.targets_mut())
        {
            if let Target::Outside(pc) = *target {
                *target = block_at
                    .get(&pc)
                    .map_or(*target, |&index| Target::Block(index));
            }
        }
        region
    }

    fn add_entry(&mut self, pc: u64) {
        let end = End::Continue(Target::Outside(pc));
        self.blocks.push(Block {
            pc,
            is_entry: true,
            body: 0..0,
            end,
        });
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

    /// The blocks that can run after the one at `index`; after a call, the one that it returns to.
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        let targets = match self.blocks[index].end {
            End::Continue(target) | End::Jump(_, target) => [Some(target), None],
            End::Branch {
                taken, otherwise, ..
            } => [Some(otherwise), Some(taken)],
            End::Call(_) => [Some(Target::Block(index + 1)), None],
            End::JumpRegister(_) | End::Step(_) => [None, None],
        };
        targets.into_iter().filter_map(|target| match target {
            Some(Target::Block(index)) => Some(index),
            _ => None,
        })
    }
}
