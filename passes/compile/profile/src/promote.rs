//! Indirect call promotion: tests for the usual target and calls it by name, so that it can be inlined.
//!
//! ```text
//!   f(x);     =>     if (f == usual) usual(x); else f(x);
//! ```

use callpipe_analysis::Costs;
use callpipe_core::{Context, Name};
use callpipe_ir::{
    Attribute, Block, Edge, Function, Inst, Instruction, Module, Op, Signature, Terminator,
};
use rustc_hash::FxHashMap;

/// The functions of a module that are worth calling by name.
pub struct Candidates(FxHashMap<Name, Signature>);

impl Candidates {
    pub fn new(module: &Module, costs: &Costs, size_limit: usize) -> Self {
        let may_be_inlined = |function: &&Function| {
            let symbol = &module.header.symbols[&function.name];
            symbol.is_definitive()
                && !symbol.is(Attribute::NoInline)
                && !symbol.is(Attribute::ReturnsTwice)
                && costs.size_of_blocks(function, function.blocks()) <= size_limit
        };
        let functions = module.functions.iter().filter(may_be_inlined);
        Self(FxHashMap::from_iter(functions.map(|function| {
            (function.name, function.signature().clone())
        })))
    }

    /// Whether `target` is one of them, and takes what `call` passes.
    pub fn suit(&self, call: &Instruction, target: Name) -> bool {
        (self.0.get(&target)).is_some_and(|signature| call.signature() == Some(signature))
    }
}

/// An indirect call, with how often it ran, and how often it led to each target that gets a test.
pub struct Promotion {
    pub call: Inst,
    pub calls: u64,
    pub targets: Vec<(Name, u64)>,
}

/// The promotions must be in layout order.
pub fn promote(function: &mut Function, promotions: &[Promotion], cx: &Context) {
    let mut followers = FxHashMap::<Block, Vec<Vec<Block>>>::default();
    // Last first, so that splitting a block never moves the same instruction twice.
    for promotion in promotions.iter().rev() {
        let block = function.block_of(promotion.call);
        let added = add_tests(function, promotion, cx);
        followers.entry(block).or_default().push(added);
    }
    let mut order = Vec::new();
    for block in function.blocks() {
        order.push(*block);
        order.extend(followers.get(block).into_iter().flatten().rev().flatten());
    }
    function.set_blocks(order);
}

/// Returns the new blocks in order, ending with the one for what followed the call.
fn add_tests(function: &mut Function, promotion: &Promotion, cx: &Context) -> Vec<Block> {
    let (call, mut block) = (promotion.call, function.block_of(promotion.call));
    let (original, after) = (function[call].clone(), function.split_after(call));
    function.remove(call);
    // A variable can be assigned by each copy of the call; any other result comes along the edges.
    let merged = original.result.filter(|&it| !function.is_variable(it));
    if let Some(result) = merged {
        function.attach_parameter(after, result);
    }
    let call_and_join = |function: &mut Function, block, callee| {
        let own = merged.map(|result| function.add_result(function.type_of(result)));
        let mut copy = original.clone();
        (copy.args[0], copy.result) = (callee, own.or(original.result));
        function.insert(copy, block, None);
        let jump = Terminator::jump(Edge::new(after, own));
        function.set_terminator(block, jump.at(original.origin));
    };
    let (pointer, mut rest, mut added) = (original.args[0], promotion.calls, Vec::new());
    for &(target, count) in &promotion.targets {
        cx.changed(original.origin, "promoted", || {
            format!(
                "{count} of {} calls here were of `{target}`",
                promotion.calls
            )
        });
        let [direct, other] = [(); 2].map(|()| function.reserve_block());
        let callee = function.address_of(target);
        let mut builder = function.at_end(block);
        builder.origin = original.origin;
        let mut test = Terminator::branch(builder.binary(Op::Eq, pointer, callee), direct, other);
        rest = rest.saturating_sub(count);
        test.set_weights(&[count, rest]);
        builder.terminate(test);
        call_and_join(function, direct, callee);
        added.extend([direct, other]);
        block = other;
    }
    call_and_join(function, block, pointer);
    added.push(after);
    added
}
