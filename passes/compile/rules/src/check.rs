//! Gives meaning to the words of a rule, and works out its types.

pub(crate) mod computation;

use std::collections::VecDeque;

use callpipe_core::{Error, Origin, Result};
use callpipe_ir::{MemoryType, Op, Shape, Type};

use crate::form::{Binding, Condition, Expression, Form, Kind, MOST_POSITIONS, Position, Test};
use crate::predicate::{Operand, Predicate};
use crate::syntax::Term;
use crate::types::{Class, Inference, MOST_CLASSES, TypeSet, Typing, Variable};

/// A proof has a case for each subset of the names that the analyses are asked about.
const MOST_NAMES_ASKED: usize = 4;

/// What constant expressions may use besides the IR's operations.
const FUNCTIONS: [&str; 4] = ["width", "smin", "smax", "log2"];

/// The parts of a rule, parsed.
pub(crate) struct Source<'a> {
    pub from: Term<'a>,
    pub to: Term<'a>,
    pub condition: Option<Term<'a>>,
    pub types: Option<(TypeSet, Origin)>,
}

/// Checks one variant of a rule.
pub(crate) fn form(source: &Source, variant: usize) -> Result<Form> {
    let mut checker = Checker::new(variant);
    let mut from = checker.expression(&source.from)?;
    if from.is_constant || from.operands.is_empty() {
        let message = "`from` must be an operation on at least one lower-case name";
        return Err(source.from.error(message).into());
    }
    checker.lay_out(&source.from, &mut from)?;
    if let Some((types, origin)) = source.types {
        checker.restrict_outermost(&from, types, origin)?;
    }

    checker.is_in_pattern = false;
    let to = checker.expression(&source.to)?;
    checker.unify(&source.to, to.ty, from.ty)?;
    check_addresses(&from, &to, &source.to)?;
    let conditions = match &source.condition {
        None => Vec::new(),
        Some(term) => match checker.condition(term)? {
            Condition::All(parts) => parts,
            only => vec![only],
        },
    };
    checker.settle_open_types()?;
    checker.finish(from, to, conditions, &source.from)
}

struct Checker<'a> {
    variant: usize,
    is_in_pattern: bool,
    inference: Inference,
    names: Vec<Binding>,
    pattern: Vec<(Test, Variable)>,
    /// The operations of `from` that match instructions.
    parts: Vec<(&'a Term<'a>, Position)>,
    /// Where `to` and `if` repeat one of those, with the type that it has there.
    repeats: Vec<(&'a Term<'a>, Variable, Position)>,
    computed: Vec<(Position, Expression)>,
    conversions: Vec<(&'a Term<'a>, Op, Variable, Variable)>,
    /// The names that analyses are asked about.
    asked: Vec<Kind>,
    /// Present if the expression is an instruction's, not a rule's.
    instruction: Option<computation::Operands<'a>>,
    stated_access: Option<MemoryType>,
}

impl<'a> Checker<'a> {
    fn new(variant: usize) -> Self {
        Self {
            variant,
            is_in_pattern: true,
            inference: Inference::default(),
            names: Vec::new(),
            pattern: Vec::new(),
            parts: Vec::new(),
            repeats: Vec::new(),
            computed: Vec::new(),
            conversions: Vec::new(),
            asked: Vec::new(),
            instruction: None,
            stated_access: None,
        }
    }

    fn restrict(&mut self, term: &Term, variable: Variable, types: TypeSet) -> Result<()> {
        let outcome = self.inference.restrict(variable, types);
        outcome.map_err(|why| term.error(why).into())
    }

    fn unify(&mut self, term: &Term, found: Variable, expected: Variable) -> Result<()> {
        let outcome = self.inference.unify(found, expected);
        outcome.map_err(|why| term.error(why).into())
    }

    fn make_pointer(&mut self, term: &Term, variable: Variable) -> Result<()> {
        let outcome = self.inference.make_pointer(variable);
        outcome.map_err(|why| term.error(why).into())
    }

