//! What a vector instruction is about to do, for those that watch a program.

use callpipe_riscv::isa::vector::{
    Across, Addressing, Float, Integer, Operand, Operation, Shape, UNMASKED, VectorOp,
};

use super::{Task, VectorUnit};
use crate::hart::Hart;
use crate::stepping::{Class, DataAccess};

/// The registers, elements and memory of one execution of a vector instruction.
#[derive(Clone, Debug, Default)]
pub struct VectorWork {
    /// The kind of work that each element is.
    pub class: Class,
    /// A bit for each vector register that it reads.
    pub reads: u32,
    /// The same for those that it writes.
    pub writes: u32,
    /// How many elements it goes through, active or not; in a segment access, times the fields.
    pub elements: usize,
    /// The bits in the widest of them.
    pub width: u32,
    /// Whether they have to be done one by one: scattered accesses, and ordered sums.
    pub is_serial: bool,
    /// Whether the result is known to be floating-point numbers.
    pub makes_floats: bool,
    /// Each field of each active element that it loads or stores.
    pub accesses: Vec<DataAccess>,
    /// The first register of the result, the bits in each element, and the number of them.
    result: (usize, u32, usize),
}

fn class_of(operation: Operation) -> Class {
    use Integer::*;
    match operation {
        Operation::Integer(Multiply | MultiplyHigh | MultiplyAdd(_) | FractionalMultiply) => {
            Class::Multiply
        }
        Operation::Integer(Divide | Remainder) => Class::Divide,
        Operation::Float(Float::Divide | Float::ReverseDivide | Float::SquareRoot) => {
            Class::FloatDivide
        }
        Operation::Float(_) => Class::Float,
        Operation::Load(_) | Operation::Store(_) => Class::Memory,
        _ => Class::Integer,
    }
}

impl VectorUnit {
    /// The work of the latest vector instruction that a [`Watcher`](crate::stepping::Watcher) has
    /// been shown.
    pub fn work(&self) -> &VectorWork {
        &self.scratch.work
    }

    /// What that instruction has written: the first register, the bits in each element, and the
    /// elements. Of a segment load it is the first field.
    pub fn result(&self) -> Option<(usize, u32, Vec<u64>)> {
        let (register, width, count) = self.work().result;
        let mut group = super::groups::Group::MASK;
        (group.first, group.width) = (register as u32, width);
        let mut elements = Vec::new();
        self.registers.unpack(group, false, count, &mut elements);
        (count > 0).then_some((register, width, elements))
    }

    fn plan(&mut self, task: &Task, work: &mut VectorWork) {
        let Task { row, groups, .. } = *task;
        let data = groups.result.registers(groups.fields) as u32;
        let is_store = matches!(row.operation, Operation::Store(_));
        work.class = class_of(row.operation);
        work.writes = if is_store { 0 } else { data };
        work.reads = (groups.first.registers(1) | groups.second.registers(1)) as u32
            | u32::from(task.word & UNMASKED == 0)
            | if is_store || row.operation.accumulates() {
                data
            } else {
                0
            };
        work.width = groups.result.width.max(groups.first.width);
        work.is_serial = matches!(&*row.mnemonic, "vfredosum.vs" | "vfwredosum.vs");
        let makes_integers = matches!(
            row.operation,
            Operation::Float(Float::Classify | Float::ToInteger | Float::TruncateToInteger)
        );
        work.makes_floats = row.is_float() && !makes_integers;
        let mut count = self.length;
        match row.operation {
            Operation::Load(how) | Operation::Store(how) => {
                count = self.elements(how, task);
                work.is_serial = matches!(how, Addressing::Strided | Addressing::Indexed);
                self.locate(how, task);
                _ = self.visit(how, task, |piece, _| {
                    work.accesses.push(DataAccess {
                        address: piece.address,
                        size: piece.size as u8,
                        reads: !is_store,
                        writes: is_store,
                    });
                    Ok::<_, ()>(())
                });
            }
            Operation::Across(Across::CopyWhole(_)) => {
                count = self.elements(Addressing::Whole, task)
            }
            _ if row.shape == Shape::Scalar => count = 1,
            _ => {}
        }
        work.elements = count * groups.fields as usize;
        if row.has(Operand::Vd) && !is_store {
            let count = if row.shape.reduces() {
                count.min(1)
            } else {
                count
            };
            work.result = (groups.result.first as usize, groups.result.width, count);
        }
    }
}

impl Hart {
    /// Works out [`VectorUnit::work`] for an instruction that is about to run.
    #[inline(never)]
    pub(crate) fn preview_vector(&mut self, op: VectorOp, word: u32, scalars: [u64; 2]) {
        let (row, xlen, unit) = (op.row(), self.xlen, self.vectors_mut());
        let mut work = VectorWork::default();
        std::mem::swap(&mut work.accesses, &mut unit.scratch.work.accesses);
        work.accesses.clear();
        if row.operation != Operation::Configure
            && let Some(task) = unit.prepare(row, word, scalars, xlen)
        {
            unit.plan(&task, &mut work);
        }
        unit.scratch.work = work;
    }
}
