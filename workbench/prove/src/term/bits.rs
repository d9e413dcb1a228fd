//! Bitwise operations, shifts, and taking vectors apart.

use callpipe_ir::Op;

use super::{Args, Kind, Term, Terms, mask, signed};

/// As for conjunctions.
const MAX_FLATTENED: usize = 8;

/// The narrowest integer of the IR. Arithmetic that is cut down to it is rebuilt at that width.
const WORD: u32 = 32;

impl Terms {
    pub fn and(&self, a: Term, b: Term) -> Term {
        match self.width(a) {
            1 => self.all_of([a, b]),
            _ => self.bitwise(Kind::And, &[a, b]),
        }
    }

    pub fn or(&self, a: Term, b: Term) -> Term {
        match self.width(a) {
            1 => self.any_of([a, b]),
            _ => self.bitwise(Kind::Or, &[a, b]),
        }
    }

    pub fn xor(&self, a: Term, b: Term) -> Term {
        self.bitwise(Kind::Xor, &[a, b])
    }

    fn bitwise(&self, kind: Kind, operands: &[Term]) -> Term {
        let width = self.width(operands[0]);
        match (kind, width) {
            (Kind::And, 1) => return self.all_of(operands.iter().copied()),
            (Kind::Or, 1) => return self.any_of(operands.iter().copied()),
            _ => {}
        }
        let neutral = if kind == Kind::And { mask(width) } else { 0 };
        let (mut number, mut set) = (neutral, Args::new());
        let mut work = Args::from_slice(operands);
        while let Some(term) = work.pop() {
            match self.kind(term) {
                Kind::Constant(other) if kind == Kind::And => number &= other,
                Kind::Constant(other) if kind == Kind::Or => number |= other,
                Kind::Constant(other) => number ^= other,
                Kind::Not => work.extend([self.arg(term, 0), Term::TRUE]),
                inner if inner == kind && self.args(term).len() < MAX_FLATTENED => {
                    work.extend(self.args(term))
                }
                _ => match set.binary_search(&term) {
                    Ok(index) if kind == Kind::Xor => drop(set.remove(index)),
                    Ok(_) => {}
                    Err(index) => set.insert(index, term),
                },
            }
        }
        if set.is_empty() || kind != Kind::Xor && number == !neutral & mask(width) {
            return self.constant(width, number);
        }
        if number != neutral {
            if width == 1 {
                return self.not(self.bitwise(kind, &set));
            }
            set.insert(0, self.constant(width, number));
        }
        if let [only] = set[..] {
            return only;
        }
        // The leading zeros are set apart, so that it does not matter where a value was extended.
        let is_padded = |&term: &Term| matches!(self.kind(term), Kind::Concat | Kind::Constant(_));
        let each = set.iter().map(|term| {
            if is_padded(term) {
                self.significant_bits(*term)
            } else {
                width
            }
        });
        let narrow = if kind == Kind::And {
            each.min()
        } else {
            each.max()
        };
        match narrow.unwrap_or(width).max(1) {
            narrow if narrow < width => {
                let low: Args = set
                    .iter()
                    .map(|&term| self.extract(term, 0, narrow))
                    .collect();
                self.zero_extend(self.bitwise(kind, &low), width)
            }
            _ => self.make(kind, width, &set),
        }
    }

    /// `op` is one of the IR's shifts.
    pub fn shift(&self, op: Op, term: Term, amount: Term) -> Term {
        let width = self.width(term);
        let op = if op == Op::AShr && self.significant_bits(term) < width {
            Op::LShr
        } else {
            op
        };
        let Some(amount) = self.as_constant(amount) else {
            return match self.is_zero(term) {
                true => term,
                false => self.make(Kind::Shift(op), width, &[term, amount]),
            };
        };
        let amount = amount.min(width.into()) as u32;
        match op {
            Op::AShr => {
                let amount = amount.min(width - 1);
                self.sign_extend(self.extract(term, amount, width - amount), width)
            }
            _ if amount == width => self.zero(width),
            Op::Shl => self.multiply(term, self.constant(width, 1 << amount)),
            _ => self.zero_extend(self.extract(term, amount, width - amount), width),
        }
    }

    /// Joins `parts`, of which the first is the highest.
    pub fn concat(&self, parts: &[Term]) -> Term {
        let flat = parts.iter().flat_map(|&part| match self.kind(part) {
            Kind::Concat => self.args(part),
            _ => Args::from_slice(&[part]),
        });
        let mut joined = Args::new();
        for low in flat {
            match joined.last().and_then(|&high| self.join(high, low)) {
                Some(both) => *joined.last_mut().expect("it has a last") = both,
                None => joined.push(low),
            }
        }
        match joined[..] {
            [only] => only,
            _ => self.make(
                Kind::Concat,
                joined.iter().map(|&part| self.width(part)).sum(),
                &joined,
            ),
        }
    }