    fn leaf(&mut self, kind: Kind, types: TypeSet) -> Expression {
        Expression {
            kind,
            operands: Vec::new(),
            ty: self.inference.fresh(types),
            is_constant: true,
            position: None,
        }
    }

    /// `term`, whose word may end in `:TYPE`.
    fn expression(&mut self, term: &'a Term<'a>) -> Result<Expression> {
        let choice = term.choice(self.variant);
        let (word, annotation) = match choice.split_once(':') {
            Some((word, annotation)) => (word, Some(annotation)),
            None => (choice, None),
        };
        let is_instruction = self.instruction.is_some();
        let mut expression = match &term.operands {
            None if is_instruction && word.starts_with(char::is_alphabetic) => {
                self.operand(term, word)?
            }
            Some(operands)
                if is_instruction
                    && let Some(op @ (Op::Load | Op::Store)) = Op::from_name(word) =>
            {
                return self.access(term, op, annotation, operands);
            }
            // No address keeps its object by the time that instructions are selected.
            Some(operands) if is_instruction && word == "ptradd" => {
                self.operation(term, "add", operands)?
            }
            None if word.starts_with(char::is_alphabetic) => self.name(term, word)?,
            None => self.number(term, word)?,
            Some(operands) if FUNCTIONS.contains(&word) => self.function(term, word, operands)?,
            Some(operands) => self.operation(term, word, operands)?,
        };
        match annotation {
            None => {}
            Some("ptr") => self.make_pointer(term, expression.ty)?,
            Some(name) if let Some(ty) = Type::from_name(name).filter(|ty| !ty.is_vector()) => {
                self.restrict(term, expression.ty, TypeSet::of(ty))?
            }
            Some(name) if let Some(other) = self.names.iter().find(|it| it.name == name) => {
                self.unify(term, expression.ty, other.ty)?
            }
            Some(name) => {
                let help = "after `:` comes a type such as `i32`, or `ptr`, or an earlier name";
                return Err(term
                    .error(format!("unknown type `{name}`"))
                    .help(help)
                    .into());
            }
        }
        if let Some(position) = self.part_like(term) {
            self.repeats.push((term, expression.ty, position));
            expression.position = Some(position);
        }
        Ok(expression)
    }

    /// Where `from` has the same operation on the same operands.
    fn part_like(&self, term: &Term) -> Option<Position> {
        let mut parts = self.parts.iter();
        let (_, position) = parts.find(|(part, _)| part.is_same(term, self.variant))?;
        Some(*position)
    }

    fn name(&mut self, term: &Term, name: &str) -> Result<Expression> {
        let index = match self.names.iter().position(|known| known.name == name) {
            Some(index) => index,
            None if !self.is_in_pattern => {
                let known = self.names.iter().map(|known| known.name.as_str());
                let error = term.error(format!("`{name}` is not in `from`"));
                return Err(error.suggest(name, known).into());
            }
            None if name == "nsw" || !name.chars().all(|it| it.is_alphanumeric() || it == '_') => {
                return Err(term.error(format!("`{name}` cannot be a name")).into());
            }
            None => {
                self.names.push(Binding {
                    name: name.into(),
                    // No name is at 0, so that stands for a name that has no place yet.
                    position: 0,
                    ty: self.inference.fresh(TypeSet::ANY),
                    is_capital: name.starts_with(char::is_uppercase),
                });
                self.names.len() - 1
            }
        };
        let binding = &self.names[index];
        Ok(Expression {
            kind: Kind::Name(index),
            operands: Vec::new(),
            ty: binding.ty,
            is_constant: binding.is_capital,
            position: Some(binding.position),
        })
    }

