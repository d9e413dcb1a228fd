//! The `inline` pass: replaces calls with the bodies of small functions.
//!
//! Callees are handled before their callers, so a function is judged by its size after its own
//! calls are inlined. A `static` function that is called once is inlined even if it is large,
//! since its own copy then goes. A small recursive function is inlined into itself a few times.
//!
//! A call is judged by what the copy would add: the callee's size, less the call itself, what constant
//! arguments fold away, and the accesses to the caller's slots, which become registers. It may add
//! more if it is expected to run often, most of all in a small module. In a large one, where growth
//! costs the most time, it may add less if it is expected to run seldom.
//!
//! With a profile, a hot call may take in a much larger callee, and one that never ran only a small one.
//!
//! ```text
//!   %1: i32 = call @square(i32 %x)      =>     %1: i32 = mul %x, %x
//! ```

use std::cell::OnceCell;

use callpipe_analysis::transform::{
    Inliner, merge_blocks, obstacle_of_processor, obstacle_to_copying,
};
use callpipe_analysis::{CallGraph, Costs, Frequencies, Savings, User, options};
use callpipe_core::{About, Context, Pass, Registration, Result, register};
use callpipe_ir::{Attribute, Constant, Function, Header, Inst, Linkage, Module, Op, SSA, Value};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Even what costs nothing to run takes time to copy, so this many such instructions count as one.
const FREE_PER_INSTRUCTION: usize = 4;

/// A call is *repeated* if it is expected to run this often for each call from outside the module.
const REPEATED: f32 = 3.0;

/// Constant arguments are not expected to shrink a callee to less than one part in this many.
const MOST_SHRINKING: usize = 5;

struct Inline;

options! {
    /// The most instructions that a callee may have. It doubles for a call in a loop, and again
    /// for a function declared `inline`.
    threshold: usize = 28,
    /// In a small module, it is this many times as much for a call that is in a loop or a recursion,
    /// or in a function that is called from one.
    repeated: usize = 4,
    /// The most instructions that such calls may add to a module in all.
    growth: usize = 3000,
    /// A module of more instructions than this is large, and any other small.
    large_module: usize = 30_000,
    /// In a large module, `threshold` is a third as much for a call outside loops that is expected
    /// to run less often than this in 100 calls of its function.
    rare: u32 = 20,
    /// The same as `threshold` for a `static` function that is called only once.
    called_once: usize = 1000,
    /// The same for a call that a profile shows to be hot. The callee's code that never ran counts
    /// a quarter.
    hot: usize = 300,
    /// A function stops taking in others when it has this many instructions.
    caller_limit: usize = 20_000,
    /// A function takes in copies of itself for as long as it stays within this many instructions.
    recursive: usize = 80,
    /// The most times that it does so. Each keeps more values across the call that remains.
    unfoldings: usize = 3,
    /// The most bytes in a callee's slots. They join the caller's frame for as long as that runs,
    /// which could overflow the stack of a recursion.
    frame_bytes: u64 = 512,
}

register!(Registration::pass::<Inline>());

