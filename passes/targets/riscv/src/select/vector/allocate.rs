//! Gives out the vector registers, by graph colouring in the manner of Chaitin.
//!
//! They differ too much from the others for the shared allocators: a value takes an aligned group of
//! up to 8, and a spill needs an address in a register and room whose size only the processor
//! knows. Done first, those addresses are ordinary virtual registers for `regalloc` to place.
//!
//! 1. Every demand for a particular register becomes a move: block parameters, masks in `v0`, and
//!    results that overwrite an operand.
//! 2. Moves are coalesced, the most frequent first, and groups are coloured, the largest first.
//! 3. What found no room, or lives across a call, goes to the stack, and step 2 is repeated.

use std::cmp::Reverse;

use callpipe_codegen::{
    Block, Class, Frequencies, Function, Immediate, Instruction, Kind, Operand, Register,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::configure::{clobbers_vectors, configure};
use super::read_register_bytes;
use super::work::{Layout, Part, Work};
use crate::backend::{SP, computing};
use crate::isa::Op;

type Set = FxHashSet<Register>;

/// Leaves no vector in a virtual register, and each vector instruction in the state that it needs.
pub fn allocate(function: &mut Function) {
    if !function.instructions().any(|it| Work::of(it).is_some()) {
        return;
    }
    let frequencies = function.frequencies();
    let mut this = Allocator {
        sizes: group_sizes(function),
        v0: function.new_register(Class::Int),
        reloaded: Set::default(),
        function,
    };
    this.sizes.insert(this.v0, 1);
    this.make_moves();
    let numbers = loop {
        let mut graph = this.interference(&frequencies);
        let mut spilled: Vec<_> = graph.across_calls.iter().map(|&it| vec![it]).collect();
        if spilled.is_empty() {
            graph.coalesce(this.v0);
            match this.colour(&graph) {
                Ok(numbers) => break numbers,
                Err(losers) => spilled = losers,
            }
        }
        this.spill(&spilled);
    };
    this.resolve_moves(&numbers);
    configure(function, &frequencies);
    for instruction in function
        .blocks
        .values_mut()
        .flat_map(|it| &mut it.instructions)
    {
        if let Some(work) = Work::of(instruction) {
            *instruction = work.encode(instruction, |register| numbers[&register]);
        }
    }
}

/// Which virtual registers hold vectors, and how many real ones each takes.
fn group_sizes(function: &Function) -> FxHashMap<Register, u32> {
    let (mut work, mut copies) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
    let mut join = |a: Register, b: Register| {
        copies.entry(a).or_default().push(b);
        copies.entry(b).or_default().push(a);
    };
    for edge in function.blocks.values().flat_map(|it| &it.successors) {
        for (&arg, &parameter) in edge.args.iter().zip(&function[edge.block].parameters) {
            join(arg, parameter);
        }
    }
    for instruction in function.instructions() {
        if instruction.kind == Kind::Move {
            join(instruction.register(0), instruction.register(1));
        }
        let parts = Work::of(instruction).into_iter().flat_map(Work::parts);
        for (operand, part) in instruction.operands.iter().zip(parts) {
            match part {
                Part::Scalar => {}
                Part::Group { registers, .. } => work.push((operand.register(), registers)),
                Part::Mask => work.push((operand.register(), 1)),
                Part::Old => join(instruction.register(0), operand.register()),
            }
        }
    }
    let mut sizes = FxHashMap::default();
    while let Some((register, size)) = work.pop() {
        if sizes.get(&register) < Some(&size) {
            sizes.insert(register, size);
            work.extend(
                copies
                    .get(&register)
                    .into_iter()
                    .flatten()
                    .map(|&it| (it, size)),
            );
        }
    }
    sizes
}

/// Values that share their registers.
#[derive(Default)]
struct Node {
    members: Vec<Register>,
    neighbours: Set,
    /// How often it would be loaded or stored if it were spilled.
    weight: f32,
}

/// Which vectors are live at once.
#[derive(Default)]
struct Graph {
    /// Each under the name of its first member.
    nodes: FxHashMap<Register, Node>,
    moves: Vec<(f32, Register, Register)>,
    across_calls: Set,
}

impl Graph {
    fn node(&mut self, register: Register) -> &mut Node {
        self.nodes.entry(register).or_insert_with(|| Node {
            members: vec![register],
            ..Node::default()
        })
    }

    fn separate(&mut self, a: Register, b: Register) {
        if a != b {
            self.node(a).neighbours.insert(b);
            self.node(b).neighbours.insert(a);
        }
    }

    /// Merges the two sides of each move that can be, so that `v0` keeps its name.
    fn coalesce(&mut self, v0: Register) {
        let mut moves = std::mem::take(&mut self.moves);
        moves.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut names = FxHashMap::default();
        for (_, a, b) in moves {
            let mut pair = [a, b].map(|it| *names.get(&it).unwrap_or(&it));
            pair.sort_by_key(|it| (*it == v0, self.nodes[it].members.len()));
            let [guest, host] = pair;
            if guest == host || self.nodes[&host].neighbours.contains(&guest) {
                continue;
            }
            let gone = self.nodes.remove(&guest).expect("it has a node");
            for &neighbour in &gone.neighbours {
                self.node(neighbour).neighbours.remove(&guest);
                self.separate(neighbour, host);
            }
            names.extend(gone.members.iter().map(|&member| (member, host)));
            self.node(host).members.extend(gone.members);
            self.node(host).weight += gone.weight;
        }
    }
}

struct Allocator<'a> {
    function: &'a mut Function,
    sizes: FxHashMap<Register, u32>,
    /// The virtual register that stands for `v0`.
    v0: Register,
    /// The registers that hold a spilled value for one instruction, and gain nothing from a spill.
    reloaded: Set,
}