    fn number(&mut self, term: &Term, word: &str) -> Result<Expression> {
        let integer = match word.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16),
            None => word.parse(),
        };
        if let Ok(integer) = integer {
            let holds =
                |ty: &Type| [ty.wrap(integer), ty.unsigned(integer) as i128].contains(&integer);
            let types = TypeSet::INTEGERS.iter().filter(holds);
            let types = types.fold(TypeSet::EMPTY, TypeSet::with);
            return Ok(self.leaf(Kind::Integer(integer), types));
        }
        match word.parse() {
            Ok(float) if word.contains('.') => Ok(self.leaf(Kind::Float(float), TypeSet::FLOATS)),
            _ => Err(term
                .error(format!("`{word}` is neither a name nor a number"))
                .into()),
        }
    }

    fn function(&mut self, term: &Term, name: &str, terms: &'a [Term<'a>]) -> Result<Expression> {
        check_count(
            term,
            name,
            terms,
            usize::from(matches!(name, "width" | "log2")),
        )?;
        Ok(match name {
            "smin" => self.leaf(Kind::SignedMin, TypeSet::INTEGERS),
            "smax" => self.leaf(Kind::SignedMax, TypeSet::INTEGERS),
            "width" => match self.expression(&terms[0])? {
                Expression {
                    position: Some(_),
                    ty,
                    ..
                } => self.leaf(Kind::Width(ty), TypeSet::INTEGERS),
                _ => {
                    return Err(terms[0]
                        .error("expected a name, or an operation as `from` has it")
                        .into());
                }
            },
            _ => {
                let power = self.constant(&terms[0])?;
                self.restrict(&terms[0], power.ty, TypeSet::INTEGERS)?;
                Expression {
                    kind: Kind::Log2,
                    ty: power.ty,
                    operands: vec![power],
                    is_constant: true,
                    position: None,
                }
            }
        })
    }

    fn constant(&mut self, term: &'a Term<'a>) -> Result<Expression> {
        let expression = self.expression(term)?;
        if expression.is_constant {
            return Ok(expression);
        }
        let help = "a lower-case name has no value until the program runs; a capital has";
        Err(term.error("expected a constant").help(help).into())
    }

    fn operation(
        &mut self,
        term: &'a Term<'a>,
        name: &str,
        terms: &'a [Term<'a>],
    ) -> Result<Expression> {
        let Some(op) = Op::from_name(name) else {
            let known = Op::ALL.iter().map(|op| op.name()).chain(FUNCTIONS);
            let known = known.chain(Predicate::ALL.map(|(name, _)| name));
            return Err(match Predicate::named(name) {
                Some(_) => term.error(format!("`{name}` is a condition, not a value")),
                None => term
                    .error(format!("unknown operation `{name}`"))
                    .suggest(name, known),
            }
            .into());
        };
        let nsw = terms
            .first()
            .is_some_and(|first| first.word == "nsw" && first.operands.is_none());
        if nsw && !matches!(op, Op::Add | Op::Sub | Op::Mul) {
            return Err(terms[0].error(format!("`{op}` cannot have `nsw`")).into());
        }
        let terms = &terms[usize::from(nsw)..];
        let Some((count, types)) = signature(op) else {
            let help = "rules are about arithmetic, comparisons, conversions and `select`";
            return Err(term
                .error(format!("a rule cannot have `{op}`"))
                .help(help)
                .into());
        };
        // The other users of its result would not know what choice a rule has made for it.
        if op == Op::Freeze && self.is_in_pattern {
            return Err(term.error("`from` cannot have `freeze`").into());
        }
        check_count(term, name, terms, count)?;

        let mut operands = Vec::with_capacity(count);
        let shared = self.inference.fresh(types);
        for (index, term) in terms.iter().enumerate() {
            let operand = self.expression(term)?;
            match (op, index) {
                (Op::Select, 0) => self.restrict(term, operand.ty, TypeSet::INTEGERS)?,
                _ => self.unify(term, operand.ty, shared)?,
            }
            operands.push(operand);
        }
        if op == Op::PtrAdd {
            self.make_pointer(term, shared)?;
        }
        let ty = match op.shape() {
            Shape::IntCompare | Shape::FloatCompare => self.inference.fresh(TypeSet::of(Type::I32)),
            Shape::Convert => {
                let result = self.inference.fresh(converted(op));
                self.conversions.push((term, op, shared, result));
                result
            }
            _ => shared,
        };
        Ok(Expression {
            kind: Kind::Operation { op, nsw },
            is_constant: operands.iter().all(|operand| operand.is_constant),
            operands,
            ty,
            position: None,
        })
    }

    /// Numbers the positions of `from`, and says what to test at each.
    fn lay_out(&mut self, term: &'a Term<'a>, from: &mut Expression) -> Result<()> {
        let mut waiting = VecDeque::from([(term, &*from)]);
        while let Some((term, expression)) = waiting.pop_front() {
            let position = self.pattern.len();
            if position == MOST_POSITIONS {
                let key = if self.instruction.is_some() {
                    "computes"
                } else {
                    "from"
                };
                let message =
                    format!("`{key}` has at most {MOST_POSITIONS} operations and operands");
                return Err(term.error(message).into());
            }
            let test = match expression.kind {
                Kind::Name(index) => match &mut self.names[index] {
                    known if known.position != 0 => Test::Same(known.position),
                    new => {
                        new.position = position;
                        if new.is_capital {
                            Test::AnyNumber
                        } else {
                            Test::Any
                        }
                    }
                },
                Kind::Integer(number) if let Ok(small) = number.try_into() => Test::Small(small),
                Kind::Operation { op, nsw } if !expression.is_constant => {
                    let terms = term.operands.iter().flatten().skip(usize::from(nsw));
                    waiting.extend(terms.zip(&expression.operands));
                    // What reads the same has the same type, so that `to` can mean either.
                    if let Some(twin) = self.part_like(term) {
                        self.unify(term, expression.ty, self.pattern[twin].1)?;
                    }
                    self.parts.push((term, position));
                    Test::Operation { op, needs_nsw: nsw }
                }
                _ => {
                    self.computed.push((position, expression.clone()));
                    Test::AnyNumber
                }
            };
            self.pattern.push((test, expression.ty));
        }
        if let Some(unplaced) = self.names.iter().find(|name| name.position == 0) {
            let message = format!(
                "`{}` is only computed with, so nothing gives it a value",
                unplaced.name
            );
            return Err(term.error(message).into());
        }
        let computed = self.computed.iter_mut().map(|(_, expression)| expression);
        for expression in computed.chain([from]) {
            expression.walk_mut(&mut |inner| {
                if let Kind::Name(index) = inner.kind {
                    inner.position = Some(self.names[index].position);
                }
            });
        }
        Ok(())
    }

    /// `type` is about the first value of the pattern whose type is open.
    fn restrict_outermost(
        &mut self,
        from: &Expression,
        types: TypeSet,
        origin: Origin,
    ) -> Result<()> {
        let mut all = self.pattern.iter().map(|&(_, ty)| ty);
        let open = all.find(|&ty| self.inference.is_open(ty));
        let outcome = self.inference.restrict(open.unwrap_or(from.ty), types);
        outcome.map_err(|why| Error::at(origin, format!("`from` does not have this type: {why}")))
    }

    fn condition(&mut self, term: &'a Term<'a>) -> Result<Condition> {
        let word = term.choice(self.variant);
        let terms = term.operands.as_deref().unwrap_or_default();
        let mut parts = || {
            terms
                .iter()
                .map(|part| self.condition(part))
                .collect::<Result<Vec<_>>>()
        };
        match word {
            "and" | "or" if terms.is_empty() => {
                Err(term.error(format!("`{word}` needs conditions")).into())
            }
            "and" => Ok(Condition::All(parts()?)),
            "or" => Ok(Condition::Any(parts()?)),
            "not" => {
                check_count(term, word, terms, 1)?;
                Ok(Condition::Not(parts()?.remove(0).into()))
            }
            _ if let Some(predicate) = Predicate::named(word) => {
                check_count(term, word, terms, predicate.operands().len())?;
                self.question(predicate, terms)
            }
            _ if Op::from_name(word).is_some_and(Op::is_comparison) && term.operands.is_some() => {
                Ok(Condition::Compare(self.constant(term)?))
            }
            _ => {
                let error = term.error(format!("expected a condition, found `{word}`"));
                let help = "compare constants, as in `(ne C 0)`, or ask, as in `(non-negative x)`";
                let known = Predicate::ALL.map(|(name, _)| name);
                Err(error.help(help).suggest(word, known).into())
            }
        }
    }

    fn question(&mut self, predicate: Predicate, terms: &'a [Term<'a>]) -> Result<Condition> {
        let mut operands: Vec<Expression> = Vec::new();
        for (term, &sort) in terms.iter().zip(predicate.operands()) {
            let operand = match sort {
                Operand::Constant => self.constant(term)?,
                _ => self.expression(term)?,
            };
            match sort {
                Operand::Name if operand.is_constant || !matches!(operand.kind, Kind::Name(_)) => {
                    return Err(term.error("expected a lower-case name").into());
                }
                Operand::Part if operand.is_constant || operand.position.is_none() => {
                    let message = "expected a lower-case name, or an operation as `from` has it";
                    return Err(term.error(message).into());
                }
                Operand::Part => {}
                _ => self.restrict(term, operand.ty, TypeSet::INTEGERS)?,
            }
            if sort == Operand::Name && !self.asked.contains(&operand.kind) {
                self.asked.push(operand.kind);
                if self.asked.len() > MOST_NAMES_ASKED {
                    let message = format!("a rule asks about at most {MOST_NAMES_ASKED} values");
                    return Err(term.error(message).into());
                }
            }
            if let Some(first) = operands.first() {
                self.unify(term, operand.ty, first.ty)?;
            }
            operands.push(operand);
        }
        Ok(Condition::Ask(predicate, operands))
    }

    /// Whether neither the rule nor the instructions that it matches decide this type.
    fn is_unknown(&self, ty: Variable) -> bool {
        let root = self.inference.root(ty);
        let mut matched = self.pattern.iter().map(|&(_, ty)| self.inference.root(ty));
        self.inference.is_open(ty) && !matched.any(|other| other == root)
    }

    /// A conversion that is written as in `from` gives the same type, unless its place needs another.
    fn settle_open_types(&mut self) -> Result<()> {
        for (term, ty, position) in std::mem::take(&mut self.repeats) {
            if self.is_unknown(ty) {
                self.unify(term, ty, self.pattern[position].1)?;
            }
        }
        for &(term, _, from, to) in &self.conversions {
            if self.is_unknown(from) || self.is_unknown(to) {
                let help = "state it, as in `(trunc:i32 C)`, or `(trunc:x C)` for the type of `x`";
                let error = term.error("nothing decides a type of this conversion");
                return Err(error.help(help).into());
            }
        }
        Ok(())
    }

    /// Replaces the type variables with the numbers of their classes.
    fn finish(
        mut self,
        mut from: Expression,
        mut to: Expression,
        mut conditions: Vec<Condition>,
        term: &Term,
    ) -> Result<Form> {
        let inference = &self.inference;
        let matched = Vec::from_iter(self.pattern.iter().map(|&(_, ty)| inference.root(ty)));
        let mut typing = Typing::default();
        let mut owners = Vec::new();
        let mut number = |ty: &mut Variable| {
            let root = inference.root(*ty);
            let mut class = inference.class(root);
            // A class that only numbers have takes the first type that holds them.
            let fixed = class.types.iter().next().filter(|_| !class.is_pointer);
            let owner = match fixed {
                Some(ty) if !class.types.is_open() || !matched.contains(&root) => {
                    class = Class {
                        types: TypeSet::of(ty),
                        ..class
                    };
                    Owner::Fixed(ty)
                }
                _ => Owner::Open(root),
            };
            *ty = owners
                .iter()
                .position(|&known| known == owner)
                .unwrap_or_else(|| {
                    owners.push(owner);
                    typing.classes.push(class);
                    owners.len() - 1
                });
        };
        let patterns = self.pattern.iter_mut().map(|(_, ty)| ty);
        patterns
            .chain(self.names.iter_mut().map(|name| &mut name.ty))
            .for_each(&mut number);
        let mut conversions = Vec::new();
        for &(_, op, mut from, mut to) in &self.conversions {
            number(&mut from);
            number(&mut to);
            conversions.push((op, from, to));
        }
        let mut number_all = |expression: &mut Expression| {
            expression.walk_mut(&mut |inner| {
                number(&mut inner.ty);
                if let Kind::Width(of) = &mut inner.kind {
                    number(of);
                }
            })
        };
        number_all(&mut from);
        number_all(&mut to);
        for (_, expression) in &mut self.computed {
            number_all(expression);
        }
        for condition in &mut conditions {
            condition.each_expression_mut(&mut number_all);
        }
        typing.conversions = conversions;

        if typing.classes.len() > MOST_CLASSES {
            let message = format!("a rule has at most {MOST_CLASSES} types that may differ");
            return Err(term.error(message).into());
        }
        let is_impossible = |pointer| typing.assignments(pointer).is_empty();
        if !typing.conversions.is_empty() && is_impossible(Type::I64) && is_impossible(Type::I32) {
            return Err(term
                .error("no types suit the conversions of this rule")
                .into());
        }
        Ok(Form {
            variant: None,
            from,
            to,
            conditions,
            names: self.names,
            pattern: self.pattern,
            computed: self.computed,
            typing,
            access: self.stated_access,
        })
    }
}

