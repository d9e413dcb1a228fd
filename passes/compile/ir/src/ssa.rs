//! SSA construction: turns variables into values that are defined once.
//!
//! Where different assignments of a variable can meet, the block gets a parameter. Those blocks
//! are the iterated dominance frontier of the assignments (Cytron and others, 1991), less the ones
//! where the variable is dead. A walk down the dominator tree then replaces each use with the
//! nearest definition.
//!
//! This lives with the IR because a pass that copies blocks or splits memory can do so with
//! variables, and call it to tidy up.

use callpipe_core::Origin;
use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::debug::State;
use crate::{Block, Constant, Function, Op, Value};

type Blocks = SmallVec<[Block; 4]>;

/// Where one variable is mentioned.
struct Mentions {
    variable: Value,
    assigned_in: Blocks,
    /// The blocks that read it before they assign it.
    read_first_in: Blocks,
}

impl Function {
    /// Whether any instruction or terminator mentions a variable. If none does, it is in SSA form.
    pub fn has_variables(&self) -> bool {
        let mut results = self.all_insts().filter_map(|inst| self[inst].result);
        let mut found = results.any(|result| self.is_variable(result));
        self.for_each_use(|value| found |= self.is_variable(value));
        found
    }

    /// Puts the function in SSA form. Unreachable blocks are removed on the way.
    pub fn remove_variables(&mut self) {
        self.remove_unreachable_blocks();
        // After copying a few blocks, most of a function needs no second look.
        let is_searched = self.take_blocks_with_variables();
        let mentions = find_mentions(self, &is_searched);
        if !mentions.is_empty() {
            let mut shown = Shown::new(self);
            let merged = place_parameters(self, &mentions, &mut shown);
            rename(self, &merged, &is_searched, shown);
        }
    }
}

fn find_mentions(function: &Function, is_searched: &[bool]) -> Vec<Mentions> {
    let mut all: Vec<Mentions> = Vec::new();
    let mut indices = vec![u32::MAX; function.value_bound()];
    let mut note = |value: Value, block: Block, is_assigned: bool| {
        if !function.is_variable(value) {
            return;
        }
        if indices[value.index()] == u32::MAX {
            indices[value.index()] = all.len() as u32;
            all.push(Mentions {
                variable: value,
                assigned_in: Blocks::new(),
                read_first_in: Blocks::new(),
            });
        }
        let Mentions {
            assigned_in,
            read_first_in,
            ..
        } = &mut all[indices[value.index()] as usize];
        if assigned_in.last() != Some(&block) {
            let list = if is_assigned {
                assigned_in
            } else {
                read_first_in
            };
            if list.last() != Some(&block) {
                list.push(block);
            }
        }
    };
    for &block in function
        .blocks()
        .iter()
        .filter(|it| is_searched[it.index()])
    {
        for inst in function.insts(block) {
            function[inst]
                .args
                .iter()
                .for_each(|&arg| note(arg, block, false));
            function[inst]
                .result
                .into_iter()
                .for_each(|result| note(result, block, true));
        }
        function
            .terminator(block)
            .uses()
            .for_each(|used| note(used, block, false));
    }
    all
}

/// For each block, the joins that it reaches without strictly dominating them.
struct Frontiers {
    /// The last entry of each block's list.
    heads: Vec<Option<u32>>,
    /// A join, and the entry before it.
    entries: Vec<(Block, Option<u32>)>,
}

impl Frontiers {
    fn new(function: &Function) -> Self {
        let (flow, dominators) = (function.control_flow(), function.dominators());
        let mut frontiers = Self {
            heads: vec![None; function.block_bound()],
            entries: Vec::with_capacity(function.block_bound()),
        };
        for &join in flow.reverse_postorder() {
            for &(from, _) in flow.predecessors(join) {
                let mut runner = Some(from);
                while let Some(block) = runner
                    && runner != dominators.parent(join)
                    && frontiers.of(block).next() != Some(join)
                {
                    let before =
                        frontiers.heads[block.index()].replace(frontiers.entries.len() as u32);
                    frontiers.entries.push((join, before));
                    runner = dominators.parent(block);
                }
            }
        }
        frontiers
    }

    fn of(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        let entry = |index: Option<u32>| Some(self.entries[index? as usize]);
        std::iter::successors(entry(self.heads[block.index()]), move |it| entry(it.1))
            .map(|it| it.0)
    }
}

/// Adds the parameters, and returns the variable of each new one, by block.
fn place_parameters(
    function: &mut Function,
    mentions: &[Mentions],
    shown: &mut Shown,
) -> Vec<Vec<Value>> {
    let (flow, frontiers) = (function.control_flow(), Frontiers::new(function));
    let mut merged = vec![Vec::new(); function.block_bound()];
    // Each table holds the last variable for which the fact was true, so none needs clearing.
    let [mut assigns, mut is_live_in, mut is_visited] =
        [(); 3].map(|()| vec![None; function.block_bound()]);
    let mut work = Vec::new();
    for each in mentions
        .iter()
        .filter(|each| !each.read_first_in.is_empty() || shown.variables.contains(each.variable))
    {
        let this = Some(each.variable);
        each.assigned_in
            .iter()
            .for_each(|block| assigns[block.index()] = this);
        let mut joins = Blocks::new();
        work.extend_from_slice(&each.assigned_in);
        while let Some(block) = work.pop() {
            for join in frontiers.of(block) {
                if std::mem::replace(&mut is_visited[join.index()], this) != this {
                    joins.push(join);
                    work.push(join);
                }
            }
        }
        if joins.is_empty() {
            continue;
        }
        work.extend_from_slice(&each.read_first_in);
        while let Some(block) = work.pop() {
            if std::mem::replace(&mut is_live_in[block.index()], this) != this {
                work.extend(
                    flow.predecessors(block)
                        .iter()
                        .map(|&(from, _)| from)
                        .filter(|from| assigns[from.index()] != this),
                );
            }
        }
        for join in joins {
            if is_live_in[join.index()] != this {
                if shown.variables.contains(each.variable) {
                    shown.unknown[join].push(each.variable);
                }
                continue;
            }
            let parameter = function.add_parameter(join, function.type_of(each.variable));
            function.set_name(parameter, function.name_of(each.variable));
            merged[join.index()].push(each.variable);
        }
    }
    merged
}

