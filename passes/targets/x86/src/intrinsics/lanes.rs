//! The forms of a definition that only move lanes. A *half* is 16 bytes, or all of a shorter vector.
//!
//! | Form | Gives |
//! |---|---|
//! | `(splat x)`, `(setr)`, `(set)` | `x` in every lane; the arguments in order; and in reverse |
//! | `(extract x n)`, `(part 16 x n)` | Lane `n`; the `n`th run of so many bytes |
//! | `(insert x y n)` | `x` with a scalar or a shorter vector at its `n`th place |
//! | `(join x y)`, `(pad x)` | Two vectors end to end; and one with zeros up to 16 bytes |
//! | `(pick x y 0 4 …)` | In each half, these lanes of that half of `x` and then `y` |
//! | `(unpacklo x y)`, `(unpackhi x y)` | In each half, its low or high lanes from both in turn |
//! | `(shuffle x y n)` | In each half, lanes of `x` and then as many of `y`, as `shufps` and `shufpd` choose them |
//! | `(permute x n)` | Four lanes, each chosen by two bits of `n` |
//! | `(blend x y n)` | The lanes of `y` where `n` has a bit set, and otherwise those of `x` |

use callpipe_ir::{Instruction, Lane, Op, Type, Value, VectorType};

use super::expand::{Expansion, Term};

impl Expansion<'_, '_> {
    /// `None` if `head` is no such form.
    pub fn move_lanes(&mut self, head: &str, operands: &[Term]) -> Option<Value> {
        let whole = VectorType::fixed(self.lane, (self.result_bytes().max(8)) / self.lane.bytes());
        Some(match (head, operands) {
            ("splat", &[scalar]) => {
                let is_vector = self.result.is_some_and(Type::is_vector);
                let ty = match is_vector {
                    true => whole,
                    false => whole.with_count(16 / self.lane.bytes()),
                };
                let scalar = self.typed(scalar, self.lane.scalar());
                self.code.splat(ty, scalar)
            }
            ("set" | "setr", []) => {
                let mut lanes = Vec::from_iter(self.args.iter().map(|arg| arg.value()));
                if head == "set" {
                    lanes.reverse();
                }
                (self.code).define(whole.into(), Instruction::new(Op::Pack, &lanes))
            }
            ("extract", &[x, n]) => self.code.extract(x.value(), n.number() as u32),
            ("part", &[bytes, x, n]) => self.part(bytes.number() as u32, x.value(), n.number()),
            ("insert", &[x, y, n]) => self.insert(x.value(), y.value(), n.number()),
            ("join", &[x, y]) => {
                let count = self.count(x.value());
                self.shuffle(2 * count, x.value(), y.value(), |lane| lane)
            }
            ("pad", &[x]) => self.padded(16, x.value()),
            ("permute", &[x, n]) => {
                self.shuffle(4, x.value(), x.value(), |lane| n.number() >> (2 * lane) & 3)
            }
            ("blend", &[x, y, n]) => {
                let (x, count) = (x.value(), self.count(x.value()));
                let y = self.typed(y, self.code.type_of(x));
                self.shuffle(count, x, y, |lane| lane + count * (n.number() >> lane & 1))
            }
            ("pick", [x, y, lanes @ ..]) => {
                self.by_halves(*x, *y, |_, lane, _| lanes[lane].number())
            }
            ("unpacklo" | "unpackhi", &[x, y]) => self.by_halves(x, y, |_, lane, count| {
                lane / 2 + lane % 2 * count + usize::from(head == "unpackhi") * count / 2
            }),
            ("shuffle", &[x, y, n]) => self.by_halves(x, y, |half, lane, count| {
                let chosen = match count {
                    4 => n.number() >> (2 * lane) & 3,
                    _ => n.number() >> (2 * half + lane) & 1,
                };
                chosen + 2 * lane / count * count
            }),
            _ => return None,
        })
    }