/// What tells one class from another. Those that can have only the same one type are merged.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Fixed(Type),
    Open(Variable),
}

fn check_count(term: &Term, name: &str, operands: &[Term], count: usize) -> Result<()> {
    if operands.len() == count {
        return Ok(());
    }
    let plural = if count == 1 { "" } else { "s" };
    let message = format!(
        "`{name}` takes {count} operand{plural}, not {}",
        operands.len()
    );
    Err(term.error(message).into())
}

/// How many operands `op` has, and the types that the last may have, if rules can use it.
fn signature(op: Op) -> Option<(usize, TypeSet)> {
    use Op::*;
    Some(match (op, op.shape()) {
        (SMulHigh | UMulHigh | Clz | Ctz | Popcount | ByteSwap, Shape::Int(count)) => {
            (count.into(), TypeSet::WORDS)
        }
        (_, Shape::Int(count)) => (count.into(), TypeSet::INTEGERS),
        (_, Shape::Float(count)) => (count.into(), TypeSet::FLOATS),
        (_, Shape::IntCompare) => (2, TypeSet::INTEGERS),
        (_, Shape::FloatCompare) => (2, TypeSet::FLOATS),
        (Select, _) => (3, TypeSet::ANY),
        (Freeze | Bitcast, _) => (1, TypeSet::ANY),
        (FConvert | FToS | FToU, _) => (1, TypeSet::FLOATS),
        (_, Shape::Convert) => (1, TypeSet::INTEGERS),
        _ => return None,
    })
}