    /// One term for two neighbours, if they are constants or were cut from one term.
    fn join(&self, high: Term, low: Term) -> Option<Term> {
        let (low_width, width) = (self.width(low), self.width(high) + self.width(low));
        match (self.kind(high), self.kind(low)) {
            (Kind::Constant(high), Kind::Constant(low)) => {
                Some(self.constant(width, high << low_width | low))
            }
            (Kind::Extract(start), _) => {
                let (whole, start) = (self.arg(high, 0), start.checked_sub(low_width)?);
                (self.extract(whole, start, low_width) == low)
                    .then(|| self.extract(whole, start, width))
            }
            _ => None,
        }
    }

    /// `width` bits of `term`, from the bit `low` upwards.
    pub fn extract(&self, term: Term, low: u32, width: u32) -> Term {
        if width == self.width(term) {
            return term;
        } else if low >= self.significant_bits(term) {
            return self.zero(width);
        }
        let args = self.args(term);
        match self.kind(term) {
            Kind::Constant(number) => self.constant(width, number >> low),
            Kind::Extract(start) => self.extract(args[0], start + low, width),
            Kind::Concat => {
                let (mut end, mut parts) = (self.width(term), Args::new());
                for part in args {
                    let start = end - self.width(part);
                    let (from, to) = (start.max(low), end.min(low + width));
                    if from < to {
                        parts.push(self.extract(part, from - start, to - from));
                    }
                    end = start;
                }
                self.concat(&parts)
            }
            Kind::SignExtend => {
                let inner = self.width(args[0]);
                let low = low.min(inner - 1);
                self.sign_extend(self.extract(args[0], low, width.min(inner - low)), width)
            }
            Kind::Ite if args[1..].iter().all(|&arm| self.as_constant(arm).is_some()) => self.ite(
                args[0],
                self.extract(args[1], low, width),
                self.extract(args[2], low, width),
            ),
            Kind::Sum | Kind::Product | Kind::And | Kind::Or | Kind::Xor | Kind::Ite
                if self.width(term) > WORD && low == 0 && width <= WORD =>
            {
                self.extract(self.low_word(term, WORD), 0, width)
            }
            Kind::Sum | Kind::Product if low == 0 && width > WORD => self.low_word(term, width),
            _ => self.make(Kind::Extract(low), width, &[term]),
        }
    }

    /// The same operation on the low bits of the operands.
    fn low_word(&self, term: Term, width: u32) -> Term {
        if let Some(&known) = self.low_halves.borrow().get(&(term, width)) {
            return known;
        }
        let narrowed = |&arg: &Term| self.extract(arg, 0, width.min(self.width(arg)));
        let args: Args = self.args(term).iter().map(narrowed).collect();
        let low = match self.kind(term) {
            Kind::Sum => self.sum(&args),
            Kind::Product => args[1..].iter().fold(args[0], |a, &b| self.multiply(a, b)),
            Kind::Ite => self.ite(args[0], args[1], args[2]),
            kind => self.bitwise(kind, &args),
        };
        self.low_halves.borrow_mut().insert((term, width), low);
        low
    }

    pub fn bit(&self, term: Term, index: u32) -> Term {
        self.extract(term, index, 1)
    }

    pub fn sign(&self, term: Term) -> Term {
        self.bit(term, self.width(term) - 1)
    }

    pub fn zero_extend(&self, term: Term, width: u32) -> Term {
        match width - self.width(term) {
            0 => term,
            padding => self.concat(&[self.zero(padding), term]),
        }
    }

    pub fn sign_extend(&self, term: Term, width: u32) -> Term {
        let narrow = self.width(term);
        match self.kind(term) {
            _ if narrow == width => term,
            _ if self.significant_bits(term) < narrow => self.zero_extend(term, width),
            Kind::Constant(number) => self.constant(width, signed(number, narrow) as u128),
            Kind::SignExtend => self.sign_extend(self.arg(term, 0), width),
            _ => self.make(Kind::SignExtend, width, &[term]),
        }
    }

    /// Extends with zeros, or drops high bits.
    pub fn resize(&self, term: Term, width: u32) -> Term {
        self.zero_extend(self.extract(term, 0, width.min(self.width(term))), width)
    }

    /// How many zeros stand above the highest one, as 8 bits.
    pub fn leading_zeros(&self, term: Term) -> Term {
        let width = self.width(term);
        self.count_up_to_a_one((0..width).map(|index| self.bit(term, index)).collect())
    }

    /// How many zeros stand below the lowest one, as 8 bits.
    pub fn trailing_zeros(&self, term: Term) -> Term {
        let width = self.width(term);
        self.count_up_to_a_one(
            (0..width)
                .rev()
                .map(|index| self.bit(term, index))
                .collect(),
        )
    }

    /// Counts from the end of `bits`.
    fn count_up_to_a_one(&self, bits: Vec<Term>) -> Term {
        let counts = (0..bits.len() as u128).rev();
        let none = self.constant(8, bits.len() as u128);
        (bits.iter().zip(counts)).fold(none, |rest, (&bit, count)| {
            self.ite(bit, self.constant(8, count), rest)
        })
    }

    /// How many ones it has, as 8 bits.
    pub fn count_ones(&self, term: Term) -> Term {
        let bits = (0..self.width(term)).map(|index| self.zero_extend(self.bit(term, index), 8));
        self.sum(&bits.collect::<Args>())
    }
}
