//! Checks the terms, their normal forms and their circuits against [`evaluate`].

use callpipe_ir::{Op, Shape, Type, evaluate};
use fastrand::Rng;

use crate::decide::Decider;
use crate::solver::Solver;
use crate::term::{Term, Terms};
use crate::value::{Symbolic, compute};

/// A value as a term, with the number that it should come to, or `None` for poison.
#[derive(Clone, Copy)]
struct Sample {
    ty: Type,
    value: Symbolic,
    number: Option<i128>,
}

struct Trial {
    terms: Terms,
    /// What each variable is.
    facts: Vec<Term>,
    random: Rng,
}

impl Trial {
    fn new(seed: u64) -> Self {
        Self {
            terms: Terms::new(),
            facts: Vec::new(),
            random: Rng::with_seed(seed),
        }
    }

    fn number(&mut self, ty: Type) -> i128 {
        let random = &mut self.random;
        let floats = [
            0.0,
            -0.0,
            1.0,
            -1.5,
            0.1,
            1e-40,
            5e-324,
            3e38,
            2147483648.0,
            f64::MAX,
            f64::INFINITY,
            f64::NAN,
        ];
        ty.wrap(match random.u8(..5) {
            0 | 1 if ty.is_float() => evaluate(
                Op::FConvert,
                Type::F64,
                ty,
                &[random.choice(floats).unwrap().to_bits().into()],
            )
            .unwrap(),
            // The x87 has bit patterns that are no numbers.
            choice if ty.is_float() && (choice < 4 || ty == Type::F80) => evaluate(
                Op::SToF,
                Type::I128,
                ty,
                &[random.i128(..) >> random.u32(..128)],
            )
            .unwrap(),
            0 => random.i128(-2..=2),
            1 => random.i128(0..40),
            2 => (1i128 << random.u32(..ty.bits())).wrapping_sub(random.i128(0..=1)),
            3 => (1i128 << (ty.bits() - 1)).wrapping_add(random.i128(-1..=1)),
            _ => random.i128(..),
        })
    }

    fn input(&mut self, ty: Type, is_constant: bool) -> Sample {
        let number = self.number(ty);
        let mut bits = self.terms.constant(ty.bits(), number as u128);
        if !is_constant {
            let variable = self.terms.variable(ty.bits(), 0, self.facts.len() as u32);
            self.facts.push(self.terms.equal(variable, bits));
            bits = variable;
        }
        Sample {
            ty,
            value: Symbolic::defined(&self.terms, bits),
            number: Some(number),
        }
    }

    /// The result, unless it is undefined behaviour.
    fn apply(&self, op: Op, no_signed_wrap: bool, to: Type, args: &[Sample]) -> Option<Sample> {
        let from = args[args.len() - 1].ty;
        let numbers: Vec<_> = args.iter().map(|arg| arg.number).collect::<Option<_>>()?;
        let mut number = evaluate(op, from, to, &numbers);
        if number.is_none() && matches!(op, Op::SDiv | Op::UDiv | Op::SRem | Op::URem) {
            return None;
        } else if no_signed_wrap {
            let exact = match op {
                Op::Add => numbers[0].checked_add(numbers[1]),
                Op::Sub => numbers[0].checked_sub(numbers[1]),
                _ => numbers[0].checked_mul(numbers[1]),
            };
            number = number.filter(|&number| Some(number) == exact);
        }
        let values = Vec::from_iter(args.iter().map(|arg| arg.value));
        Some(Sample {
            ty: to,
            value: compute(&self.terms, op, no_signed_wrap, (from, to), &values),
            number,
        })
    }

    #[track_caller]
    fn check(&self, Sample { ty, value, number }: Sample, what: &str) {
        let solver = Solver::default();
        let model = Decider::new(&self.terms, &solver, u64::MAX >> 8, 100)
            .example(&self.facts, &[value.bits, value.poison])
            .expect(what);
        let found = (model[&value.poison] == 0).then(|| ty.wrap(model[&value.bits] as i128));
        let is_nan = |bits| {
            ty.is_float() && evaluate(Op::FUnordered, ty, Type::I32, &[bits, bits]) == Some(1)
        };
        assert!(
            found == number || found.is_some_and(is_nan) && number.is_some_and(is_nan),
            "{what}: {found:x?}, not {number:x?}"
        );
    }
}

