//! The `fold-addresses` pass: gathers the numbers in an address into one offset at its end.
//!
//! A load or store adds that offset for free, and neighbouring accesses come to share the rest.
//!
//! ```text
//!   a[i + 1]  is  a + (i + 1) * 4      =>     (a + i * 4) + 4
//! ```

use callpipe_analysis::{PassContext, UseCounts, ssa_pass};
use callpipe_ir::{Builder, Constant, Function, Op, Type, Value};

ssa_pass!(
    "fold-addresses",
    "Reassociates addresses, so that their constant part becomes the offset of the access",
    run
);

/// How many instructions of an address are taken apart.
const DEPTH: u32 = 5;

fn run(function: &mut Function, cx: &PassContext) {
    let uses = UseCounts::new(function);
    let accesses: Vec<_> = function
        .all_insts()
        .filter(|&inst| {
            matches!(
                function[inst].op,
                Op::Load | Op::Store | Op::VLoad | Op::VStore
            )
        })
        .collect();
    let mut done = rustc_hash::FxHashSet::default();
    for access in accesses {
        let address = function[access].args[0];
        let Some(sum) = function
            .defining_inst(address)
            .filter(|&sum| matches!(function[sum].op, Op::PtrAdd | Op::Add) && done.insert(sum))
        else {
            continue;
        };
        let own_offset = function.as_number(function[sum].args[1]).unwrap_or(0);
        let splitter = Splitter {
            uses: &uses,
            home: function.block_of(sum),
        };
        let offset = splitter.offset_in(function, address, DEPTH, false);
        // A wide access may become several, each further on.
        let end = offset + i128::from(Type::I128.bytes());
        if offset != own_offset && cx.costs.is_free_offset(offset) && cx.costs.is_free_offset(end) {
            cx.changed(function[access].origin, "folded", || {
                format!("this access now adds {offset} itself")
            });
            let mut builder = function.before(sum);
            let base = splitter.without_offset(&mut builder, address, DEPTH, false);
            let offset = function.number(function.pointer_type(), offset);
            function.rewrite(sum, function[sum].op, &[base, offset]);
        }
    }
}

struct Splitter<'a> {
    uses: &'a UseCounts,
    home: callpipe_ir::Block,
}

impl Splitter<'_> {
    /// The instruction that makes `value`, if rebuilding it without its number is right and cheap.
    /// Inside a `sext`, that is right only where nothing wraps.
    fn open<'f>(
        &self,
        function: &'f Function,
        value: Value,
        depth: u32,
        is_narrow: bool,
    ) -> Option<(Op, &'f [Value])> {
        if depth == 0 {
            return None;
        }
        let inst = function.defining_inst(value)?;
        let (op, args) = (function[inst].op, &function[inst].args[..]);
        let has_number = args.len() == 2 && function.as_number(args[1]).is_some();
        let is_sum = matches!(op, Op::PtrAdd | Op::Add);
        let is_linear = is_sum || matches!(op, Op::Mul | Op::Shl) && has_number;
        // Taking a shared sum apart would leave its operands alive as well as itself.
        let is_cheap = depth == DEPTH
            || function.block_of(inst) == self.home
                && (self.uses[value] <= 1 || !is_sum || has_number);
        (is_cheap
            && (op == Op::SExt && !is_narrow
                || is_linear && (!is_narrow || function[inst].no_signed_wrap)))
            .then_some((op, args))
    }

    fn offset_in(&self, function: &Function, value: Value, depth: u32, is_narrow: bool) -> i128 {
        let of = |value, is_narrow| self.offset_in(function, value, depth - 1, is_narrow);
        let number = |value| function.as_number(value).unwrap_or(0);
        let offset = match (
            function.as_constant(value),
            self.open(function, value, depth, is_narrow),
        ) {
            (Some(Constant::Number(number)), _) => number,
            (Some(Constant::Symbol(_, offset) | Constant::Slot(_, offset)), _) => offset.into(),
            (_, Some((Op::SExt, &[narrow]))) => of(narrow, true),
            (_, Some((Op::PtrAdd | Op::Add, &[left, right]))) => {
                of(left, is_narrow) + of(right, is_narrow)
            }
            (_, Some((Op::Mul, &[left, right]))) => {
                of(left, is_narrow).saturating_mul(number(right))
            }
            (_, Some((Op::Shl, &[left, right]))) => {
                of(left, is_narrow) << number(right).clamp(0, 32)
            }
            _ => 0,
        };
        if depth == DEPTH || offset.unsigned_abs() < 1 << 20 {
            offset
        } else {
            0
        }
    }

    /// `value` less its offset, as wide as a pointer.
    fn without_offset(
        &self,
        builder: &mut Builder,
        value: Value,
        depth: u32,
        is_narrow: bool,
    ) -> Value {
        let pointer = builder.pointer_type();
        if depth < DEPTH && self.offset_in(builder, value, depth, is_narrow) == 0 {
            return builder.resize(value, pointer, true);
        }
        let Some((op, args)) = self.open(builder, value, depth, is_narrow) else {
            let bare = match builder.as_constant(value) {
                Some(Constant::Symbol(name, _)) => Constant::Symbol(name, 0),
                Some(Constant::Slot(slot, _)) => Constant::Slot(slot, 0),
                _ => Constant::Number(0),
            };
            return builder.constant(pointer, bare);
        };
        let (first, last) = (args[0], args[args.len() - 1]);
        let left = self.without_offset(builder, first, depth - 1, is_narrow || op == Op::SExt);
        let right = match op {
            Op::SExt => return left,
            Op::PtrAdd | Op::Add => self.without_offset(builder, last, depth - 1, is_narrow),
            _ => builder.resize(last, pointer, true),
        };
        if matches!(op, Op::PtrAdd | Op::Add) && builder.as_number(right) == Some(0) {
            left
        } else {
            builder.binary(op, left, right)
        }
    }
}
