//! The `inline` pass: replaces calls with the bodies of small functions.
//!
//! Callees are handled before their callers, so a function is judged by its size after its own
//! calls are inlined. A `static` function that is called once is inlined even if it is large,
//! since its own copy then goes. A small recursive function is inlined into itself a few times.
//!
//! ```text
//!   %1: i32 = call @square(i32 %x)      =>     %1: i32 = mul %x, %x
//! ```

mod splice;

use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use callpipe_ir::{
    Attribute, Contents, Exit, Function, Header, Inst, Linkage, Module, Op, SSA, Slot,
};
use cranelift_entity::EntityRef;
use petgraph::graph::{DiGraph, NodeIndex};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::remove_unused::{is_root, references};

/// Inlining adds the callee's slots to the caller's frame for as long as the caller runs, which
/// could overflow the stack of a recursive one.
const MOST_FRAME_BYTES: u64 = 512;

/// Each level of a recursion that is unfolded keeps more values across the call that remains.
const MOST_UNFOLDINGS: usize = 3;

struct Inline;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The most instructions that a callee may have. It doubles for a call in a loop, and again
    /// for a function declared `inline`.
    threshold: u32,
    /// The same for a `static` function that is called only once.
    called_once: u32,
    /// A function stops taking in others when it has this many instructions.
    caller_limit: u32,
    /// A function takes in copies of itself for as long as it stays within this many instructions.
    recursive: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threshold: 24,
            called_once: 1000,
            caller_limit: 20_000,
            recursive: 80,
        }
    }
}

register!(Registration::pass::<Inline>());

impl Pass for Inline {
    const ABOUT: About = About::new(
        "inline",
        "Replaces calls with the bodies of small functions",
    )
    .requires(&[SSA]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        let Module { header, functions } = &mut module;
        functions
            .par_iter_mut()
            .for_each(Function::remove_unreachable_blocks);
        let mut inliner = Inliner::new(functions, header, options);
        for wave in waves(functions, &inliner.indices) {
            let inline_into = |&index: &usize| {
                inliner
                    .with_calls_inlined(index, functions, cx)
                    .map(|function| (index, function))
            };
            let changed: Vec<_> = wave.par_iter().filter_map(inline_into).collect();
            for (index, function) in changed {
                inliner.summaries[index] = Summary::new(&function, header);
                functions[index] = function;
            }
            wave.into_iter()
                .for_each(|index| inliner.is_finished[index] = true);
        }
        let summaries = inliner.summaries.par_iter();
        (functions.par_iter_mut().zip(summaries))
            .for_each(|(function, summary)| inliner.unfold(function, summary, cx));
        Ok(module)
    }
}

/// Groups the functions so that each calls only those of earlier groups, recursion aside.
fn waves(functions: &[Function], indices: &FxHashMap<Name, usize>) -> Vec<Vec<usize>> {
    let callees = |function: &Function| -> Vec<usize> {
        function
            .all_insts()
            .filter_map(|inst| indices.get(&function.callee(inst)?).copied())
            .collect()
    };
    let callees: Vec<_> = functions.par_iter().map(callees).collect();
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = functions.iter().map(|_| graph.add_node(())).collect();
    graph.extend_with_edges(callees.iter().enumerate().flat_map(|(caller, callees)| {
        callees
            .iter()
            .map(move |&callee| (caller as u32, callee as u32))
    }));

    // In postorder, the only callees that have no wave yet are those that close a cycle.
    let mut wave_of = vec![None; functions.len()];
    let mut waves: Vec<Vec<usize>> = Vec::new();
    let mut search = petgraph::visit::DfsPostOrder::empty(&graph);
    for root in nodes {
        search.move_to(root);
        while let Some(index) = search.next(&graph).map(NodeIndex::index) {
            let wave = callees[index]
                .iter()
                .filter_map(|&callee| wave_of[callee])
                .max()
                .map_or(0, |latest: usize| latest + 1);
            waves.resize(waves.len().max(wave + 1), Vec::new());
            waves[wave].push(index);
            wave_of[index] = Some(wave);
        }
    }
    waves
}

