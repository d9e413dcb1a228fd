//! Scalar evolution: an integer or an address in closed form, as a function of which iteration each
//! loop is in.
//!
//! A header's parameter that starts at `a` and gains `b` in each iteration is the chain of
//! recurrences `{a, +, b}` (Bachmann, Wang and Zima, 1994). Here that is written out as the
//! polynomial `a + b*i`, so that sums, products and comparisons of evolutions are those of
//! polynomials.
//!
//! Arithmetic wraps, so a polynomial gives a value only modulo its width. That is enough, until the
//! value is extended. To look through an extension, the polynomial must give the exact number, and
//! then each operation on the way must be known not to wrap.

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Definition, Function, Inst, Op, Type, Value};

use crate::induction::recurrence;
use crate::{Factor, InductionVariable, Polynomial, budget};

/// How a polynomial must agree with a value.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// Modulo its width.
    Wrapping,
    /// As `Wrapping`, with the object that it points into as a [`Factor::Base`].
    Address,
    Signed,
    Unsigned,
}

/// The evolutions of values within one loop nest. What is defined outside the nest is an unknown.
///
/// ```
/// use callpipe_analysis::{Factor, ScalarEvolution};
///
/// let function = callpipe_ir::Function::parse(
///     "function @clear(i64 %p, i32 %n) {
///        jump b1(0)
///      b1(%i: i32):
///        %1: i64 = sext %i
///        %2: i64 = mul nsw %1, 4
///        %address: i64 = ptradd %p, %2
///        store i32 %address, 0
///        %next: i32 = add nsw %i, 2
///        %more: i32 = slt %next, %n
///        branch %more, b1(%next), b2
///      b2:
///        return
///      }",
/// )?;
/// let each = function.loops().all().next().unwrap();
/// let store = function.all_insts().find(|&inst| function[inst].access().is_some()).unwrap();
/// let address = ScalarEvolution::new(&function, each).of_address(function[store].args[0]).unwrap();
/// let (start, step) = address.as_recurrence(each).unwrap();
/// assert_eq!(start, Factor::Base(function.parameters(function.entry())[0]).into());
/// assert_eq!(step.as_number(), Some(8));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct ScalarEvolution<'a> {
    function: &'a Function,
    nest: Loop,
}

impl<'a> ScalarEvolution<'a> {
    /// For `nest` and the loops inside it.
    pub fn new(function: &'a Function, nest: Loop) -> Self {
        Self { function, nest }
    }

    /// A polynomial that equals an integer modulo its width.
    pub fn of(self, value: Value) -> Option<Polynomial> {
        self.search(value, Reading::Wrapping)
    }

    /// The same for an address. What it starts from becomes a [`Factor::Base`].
    pub fn of_address(self, address: Value) -> Option<Polynomial> {
        self.search(address, Reading::Address)
    }

    /// A polynomial that equals an integer exactly, when that is read as signed.
    pub fn of_signed(self, value: Value) -> Option<Polynomial> {
        self.search(value, Reading::Signed)
    }

    /// A polynomial that equals an integer exactly, when that is read as unsigned.
    pub fn of_unsigned(self, value: Value) -> Option<Polynomial> {
        self.search(value, Reading::Unsigned)
    }

    /// How many bytes an address moves from one iteration of `each` to the next, if that is a number.
    pub fn stride(self, address: Value, each: Loop) -> Option<i128> {
        self.of_address(address)?
            .split(Factor::Iteration(each))?
            .1
            .as_number()
    }

    fn search(self, value: Value, reading: Reading) -> Option<Polynomial> {
        let Self { function, nest } = self;
        Search {
            function,
            nest,
            open: Vec::new(),
            steps: 0,
        }
        .evolution(value, reading)
    }
}

struct Search<'a> {
    function: &'a Function,
    nest: Loop,
    /// The parameters whose recurrence is being solved. One that depends on itself has no polynomial.
    open: Vec<Value>,
    steps: u32,
}