impl Pass for Inline {
    const ABOUT: About = About::new(
        "inline",
        "Inlining: replaces calls with the bodies of small functions",
    )
    .requires(&[SSA]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(
        Module {
            mut header,
            mut functions,
        }: Module,
        options: &Options,
        cx: &Context,
    ) -> Result<Module> {
        functions
            .par_iter_mut()
            .for_each(Function::remove_unreachable_blocks);
        let graph = CallGraph::new(&functions, &header);
        let costs: &Costs = cx.target().service()?;
        let size = |function: &Function| costs.size_of_blocks(function, function.blocks());
        let sizes: Vec<_> = functions.par_iter().map(size).collect();
        let is_large = sizes.iter().sum::<usize>() > options.large_module;
        let judge = Judge {
            favoured: match is_large {
                true => FxHashMap::default(),
                false => favoured_calls(&functions, &sizes, &graph, options),
            },
            is_large,
            sizes,
            header: &header,
            graph: &graph,
            costs,
            options,
            cx,
        };
        let mut waiting: Vec<_> = functions.into_iter().map(Some).collect();
        let mut finished: Vec<Option<Finished>> = waiting.iter().map(|_| None).collect();
        let (mut dropped, mut their_edits) = (FxHashSet::default(), 0);
        for group in graph.bottom_up() {
            let callers: Vec<_> = group
                .iter()
                .filter_map(|&index| Some((index, waiting[index].take()?)))
                .collect();
            let done: Vec<_> = callers
                .into_par_iter()
                .map(|(index, caller)| (index, judge.inline_into(caller, index, &finished)))
                .collect();
            for (index, (caller, used_up)) in done {
                finished[index] = Some(caller);
                // In a long chain of calls, keeping each link would take quadratic memory.
                for Finished { function, .. } in used_up
                    .into_iter()
                    .filter_map(|callee| finished[callee].take())
                {
                    dropped.insert(function.name);
                    their_edits += function.revision();
                }
            }
        }
        let functions = finished
            .into_par_iter()
            .flatten()
            .map(|each| judge.unfold(each))
            .collect();
        header.revision += their_edits;
        let mut module = Module { header, functions };
        module.retain_symbols(|name| !dropped.contains(&name));
        Ok(module)
    }
}

/// The calls that may take in a callee of more than the usual size, each with its caller. Those
/// that are expected to run most often for their callee's size come first.
fn favoured_calls(
    functions: &[Function],
    sizes: &[usize],
    graph: &CallGraph,
    options: &Options,
) -> FxHashMap<(usize, Inst), usize> {
    let (mut room, most) = (
        options.growth,
        options.threshold.saturating_mul(options.repeated),
    );
    if most <= options.threshold {
        return FxHashMap::default();
    }
    let mut offers = Vec::new();
    for (caller, runs) in graph.call_frequencies(functions).into_iter().enumerate() {
        for (&(call, callee), runs) in graph.calls(caller).iter().zip(runs) {
            let size = sizes[callee];
            let stays_small = size < options.threshold && graph.calls(callee).is_empty();
            let is_guessed = functions[caller].profile.is_none();
            if runs >= REPEATED && is_guessed && !stays_small && size < most {
                offers.push((runs / size.max(1) as f32, caller, call, size));
            }
        }
    }
    offers.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut favoured = FxHashMap::default();
    for (_, caller, call, size) in offers {
        // The callee may yet grow by what it takes in.
        let allowed = most.min(options.threshold.saturating_add(2 * size));
        if let Some(left) = room.checked_sub(allowed.saturating_sub(options.threshold)) {
            room = left;
            favoured.insert((caller, call), allowed);
        }
    }
    favoured
}

/// A function whose own calls have been dealt with, and what a decision needs to know of it.
struct Finished {
    function: Function,
    size: usize,
    /// How much of that never ran in the training run.
    cold_size: usize,
    frame_bytes: u64,
    /// Whether it may change the rounding mode, or test for exceptions.
    is_strict: bool,
    /// Why its body cannot be copied into another function, if it cannot.
    obstacle: Option<&'static str>,
}

/// How often a call runs. Only a profile makes it hot or cold.
#[derive(Clone, Copy, PartialEq)]
enum Heat {
    Cold,
    Rare,
    Usual,
    Hot,
}

struct Judge<'a> {
    /// The higher limits of some calls.
    favoured: FxHashMap<(usize, Inst), usize>,
    is_large: bool,
    /// That of each function, before it has taken in any other.
    sizes: Vec<usize>,
    header: &'a Header,
    graph: &'a CallGraph,
    costs: &'a Costs,
    options: &'a Options,
    cx: &'a Context<'a>,
}

