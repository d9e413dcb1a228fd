//! Live ranges, and the webs that they are joined into.
//!
//! Instruction number `n` reads its inputs at position `2n`, and writes its outputs at `2n + 1`.

use std::ops::Range;

use smallvec::SmallVec;

use crate::liveness::live_out;
use crate::{
    Backend, Class, Frequencies, Function, Instruction, Kind, Register, RegisterSet, Role,
};

pub type Ranges = SmallVec<[Range<u32>; 2]>;

/// Virtual registers that are never live at once, and that share one place.
pub struct Web {
    pub class: Class,
    /// The most that any of them holds.
    pub bytes: u32,
    /// Where it is live, in order.
    pub ranges: Ranges,
    /// What keeping it in memory would cost; infinite if that is impossible.
    pub weight: f32,
    /// The cost of storing it wherever it is set.
    pub store_weight: f32,
    /// Registers that it is moved to or from, real or virtual, with the cost of that move.
    pub hints: SmallVec<[(Register, f32); 2]>,
    /// The positions at which a register is claimed on its behalf, so that it may live there.
    pub own_claims: Vec<(u32, Register)>,
    /// The instruction that makes it from nothing, if it is a constant, and what that costs.
    pub constant: Option<(Box<Instruction>, f32)>,
}

pub struct Webs {
    /// A web that has been joined to another has no ranges left.
    pub all: Vec<Web>,
    /// The web of each virtual register, by index.
    indices: Vec<u32>,
    /// The position of each call with the summed frequency of it and all before it.
    pub calls: Vec<(u32, f64)>,
    /// The registers that an `asm` statement, or an instruction such as x86-64's `div`, claims for
    /// itself, with its position.
    pub claims: Vec<(u32, RegisterSet)>,
    pub position_bound: u32,
}

/// Two registers that would best be one.
#[derive(Clone, Copy)]
struct Link {
    to: Register,
    from: Register,
    /// How often a move runs if they are not.
    frequency: f32,
    /// Whether that move is part of an instruction that overwrites its input.
    is_implied: bool,
}

impl Link {
    fn new(to: Register, from: Register, frequency: f32) -> Self {
        Self {
            to,
            from,
            frequency,
            is_implied: false,
        }
    }
}

const NO_WEB: u32 = u32::MAX;

/// The worth of a shorter encoding: it only breaks ties.
const SAME_REGISTER: f32 = 5e-8;

impl Webs {
    /// `None` if too many values are live in too many blocks.
    pub fn new(
        function: &Function,
        frequencies: &Frequencies,
        backend: &dyn Backend,
    ) -> Option<Self> {
        let count: usize = function
            .blocks
            .values()
            .map(|block| block.instructions.len())
            .sum();
        let indices = vec![NO_WEB; function.register_bound()];
        let mut webs = Self {
            all: Vec::with_capacity(count),
            indices,
            calls: Vec::new(),
            claims: Vec::new(),
            position_bound: 2 * count as u32,
        };
        webs.find_ranges(function, frequencies)?;
        let links = webs.weigh(function, frequencies, backend);
        webs.join(links);
        for (register, &index) in webs.indices.iter().enumerate() {
            if let Some(web) = webs.all.get_mut(index as usize) {
                web.bytes = (web.bytes).max(function.bytes_of(Register::from_index(register)));
            }
        }
        Some(webs)
    }

    pub fn index_of(&self, register: Register) -> usize {
        self.indices[register.index()] as usize
    }

    fn web(&mut self, register: Register) -> &mut Web {
        if self.indices[register.index()] == NO_WEB {
            self.indices[register.index()] = self.all.len() as u32;
            let (ranges, hints) = Default::default();
            self.all.push(Web {
                class: register.class(),
                bytes: 0,
                ranges,
                weight: 0.0,
                store_weight: 0.0,
                hints,
                own_claims: Vec::new(),
                constant: None,
            });
        }
        &mut self.all[self.indices[register.index()] as usize]
    }

    /// Goes backwards, so the last range of a register is the one in hand.
    fn find_ranges(&mut self, function: &Function, frequencies: &Frequencies) -> Option<()> {
        let live = live_out(function, &frequencies.flow)?;
        let mut end = self.position_bound;
        for (block, data) in function.blocks.iter().rev() {
            let start = end - 2 * data.instructions.len() as u32;
            for &register in &live[block] {
                self.web(register).read(start, end);
            }
            for &arg in data.successors.iter().flat_map(|edge| &edge.args) {
                self.web(arg).read(start, end - 1);
            }
            for instruction in data.instructions.iter().rev() {
                end -= 2;
                let operands = || {
                    instruction
                        .operands
                        .iter()
                        .filter(|operand| operand.register().is_virtual())
                };
                for output in operands().filter(|operand| !operand.is_use()) {
                    self.web(output.register()).write(
                        start,
                        if output.role() == Role::EarlyDef {
                            end
                        } else {
                            end + 1
                        },
                        end + 2,
                    );
                }
                for input in operands().filter(|operand| operand.is_use()) {
                    self.web(input.register()).read(start, end + 1);
                }
            }
            for &parameter in &data.parameters {
                self.web(parameter).write(start, start, start + 1);
            }
        }
        for web in &mut self.all {
            web.ranges.reverse();
        }
        Some(())
    }

