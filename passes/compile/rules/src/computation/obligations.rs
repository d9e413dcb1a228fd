//! What must be true of a computation, as pairs of functions for a prover.
//!
//! At its own types, the matcher looks for the very expression that the machine evaluates, so there
//! is nothing to compare. Two things rest on arguments that could be wrong: that the expression
//! always has a value, and that it may serve for narrower types.

use callpipe_core::Origin;
use callpipe_ir::{Builder, Function, Instruction, Op, Signature, Terminator, Type, Value};

use super::{Computation, Formula, IMMEDIATES, Meaning, Source};
use crate::{Claim, Instance};

/// The inputs of a formula, in the order of the functions' parameters.
const INPUTS: [(Source, &str); 5] = [
    (Source::Register(0), "rs1"),
    (Source::Register(1), "rs2"),
    (Source::Register(2), "rs3"),
    (Source::Loaded, "loaded"),
    (Source::Immediate, "bits"),
];

impl Claim for Computation {
    fn label(&self) -> &str {
        &self.label
    }

    fn origin(&self) -> Origin {
        self.origin
    }

    fn instances(&self, word: Type) -> Vec<Instance> {
        let (Ok(machine), mut instances) = (self.meaning(word), Vec::new()) else {
            return Vec::new();
        };
        let function = |formula: &Formula, ty, body: &dyn Fn(&mut Writer) -> Value| {
            Writer::function(formula, ty, word, self.origin, body)
        };
        for (part, formula) in machine.parts() {
            let ty = formula.ty;
            instances.push(Instance {
                types: format!("the {part} being defined"),
                before: function(formula, ty, &|it| it.builder.number(ty, 0)),
                after: function(formula, ty, &|it| {
                    let value = it.formula(formula, formula);
                    it.builder.binary_with(Op::And, value, 0)
                }),
                // Registers and memory hold numbers, never poison.
                constants: (0..INPUTS.len()).collect(),
            });
        }
        for usage in self.uses(word) {
            let pattern = self.meaning_at(&usage.types);
            let pattern = pattern.iter().flat_map(Meaning::parts);
            for ((part, narrow), (_, wide)) in pattern.zip(machine.parts()) {
                if narrow == wide {
                    continue;
                }
                let is_extended = usage.needs_extension && part == "value";
                let ty = if is_extended { narrow.ty } else { wide.ty };
                let side = |formula| {
                    function(narrow, ty, &|it| {
                        let value = it.formula(formula, wide);
                        it.resize(value, ty)
                    })
                };
                instances.push(Instance {
                    types: format!("the {part} on `i32`s"),
                    before: side(narrow),
                    after: side(wide),
                    constants: (0..INPUTS.len()).collect(),
                });
            }
        }
        instances
    }
}

impl Meaning {
    fn parts(&self) -> impl Iterator<Item = (&'static str, &Formula)> {
        let address = self.access.iter().map(|it| ("address", &it.address));
        address.chain([("value", &self.value)])
    }
}

impl Formula {
    fn type_of(&self, input: Source) -> Option<Type> {
        if self.source == input {
            return Some(self.ty);
        }
        self.operands.iter().find_map(|it| it.type_of(input))
    }
}

struct Writer<'a> {
    builder: Builder<'a>,
    inputs: Vec<Value>,
}

impl Writer<'_> {
    /// A function whose parameters have the types that they have in `model`.
    fn function(
        model: &Formula,
        result: Type,
        word: Type,
        origin: Origin,
        body: &dyn Fn(&mut Writer) -> Value,
    ) -> Function {
        let types = INPUTS.map(|(input, _)| model.type_of(input).unwrap_or(Type::I32));
        let signature = Signature::scalars(&types, Some(result));
        let mut function = Function::new("instruction".into(), signature, word, origin);
        let entry = function.entry();
        let mut inputs = function.parameters(entry).to_vec();
        for (&value, (_, name)) in inputs.iter().zip(INPUTS) {
            function.set_name(value, Some(name.into()));
        }
        let mut builder = function.at_end(entry);
        // The highest bits of the last parameter are `imm`, which so has just the values that it can.
        let unused = types[4].bits() - IMMEDIATES.len().ilog2();
        inputs[4] = builder.binary_with(Op::AShr, inputs[4], unused);
        let mut writer = Writer { builder, inputs };
        let value = body(&mut writer);
        writer.builder.terminate(Terminator::ret(Some(value)));
        function
    }

    fn resize(&mut self, value: Value, ty: Type) -> Value {
        match self.builder.type_of(value) {
            own if own == ty => value,
            Type::I32 => self.builder.convert(Op::SExt, ty, value),
            _ => self.builder.convert(Op::Trunc, ty, value),
        }
    }

    /// Computes `formula`, which is `machine` or the same with narrower types.
    fn formula(&mut self, formula: &Formula, machine: &Formula) -> Value {
        if formula != machine && formula.is_constant() {
            // The matcher takes only a number that is the machine's; poison stands for any other.
            let wide = self.formula(machine, machine);
            let narrow = self.resize(wide, formula.ty);
            let extended = self.resize(narrow, machine.ty);
            let fits = self.builder.binary(Op::Eq, wide, extended);
            let poison = self.builder.binary_with(Op::Shl, narrow, formula.ty.bits());
            let choice = Instruction::new(Op::Select, &[fits, narrow, poison]);
            return self.builder.define(formula.ty, choice);
        }
        match formula.source {
            Source::Number(number) => self.builder.number(formula.ty, number),
            Source::Operation(op) => {
                let pairs = formula.operands.iter().zip(&machine.operands);
                let args = Vec::from_iter(pairs.map(|(own, wide)| self.formula(own, wide)));
                self.builder.define(formula.ty, Instruction::new(op, &args))
            }
            input => {
                let index = INPUTS.iter().position(|&(known, _)| known == input);
                self.resize(self.inputs[index.expect("the rest are inputs")], formula.ty)
            }
        }
    }
}