/// The types that a conversion may give.
fn converted(op: Op) -> TypeSet {
    match op {
        Op::Bitcast => TypeSet::ANY,
        Op::FConvert | Op::SToF | Op::UToF => TypeSet::FLOATS,
        _ => TypeSet::INTEGERS,
    }
}

/// A `ptradd` promises to stay in the object of its first operand. Numbers cannot show that such a
/// promise is false, so `to` may make only those that `from` has made.
fn check_addresses(from: &Expression, to: &Expression, term: &Term) -> Result<()> {
    fn base(expression: &Expression) -> Option<&Expression> {
        let Kind::Operation { op: Op::PtrAdd, .. } = expression.kind else {
            return None;
        };
        let first = &expression.operands[0];
        base(first).or(Some(first))
    }
    let mut bases = Vec::new();
    from.walk(&mut |part| bases.extend(base(part).map(|base| base.kind)));
    let mut is_right = true;
    to.walk(&mut |part| {
        if let (Some(base), None) = (base(part), part.position) {
            is_right &= matches!(base.kind, Kind::Name(_)) && bases.contains(&base.kind);
        }
    });
    if is_right {
        return Ok(());
    }
    let error =
        term.error("a `ptradd` in `to` must start from a name that one in `from` starts from");
    Err(error
        .help("otherwise it may claim the wrong object; `add` claims none")
        .into())
}