    fn weigh(
        &mut self,
        function: &Function,
        frequencies: &Frequencies,
        backend: &dyn Backend,
    ) -> Vec<Link> {
        self.find_constants(function, backend);
        let (mut links, mut position, mut call_total) = (Vec::new(), 0, 0.0);
        for (block, data) in &function.blocks {
            let frequency = frequencies.of(block);
            for instruction in &data.instructions {
                let needs_registers = instruction.kind == Kind::Assembly
                    || instruction
                        .operands
                        .iter()
                        .any(|operand| operand.role() == Role::EarlyDef);
                for operand in instruction
                    .operands
                    .iter()
                    .filter(|operand| operand.register().is_virtual())
                {
                    let web = self.web(operand.register());
                    web.hints
                        .extend(operand.fixed().map(|fixed| (fixed, frequency)));
                    web.count(
                        frequency,
                        operand.is_use(),
                        operand.fixed().is_some() || instruction.kind == Kind::Move,
                    );
                    if needs_registers && operand.fixed().is_none() {
                        web.weight = f32::INFINITY;
                    }
                }
                let is_plain = matches!(instruction.kind, Kind::Pure | Kind::Read | Kind::Effect);
                if is_plain && instruction.fixed_registers() != RegisterSet::default() {
                    self.claim(instruction, position);
                }
                let overwritten = backend.overwritten_inputs(instruction);
                match instruction.kind {
                    Kind::Move | Kind::Split
                        if instruction
                            .operands
                            .iter()
                            .all(|operand| operand.register().is_virtual()) =>
                    {
                        let link =
                            Link::new(instruction.register(0), instruction.register(1), frequency);
                        if instruction.kind == Kind::Move {
                            links.push(link)
                        } else {
                            self.hint(link)
                        }
                    }
                    Kind::Pure | Kind::Read if overwritten != 0 => {
                        let inputs = (1..instruction.operands.len())
                            .filter(|index| overwritten >> index & 1 != 0)
                            .map(|index| instruction.register(index));
                        let result = instruction.register(0);
                        links.extend(inputs.map(|input| Link {
                            is_implied: true,
                            ..Link::new(result, input, frequency)
                        }));
                    }
                    // Short encodings write their result over their first input.
                    Kind::Pure
                        if instruction.operands.len() > 1
                            && instruction.register(1).is_virtual()
                            && instruction.register(0).class()
                                == instruction.register(1).class() =>
                    {
                        let (result, input) = (instruction.register(0), instruction.register(1));
                        self.hint(Link::new(result, input, SAME_REGISTER));
                    }
                    Kind::Call => {
                        call_total += f64::from(frequency);
                        self.calls.push((position, call_total));
                    }
                    Kind::Assembly => {
                        let clobbers = backend.registers().clobbers(instruction, function);
                        let claimed = clobbers.union(instruction.fixed_registers());
                        self.claims.push((position, claimed));
                    }
                    _ => {}
                }
                position += 2;
            }
            for edge in &data.successors {
                links.extend(
                    function[edge.block]
                        .parameters
                        .iter()
                        .zip(&edge.args)
                        .map(|(&parameter, &arg)| Link::new(parameter, arg, frequency)),
                );
            }
        }
        links
    }

    fn find_constants(&mut self, function: &Function, backend: &dyn Backend) {
        let mut definitions = vec![0u32; self.all.len()];
        let parameters = function
            .blocks
            .values()
            .flat_map(|block| block.parameters.iter().copied());
        let defined = function
            .instructions()
            .flat_map(Instruction::defs)
            .chain(parameters);
        for register in defined.filter(|register| register.is_virtual()) {
            definitions[self.index_of(register)] += 1;
        }
        for instruction in function
            .instructions()
            .filter(|instruction| instruction.is_constant())
        {
            let index = self.index_of(instruction.register(0));
            if definitions[index] == 1 {
                let cost = if instruction.kind == Kind::Undefined {
                    0
                } else {
                    backend.length(instruction)
                };
                self.all[index].constant = Some((Box::new(instruction.clone()), cost as f32));
            }
        }
    }

    fn hint(&mut self, link: Link) {
        self.web(link.to).hints.push((link.from, link.frequency));
        self.web(link.from).hints.push((link.to, link.frequency));
    }