/// What the decision needs to know of a function.
struct Summary {
    size: u32,
    frame_bytes: u64,
    /// Why its body cannot be copied into another function, if it cannot.
    obstacle: Option<&'static str>,
    calls_setjmp: bool,
}

impl Summary {
    fn new(function: &Function, header: &Header) -> Self {
        let frame_bytes = (0..function.slot_bound()).fold(0, |bytes: u64, index| {
            bytes.saturating_add(function[Slot::new(index)].size)
        });
        let obstacle = (!function.labels.is_empty()).then_some("it takes the address of a label");
        let mut summary = Self {
            size: 0,
            frame_bytes,
            obstacle,
            calls_setjmp: false,
        };
        for &block in function.blocks() {
            let terminator = function.terminator(block);
            summary.size += if terminator.exit == Exit::Jump {
                0
            } else {
                terminator.edges.len().saturating_sub(1) as u32
            };
            for inst in function.insts(block) {
                let instruction = &function[inst];
                summary.size += match instruction.op {
                    Op::Call => 1 + instruction.args.len() as u32,
                    Op::Copy | Op::SExt | Op::Expire => 0,
                    // A comparison joins its branch, and the sum of an address its access.
                    op if op.is_comparison()
                        || op == Op::Add && function.is_constant(instruction.args[1]) =>
                    {
                        0
                    }
                    _ => 1,
                };
                if matches!(
                    instruction.op,
                    Op::VaStart | Op::Alloca | Op::FrameAddress | Op::ReturnAddress
                ) {
                    summary.obstacle = Some("it works on its own frame");
                }
                if function
                    .callee(inst)
                    .and_then(|name| header.symbols.get(&name))
                    .is_some_and(|callee| callee.is(Attribute::ReturnsTwice))
                {
                    (summary.obstacle, summary.calls_setjmp) = (Some("it calls `setjmp`"), true);
                }
            }
        }
        summary
    }
}

struct Inliner<'a> {
    header: &'a Header,
    options: &'a Options,
    indices: FxHashMap<Name, usize>,
    summaries: Vec<Summary>,
    /// How often each symbol is mentioned, by calls or otherwise.
    mentions: FxHashMap<Name, u32>,
    is_finished: Vec<bool>,
}

impl<'a> Inliner<'a> {
    fn new(functions: &[Function], header: &'a Header, options: &'a Options) -> Self {
        let (summaries, in_code): (Vec<_>, Vec<_>) = functions
            .par_iter()
            .map(|function| (Summary::new(function, header), references(function)))
            .unzip();
        let mut mentions = FxHashMap::default();
        let mut count = |name| *mentions.entry(name).or_default() += 1;
        in_code.into_iter().flatten().for_each(&mut count);
        for symbol in header.symbols.values() {
            match &symbol.contents {
                Contents::Data(data) => data.references().for_each(&mut count),
                Contents::Alias(other) => count(*other),
                Contents::Code | Contents::Declared => {}
            }
        }
        let indices = functions
            .iter()
            .enumerate()
            .map(|(index, function)| (function.name, index))
            .collect();
        Self {
            header,
            options,
            indices,
            summaries,
            mentions,
            is_finished: vec![false; functions.len()],
        }
    }

    /// A copy of a function with the calls that deserve it inlined, if any does.
    fn with_calls_inlined(
        &self,
        index: usize,
        functions: &[Function],
        cx: &Context,
    ) -> Option<Function> {
        let caller = &functions[index];
        let mut size = self.summaries[index].size;
        let mut chosen = Vec::new();
        for (call, &callee) in caller
            .all_insts()
            .filter_map(|inst| Some((inst, self.indices.get(&caller.callee(inst)?)?)))
        {
            let name = functions[callee].name;
            match self.objection((caller, index), call, (&functions[callee], callee), size) {
                Some(why) => cx.remark(caller[call].origin, || {
                    format!("did not inline `{name}`: {why}")
                }),
                None => {
                    cx.remark(caller[call].origin, || format!("inlined `{name}`"));
                    size = size.saturating_add(self.summaries[callee].size);
                    chosen.push((call, &functions[callee]));
                }
            }
        }
        (!chosen.is_empty()).then(|| self.splice(caller, &chosen, cx))
    }