/// The number of operands and the type of the result, for each way to use `op` on `from`.
fn uses(op: Op, from: Type) -> Vec<(usize, Type)> {
    let has_no_circuit = matches!(op, Op::FMulAdd | Op::FSqrt)
        || matches!(op, Op::FMul | Op::FDiv) && from.bits() > 64;
    let is_too_wide = from == Type::I128
        && matches!(
            op,
            Op::Clz | Op::Ctz | Op::Popcount | Op::ByteSwap | Op::SMulHigh | Op::UMulHigh
        );
    match (op.shape(), from.is_float()) {
        _ if has_no_circuit || is_too_wide => Vec::new(),
        (Shape::Int(count), false) | (Shape::Float(count), true) => vec![(count.into(), from)],
        (Shape::IntCompare, false) | (Shape::FloatCompare, true) => vec![(2, Type::I32)],
        (Shape::Select, false) => vec![(3, from)],
        (Shape::Convert, _) => Type::ALL
            .iter()
            .filter(|&&to| op.converts(from, to))
            .map(|&to| (1, to))
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn each_operation_is_what_evaluate_computes() {
    for (&op, &from) in Op::ALL
        .iter()
        .flat_map(|op| Type::ALL.iter().map(move |from| (op, from)))
    {
        for ((count, to), seed) in uses(op, from)
            .into_iter()
            .flat_map(|way| (0..24).map(move |seed| (way, seed)))
        {
            let mut trial = Trial::new(seed);
            let args = Vec::from_iter(
                (0..count).map(|position| trial.input(from, position == seed as usize % 4)),
            );
            let no_signed_wrap = seed % 3 == 0 && matches!(op, Op::Add | Op::Sub | Op::Mul);
            if let Some(result) = trial.apply(op, no_signed_wrap, to, &args) {
                let numbers = Vec::from_iter(args.iter().flat_map(|arg| arg.number));
                trial.check(result, &format!("{op} of {from} {numbers:x?} to {to}"));
            }
        }
    }
}

#[test]
fn normal_forms_keep_the_values_of_expressions() {
    for seed in 0..1500 {
        let mut trial = Trial::new(seed);
        let mut samples =
            Vec::from_iter([Type::I32, Type::I32, Type::I64].map(|ty| trial.input(ty, false)));
        while samples.len() < 10 {
            let (op, latest) = (*trial.random.choice(Op::ALL).unwrap(), samples.len() - 1);
            let first = samples[latest - trial.random.usize(..3) * trial.random.usize(..2)];
            let ways = uses(op, first.ty)
                .into_iter()
                .filter(|(_, to)| matches!(to, Type::I32 | Type::I64));
            let Some((count, to)) = trial.random.choice(Vec::from_iter(ways)) else {
                continue;
            };
            let mut args = vec![first];
            while args.len() < count {
                let other = samples[trial.random.usize(..=latest)];
                args.push(if other.ty == first.ty && trial.random.bool() {
                    other
                } else {
                    trial.input(first.ty, true)
                });
            }
            trial.random.shuffle(&mut args);
            samples.extend(
                trial
                    .apply(op, false, to, &args)
                    .filter(|result| result.number.is_some()),
            );
        }
        trial.check(samples[9], &format!("seed {seed}"));
    }
}

#[test]
fn lemmas_are_true() {
    for seed in 0..400 {
        let mut trial = Trial::new(seed);
        let ty = [Type::I32, Type::I64][seed as usize % 2];
        let mut samples = Vec::from_iter(
            [false, false, false, true].map(|is_constant| trial.input(ty, is_constant)),
        );
        let mut tests = Vec::new();
        for _ in 0..8 {
            let op = trial
                .random
                .choice([
                    Op::Add,
                    Op::Sub,
                    Op::Sub,
                    Op::SLt,
                    Op::ULt,
                    Op::SGe,
                    Op::Mul,
                    Op::SRem,
                    Op::UDiv,
                ])
                .unwrap();
            // Products and quotients are slow to solve, so few seeds have any.
            let is_linear = !matches!(op, Op::Mul | Op::SRem | Op::UDiv);
            let args = [(); 2].map(|()| *trial.random.choice(&samples).unwrap());
            let made = trial.apply(
                op,
                op == Op::Mul,
                if op.is_comparison() { Type::I32 } else { ty },
                &args,
            );
            if let Some(made) = made.filter(|_| is_linear || seed % 8 == 0) {
                tests.extend([made.value.bits, made.value.poison]);
                samples.extend((made.ty == ty && made.number.is_some()).then_some(made));
            }
        }
        // A false lemma would leave the facts without a model.
        let solver = Solver::default();
        let model =
            Decider::new(&trial.terms, &solver, u64::MAX >> 8, 100).example(&trial.facts, &tests);
        assert!(model.is_some(), "seed {seed}");
    }
}