/// The value that each variable holds at the point that the walk has reached.
struct Current {
    values: Vec<Option<Value>>,
    /// What to put back when the walk leaves a subtree.
    undo: Vec<(Value, Option<Value>)>,
}

impl Current {
    fn set(&mut self, variable: Value, value: impl Into<Option<Value>>) {
        let old = std::mem::replace(&mut self.values[variable.index()], value.into());
        self.undo.push((variable, old));
    }

    fn read(&self, function: &mut Function, value: Value) -> Value {
        if !function.is_variable(value) {
            return value;
        }
        self.values[value.index()]
            .unwrap_or_else(|| function.constant(function.type_of(value), Constant::Undefined))
    }
}

/// The variables that a debugger is to be shown, if there are any.
#[derive(Default)]
struct Shown {
    keys: Vec<(u32, Value)>,
    variables: EntitySet<Value>,
    /// For each block, those whose assignments meet there but that get no parameter, being dead.
    unknown: SecondaryMap<Block, Vec<Value>>,
    /// What they hold, unless one may have changed since that was worked out.
    state: Option<State>,
    last_origin: Origin,
}

impl Shown {
    fn new(function: &mut Function) -> Self {
        /// The most variables times instructions. The later variables are optimised out.
        const BUDGET: usize = 1 << 26;
        let mut keys = function
            .followed()
            .map(|it| std::mem::take(&mut it.keys))
            .unwrap_or_default();
        keys.truncate(BUDGET / function.inst_bound().max(1));
        let mut variables = EntitySet::new();
        variables.extend(keys.iter().map(|key| key.1));
        Self {
            variables,
            keys,
            ..Self::default()
        }
    }

    /// Notes what they hold at the first of a run of instructions with one origin.
    #[inline]
    fn record(&mut self, function: &mut Function, current: &Current, origin: Origin) {
        // Code that passes add anywhere may get the function's own origin.
        if self.keys.is_empty() || origin.is_none() || origin == function.origin {
            return;
        }
        if std::mem::replace(&mut self.last_origin, origin) != origin
            && let Some(values) = function.followed()
        {
            let state = self.state.get_or_insert_with(|| {
                let held = self
                    .keys
                    .iter()
                    .filter_map(|&(key, it)| Some((key, current.values[it.index()]?)));
                held.inspect(|&(_, value)| values.follow(value)).collect()
            });
            values.record(origin, state);
        }
    }
}

fn rename(function: &mut Function, merged: &[Vec<Value>], is_searched: &[bool], mut shown: Shown) {
    let dominators = function.dominators();
    let mut current = Current {
        values: vec![None; function.value_bound()],
        undo: Vec::new(),
    };
    // The length of `undo` on entering each block between the root and here.
    let mut marks = Vec::new();
    let mut read = Vec::new();
    for &block in dominators.preorder() {
        if let Some(mark) = marks.drain(dominators.depth(block)..).next() {
            current
                .undo
                .drain(mark..)
                .rev()
                .for_each(|(variable, old)| current.values[variable.index()] = old);
        }
        marks.push(current.undo.len());
        let parameters = function.parameters(block).iter().rev();
        merged[block.index()]
            .iter()
            .rev()
            .zip(parameters)
            .for_each(|(&variable, &parameter)| current.set(variable, parameter));
        for &variable in &shown.unknown[block] {
            current.set(variable, None);
        }
        (shown.state, shown.last_origin) = (None, Origin::NONE);

        let mut has_variables = is_searched[block.index()];
        let mut cursor = if has_variables {
            function.first(block)
        } else {
            None
        };
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            shown.record(function, &current, function[inst].origin);
            for index in 0..function[inst].args.len() {
                let arg = function[inst].args[index];
                if function.is_variable(arg) {
                    function.instruction_mut(inst).args[index] = current.read(function, arg);
                }
            }
            let Some(variable) = function[inst]
                .result
                .filter(|&result| function.is_variable(result))
            else {
                continue;
            };
            let value = if function[inst].op == Op::Copy {
                function.remove(inst);
                function[inst].args[0]
            } else {
                let result = function.add_result(function.type_of(variable));
                function.set_result(inst, result);
                result
            };
            if function.name_of(value).is_none() && !function.is_constant(value) {
                function.set_name(value, function.name_of(variable));
            }
            current.set(variable, value);
            if shown.variables.contains(variable) {
                shown.state = None;
            }
        }
        shown.record(function, &current, function.terminator(block).origin);

        for edge in 0..function.terminator(block).edges.len() {
            let variables = &merged[function.terminator(block).edges[edge].block.index()];
            if !variables.is_empty() {
                function
                    .edge_args_mut(block, edge)
                    .extend_from_slice(variables);
                has_variables = true;
            }
        }
        if !has_variables {
            continue;
        }
        read.extend(function.terminator(block).uses());
        read.iter_mut()
            .for_each(|value| *value = current.read(function, *value));
        let mut renamed = read.drain(..);
        function.map_terminator_uses(block, |old| renamed.next().unwrap_or(old));
    }
}