impl Judge<'_> {
    fn summarise(&self, function: Function) -> Finished {
        let mut slots = FxHashSet::default();
        for (address, constant) in function.constants() {
            if let Constant::Slot(slot, _) = constant
                && !function.users(address).is_empty()
            {
                slots.insert(slot);
            }
        }
        let (mut bulk, mut merging, mut is_strict) = (0, 0, false);
        for inst in function.all_insts() {
            bulk += 1;
            // Adding a constant mostly merges with an address, or with the caller's own sums.
            if let (Op::Add | Op::PtrAdd, [_, addend]) =
                (function[inst].op, &function[inst].args[..])
                && function.is_constant(*addend)
            {
                merging += self.costs.size(&function, inst);
            }
            is_strict |= function[inst].is_strict;
        }
        let size = self.costs.size_of_blocks(&function, function.blocks());
        let mut cold = Vec::new();
        if let Some(frequencies) = Frequencies::if_measured(&function) {
            cold.extend(
                function
                    .blocks()
                    .iter()
                    .filter(|&&it| frequencies.is_cold(it)),
            );
        }
        Finished {
            cold_size: self.costs.size_of_blocks(&function, &cold),
            size: (size - merging).max(bulk / FREE_PER_INSTRUCTION),
            frame_bytes: slots
                .into_iter()
                .fold(0, |bytes, slot| bytes.saturating_add(function[slot].size)),
            is_strict,
            obstacle: obstacle_to_copying(&function, self.header)
                .or_else(|| function.needs_own_frame(self.header)),
            function,
        }
    }

    /// Inlines the calls that deserve it. Also gives the callees that nothing needs any more.
    fn inline_into(
        &self,
        mut caller: Function,
        index: usize,
        finished: &[Option<Finished>],
    ) -> (Finished, Vec<usize>) {
        let calls = self.graph.calls(index);
        let (mut chosen, mut used_up) = (Vec::new(), Vec::new());
        let mut size = self.sizes[index];
        let calls_setjmp =
            !calls.is_empty() && !caller.calls_returning_twice(self.header).is_empty();
        // A function that never ran is no guide to which of its calls matter.
        let frequencies =
            Frequencies::if_measured(&caller).filter(|it| !it.is_cold(caller.entry()));
        let guessed = OnceCell::new();
        let is_rare = |block| {
            let share = || guessed.get_or_init(|| Frequencies::new(&caller)).of(block);
            caller.loops().depth(block) == 0 && 100.0 * share() < self.options.rare as f32
        };
        for &(call, callee_index) in calls {
            let heat = match (&frequencies, caller.block_of(call)) {
                (Some(frequencies), block) if frequencies.is_hot(block) => Heat::Hot,
                (Some(frequencies), block) if frequencies.is_cold(block) => Heat::Cold,
                (None, block) if self.is_large && block != caller.entry() && is_rare(block) => {
                    Heat::Rare
                }
                _ => Heat::Usual,
            };
            let (origin, name) = (
                caller[call].origin,
                caller.callee(call).expect("it is a direct call"),
            );
            let verdict = match &finished[callee_index] {
                None => Err("the call is recursive"),
                Some(_) if calls_setjmp => Err("the caller calls `setjmp`"),
                Some(callee) => self
                    .objection(&caller, size, (index, call), heat, callee)
                    .map_or(Ok(callee), Err),
            };
            match verdict {
                Err(why) => self
                    .cx
                    .remark(origin, || format!("did not inline `{name}`: {why}")),
                Ok(callee) => {
                    self.cx
                        .changed(origin, "inlined", || format!("inlined `{name}`"));
                    size += callee.size;
                    chosen.push((call, &callee.function));
                    used_up.extend(
                        self.is_called_once(&callee.function)
                            .then_some(callee_index),
                    );
                }
            }
        }
        self.splice(&mut caller, &chosen);
        (self.summarise(caller), used_up)
    }

    fn splice(&self, caller: &mut Function, calls: &[(Inst, &Function)]) {
        if !calls.is_empty() {
            Inliner::new(self.header, self.cx).inline(caller, calls);
            merge_blocks(caller);
        }
    }

    /// Inlines a small function into itself, so that one call does the work of several levels.
    fn unfold(
        &self,
        Finished {
            mut function,
            size,
            frame_bytes,
            obstacle,
            ..
        }: Finished,
    ) -> Function {
        let symbol = &self.header.symbols[&function.name];
        let may_copy = obstacle.is_none()
            && frame_bytes == 0
            && symbol.is_definitive()
            && !symbol.is(Attribute::NoInline);
        let own_calls = |function: &Function| -> Vec<Inst> {
            let is_own = |&inst: &Inst| {
                function.callee(inst) == Some(function.name)
                    && function[inst].signature() == Some(function.signature())
            };
            function.all_insts().filter(is_own).collect()
        };
        if !may_copy || size > self.options.recursive / 2 || own_calls(&function).is_empty() {
            return function;
        }
        let (original, mut total) = (function.clone(), size);
        for _ in 0..self.options.unfoldings {
            let calls: Vec<_> = own_calls(&function)
                .into_iter()
                .map(|call| (call, &original))
                .collect();
            total += size * calls.len();
            if calls.is_empty() || total > self.options.recursive {
                break;
            }
            self.cx.changed(function.origin, "unfolded", || {
                format!("inlined `{}` into itself", function.name)
            });
            self.splice(&mut function, &calls);
        }
        function
    }

    fn is_called_once(&self, callee: &Function) -> bool {
        let symbol = &self.header.symbols[&callee.name];
        self.graph.mentions(callee.name) == 1
            && symbol.linkage == Linkage::Internal
            && !symbol.is_root()
    }

    /// The instructions of `callee` that would go, for the arguments that `call` gives it.
    fn savings(&self, caller: &Function, call: Inst, callee: &Finished) -> usize {
        let function = &callee.function;
        let parameters = function.parameters(function.entry());
        let (mut saved, mut numbers) = (0, vec![None; parameters.len()]);
        for ((&parameter, &arg), number) in parameters
            .iter()
            .zip(&caller[call].args[1..])
            .zip(&mut numbers)
        {
            match caller.as_constant(arg) {
                Some(Constant::Slot(..)) => {
                    saved += plain_accesses(function, parameter, true).unwrap_or(0)
                }
                given @ Some(Constant::Number(_))
                    if Savings::may_come_from(function, parameter) =>
                {
                    *number = given
                }
                _ => {}
            }
        }
        if numbers.iter().any(Option::is_some) {
            saved += Savings::new(function, &numbers, self.costs).size;
        }
        saved
    }

    /// Why not to inline `call`, if there is a reason.
    fn objection(
        &self,
        caller: &Function,
        caller_size: usize,
        site @ (_, call): (usize, Inst),
        heat: Heat,
        callee: &Finished,
    ) -> Option<&'static str> {
        let (symbol, options, args) = (
            &self.header.symbols[&callee.function.name],
            self.options,
            &caller[call].args,
        );
        let is_in_loop = caller.loops().depth(caller.block_of(call)) > 0;
        let limit = options.threshold.saturating_mul(
            1 << (u32::from(is_in_loop) + u32::from(symbol.is(Attribute::InlineHint))),
        );
        let limit = match heat {
            Heat::Rare => limit.div_ceil(3),
            _ => limit.max(self.favoured.get(&site).copied().unwrap_or(0)),
        };
        // The call goes, and a constant argument usually folds something away.
        let constants = args[1..]
            .iter()
            .filter(|&&arg| caller.is_constant(arg))
            .count();
        let cost = callee.size.saturating_sub(args.len() + 2 * constants);
        let shrinks_enough = || {
            let net = || {
                self.savings(caller, call, callee)
                    .saturating_add(limit)
                    .saturating_add(args.len())
            };
            constants > 0 && cost / MOST_SHRINKING < limit && callee.size < net()
        };
        Some(match () {
            () if callee.obstacle.is_some() => return callee.obstacle,
            () if let Some(obstacle) = obstacle_of_processor(
                caller.name,
                &callee.function,
                self.header,
                self.cx.target(),
            ) =>
            {
                obstacle
            }
            () if !symbol.is_definitive() => "another file may replace it",
            () if caller[call].signature() != Some(callee.function.signature()) => {
                "the call does not match its definition"
            }
            () if symbol.is(Attribute::NoInline) => "it is marked `noinline`",
            () if callee.is_strict && !caller[call].is_strict => {
                "the caller's arithmetic could move to where it changes the rounding mode"
            }
            () if caller_size + callee.size > options.caller_limit => "the caller is too large",
            () if symbol.is(Attribute::AlwaysInline) => return None,
            () if callee.frame_bytes > options.frame_bytes => "its frame is too large",
            () if heat == Heat::Hot
                && cost.saturating_sub(callee.cold_size * 3 / 4) < options.hot =>
            {
                return None;
            }
            () if heat == Heat::Cold && cost >= options.threshold => "the call never ran",
            () if symbol.is(Attribute::Cold) || symbol.is(Attribute::NoReturn) => {
                "it is rarely called"
            }
            () if cost < limit
                || cost < options.called_once && self.is_called_once(&callee.function)
                || shrinks_enough() =>
            {
                return None;
            }
            () => "it is too large",
        })
    }
}

/// How many loads and stores use `address`, if nothing else does. They may add a number to it first.
fn plain_accesses(function: &Function, address: Value, may_add: bool) -> Option<usize> {
    let accesses = |user: User| {
        let User::Inst(inst) = user else {
            return None;
        };
        match (function[inst].op, &function[inst].args[..]) {
            (Op::Load, _) => Some(1),
            (Op::Store, &[_, stored]) if stored != address => Some(1),
            (Op::PtrAdd, &[_, offset]) if may_add && function.is_constant(offset) => {
                plain_accesses(function, function[inst].result?, false)
            }
            _ => None,
        }
    };
    function.users(address).into_iter().map(accesses).sum()
}
