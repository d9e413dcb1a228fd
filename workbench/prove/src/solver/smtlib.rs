//! Queries as SMT-LIB 2 text, and solvers that are other programs.

use std::ffi::OsString;
use std::fmt::Write;
use std::time::Duration;

use callpipe_core::external::Process;
use callpipe_ir::Op;

use super::{Answer, Model, Query};
use crate::term::{Kind, Term, Terms};

/// About the time that the embedded solver takes for a unit of work, on a slow machine.
const TIME_PER_WORK: Duration = Duration::from_micros(2);

/// A program gets this long to start.
const START_UP: Duration = Duration::from_secs(1);

/// The query, with `answer` as its status.
pub fn script(terms: &Terms, query: &Query, answer: &Answer) -> String {
    let status = match answer {
        Answer::Satisfiable(_) => "sat",
        Answer::Unsatisfiable => "unsat",
        Answer::Unknown => "unknown",
    };
    let mut text = format!(
        "(set-option :produce-models true)\n(set-logic QF_BV)\n(set-info :status {status})\n"
    );
    let name = |term: Term| {
        format!(
            "t{}",
            query.terms.partition_point(|&(other, _)| other < term)
        )
    };
    for &(term, is_interpreted) in &query.terms {
        let sort = format!("(_ BitVec {})", terms.width(term));
        _ = match is_interpreted {
            true => writeln!(
                text,
                "(define-fun {} () {sort} {})",
                name(term),
                expression(terms, term, &name)
            ),
            false => writeln!(text, "(declare-fun {} () {sort})", name(term)),
        };
    }
    for &assertion in &query.assertions {
        _ = writeln!(text, "(assert (= {} #b1))", name(assertion));
    }
    text + "(check-sat)\n"
}

fn expression(terms: &Terms, term: Term, name: &dyn Fn(Term) -> String) -> String {
    let (width, operands) = (terms.width(term), terms.args(term));
    let args: Vec<_> = operands.iter().map(|&arg| name(arg)).collect();
    let truth = |relation| format!("(ite ({relation} {}) #b1 #b0)", args.join(" "));
    let function = match terms.kind(term) {
        Kind::Constant(number) => return format!("(_ bv{number} {width})"),
        Kind::Not => return format!("(bvnot {})", args[0]),
        Kind::Extract(low) => {
            return format!("((_ extract {} {low}) {})", low + width - 1, args[0]);
        }
        Kind::SignExtend => {
            return format!(
                "((_ sign_extend {}) {})",
                width - terms.width(operands[0]),
                args[0]
            );
        }
        Kind::Ite => return format!("(ite (= {} #b1) {} {})", args[0], args[1], args[2]),
        Kind::Equal => return truth("="),
        Kind::Less { is_signed } => return truth(if is_signed { "bvslt" } else { "bvult" }),
        Kind::And => "bvand",
        Kind::Or => "bvor",
        Kind::Xor => "bvxor",
        Kind::Sum => "bvadd",
        Kind::Product => "bvmul",
        Kind::Concat => "concat",
        Kind::Divide(Op::SDiv) => "bvsdiv",
        Kind::Divide(Op::UDiv) => "bvudiv",
        Kind::Divide(Op::SRem) => "bvsrem",
        Kind::Divide(_) => "bvurem",
        Kind::Shift(Op::Shl) => "bvshl",
        Kind::Shift(Op::LShr) => "bvlshr",
        Kind::Shift(_) => "bvashr",
        kind => unreachable!("a query leaves {kind:?} uninterpreted"),
    };
    args[1..].iter().fold(args[0].clone(), |all, arg| {
        format!("({function} {all} {arg})")
    })
}

/// The answer and the work that it stands for, or what was wrong with the program.
pub fn solve(
    command: &[OsString],
    terms: &Terms,
    query: &Query,
    limit: u64,
) -> Result<(Answer, u64), String> {
    let names: Vec<_> = (0..query.terms.len())
        .map(|index| format!("t{index}"))
        .collect();
    let text = format!(
        "{}(get-value ({}))\n",
        script(terms, query, &Answer::Unknown),
        names.join(" ")
    );
    let run = || {
        let scratch = tempfile::tempdir()?;
        let path = scratch.path().join("query.smt2");
        std::fs::write(&path, text)?;
        let mut process = Process::new(&[command, &[path.into()]].concat(), scratch.path());
        process.timeout = Some(START_UP + TIME_PER_WORK.mul_f64(limit as f64));
        process.run()
    };
    let ended = run().map_err(|why| format!("cannot be run: {why}"))?;
    let output = String::from_utf8_lossy(&ended.output);
    let mut words = output
        .split(|it: char| it.is_whitespace() || "()".contains(it))
        .filter(|word| !word.is_empty());
    let work = query
        .terms
        .iter()
        .map(|&(term, _)| u64::from(terms.width(term)))
        .sum();
    match words.next() {
        _ if ended.status.is_err() => Ok((Answer::Unknown, limit)),
        Some("unknown" | "timeout") => Ok((Answer::Unknown, limit)),
        Some("unsat") => Ok((Answer::Unsatisfiable, work)),
        Some("sat") => {
            let values: Vec<_> = words.filter_map(number).collect();
            let model: Model = query
                .terms
                .iter()
                .map(|&(term, _)| term)
                .zip(values)
                .collect();
            match model.len() == query.terms.len() {
                true => Ok((Answer::Satisfiable(model), work)),
                false => Err("does not answer `get-value`".into()),
            }
        }
        _ => {
            let said = format!("{output}\n{}", String::from_utf8_lossy(&ended.errors));
            Err(format!(
                "answers neither `sat` nor `unsat`, but `{}`",
                said.trim().lines().next().unwrap_or_default()
            ))
        }
    }
}

/// The value of `#b101`, `#x5`, or the middle word of `(_ bv5 3)`.
fn number(word: &str) -> Option<u128> {
    let mut forms = [("#b", 2), ("#x", 16), ("bv", 10)].into_iter();
    forms.find_map(|(prefix, radix)| u128::from_str_radix(word.strip_prefix(prefix)?, radix).ok())
}
