//! The `loop-idioms` pass: replaces a loop's filling or copying of an array with `memset` or
//! `memcopy`, which move a word at a time.
//!
//! A loop that is left with nothing to do but count and sum runs only its last iteration, from the
//! values that scalar evolution gives in closed form.
//!
//! ```text
//!   for (i = 0; i < n; i++) a[i] = 0;      =>     memset(a, 0, n * sizeof *a);
//!   for (i = 0; i < n; i++) sum += i;      =>     sum += n * (n - 1) / 2;
//! ```

use callpipe_analysis::transform::{add_preheaders, expand};
use callpipe_analysis::{
    Aliases, Loop, PassContext, Polynomial, ScalarEvolution, TripCount, options, ssa_pass,
};
use callpipe_core::Name;
use callpipe_ir::{
    Attribute, Block, Contents, Detail, Effect, Function, Inst, Instruction, Linkage, Op, Value,
};

ssa_pass!(
    "loop-idioms",
    "Loop idiom recognition: replaces loops that fill, copy or only count with straight code",
    run,
    Options
);

options! {
    /// Whether loops may become calls of `memset` and `memcpy`. They never do in a module that
    /// defines either, since that could become a call of itself.
    calls: bool = true,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let loops = function.loops();
    if !loops.all().any(|each| loops.blocks(each).len() == 1) {
        return;
    }
    let is_defined = |name: &str| {
        cx.header.symbols.get(&Name::new(name)).is_some_and(|it| {
            it.contents != Contents::Declared && it.linkage != Linkage::InlineOnly
        })
    };
    let may_call = cx.options.calls
        && !cx.header.symbols[&function.name].is(Attribute::NoLoopIdioms)
        && !is_defined("memset")
        && !is_defined("memcpy");
    add_preheaders(function);
    let (aliases, loops, mut emptied) = (
        Aliases::new(function, cx.header),
        function.loops(),
        Vec::new(),
    );
    for each in loops.all() {
        let [body] = *loops.blocks(each) else {
            continue;
        };
        let has_effect = |&inst: &Inst| {
            function.effect(inst, cx.header) >= Effect::Reads && function[inst].op != Op::Endless
        };
        let effects: Vec<_> = function.insts(body).filter(has_effect).take(3).collect();
        let Some(count) =
            TripCount::of(function, each).filter(|count| count.is_exact && effects.len() < 3)
        else {
            continue;
        };
        if !effects.is_empty() {
            if !may_call || replace(function, &aliases, &count, &effects).is_none() {
                continue;
            }
            cx.changed(function.terminator(body).origin, "block-operations", || {
                "this loop fills or copies an array".into()
            });
        }
        if skip_to_last_iteration(function, body, &count).is_some() {
            cx.changed(function.terminator(body).origin, "deleted", || {
                "this loop has a closed form".into()
            });
            emptied.push((body, count.test.exit));
        }
    }
    for (body, exit) in emptied {
        function.terminator_mut(body).always_take(exit);
    }
}

/// Starts each parameter at its value for the last iteration.
fn skip_to_last_iteration(function: &mut Function, body: Block, count: &TripCount) -> Option<()> {
    let (each, preheader) = (count.variable.each, count.variable.entry.0);
    let evolution = ScalarEvolution::new(function, each);
    let nexts = &function.terminator(body).edges[1 - count.test.exit].args;
    let closed_form = |(&parameter, &next): (&Value, &Value)| match function.operation(next) {
        Some((Op::PtrAdd, _)) => evolution.of_address(parameter),
        _ => evolution.of(parameter),
    };
    let forms: Vec<_> = function
        .parameters(body)
        .iter()
        .zip(nexts)
        .map(closed_form)
        .collect::<Option<_>>()?;
    let mut builder = function.at_end(preheader);
    let last = count.expand_back_edges(&mut builder);
    for (position, form) in forms.iter().enumerate() {
        let ty = builder.type_of(builder.parameters(body)[position]);
        let value = expand(&mut builder, form, ty, &[(each, last)]);
        builder.edge_args_mut(preheader, 0)[position] = value;
    }
    Some(())
}

/// Does the work of `effects`, which are all that a loop has, before the loop.
fn replace(
    function: &mut Function,
    aliases: &Aliases,
    count: &TripCount,
    effects: &[Inst],
) -> Option<()> {
    let (each, word) = (count.variable.each, function.pointer_type());
    let store = *effects
        .last()
        .filter(|&&last| function[last].op == Op::Store)?;
    let bytes = function[store].access()?.ty.bytes();
    let value = function[store].args[1];
    // Where an access starts, if it moves up through an array.
    let start_of = |function: &Function, inst: Inst| -> Option<Polynomial> {
        function[inst]
            .access()
            .filter(|access| access.is_plain() && access.ty.bytes() == bytes)?;
        let (start, step) = ScalarEvolution::new(function, each)
            .of_address(function[inst].args[0])?
            .as_recurrence(each)?;
        (step.as_number() == Some(bytes.into())).then_some(start)
    };
    let to = start_of(function, store)?;
    if function.type_of(count.variable.value).bits() > word.bits() {
        return None;
    }
    let (op, from) = match *effects {
        [_] => {
            let byte = repeated_byte(function, each, value, bytes)?;
            (
                Op::MemSet,
                function
                    .at_end(count.variable.entry.0)
                    .resize(byte, word, false),
            )
        }
        [load, _] if function[load].op == Op::Load && function[load].result == Some(value) => {
            let (source, target) = (
                aliases.location(function, load)?,
                aliases.location(function, store)?,
            );
            if !aliases.are_in_different_objects(&source, &target) {
                return None;
            }
            let from = start_of(function, load)?;
            (
                Op::MemCopy,
                expand(
                    &mut function.at_end(count.variable.entry.0),
                    &from,
                    word,
                    &[],
                ),
            )
        }
        _ => return None,
    };

    let mut builder = function.at_end(count.variable.entry.0);
    builder.origin = builder[store].origin;
    let to = expand(&mut builder, &to, word, &[]);
    let back_edges = count.expand_back_edges(&mut builder);
    let back_edges = builder.resize(back_edges, word, false);
    let iterations = builder.binary_with(Op::Add, back_edges, 1);
    let size = builder.binary_with(Op::Mul, iterations, bytes);
    builder.emit(Instruction::new(op, &[to, from, size]).with(Detail::Align(1)));
    function.remove(store);
    Some(())
}

/// The byte of which a stored `value` consists.
fn repeated_byte(function: &mut Function, each: Loop, value: Value, bytes: u32) -> Option<Value> {
    if bytes == 1 {
        return function.is_invariant(each, value).then_some(value);
    }
    let all = function.as_number(value)?.to_le_bytes();
    let is_repeated = all[..bytes as usize].iter().all(|&byte| byte == all[0]);
    is_repeated.then(|| function.number(function.pointer_type(), all[0]))
}