    /// Keeps other webs out of the registers that `instruction` demands for its operands.
    fn claim(&mut self, instruction: &Instruction, position: u32) {
        self.claims.push((position, instruction.fixed_registers()));
        let operands = &instruction.operands;
        for (operand, fixed) in operands
            .iter()
            .filter_map(|each| Some((each, each.fixed()?)))
        {
            let is_overwritten =
                (operands.iter()).any(|other| !other.is_use() && other.fixed() == Some(fixed));
            let own_claims = &mut self.web(operand.register()).own_claims;
            own_claims.extend(operand.is_use().then_some((position, fixed)));
            own_claims
                .extend((operand.is_use() != is_overwritten).then_some((position + 1, fixed)));
        }
    }

    /// Joins the webs at the ends of each move, the most frequent first, unless they overlap.
    fn join(&mut self, mut links: Vec<Link>) {
        links.sort_by(|a, b| {
            (b.frequency.total_cmp(&a.frequency)).then(a.is_implied.cmp(&b.is_implied))
        });
        let mut leaders: Vec<u32> = (0..self.all.len() as u32).collect();
        let leader = |leaders: &mut [u32], mut index: u32| {
            while leaders[index as usize] != index {
                leaders[index as usize] = leaders[leaders[index as usize] as usize];
                index = leaders[index as usize];
            }
            index
        };
        for link in links {
            let [a, b] = [link.to, link.from]
                .map(|register| leader(&mut leaders, self.indices[register.index()]));
            let Ok([to, from]) = self.all.get_disjoint_mut([a as usize, b as usize]) else {
                continue;
            };
            if from.constant.is_some() || overlap(&to.ranges, &from.ranges) {
                if !link.is_implied {
                    to.count(link.frequency, false, false);
                    from.count(link.frequency, true, true);
                    self.hint(link);
                }
            } else if to.ranges.len() >= from.ranges.len() {
                to.absorb(from);
                leaders[b as usize] = a;
            } else {
                from.absorb(to);
                leaders[a as usize] = b;
            }
        }
        for index in self.indices.iter_mut().filter(|index| **index != NO_WEB) {
            *index = leader(&mut leaders, *index);
        }
    }
}

fn overlap(a: &Ranges, b: &Ranges) -> bool {
    let (few, many) = if a.len() < b.len() { (a, b) } else { (b, a) };
    few.iter().any(|range| {
        many.get(many.partition_point(|other| other.end <= range.start))
            .is_some_and(|other| other.start < range.end)
    })
}

impl Web {
    pub fn is_live_at(&self, position: u32) -> bool {
        self.ranges
            .get(self.ranges.partition_point(|range| range.end <= position))
            .is_some_and(|range| range.start <= position)
    }

    /// Its ranges without the positions at which `register` is claimed for it.
    pub fn ranges_beside_claims(&self, register: Register) -> Ranges {
        let own = self.own_claims.iter().filter(|&&(_, own)| own == register);
        let mut holes: Vec<_> = own.map(|&(position, _)| position).collect();
        holes.sort_unstable();
        let (mut holes, mut rest) = (holes.into_iter().peekable(), Ranges::new());
        for range in &self.ranges {
            let mut start = range.start;
            while let Some(hole) = holes.next_if(|&hole| hole < range.end) {
                rest.push(start..hole.max(start));
                start = start.max(hole + 1);
            }
            rest.push(start..range.end);
        }
        rest
    }

    /// Makes it live from the start of the block in hand until `end`.
    fn read(&mut self, block_start: u32, end: u32) {
        match self.ranges.last_mut() {
            Some(open) if open.start == block_start && open.end >= end => {}
            // An even position is the boundary of two blocks, which a value can live across.
            Some(next) if next.start == end && end.is_multiple_of(2) => next.start = block_start,
            _ => self.ranges.push(block_start..end),
        }
    }

    /// Ends the search for the range in hand at `position`. An unused value lives until `end`.
    fn write(&mut self, block_start: u32, position: u32, end: u32) {
        match self.ranges.last_mut() {
            Some(open) if open.start == block_start => open.start = position,
            _ => self.ranges.push(position..end),
        }
    }

    /// Adds a mention to the weight. A value that is only moved could as well be made in place.
    fn count(&mut self, frequency: f32, is_use: bool, is_moved: bool) {
        self.weight += match &self.constant {
            None => frequency,
            Some((_, cost)) if is_use => frequency * (cost - f32::from(u8::from(is_moved))),
            Some((_, cost)) => -frequency * cost,
        };
        self.store_weight += if is_use { 0.0 } else { frequency };
    }

    fn absorb(&mut self, other: &mut Web) {
        for range in std::mem::take(&mut other.ranges) {
            self.ranges.insert(
                self.ranges
                    .partition_point(|earlier| earlier.start < range.start),
                range,
            );
        }
        self.hints.append(&mut other.hints);
        self.own_claims.append(&mut other.own_claims);
        self.weight += other.weight;
        self.store_weight += other.store_weight;
    }
}
