//! A short cut for the common steps in their common case: defined operands, and nothing to report.
//!
//! Operands are decoded beforehand, and [`evaluate`] is specialised for each operation and type.
//! Any other step or case is left, untouched, to `execute`, which defines what happens.

use callpipe_core::Origin;
use callpipe_ir::undefined::overflows;
use callpipe_ir::{Edge, Exit, Instruction, MemoryType, Op, Type, evaluate};
use callpipe_machine::memory::Memory;
use cranelift_entity::EntityRef;

use crate::code::{Code, Home, Step};
use crate::datum::{Datum, derived_source, on_host};
use crate::frames::Interpreter;

type Arithmetic = fn(i64, i64) -> Option<i64>;

/// The most arguments of an edge that has a short cut.
const MAX_MOVES: usize = 16;

/// An edge: the step that it leads to, and its range of [`Code::moves`].
#[derive(Clone, Copy)]
pub struct Way {
    step: u32,
    first_move: u32,
    move_count: u8,
}

#[derive(Clone, Copy)]
pub enum Quick {
    None,
    Copy(u32, Home),
    Arithmetic(Op, Arithmetic, u32, [Home; 2]),
    Load(MemoryType, u32, Home, Origin),
    Store(u32, [Home; 2], Origin),
    Jump(Way),
    Branch(Home, [Way; 2]),
}

/// `evaluate` for one operation on at most 64 bits, giving `None` for an overflow or a NaN too.
fn specialise(instruction: &Instruction, from: Type, to: Type) -> Option<Arithmetic> {
    macro_rules! table {
        ($($from:ident -> $to:ident, $no_wrap:literal: $($op:ident)*;)*) => {
            match (instruction.op, from, to, instruction.no_signed_wrap) {
                $($((Op::$op, Type::$from, Type::$to, $no_wrap) => |a, b| {
                    let (a, b) = (a.into(), b.into());
                    let result = match Type::$to {
                        Type::F32 | Type::F64 => on_host(Op::$op, Type::$to, [a, b, b])?,
                        _ => evaluate(Op::$op, Type::$from, Type::$to, &[a, b])?,
                    };
                    (!($no_wrap && overflows(Op::$op, a, b, result))).then_some(result as i64)
                },)*)*
                _ => return None,
            }
        };
    }
    Some(table! {
        I32 -> I32, true: Add Sub Mul;
        I64 -> I64, true: Add Sub Mul;
        I32 -> I32, false: Add PtrAdd Sub Mul And Or Xor Shl LShr AShr SExt8 SExt16;
        I64 -> I64, false: Add PtrAdd Sub Mul And Or Xor Shl LShr AShr;
        I32 -> I32, false: Eq Ne SLt SLe SGt SGe ULt ULe UGt UGe;
        I64 -> I32, false: Eq Ne SLt SLe SGt SGe ULt ULe UGt UGe Trunc;
        I32 -> I64, false: SExt ZExt;
        F32 -> F32, false: FAdd FSub FMul FDiv;
        F64 -> F64, false: FAdd FSub FMul FDiv;
    })
}

impl Code<'_> {
    /// The short cut for a step, once every value has its home.
    pub fn short_cut(&mut self, step: usize) -> Option<Quick> {
        let (instruction, (from, to)) = match self.steps[step] {
            Step::Instruction { instruction, types } => (instruction, types),
            Step::Terminator(..) if self.is_sampled => return None,
            Step::Terminator(_, terminator) => {
                return Some(match (&terminator.exit, &terminator.edges[..]) {
                    (Exit::Jump, [edge]) => Quick::Jump(self.way(edge)?),
                    (Exit::Branch { .. }, [first, second]) => {
                        let condition = self.homes[terminator.operand?.index()];
                        Quick::Branch(condition, [self.way(first)?, self.way(second)?])
                    }
                    _ => return None,
                });
            }
        };
        let args = [instruction.args.first()?, instruction.args.last()?];
        let args = args.map(|arg| self.homes[arg.index()]);
        let result = || self.homes[instruction.result?.index()].register();
        let origin = instruction.origin;
        Some(match (instruction.op, instruction.access()) {
            (Op::Copy | Op::Opaque, _) => Quick::Copy(result()?, args[0]),
            (Op::Load, Some(access)) => Quick::Load(access.ty, result()?, args[0], origin),
            (Op::Store, Some(access)) => Quick::Store(access.ty.bytes(), args, origin),
            (op, _) => Quick::Arithmetic(op, specialise(instruction, from, to)?, result()?, args),
        })
    }

    fn way(&mut self, edge: &Edge) -> Option<Way> {
        let first_move = self.moves.len() as u32;
        for (parameter, arg) in self.function.parameters(edge.block).iter().zip(&edge.args) {
            let register = self.homes[parameter.index()].register()?;
            self.moves.push((register, self.homes[arg.index()]));
        }
        (edge.args.len() <= MAX_MOVES).then(|| Way {
            step: self.starts[edge.block] as u32,
            first_move,
            move_count: edge.args.len() as u8,
        })
    }
}

impl Interpreter<'_> {
    /// Takes short cuts from `step` on, and returns the first step that is left to `execute`.
    pub fn hurry(&mut self, mut step: usize, memory: &mut Memory) -> usize {
        let (code, base) = (self.frame().code, self.frame().base);
        let registers = &mut self.registers[base..];
        let mut steps = self.steps;
        loop {
            let get = |home| code.datum(home, registers);
            let way = match code.short_cuts[step] {
                Quick::None => break,
                Quick::Copy(result, from) => {
                    registers[result as usize] = *get(from);
                    None
                }
                Quick::Arithmetic(op, arithmetic, result, [a, b]) => {
                    let (a, b) = (get(a), get(b));
                    if a.undefined | b.undefined != 0 {
                        break;
                    }
                    let Some(bits) = arithmetic(a.bits as i64, b.bits as i64) else {
                        break;
                    };
                    registers[result as usize] = Datum {
                        source: derived_source(op, a),
                        ..Datum::number(bits.into())
                    };
                    None
                }
                Quick::Load(ty, result, pointer, origin) => {
                    let Ok(datum) = self.objects.load(ty, get(pointer), origin, memory) else {
                        break;
                    };
                    registers[result as usize] = datum;
                    None
                }
                Quick::Store(size, [pointer, value], origin) => {
                    match self
                        .objects
                        .store(size, get(pointer), get(value), origin, memory)
                    {
                        Ok(()) => None,
                        Err(_) => break,
                    }
                }
                Quick::Jump(way) => Some(way),
                Quick::Branch(condition, _) if get(condition).undefined != 0 => break,
                Quick::Branch(condition, ways) => Some(ways[usize::from(get(condition).bits == 0)]),
            };
            step = match way {
                None => step + 1,
                Some(_) if steps > self.settings.max_steps => break,
                Some(way) => {
                    let moves = &code.moves[way.first_move as usize..][..way.move_count.into()];
                    move_together(moves, code, registers);
                    way.step as usize
                }
            };
            steps += 1;
        }
        self.steps = steps;
        step
    }
}

/// Reads every argument of an edge before it sets any parameter.
#[inline]
fn move_together(moves: &[(u32, Home)], code: &Code, registers: &mut [Datum]) {
    if let [(register, from), rest @ ..] = moves {
        let datum = *code.datum(*from, registers);
        move_together(rest, code, registers);
        registers[*register as usize] = datum;
    }
}
