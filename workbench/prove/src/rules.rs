//! Proves rewrite rules, at each choice of types.

use callpipe_core::{CacheKey, Diagnostic};
use callpipe_interpret::isolated::Pair;
use callpipe_ir::{Access, Constant, Function, Header, Op, StackSlot, Terminator, Type};
use callpipe_rules::{Instance, Rule};
use rayon::prelude::*;

use crate::check::{Prover, Verdict};
use crate::report::{Change, Report, with_fault};
use crate::watch::Options;

/// The verdict on each rule of the pass, and an error for each that is wrong.
pub fn check_rules(
    options: &Options,
    pass: &str,
    rules: &[Rule],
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
    rule: &Rule,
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
        let verdict = self.check_functions(functions.clone());
        let is_open = !matches!(verdict, Verdict::Proved | Verdict::Wrong(_));
        match is_open
            && instance
                .constants
                .iter()
                .any(|&position| self.holds_by_cases(&functions, position))
        {
            true => Verdict::Proved,
            false => verdict,
        }
    }

    fn check_functions(&self, functions: [Function; 2]) -> Verdict {
        let header = Header::default();
        self.check_pair(&Pair::new(functions, [&header; 2], 0), true)
    }

    /// Multiplying or dividing by an unknown is too much for a solver, but most such rules are for
    /// powers of two or counts of bits. So try each of those, and then all other numbers at once.
    fn holds_by_cases(&self, functions: &[Function; 2], position: usize) -> bool {
        let parameter = |function: &Function| function.parameters(function.entry())[position];
        let ty = functions[0].type_of(parameter(&functions[0]));
        let is_proved = |functions| matches!(self.check_functions(functions), Verdict::Proved);
        let counts = (0..ty.bits()).map(i128::from).collect();
        let powers = (0..ty.bits())
            .map(|exponent| ty.wrap(1 << exponent))
            .collect();
        !ty.is_float()
            && [powers, counts].into_iter().any(|numbers: Vec<i128>| {
                let mut rest = functions.clone();
                for &number in &numbers {
                    assume_other_than(&mut rest[0], position, number);
                }
                is_proved(rest)
                    && numbers.iter().all(|&number| {
                        is_proved(functions.clone().map(|mut function| {
                            let constant = function.constant(ty, Constant::Number(number));
                            function.replace_uses(parameter(&function), constant);
                            function
                        }))
                    })
            })
    }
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

/// Says that a parameter is not `number`.
fn assume_other_than(function: &mut Function, position: usize, number: i128) {
    let (entry, parameter) = (
        function.entry(),
        function.parameters(function.entry())[position],
    );
    let onward = function.terminator(entry).clone();
    let mut builder = function.at_end(entry);
    let (is_other, other, same) = (
        builder.binary_with(Op::Ne, parameter, number),
        builder.add_block(),
        builder.add_block(),
    );
    function.set_terminator(entry, Terminator::branch(is_other, other, same));
    function.set_terminator(other, onward);
    function.set_terminator(same, Terminator::unreachable());
}