impl Search<'_> {
    fn evolution(&mut self, value: Value, reading: Reading) -> Option<Polynomial> {
        let (function, ty) = (self.function, self.function.type_of(value));
        self.steps += 1;
        if self.steps > budget::EVOLUTION_STEPS || !matches!(ty, Type::I32 | Type::I64) {
            return None;
        }
        Some(
            match (
                function.as_number(value),
                function.definition(value),
                reading,
            ) {
                (Some(number), _, Reading::Unsigned) => (ty.unsigned(number) as i128).into(),
                (Some(number), ..) => number.into(),
                _ if function.is_invariant(self.nest, value) => Polynomial::from(match reading {
                    Reading::Address => Factor::Base(value),
                    Reading::Unsigned => Factor::Unsigned(value),
                    Reading::Wrapping | Reading::Signed => Factor::Signed(value),
                }),
                (_, Definition::Result(inst), _) => self.of_result(inst, reading)?,
                (_, Definition::Parameter(block), _) if !self.open.contains(&value) => {
                    self.open.push(value);
                    let solved = function
                        .loops()
                        .headed_by(block)
                        .and_then(|each| self.of_parameter(each, value, reading));
                    self.open.pop();
                    solved?
                }
                _ => return None,
            },
        )
    }

    fn of_result(&mut self, inst: Inst, reading: Reading) -> Option<Polynomial> {
        let instruction = &self.function[inst];
        let (&left, &right) = (instruction.args.first()?, instruction.args.last()?);
        match (instruction.op, reading) {
            (Op::Copy, _) => self.evolution(left, reading),
            (Op::PtrAdd, Reading::Address) => self
                .evolution(left, reading)?
                .plus(&self.evolution(right, Reading::Wrapping)?),
            // An address that was made from integers has no base.
            (_, Reading::Address) => self.of_result(inst, Reading::Wrapping),
            (Op::ZExt, _) => self.evolution(left, Reading::Unsigned),
            (_, Reading::Unsigned) => None,
            (Op::SExt, _) => self.evolution(left, Reading::Signed),
            (_, Reading::Signed) if !instruction.no_signed_wrap => None,
            (Op::Trunc, _) => self.evolution(left, reading),
            (Op::Add | Op::PtrAdd, _) => self
                .evolution(left, reading)?
                .plus(&self.evolution(right, reading)?),
            (Op::Sub, _) => self
                .evolution(left, reading)?
                .minus(&self.evolution(right, reading)?),
            (Op::Mul, _) => self
                .evolution(left, reading)?
                .times(&self.evolution(right, reading)?),
            (Op::Shl, _) => {
                let amount = self
                    .function
                    .as_number(right)
                    .filter(|amount| (0..32).contains(amount))?;
                self.evolution(left, reading)?.times(&(1 << amount).into())
            }
            _ => None,
        }
    }

    fn of_parameter(
        &mut self,
        each: Loop,
        parameter: Value,
        reading: Reading,
    ) -> Option<Polynomial> {
        let function = self.function;
        let (_, start, next) = recurrence(function, each, parameter)?;
        let stops_in_time = |less| {
            InductionVariable::new(function, each, parameter)
                .is_some_and(|variable| variable.counts_up_to_bound(function, less))
        };
        let step = match reading {
            Reading::Wrapping | Reading::Address => {
                self.gain(parameter, next, Reading::Wrapping)?
            }
            Reading::Signed => match self.gain(parameter, next, reading) {
                Some(step) => step,
                None => stops_in_time(Op::SLt).then(|| 1.into())?,
            },
            Reading::Unsigned => {
                let starts_positive = function.as_number(start).is_some_and(|start| start >= 0);
                (stops_in_time(Op::ULt) || starts_positive && stops_in_time(Op::SLt))
                    .then(|| 1.into())?
            }
        };
        // The step may grow evenly itself, as where a loop sums its index.
        let (first, growth) = step.split(Factor::Iteration(each))?;
        let (loops, start) = (function.loops(), self.evolution(start, reading)?);
        let is_fixed_here = |factor: Factor| {
            factor
                .varies_in()
                .is_none_or(|other| !loops.contains(each, loops.header(other)))
        };
        if !first.factors().chain(growth.factors()).all(is_fixed_here) {
            return None;
        }
        let gained = first.times(&Factor::Iteration(each).into())?;
        start
            .plus(&gained)?
            .plus(&growth.times(&Factor::Triangle(each).into())?)
    }

    /// What has been added to `parameter` to make `value`.
    fn gain(&mut self, parameter: Value, value: Value, reading: Reading) -> Option<Polynomial> {
        if value == parameter {
            return Some(Polynomial::default());
        }
        let instruction = &self.function[self.function.defining_inst(value)?];
        self.steps += 1;
        if self.steps > budget::EVOLUTION_STEPS
            || reading == Reading::Signed && !instruction.no_signed_wrap
        {
            return None;
        }
        match (instruction.op, &instruction.args[..]) {
            (Op::Add | Op::PtrAdd, &[left, right])
                if let Some(gain) = self.gain(parameter, left, reading) =>
            {
                gain.plus(&self.evolution(right, reading)?)
            }
            (Op::Add, &[left, right]) => self
                .gain(parameter, right, reading)?
                .plus(&self.evolution(left, reading)?),
            (Op::Sub, &[left, right]) => self
                .gain(parameter, left, reading)?
                .minus(&self.evolution(right, reading)?),
            _ => None,
        }
    }
}
