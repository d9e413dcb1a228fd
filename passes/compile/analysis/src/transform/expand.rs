//! Turns a scalar evolution back into code.

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Builder, Op, Type, Value};
use num_integer::Integer;

use crate::{Factor, Polynomial, Term};

/// Adds code that computes `polynomial` as a `ty`. Its invariants must be available there.
/// `iteration` gives the number of the iteration of each loop that it mentions, which is unsigned.
///
/// ```
/// use callpipe_analysis::{Factor, Polynomial, transform};
/// use callpipe_ir::{Function, Type};
///
/// let mut function = Function::parse("function @f(i64 %p, i32 %n) {\n return\n }")?;
/// let &[p, n] = function.parameters(function.entry()) else { panic!() };
/// let bytes = Polynomial::from(Factor::Signed(n)).times(&8.into()).unwrap();
/// let end = bytes.plus(&Factor::Base(p).into()).unwrap();
/// let entry = function.entry();
/// transform::expand(&mut function.at_end(entry), &end, Type::I64, &[]);
/// assert!(function.to_string().contains("%2: i64 = mul %1, 8\n  %3: i64 = ptradd %p, %2"));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn expand(
    builder: &mut Builder,
    polynomial: &Polynomial,
    ty: Type,
    iterations: &[(Loop, Value)],
) -> Value {
    let (mut base, mut constant, mut terms) = (None, 0, Vec::new());
    for term in polynomial.terms() {
        match term.factors[..] {
            [] => constant = term.coefficient,
            [Factor::Base(value)]
                if term.coefficient == 1 && base.is_none() && ty == builder.pointer_type() =>
            {
                base = Some(value)
            }
            _ => terms.push(term),
        }
    }
    // One multiplication serves all terms, as it did in the source for the size of an element.
    let scale = terms
        .iter()
        .fold(0, |scale, term| term.coefficient.gcd(&scale));
    terms.sort_by_key(|term| term.coefficient < 0);
    let mut sum = None;
    for Term {
        coefficient,
        factors,
    } in terms
    {
        let factors: Vec<_> = factors
            .iter()
            .map(|&factor| expand_factor(builder, factor, ty, iterations))
            .collect();
        let product = factors[1..].iter().fold(factors[0], |product, &factor| {
            builder.binary(Op::Mul, product, factor)
        });
        let coefficient = coefficient / scale;
        sum = Some(match sum {
            None => scaled(builder, product, coefficient),
            Some(sum) => {
                let term = scaled(builder, product, coefficient.abs());
                builder.binary(if coefficient < 0 { Op::Sub } else { Op::Add }, sum, term)
            }
        });
    }
    match (base, sum.map(|sum| scaled(builder, sum, scale))) {
        (None, None) => builder.number(ty, constant),
        (None, Some(sum)) if constant == 0 => sum,
        (None, Some(sum)) => builder.binary_with(Op::Add, sum, constant),
        (Some(base), None) => builder.offset(base, constant as i64),
        (Some(base), Some(sum)) if builder.is_constant(base) => {
            let base = builder.offset(base, constant as i64);
            builder.binary(Op::PtrAdd, base, sum)
        }
        (Some(base), Some(sum)) => {
            let indexed = builder.binary(Op::PtrAdd, base, sum);
            builder.offset(indexed, constant as i64)
        }
    }
}

fn scaled(builder: &mut Builder, value: Value, scale: i128) -> Value {
    if scale == 1 {
        value
    } else {
        builder.binary_with(Op::Mul, value, scale)
    }
}

fn expand_factor(
    builder: &mut Builder,
    factor: Factor,
    ty: Type,
    iterations: &[(Loop, Value)],
) -> Value {
    let iteration = |each| {
        let found = iterations.iter().find(|&&(other, _)| other == each);
        found.expect("each loop of the polynomial is given").1
    };
    match factor {
        Factor::Base(value) | Factor::Signed(value) => builder.resize(value, ty, true),
        Factor::Unsigned(value) => builder.resize(value, ty, false),
        Factor::Iteration(each) => builder.resize(iteration(each), ty, false),
        // Of `n` and `n - 1`, the even one is halved first, so that the product loses no bit.
        Factor::Triangle(each) => {
            let half = builder.binary_with(Op::LShr, iteration(each), 1);
            let previous = builder.binary_with(Op::Sub, iteration(each), 1);
            let odd = builder.binary_with(Op::Or, previous, 1);
            let [half, odd] = [half, odd].map(|part| builder.resize(part, ty, false));
            builder.binary(Op::Mul, half, odd)
        }
    }
}
