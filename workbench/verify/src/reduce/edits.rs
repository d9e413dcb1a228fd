//! The ways in which the reducer makes IR smaller. None need preserve what the program does, and
//! each removes its own site, so reduction ends.

use callpipe_core::Name;
use callpipe_ir::{Block, Exit, Function, Inst, Module, Substitution, Terminator};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy)]
pub enum Edit {
    /// Makes a function return at once.
    EmptyBody,
    /// Removes a function or an object.
    DropSymbol,
    /// Makes a block return instead of going on.
    Return,
    /// Replaces a choice of edges with a jump along the first.
    TakeFirstEdge,
    /// The same with any other edge.
    TakeOtherEdge,
    /// Removes an instruction, whose result becomes this number.
    ReplaceByNumber(i8),
    /// Removes an instruction, whose result becomes the operand at this position.
    ReplaceByOperand(usize),
}

/// A place where an edit applies. Functions are given by position.
#[derive(Clone, Copy)]
pub enum Site {
    Symbol(Name),
    Edge(usize, Block, usize),
    Inst(usize, Inst),
}

impl Edit {
    /// Those that remove most come first.
    pub const ALL: &[Edit] = &[
        Edit::EmptyBody,
        Edit::DropSymbol,
        Edit::Return,
        Edit::TakeFirstEdge,
        Edit::TakeOtherEdge,
        Edit::ReplaceByNumber(0),
        Edit::ReplaceByOperand(0),
        Edit::ReplaceByOperand(1),
        Edit::ReplaceByNumber(1),
    ];

    pub fn sites(self, module: &Module) -> Vec<Site> {
        if let Edit::DropSymbol = self {
            return module
                .header
                .symbols
                .keys()
                .copied()
                .map(Site::Symbol)
                .collect();
        }
        let mut sites = Vec::new();
        for (index, function) in module.functions.iter().enumerate() {
            for &block in function.blocks() {
                let terminator = function.terminator(block);
                let (choices, goes_on) = (terminator.edges.len(), terminator.exit != Exit::Return);
                let edges = match self {
                    Edit::EmptyBody
                        if block == function.entry()
                            && (goes_on || function.first(block).is_some()) =>
                    {
                        0..1
                    }
                    Edit::Return if goes_on => 0..1,
                    Edit::TakeFirstEdge if choices > 1 => 0..1,
                    Edit::TakeOtherEdge => 1..choices,
                    _ => 0..0,
                };
                sites.extend(edges.map(|edge| Site::Edge(index, block, edge)));
                let fits = |&inst: &Inst| match (self, function[inst].result) {
                    (Edit::ReplaceByNumber(number), result) => number == 0 || result.is_some(),
                    (Edit::ReplaceByOperand(position), Some(result)) => {
                        let operand = function[inst].args.get(position);
                        !function.is_variable(result)
                            && operand.is_some_and(|&operand| {
                                function.type_of(operand) == function.type_of(result)
                            })
                    }
                    _ => false,
                };
                sites.extend(
                    function
                        .insts(block)
                        .filter(fits)
                        .map(|inst| Site::Inst(index, inst)),
                );
            }
        }
        sites
    }

    pub fn apply(self, module: &mut Module, sites: &[Site]) {
        let functions = &mut module.functions;
        let mut substitutions: Vec<_> = functions.iter().map(|_| Substitution::default()).collect();
        let mut dropped = FxHashSet::default();
        for &site in sites {
            match site {
                Site::Symbol(name) => drop(dropped.insert(name)),
                Site::Edge(index, block, edge) => {
                    self.edit_block(&mut functions[index], block, edge)
                }
                Site::Inst(index, inst) => {
                    let function = &mut functions[index];
                    if let Some(result) = function[inst]
                        .result
                        .filter(|&result| !function.is_variable(result))
                    {
                        let new = match self {
                            Edit::ReplaceByOperand(position) => function[inst].args[position],
                            Edit::ReplaceByNumber(number) => {
                                function.number(function.type_of(result), number)
                            }
                            _ => unreachable!("the other edits have no such sites"),
                        };
                        substitutions[index].replace(result, new);
                    }
                    function.remove(inst);
                }
            }
        }
        for (function, substitution) in functions.iter_mut().zip(substitutions) {
            substitution.apply(function);
            function.remove_unreachable_blocks();
        }
        module.retain_symbols(|name| !dropped.contains(&name));
    }

    fn edit_block(self, function: &mut Function, block: Block, edge: usize) {
        if let Edit::EmptyBody = self {
            while let Some(inst) = function.first(block) {
                function.remove(inst);
            }
        }
        let terminator = match self {
            Edit::EmptyBody | Edit::Return => {
                let result = function.signature().result;
                Some(Terminator::ret(result.map(|ty| function.number(ty, 0))))
            }
            // An earlier site of the batch may have chosen already.
            _ => function
                .terminator(block)
                .edges
                .get(edge)
                .cloned()
                .map(Terminator::jump),
        };
        if let Some(terminator) = terminator {
            function.set_terminator(block, terminator);
        }
    }
}
