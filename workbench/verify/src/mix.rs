//! Makes a file in which some functions are as after a pass, and the rest as before it.
//!
//! IR is mixed as IR. Later forms are first finished to assembly, where functions from before and
//! after `select` or `regalloc` can stand side by side.

use callpipe_asm::{Assembly, Chunk};
use callpipe_core::{Artifact, Name};
use callpipe_ir::{self as ir, Block};
use rustc_hash::FxHashMap;

use crate::chain::Chain;
use crate::program::Form;

pub struct Mixer {
    /// The functions that exist on both sides, in the order in which [`Mixer::mix`] takes them.
    pub names: Vec<Name>,
    sides: Sides,
}

enum Sides {
    Ir(Vec<ir::Function>, ir::Module),
    Assembly(Vec<Chunk>, Assembly),
}

impl Mixer {
    /// `None` if a side has no functions to tell apart, or cannot be finished.
    pub fn new(chain: &Chain, before: &Form, after: &Form) -> Option<Self> {
        if let (Form::Ir(before), Form::Ir(after)) = (before, after) {
            // The old bodies may need what the pass has dropped.
            let mut whole = after.clone();
            let dropped = |name: &Name| !after.header.symbols.contains_key(name);
            let symbols = before
                .header
                .symbols
                .iter()
                .filter(|(name, _)| dropped(name));
            whole
                .header
                .symbols
                .extend(symbols.map(|(&name, symbol)| (name, symbol.clone())));
            let bodies = before
                .functions
                .iter()
                .filter(|function| dropped(&function.name));
            whole.functions.extend(bodies.cloned());
            let old = shared(&before.functions, &after.functions, |function| {
                function.name
            });
            let names = old.iter().map(|function| function.name).collect();
            let sides = Sides::Ir(old, whole);
            return Some(Self { names, sides });
        }
        let (before, after) = (assembly(chain, before)?, assembly(chain, after)?);
        let old = shared(&before.functions, &after.functions, |chunk| chunk.name);
        let names = old.iter().map(|chunk| chunk.name).collect();
        let sides = Sides::Assembly(old, after);
        Some(Self { names, sides })
    }

    /// The file with only the first `count` functions as after the pass.
    pub fn mix(&self, count: usize) -> Form {
        match &self.sides {
            Sides::Ir(old, new) => Form::Ir(ir::Module {
                header: new.header.clone(),
                functions: prefer(&old[count..], &new.functions, |function| function.name),
            }),
            Sides::Assembly(old, new) => Form::Assembly(Assembly {
                header: new.header.clone(),
                functions: prefer(&old[count..], &new.functions, |chunk| chunk.name),
            }),
        }
    }
}

fn assembly(chain: &Chain, form: &Form) -> Option<Assembly> {
    if matches!(form, Form::Object(_) | Form::Foreign(_)) {
        return None;
    }
    let mut stages = chain.back_end_for(form);
    let assembler = stages.iter().position(|stage| stage.takes(Assembly::KIND));
    stages.truncate(assembler?);
    chain.apply_trusted(form, &stages).ok()
}

fn by_name<F>(functions: &[F], name: fn(&F) -> Name) -> FxHashMap<Name, &F> {
    functions.iter().map(|each| (name(each), each)).collect()
}

/// Those of `old` that `new` has too.
fn shared<F: Clone>(old: &[F], new: &[F], name: fn(&F) -> Name) -> Vec<F> {
    let new = by_name(new, name);
    let kept = old.iter().filter(|each| new.contains_key(&name(each)));
    kept.cloned().collect()
}

/// `all`, with each of `preferred` in the place of its namesake.
fn prefer<F: Clone>(preferred: &[F], all: &[F], name: fn(&F) -> Name) -> Vec<F> {
    let preferred = by_name(preferred, name);
    let pick = |each: &F| {
        preferred
            .get(&name(each))
            .map_or(each, |other| *other)
            .clone()
    };
    all.iter().map(pick).collect()
}

pub fn function_named(module: &ir::Module, name: Name) -> Option<&ir::Function> {
    module
        .functions
        .iter()
        .find(|function| function.name == name)
}

/// The blocks of a function that an IR pass has edited or removed.
pub fn changed_blocks(before: &Form, after: &Form, name: Name) -> Vec<Block> {
    let (Form::Ir(before), Form::Ir(after)) = (before, after) else {
        return Vec::new();
    };
    let (Some(old), Some(new)) = (function_named(before, name), function_named(after, name)) else {
        return Vec::new();
    };
    let is_same = |&block: &Block| {
        new.blocks().contains(&block)
            && old.terminator(block) == new.terminator(block)
            && old
                .insts(block)
                .map(|inst| &old[inst])
                .eq(new.insts(block).map(|inst| &new[inst]))
    };
    old.blocks()
        .iter()
        .copied()
        .filter(|block| !is_same(block))
        .collect()
}
