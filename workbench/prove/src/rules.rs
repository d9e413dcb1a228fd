//! Proves rewrite rules, at each choice of types.

use callpipe_core::{CacheKey, Diagnostic};
use callpipe_interpret::isolated::Pair;
use callpipe_ir::{Access, Function, Header, Instruction, Op, StackSlot, Terminator, Type};
use callpipe_rules::{Claim, Instance};
use rayon::prelude::*;

use crate::align::Cuts;
use crate::check::{Prover, Verdict};
use crate::proof;
use crate::report::{Change, Report, with_fault};
use crate::watch::Options;

/// A rule is proved once and then used everywhere, so it gets this many times the usual effort.
const EFFORT: u64 = 4;

/// The verdict on each rule of the pass, and an error for each that is wrong.
pub fn check_rules(
    options: &Options,
    pass: &str,
    rules: &[impl Claim],
    pointer: Type,
) -> (Report, Vec<Diagnostic>) {
    let included = rules
        .par_iter()
        .with_max_len(1)
        .filter(|rule| (options.includes)(rule.label()));
    let checked: Vec<_> = included
        .map(|rule| check_rule(options, pass, rule, pointer))
        .collect();
    let (reports, errors): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
    (
        reports.into_iter().collect(),
        errors.into_iter().flatten().collect(),
    )
}

fn check_rule(
    options: &Options,
    pass: &str,
    rule: &impl Claim,
    pointer: Type,
) -> (Report, Option<Diagnostic>) {
    let (prover, instances) = (options.prover, rule.instances(pointer));
    let texts = instances
        .iter()
        .map(|it| format!("{}{}{:?}", it.before, it.after, it.constants));
    let key = CacheKey::new(["prove rule", &prover.settings(), &String::from_iter(texts)]);
    let remembered: Option<Vec<Verdict>> = options
        .cache()
        .and_then(|cache| serde_json::from_slice(&cache.get(key)?).ok());
    let mut report = Report {
        remembered: remembered.iter().len(),
        ..Report::default()
    };
    let verdicts = remembered.unwrap_or_else(|| {
        instances
            .par_iter()
            .with_max_len(1)
            .map(|it| prover.check_instance(it))
            .collect()
    });
    // A fault has no stored form.
    if let (Some(cache), Ok(bytes), None) = (
        options.cache(),
        serde_json::to_vec(&verdicts),
        prover.solver.failure(),
    ) {
        cache.put(key, &bytes);
    }
    (options.progress)(pass);

    let cases = || {
        instances
            .iter()
            .map(|instance| instance.types.as_str())
            .zip(&verdicts)
    };
    let error = cases().find_map(|(types, verdict)| match verdict {
        Verdict::Wrong(fault) => {
            let error = Diagnostic::error(
                rule.origin(),
                format!("this rule of `{pass}` is wrong for {types}"),
            );
            Some(with_fault(error, fault, ["`from`", "`to`"]))
        }
        _ => None,
    });
    let open = Vec::from_iter(
        cases()
            .filter(|(_, verdict)| !matches!(verdict, Verdict::Proved))
            .map(|(types, _)| types),
    );
    if error.is_none() && !open.is_empty() {
        report
            .unproved
            .push(format!("`{}`, for {}", rule.label(), open.join("; ")));
    }
    let weakest = verdicts
        .iter()
        .max_by_key(|verdict| verdict.rank())
        .cloned();
    let verdict = weakest.unwrap_or(Verdict::Unchecked("no types fit it".into()));
    report.changes.push(Change {
        file: None,
        pass: pass.into(),
        label: pass.into(),
        subject: rule.label().into(),
        verdict,
    });
    (report, error)
}

impl Prover {
    fn check_instance(&self, instance: &Instance) -> Verdict {
        let mut functions = [instance.before.clone(), instance.after.clone()];
        for &position in &instance.constants {
            rule_out_poison(&mut functions[0], position);
        }
        if self.holds_by_cases(&functions) == Some(true) {
            return Verdict::Proved;
        }
        self.check_pair(
            &Pair::new(functions, [&Header::default(); 2], 0),
            true,
            EFFORT * self.effort,
        )
    }