impl Allocator<'_> {
    fn is_vector(&self, register: Register) -> bool {
        self.sizes.contains_key(&register)
    }

    fn another_like(&mut self, register: Register) -> Register {
        let new = self.function.new_register(Class::Int);
        self.sizes.insert(new, self.sizes[&register]);
        new
    }

    /// Replaces each instruction with what `rewrite` appends for it.
    fn rewrite(
        &mut self,
        mut rewrite: impl FnMut(&mut Self, Block, Instruction, &mut Vec<Instruction>),
    ) {
        for block in self.function.blocks.keys() {
            let mut new = Vec::new();
            for instruction in std::mem::take(&mut self.function[block].instructions) {
                let (origin, first) = (instruction.origin, new.len());
                rewrite(self, block, instruction, &mut new);
                for added in &mut new[first..] {
                    added.origin = origin;
                }
            }
            self.function[block].instructions = new;
        }
    }

    fn make_moves(&mut self) {
        self.rewrite(|this, block, mut instruction, new| {
            if instruction.kind == Kind::Jump {
                this.pass_arguments(block, new);
            }
            let parts = Work::of(&instruction).into_iter().flat_map(Work::parts);
            let mut last = None;
            for (index, part) in (0..instruction.operands.len()).zip(parts) {
                let place = match part {
                    Part::Mask => this.v0,
                    // The result may be a variable that is another operand too.
                    Part::Old => {
                        let own = this.another_like(instruction.register(0));
                        last = Some(Instruction::copy(instruction.register(0), own));
                        instruction.operands[0].set_register(own);
                        own
                    }
                    _ => continue,
                };
                new.push(Instruction::copy(place, instruction.register(index)));
                instruction.operands[index].set_register(place);
            }
            new.push(instruction);
            new.extend(last);
        });
        for block in self.function.blocks.values_mut() {
            block.parameters.retain(|it| !self.sizes.contains_key(it));
        }
    }

    /// All arguments are read before any parameter is written.
    fn pass_arguments(&mut self, block: Block, new: &mut Vec<Instruction>) {
        let edge = self.function[block].successors[0].clone();
        let (parameters, mut writes) = (self.function[edge.block].parameters.clone(), Vec::new());
        for (&arg, parameter) in edge.args.iter().zip(parameters) {
            if self.is_vector(arg) {
                let between = self.another_like(arg);
                new.push(Instruction::copy(between, arg));
                writes.push(Instruction::copy(parameter, between));
            }
        }
        new.extend(writes);
        (self.function[block].successors[0].args).retain(|it| !self.sizes.contains_key(it));
    }

    /// The vectors that are live at the end of each block.
    fn live_out(&self, frequencies: &Frequencies) -> FxHashMap<Block, Set> {
        let (mut written, mut read_first) = (FxHashSet::default(), Vec::new());
        for (block, data) in &self.function.blocks {
            for instruction in &data.instructions {
                let uses = instruction.uses().map(|it| (block, it));
                read_first.extend(uses.filter(|it| self.is_vector(it.1) && !written.contains(it)));
                let defs = instruction.defs().filter(|&it| self.is_vector(it));
                written.extend(defs.map(|it| (block, it)));
            }
        }
        let mut live = FxHashMap::<Block, Set>::default();
        while let Some((block, register)) = read_first.pop() {
            for &(from, _) in frequencies.flow.predecessors(block) {
                if live.entry(from).or_default().insert(register)
                    && !written.contains(&(from, register))
                {
                    read_first.push((from, register));
                }
            }
        }
        live
    }

    fn interference(&self, frequencies: &Frequencies) -> Graph {
        let (mut graph, mut live_out) = (Graph::default(), self.live_out(frequencies));
        for (block, data) in &self.function.blocks {
            let (mut live, runs) = (
                live_out.remove(&block).unwrap_or_default(),
                frequencies.of(block),
            );
            for instruction in data.instructions.iter().rev() {
                if clobbers_vectors(instruction) {
                    graph.across_calls.extend(&live);
                }
                let source = (instruction.kind == Kind::Move).then(|| instruction.register(1));
                for result in instruction.defs().filter(|&it| self.is_vector(it)) {
                    live.remove(&result);
                    let others = live.iter().copied().filter(|&it| Some(it) != source);
                    for other in others.chain(unlike_sources(instruction)) {
                        graph.separate(result, other);
                    }
                    graph.moves.extend(source.map(|it| (runs, result, it)));
                }
                for operand in instruction
                    .operands
                    .iter()
                    .filter(|it| self.is_vector(it.register()))
                {
                    let cost = if source.is_some() { 0.0 } else { runs };
                    graph.node(operand.register()).weight += cost;
                    live.extend(operand.is_use().then_some(operand.register()));
                }
            }
        }
        graph
    }

    /// The first register of each vector; or else the values to spill, by the place that they share.
    fn colour(&self, graph: &Graph) -> Result<FxHashMap<Register, u8>, Vec<Vec<Register>>> {
        let mut order: Vec<_> = graph.nodes.keys().copied().collect();
        order.sort_by_key(|it| (Reverse(self.sizes[it]), it.index()));
        let (mut numbers, mut losers) = (FxHashMap::<Register, u8>::default(), Set::default());
        let bits = |size: u32, first: u8| ((1u32 << size) - 1) << first;
        for name in order {
            let (node, size) = (&graph.nodes[&name], self.sizes[&name]);
            let neighbours = || node.neighbours.iter().filter(|it| !losers.contains(it));
            let taken = (neighbours()
                .filter_map(|it| Some(bits(self.sizes[it], *numbers.get(it)?))))
            .fold(bits(1, 0), |all, some| all | some);
            let mut places = (0..32).step_by(size as usize);
            let free = places.find(|&first| taken & bits(size, first) == 0);
            if let Some(first) = if name == self.v0 { Some(0) } else { free } {
                numbers.extend(node.members.iter().map(|&member| (member, first)));
                continue;
            }
            let can_spill = |it: &&Register| {
                let mut members = graph.nodes[*it].members.iter();
                **it != self.v0 && members.any(|member| !self.reloaded.contains(member))
            };
            let cost =
                |it: &Register| graph.nodes[it].weight / graph.nodes[it].neighbours.len() as f32;
            let rivals = neighbours().filter(|it| numbers.contains_key(it));
            let loser = (rivals.chain([&name]).filter(can_spill))
                .min_by(|a, b| cost(a).total_cmp(&cost(b)))
                .copied();
            // The operands of one instruction always fit, unless another loser is in their way.
            assert!(loser.is_some() || !losers.is_empty());
            losers.extend(loser);
        }
        if losers.is_empty() {
            return Ok(numbers);
        }
        Err(losers
            .iter()
            .map(|it| graph.nodes[it].members.clone())
            .collect())
    }

    /// Keeps each set of values in a place of its own, which the function makes as it starts.
    fn spill(&mut self, sets: &[Vec<Register>]) {
        let (mut places, mut start) = (FxHashMap::default(), Vec::new());
        for set in sets {
            let [one, all, place] = [(); 3].map(|()| self.function.new_register(Class::Int));
            let doublings = i64::from(self.sizes[&set[0]].ilog2());
            // A register has at least 16 bytes, so the stack stays aligned.
            start.extend([
                read_register_bytes(one),
                computing(Kind::Pure, Op::Slli, all, &[one]).with(doublings),
                computing(Kind::Effect, Op::Sub, SP, &[SP, all]),
                computing(Kind::Read, Op::Addi, place, &[SP]).with(Immediate::AboveOutgoing),
            ]);
            places.extend(set.iter().map(|&member| (member, place)));
        }
        self.function.has_frame_pointer = true;
        self.rewrite(|this, _, instruction, new| {
            let is_first = instruction.kind == Kind::Arguments;
            this.use_places(instruction, &places, new);
            if is_first {
                new.append(&mut start);
            }
        });
    }

    fn use_places(
        &mut self,
        mut instruction: Instruction,
        places: &FxHashMap<Register, Register>,
        new: &mut Vec<Instruction>,
    ) {
        let place_of = |index| places.get(&instruction.register(index));
        match instruction.kind {
            Kind::Move if place_of(0).is_some() && place_of(0) == place_of(1) => return,
            Kind::Undefined if place_of(0).is_some() => return,
            _ => {}
        }
        let (mut stand_ins, mut loaded, mut store) = (FxHashMap::default(), Set::default(), None);
        for operand in &mut instruction.operands {
            let register = operand.register();
            let Some(&place) = places.get(&register) else {
                continue;
            };
            let own = *(stand_ins.entry(register)).or_insert_with(|| self.another_like(register));
            let (size, address) = (self.sizes[&register], Operand::read(place));
            self.reloaded.insert(own);
            operand.set_register(own);
            if !operand.is_use() {
                store = Some(whole(
                    &format!("vs{size}r.v"),
                    [Operand::read(own), address],
                ));
            } else if loaded.insert(own) {
                new.push(whole(
                    &format!("vl{size}re8.v"),
                    [Operand::write(own), address],
                ));
            }
        }
        new.push(instruction);
        new.extend(store);
    }

    /// Leaves only vector instructions to mention vectors.
    fn resolve_moves(&mut self, numbers: &FxHashMap<Register, u8>) {
        self.rewrite(|this, _, instruction, new| match instruction.kind {
            Kind::Undefined if this.is_vector(instruction.register(0)) => {}
            Kind::Move if this.is_vector(instruction.register(0)) => {
                let [to, from] = [0, 1].map(|index| instruction.operands[index]);
                if numbers[&to.register()] != numbers[&from.register()] {
                    let size = this.sizes[&to.register()];
                    new.push(whole(&format!("vmv{size}r.v"), [to, from]));
                }
            }
            _ => new.push(instruction),
        });
    }
}

/// An instruction that moves whole registers.
fn whole(mnemonic: &str, operands: [Operand; 2]) -> Instruction {
    Work::new(mnemonic, Layout::filling(8)).instruction(Kind::Effect, &operands)
}

/// The sources whose elements are not as wide as the result's, which the result may overlap only in
/// special ways (V specification, "Vector Operands").
fn unlike_sources(instruction: &Instruction) -> Vec<Register> {
    let parts = Work::of(instruction).into_iter().flat_map(Work::parts);
    let operands = instruction.operands.iter().zip(parts);
    let mut groups = operands.filter_map(|(operand, part)| match part {
        Part::Group { width, .. } => Some((operand.register(), width)),
        _ => None,
    });
    let result = groups.next().map(|it| it.1);
    let unlike = groups.filter(|it| Some(it.1) != result);
    unlike.map(|it| it.0).collect()
}