    fn count(&self, vector: Value) -> usize {
        self.code.vector_type_of(vector).count() as usize
    }

    fn shuffle(
        &mut self,
        count: usize,
        x: Value,
        y: Value,
        pick: impl Fn(usize) -> usize,
    ) -> Value {
        (self.code).shuffle(x, y, (0..count).map(|lane| pick(lane) as u16).collect())
    }

    /// `pick` gets the number of a half, that of a lane in it, and how many lanes it has.
    fn by_halves(
        &mut self,
        x: Term,
        y: Term,
        pick: impl Fn(usize, usize, usize) -> usize,
    ) -> Value {
        let (ty, all) = (self.code.vector_type_of(x.value()), self.count(x.value()));
        let count = all.min(16 / ty.lane().bytes() as usize);
        self.shuffle(all, x.value(), y.value(), |lane| {
            let (half, own) = (lane / count, pick(lane / count, lane % count, count));
            own / count * all + half * count + own % count
        })
    }

    pub fn part(&mut self, bytes: u32, vector: Value, index: usize) -> Value {
        let ty = self.code.vector_type_of(vector);
        let count = (bytes / ty.lane().bytes()) as usize;
        match ty.bytes() == bytes {
            true => vector,
            false => self.shuffle(count, vector, vector, |lane| index * count + lane),
        }
    }

    fn padded(&mut self, bytes: u32, vector: Value) -> Value {
        let (ty, own) = (self.code.vector_type_of(vector), self.count(vector));
        let (count, zero) = (bytes / ty.lane().bytes(), self.code.number(ty.into(), 0));
        self.shuffle(count as usize, vector, zero, |lane| match lane < own {
            true => lane,
            false => own + lane % own,
        })
    }

    fn insert(&mut self, vector: Value, new: Value, index: usize) -> Value {
        let (ty, all) = (self.code.vector_type_of(vector), self.count(vector));
        let (count, spread) = match self.code.type_of(new) {
            Type::Vector(_) => {
                let count = self.count(new);
                (count, self.shuffle(all, new, new, |lane| lane % count))
            }
            _ => (1, self.code.splat(ty, new)),
        };
        let pick = |lane| lane + all * usize::from(lane / count == index);
        self.shuffle(all, vector, spread, pick)
    }

    /// The same bytes as lanes of another type.
    pub fn viewed_as(&mut self, lane: Lane, vector: Value) -> Value {
        let from = self.code.vector_type_of(vector);
        if from.lane() == lane {
            return vector;
        }
        let to = VectorType::fixed(lane, from.bytes() / lane.bytes());
        (self.code).define(to.into(), Instruction::new(Op::Reinterpret, &[vector]))
    }

    /// `value` cut short or filled up with zeros, to be a `ty`.
    pub fn fitted(&mut self, value: Value, ty: Type) -> Value {
        let (vector, to) = match (self.code.type_of(value), ty) {
            (Type::Vector(from), Type::Vector(to)) if from.bytes() < to.bytes() => {
                (self.padded(to.bytes(), value), to)
            }
            (Type::Vector(_), Type::Vector(to)) => (self.part(to.bytes(), value, 0), to),
            (Type::Vector(_), _) => return self.code.extract(value, 0),
            (scalar, Type::Vector(to)) => {
                // A narrow lane has been zero-extended, so it may as well be a wider one.
                let lane = Lane::of(scalar).expect("it is no wider than a lane");
                let whole = VectorType::fixed(lane, to.bytes() / lane.bytes());
                let mut lanes = vec![self.code.number(scalar, 0); whole.count() as usize];
                lanes[0] = value;
                let pack = Instruction::new(Op::Pack, &lanes);
                (self.code.define(whole.into(), pack), to)
            }
            (from, _) if from.is_float() => return value,
            _ => return self.code.resize(value, ty, false),
        };
        self.viewed_as(to.lane(), vector)
    }
}