    fn splice(&self, caller: &Function, calls: &[(Inst, &Function)], cx: &Context) -> Function {
        let origins = (self.header.debug.is_some()).then(|| cx.sources().expansion_writer());
        splice::inline_all(caller.clone(), calls, origins)
    }

    /// Inlines a small function into itself, so that one call does the work of several levels.
    fn unfold(&self, function: &mut Function, summary: &Summary, cx: &Context) {
        let symbol = &self.header.symbols[&function.name];
        let may_copy = summary.obstacle.is_none()
            && summary.frame_bytes == 0
            && symbol.is_definitive()
            && !symbol.is(Attribute::NoInline);
        let own_calls = |function: &Function| -> Vec<Inst> {
            let is_own = |&inst: &Inst| {
                function.callee(inst) == Some(function.name)
                    && function[inst].signature() == Some(function.signature())
            };
            function.all_insts().filter(is_own).collect()
        };
        if !may_copy || summary.size > self.options.recursive / 2 || own_calls(function).is_empty()
        {
            return;
        }
        let (original, mut size) = (function.clone(), summary.size);
        for _ in 0..MOST_UNFOLDINGS {
            let calls: Vec<_> = own_calls(function)
                .into_iter()
                .map(|call| (call, &original))
                .collect();
            size = size.saturating_add(summary.size.saturating_mul(calls.len() as u32));
            if calls.is_empty() || size > self.options.recursive {
                break;
            }
            cx.remark(function.origin, || {
                format!("inlined `{}` into itself", function.name)
            });
            *function = self.splice(function, &calls, cx);
        }
    }

    /// Why not to inline `call`, if there is a reason.
    fn objection(
        &self,
        (caller, caller_index): (&Function, usize),
        call: Inst,
        (callee, index): (&Function, usize),
        caller_size: u32,
    ) -> Option<&'static str> {
        let (symbol, summary, options) = (
            &self.header.symbols[&callee.name],
            &self.summaries[index],
            self.options,
        );
        let is_only_call = self.mentions.get(&callee.name) == Some(&1)
            && symbol.linkage == Linkage::Internal
            && !is_root(symbol);
        let constants = caller[call].args[1..]
            .iter()
            .filter(|&&arg| caller.is_constant(arg))
            .count() as u32;
        let is_in_loop = caller.loops().depth(caller.block_of(call)) > 0;
        let limit = options.threshold.saturating_mul(
            1 << (u32::from(is_in_loop) + u32::from(symbol.is(Attribute::InlineHint))),
        );
        // The call goes, and a constant argument usually folds something away.
        let cost = summary
            .size
            .saturating_sub(caller[call].args.len() as u32 + 2 * constants);
        Some(match () {
            () if summary.obstacle.is_some() => return summary.obstacle,
            () if !self.is_finished[index] => "the call is recursive",
            () if !symbol.is_definitive() => "another file may replace it",
            () if caller[call].signature() != Some(callee.signature()) => {
                "the call does not match its definition"
            }
            () if symbol.is(Attribute::NoInline) => "it is marked `noinline`",
            () if self.summaries[caller_index].calls_setjmp => "the caller calls `setjmp`",
            () if caller_size.saturating_add(summary.size) > options.caller_limit => {
                "the caller is too large"
            }
            () if symbol.is(Attribute::AlwaysInline) => return None,
            () if summary.frame_bytes > MOST_FRAME_BYTES => "its frame is too large",
            () if symbol.is(Attribute::Cold) || symbol.is(Attribute::NoReturn) => {
                "it is rarely called"
            }
            () if cost < limit || is_only_call && cost < options.called_once => return None,
            () => "it is too large",
        })
    }
}
