//! The `reuse-loads` pass: removes a load whose value each way to it has already loaded or stored.
//!
//! `gvn` needs one earlier access that serves all ways; here each may have its own. If just a few
//! ways lack the value, the load moves into those. This is partial redundancy elimination.
//!
//! ```text
//!   if (c) p->n = x; else f();      =>     if (c) t = p->n = x; else { f(); t = p->n; }
//!   return p->n;                           return t;
//! ```

use callpipe_analysis::{Aliases, Location, MemorySsa, PassContext, options, ssa_pass};
use callpipe_ir::{Access, Block, Exit, Function, Inst, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

ssa_pass!(
    "reuse-loads",
    "Partial redundancy elimination of loads: removes those whose value some ways to them already have",
    run,
    Options
);

options! {
    /// The search for one load gives up after this many blocks and accesses.
    steps: u32 = 120,
    /// The most edges that one load moves to.
    copies: usize = 2,
}

type Sources = SmallVec<[Inst; 4]>;

struct Reuse {
    load: Inst,
    /// The accesses that bring the value.
    sources: Sources,
    /// The edges into the load's block that need a load of their own.
    lacking: SmallVec<[(Block, u32); 2]>,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.blocks().len() == 1 {
        return;
    }
    let aliases = Aliases::new(function, cx.header);
    let memory = MemorySsa::new(function, &aliases);
    let (mut loads, mut accesses_to) = (Vec::new(), FxHashMap::<_, u32>::default());
    for &block in function.blocks() {
        for (index, &inst) in memory.accesses(block).iter().enumerate() {
            if let Some(access) = function[inst].access().filter(|access| access.is_plain())
                && let Some(location) = aliases.location(function, inst)
            {
                *accesses_to.entry(location.key()).or_default() += 1;
                if function[inst].op == Op::Load {
                    loads.push((block, index, access, location));
                }
            }
        }
    }
    let mut reuses = Vec::new();
    for (block, index, access, location) in loads {
        // In a loop, a load may be its own source.
        if accesses_to[&location.key()] > 1 || function.loops().headed_by(block).is_some() {
            let mut search = Search {
                function,
                aliases: &aliases,
                memory: &memory,
                options: cx.options,
                access,
                location,
                steps: 0,
            };
            reuses.extend(search.reuse(
                memory.accesses(block)[index],
                block,
                &memory.accesses(block)[..index],
            ));
        }
    }
    if reuses.is_empty() {
        return;
    }
    // A load that goes may be a source of another, so all sources are served first.
    let variables: Vec<_> = reuses
        .iter()
        .map(|reuse| provide(function, reuse))
        .collect();
    for (reuse, variable) in reuses.iter().zip(variables) {
        cx.changed(function[reuse.load].origin, "reused", || {
            "the ways to this load bring its value".into()
        });
        function.rewrite(reuse.load, Op::Copy, &[variable]);
    }
    function.remove_variables();
}

struct Search<'a> {
    function: &'a Function,
    aliases: &'a Aliases<'a>,
    memory: &'a MemorySsa<'a>,
    options: &'a Options,
    access: Access,
    location: Location,
    steps: u32,
}

/// What a walk back through one block meets first.
enum Met {
    Source(Inst),
    Nothing,
    Obstacle,
}

impl Search<'_> {
    fn reuse(&mut self, load: Inst, block: Block, earlier: &[Inst]) -> Option<Reuse> {
        let function = self.function;
        let Met::Nothing = self.walk(block, earlier) else {
            return None;
        };
        let flow = function.control_flow();
        let (mut sources, mut lacking) = (Sources::new(), SmallVec::new());
        for &(from, edge) in flow.predecessors(block) {
            match self.sources_at_end(from) {
                Some(found) => sources.extend(found),
                None if lacking.len() < self.options.copies => lacking.push((from, edge)),
                None => return None,
            }
        }
        // A call could end the program before the load, which may then trap.
        let can_move = || {
            let is_plain = |&inst: &Inst| function[inst].access().is_some_and(Access::is_plain);
            let goes_round =
                |&(from, _): &(Block, u32)| flow.position(from) >= flow.position(block);
            earlier.iter().all(is_plain) && !lacking.iter().any(goes_round)
        };
        sources.sort_unstable();
        sources.dedup();
        let is_gain = !sources.is_empty() && (lacking.is_empty() || can_move());
        sources.retain(|source| *source != load);
        is_gain.then_some(Reuse {
            load,
            sources,
            lacking,
        })
    }

    /// The last accesses on all ways to the end of `block`, if each way has one.
    fn sources_at_end(&mut self, block: Block) -> Option<Sources> {
        let flow = self.function.control_flow();
        let mut seen = SmallVec::<[Block; 16]>::from_slice(&[block]);
        let (mut sources, mut next) = (Sources::new(), 0);
        while let Some(&block) = seen.get(next) {
            next += 1;
            match self.walk(block, self.memory.accesses(block)) {
                Met::Source(source) => sources.push(source),
                Met::Obstacle => return None,
                Met::Nothing => {
                    for &(from, _) in flow.predecessors(block) {
                        self.steps += 1;
                        if self.steps > self.options.steps {
                            return None;
                        } else if !seen.contains(&from) {
                            seen.push(from);
                        }
                    }
                }
            }
        }
        Some(sources)
    }

    fn walk(&mut self, block: Block, accesses: &[Inst]) -> Met {
        let function = self.function;
        for &inst in accesses.iter().rev() {
            self.steps += 1;
            if self.has_value(inst) {
                return Met::Source(inst);
            } else if self.steps > self.options.steps
                || self.aliases.may_write(function, inst, &self.location)
            {
                return Met::Obstacle;
            }
        }
        // Further back, the address is another one.
        let defines_address = self
            .location
            .base()
            .is_some_and(|base| function.defining_block(base) == Some(block));
        if defines_address || block == function.entry() {
            Met::Obstacle
        } else {
            Met::Nothing
        }
    }

    fn has_value(&self, inst: Inst) -> bool {
        let (function, ty) = (self.function, self.access.ty);
        let instruction = &function[inst];
        let Some(access) = instruction
            .access()
            .filter(|access| access.is_plain() && access.ty.bytes() == ty.bytes())
        else {
            return false;
        };
        let gives_it = || match instruction.op {
            Op::Load => access.ty == ty,
            Op::Store => {
                access.ty.value_type() == ty.value_type() && function.fits(instruction.args[1], ty)
            }
            _ => false,
        };
        let location = self.aliases.location(function, inst);
        location.is_some_and(|location| location.key() == self.location.key()) && gives_it()
    }
}

/// Makes a variable that has the load's value on every way to it.
fn provide(function: &mut Function, reuse: &Reuse) -> Value {
    let load = function[reuse.load].clone();
    let access = load.access().expect("it is a load");
    let variable = function.add_variable(access.ty.value_type(), None);
    for &source in &reuse.sources {
        let value = function[source]
            .result
            .unwrap_or_else(|| function[source].args[1]);
        function.after(source).assign(variable, value);
    }
    let home = function.block_of(reuse.load);
    for &(mut from, edge) in &reuse.lacking {
        let target = function.terminator(from).edges[edge as usize].block;
        if target != home {
            from = target;
        } else if function.terminator(from).exit != Exit::Jump {
            from = function.split_edge(from, edge as usize);
        }
        // The sum itself may be made in the load's block.
        let (base, offset) = function.base_and_offset(load.args[0]);
        let mut builder = function.at_end(from);
        builder.origin = load.origin;
        let address = builder.offset(base, offset);
        let loaded = builder.load(access, address);
        builder.assign(variable, loaded);
    }
    variable
}