    fn holds(&self, functions: [Function; 2]) -> bool {
        let header = Header::default();
        proof::by_induction(
            &Pair::new(functions, [&header; 2], 0),
            &Cuts::default(),
            &self.solver,
            EFFORT * self.effort,
        )
    }

    /// Multiplying, dividing or shifting by an unknown is hard for a solver. But most rules that do
    /// have a result only for powers of two or counts of bits. If so, each is tried by itself.
    fn holds_by_cases(&self, functions: &[Function; 2]) -> Option<bool> {
        let [before, after] = functions;
        let parameters = before.parameters(before.entry());
        let (position, cases, rest) = before.all_insts().find_map(|inst| {
            let cases = match before[inst].op {
                Op::Shl | Op::LShr | Op::AShr => Cases::Counts,
                Op::Mul | Op::SDiv | Op::UDiv | Op::SRem | Op::URem => Cases::Powers,
                _ => return None,
            };
            let position = parameters
                .iter()
                .position(|&parameter| parameter == before[inst].args[1])?;
            let rest = cases.excluded_from(before, position);
            self.holds([rest.clone(), giving_poison(before)])
                .then_some((position, cases, rest))
        })?;
        let holds_for = |count| {
            let case = functions.clone().map(|mut function| {
                let parameter = function.parameters(function.entry())[position];
                let constant = function.number(function.type_of(parameter), cases.number(count));
                function.replace_uses(parameter, constant);
                function
            });
            self.holds_by_cases(&case)
                .unwrap_or_else(|| self.holds(case))
        };
        Some(
            self.holds([rest, after.clone()])
                && (0..before.type_of(parameters[position]).bits()).all(holds_for),
        )
    }
}

/// As many numbers as a type has bits.
#[derive(Clone, Copy)]
enum Cases {
    Counts,
    Powers,
}

impl Cases {
    fn number(self, index: u32) -> i128 {
        match self {
            Self::Counts => index.into(),
            Self::Powers => 1 << index,
        }
    }

    /// `function`, with undefined behaviour if the parameter at `position` is one of these.
    fn excluded_from(self, function: &Function, position: usize) -> Function {
        let (mut function, entry) = (function.clone(), function.entry());
        let (parameter, onward) = (
            function.parameters(entry)[position],
            function.terminator(entry).clone(),
        );
        let mut builder = function.at_end(entry);
        // Frozen, so that poison stays among the rest.
        let number = builder.op(Op::Freeze, &[parameter]);
        let is_one = match self {
            Self::Counts => builder.binary_with(Op::ULt, number, builder.type_of(number).bits()),
            Self::Powers => {
                let below = builder.binary_with(Op::Sub, number, 1);
                let lowest_and_below = builder.binary(Op::Xor, number, below);
                builder.binary(Op::UGt, lowest_and_below, below)
            }
        };
        let (excluded, rest) = (builder.add_block(), builder.add_block());
        function.set_terminator(entry, Terminator::branch(is_one, excluded, rest));
        function.set_terminator(excluded, Terminator::unreachable());
        function.set_terminator(rest, onward);
        function
    }
}

/// A function like `model` that returns poison, and so refines only what has no result.
fn giving_poison(model: &Function) -> Function {
    let (signature, ty) = (
        model.signature().clone(),
        model.signature().result.expect("a rule has a value"),
    );
    let mut function = Function::new(model.name, signature, model.pointer_type(), model.origin);
    let mut builder = function.at_end(function.entry());
    let zero = builder.number(Type::I32, 0);
    let (poison, any) = (builder.op(Op::Ctz, &[zero]), builder.number(ty, 0));
    let result = builder.define(ty, Instruction::new(Op::Select, &[poison, any, any]));
    builder.terminate(Terminator::ret(Some(result)));
    function
}

/// Says that a parameter is not poison by storing it, which would otherwise be undefined behaviour.
fn rule_out_poison(function: &mut Function, position: usize) {
    let (entry, origin) = (function.entry(), function.origin);
    let parameter = function.parameters(entry)[position];
    let slot = function.add_slot(StackSlot {
        size: 16,
        align: 16,
        name: None,
        origin,
    });
    let (address, access) = (
        function.slot_address(slot),
        Access::new(function.type_of(parameter)),
    );
    function.at_end(entry).store(access, address, parameter);
}
