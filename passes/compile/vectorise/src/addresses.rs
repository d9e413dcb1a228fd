//! Tells how far apart two addresses are.

use callpipe_analysis::{Factor, Polynomial};
use callpipe_ir::{Constant, Function, Op, Value};

/// How many instructions of an address are taken apart.
const DEPTH: u32 = 6;

/// `polynomial`, with each unknown that is itself a sum or a product written as that. Addresses that
/// were computed apart, such as those of two rows, may then turn out to differ by a number.
pub fn multiplied_out(function: &mut Function, polynomial: &Polynomial) -> Polynomial {
    let opened = polynomial
        .terms()
        .iter()
        .try_fold(Polynomial::default(), |sum, term| {
            let mut product = Polynomial::from(term.coefficient);
            for &factor in &term.factors {
                product = product.times(&open(function, factor, DEPTH)?)?;
            }
            sum.plus(&product)
        });
    opened.unwrap_or_else(|| polynomial.clone())
}

/// The constant term of `polynomial`, and the rest.
pub fn split_number(polynomial: &Polynomial) -> (i128, Polynomial) {
    let terms = polynomial.terms();
    match terms.first() {
        Some(first) if first.factors.is_empty() => {
            let rest = Polynomial::sum(terms[1..].iter().cloned());
            (first.coefficient, rest.expect("it has fewer terms"))
        }
        _ => (0, polynomial.clone()),
    }
}

fn open(function: &mut Function, factor: Factor, depth: u32) -> Option<Polynomial> {
    let (Factor::Base(value) | Factor::Signed(value)) = factor else {
        return Some(factor.into());
    };
    let pointer = function.pointer_type();
    let like = |other: Value| match factor {
        Factor::Base(_) => Factor::Base(other),
        _ => Factor::Signed(other),
    };
    match function.as_constant(value) {
        Some(Constant::Number(number)) => return Some(number.into()),
        Some(mut constant @ (Constant::Symbol(..) | Constant::Slot(..))) => {
            let (Constant::Symbol(_, offset) | Constant::Slot(_, offset)) = &mut constant else {
                unreachable!()
            };
            let offset = Polynomial::from(i128::from(std::mem::take(offset)));
            return offset.plus(&like(function.constant(pointer, constant)).into());
        }
        _ => {}
    }
    let Some(inst) = function.defining_inst(value).filter(|_| depth > 0) else {
        return Some(factor.into());
    };
    let (op, args) = (function[inst].op, function[inst].args.clone());
    // A narrower number is extended, so it must not have wrapped.
    let is_exact = function.type_of(value) == pointer || function[inst].no_signed_wrap;
    let scale = args.get(1).and_then(|&arg| function.as_number(arg));
    let mut part = |factor| open(function, factor, depth - 1);
    let opened = match (factor, op, &args[..]) {
        (Factor::Base(_), Op::PtrAdd, &[base, offset]) => {
            part(like(base))?.plus(&part(Factor::Signed(offset))?)
        }
        (Factor::Base(_), ..) => None,
        (_, Op::SExt, &[narrow]) => part(like(narrow)),
        _ if !is_exact => None,
        (_, Op::Add, &[a, b]) => part(like(a))?.plus(&part(like(b))?),
        (_, Op::Sub, &[a, b]) => part(like(a))?.minus(&part(like(b))?),
        (_, Op::Mul, &[a, b]) => part(like(a))?.times(&part(like(b))?),
        (_, Op::Shl, &[a, _]) if let Some(amount @ 0..32) = scale => {
            part(like(a))?.times(&(1 << amount).into())
        }
        _ => None,
    };
    opened.or(Some(factor.into()))
}
