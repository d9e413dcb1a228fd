//! The counterpart of each of our operations.

use callpipe_core::{Error, Result};
use callpipe_ir::{Access, Detail, Instruction, MemoryType, Op, Ordering, Shape, Value};

use super::function::Writer;
use super::spelling::type_name;

/// LLVM's name for an operation whose name is not ours.
fn opcode(op: Op) -> &'static str {
    match op {
        Op::FEq => "oeq",
        Op::FNe => "une",
        Op::FLt => "olt",
        Op::FLe => "ole",
        Op::FGt => "ogt",
        Op::FGe => "oge",
        Op::FUnordered => "uno",
        Op::SToF => "sitofp",
        Op::UToF => "uitofp",
        Op::FToS => "fptosi",
        Op::FToU => "fptoui",
        Op::Clz => "ctlz",
        Op::Ctz => "cttz",
        Op::Popcount => "ctpop",
        Op::FSqrt => "sqrt",
        Op::FCopySign => "copysign",
        Op::AtomicSwap => "xchg",
        _ => op.name().trim_start_matches("atomic_"),
    }
}

/// The ordering, made stronger where LLVM has none like it for the operation.
fn ordering(ordering: Option<Ordering>, op: Op) -> &'static str {
    match (ordering, op) {
        (Some(Ordering::Relaxed), _) => "monotonic",
        (None, _)
        | (Some(Ordering::Release | Ordering::AcquireRelease), Op::Load)
        | (Some(Ordering::Acquire | Ordering::AcquireRelease), Op::Store) => "seq_cst",
        (Some(ordering), _) => ordering.name(),
    }
}

impl Writer<'_> {
    pub fn instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let (op, args) = (instruction.op, &instruction.args[..]);
        if instruction.is_strict {
            let message =
                "code that uses the floating-point environment cannot be written as LLVM IR";
            return Err(Error::at(instruction.origin, message));
        }
        let text = match (&instruction.detail, instruction.result) {
            _ if matches!(op, Op::Expire | Op::RestrictScope | Op::Bound) => None,
            (Detail::Call(signature), _) => self.call(signature, args),
            (Detail::Asm(asm), _) => self.assembly(asm, args, instruction.origin)?,
            (&Detail::Access(access), _) => Some(self.access(instruction, access)),
            _ if matches!(op.shape(), Shape::Pointers { .. }) => self.special(instruction),
            (_, Some(result)) => Some(self.computation(instruction, result)),
            _ => None,
        };
        match (text, instruction.result) {
            (Some(text), Some(result)) => self.line(format!("{} = {text}", self.names[&result])),
            (Some(text), None) => self.line(text),
            (None, None) => {}
            (None, Some(_)) => {
                let message = format!("`{op}` cannot be written as LLVM IR");
                return Err(Error::at(instruction.origin, message));
            }
        }
        Ok(())
    }

    fn computation(&mut self, instruction: &Instruction, result: Value) -> String {
        let (op, args, ty) = (instruction.op, &instruction.args[..], self.type_of(result));
        match op {
            Op::Copy | Op::Opaque => {
                return format!("bitcast {ty} {} to {ty}", self.operand(args[0], ty));
            }
            Op::Freeze => return format!("freeze {ty} {}", self.operand(args[0], ty)),
            Op::Select => {
                let condition = self.truth(args[0]);
                let [a, b] = [args[1], args[2]].map(|arg| self.operand(arg, ty));
                return format!("select i1 {condition}, {ty} {a}, {ty} {b}");
            }
            Op::PtrAdd => {
                let (base, bytes) = (self.pointer(args[0]), self.operand(args[1], "i64"));
                return format!("getelementptr i8, ptr {base}, i64 {bytes}");
            }
            _ => {}
        }
        let (own, name) = (self.function.type_of(args[0]), opcode(op));
        let is_pointer = |&arg: &Value| self.type_of(arg) == "ptr";
        let from = match op.is_comparison() && args.iter().any(is_pointer) {
            true => "ptr",
            false => type_name(own),
        };
        let args = Vec::from_iter(args.iter().map(|&arg| self.operand(arg, from)));
        let (list, bits) = (args.join(", "), own.bits());
        match op {
            _ if op.is_comparison() => {
                let kind = if own.is_float() { 'f' } else { 'i' };
                let truth = self.temporary(format_args!("{kind}cmp {name} {from} {list}"));
                format!("zext i1 {truth} to i32")
            }
            Op::FConvert if bits < self.function.type_of(result).bits() => {
                format!("fpext {from} {list} to {ty}")
            }
            Op::FConvert => format!("fptrunc {from} {list} to {ty}"),
            _ if op.shape() == Shape::Convert => format!("{name} {from} {list} to {ty}"),
            Op::SExt8 | Op::SExt16 => {
                let narrow = if op == Op::SExt8 { "i8" } else { "i16" };
                let low = self.temporary(format_args!("trunc {ty} {list} to {narrow}"));
                format!("sext {narrow} {low} to {ty}")
            }
            Op::SMulHigh | Op::UMulHigh => {
                let (extend, wide) = (if op == Op::SMulHigh { "sext" } else { "zext" }, 2 * bits);
                let [a, b] = [0, 1].map(|it| {
                    self.temporary(format_args!("{extend} {ty} {} to i{wide}", args[it]))
                });
                let product = self.temporary(format_args!("mul i{wide} {a}, {b}"));
                let high = self.temporary(format_args!("lshr i{wide} {product}, {bits}"));
                format!("trunc i{wide} {high} to {ty}")
            }
            Op::Clz
            | Op::Ctz
            | Op::Popcount
            | Op::ByteSwap
            | Op::FMulAdd
            | Op::FAbs
            | Op::FSqrt
            | Op::FCopySign => {
                let mut args = Vec::from_iter(args.iter().map(|arg| (ty, arg.as_str())));
                if matches!(op, Op::Clz | Op::Ctz) {
                    args.push(("i1", "true"));
                }
                self.intrinsic(ty, &format!("{name}.{own}"), &args)
            }
            _ if instruction.no_signed_wrap => format!("{name} nsw {ty} {list}"),
            _ => format!("{name} {ty} {list}"),
        }
    }

    /// `value` as it is stored in a `ty`.
    pub fn narrowed(&mut self, value: Value, ty: MemoryType) -> String {
        let (own, value) = self.scalar(value);
        match type_name(ty) {
            narrow if narrow == own => value,
            narrow => self.temporary(format_args!("trunc {own} {value} to {narrow}")),
        }
    }

    fn access(&mut self, instruction: &Instruction, access: Access) -> String {
        let (op, args) = (instruction.op, &instruction.args[..]);
        let address = self.pointer(args[0]);
        let moved = if op == Op::Store {
            Some(args[1])
        } else {
            instruction.result
        };
        let is_pointer = moved.is_some_and(|it| self.type_of(it) == "ptr");
        let ty = if is_pointer {
            "ptr"
        } else {
            type_name(access.ty)
        };
        let values = Vec::from_iter(args[1..].iter().map(|&value| match is_pointer {
            true => format!("ptr {}", self.pointer(value)),
            false => format!("{ty} {}", self.narrowed(value, access.ty)),
        }));
        let values = values.join(", ");
        let volatile = if access.is_volatile { " volatile" } else { "" };
        let order = ordering(access.ordering, op);
        let (atomic, suffix) = match access.ordering {
            Some(_) => (" atomic", format!(" {order}")),
            None => ("", String::new()),
        };
        let align = if access.is_unaligned {
            1
        } else {
            access.ty.bytes().next_power_of_two()
        };
        let loaded = match op {
            Op::Store => {
                return format!(
                    "store{atomic}{volatile} {values}, ptr {address}{suffix}, align {align}"
                );
            }
            Op::Load => {
                format!("load{atomic}{volatile} {ty}, ptr {address}{suffix}, align {align}")
            }
            Op::CompareSwap => {
                let failure = ordering(access.ordering, Op::Load);
                let pair = self.temporary(format_args!(
                    "cmpxchg{volatile} ptr {address}, {values} {order} {failure}"
                ));
                format!("extractvalue {{ {ty}, i1 }} {pair}, 0")
            }
            _ => format!(
                "atomicrmw{volatile} {} ptr {address}, {values} {order}",
                opcode(op)
            ),
        };
        match access.ty {
            MemoryType::S8 | MemoryType::S16 => {
                format!("sext {ty} {} to i32", self.temporary(loaded))
            }
            MemoryType::U8 | MemoryType::U16 => {
                format!("zext {ty} {} to i32", self.temporary(loaded))
            }
            _ => loaded,
        }
    }

    pub fn copy_memory(&mut self, [to, from]: [&str; 2], count: &str, align: u32) -> String {
        let [to, from] = [to, from].map(|address| format!("align {align} {address}"));
        let args = [
            ("ptr", &*to),
            ("ptr", &*from),
            ("i64", count),
            ("i1", "false"),
        ];
        self.intrinsic("void", "memcpy.p0.p0.i64", &args)
    }

    /// The operations on addresses and the stack.
    fn special(&mut self, instruction: &Instruction) -> Option<String> {
        let align = instruction.alignment();
        Some(match (instruction.op, &instruction.args[..]) {
            (Op::Fence, _) => "fence seq_cst".into(),
            (Op::Endless, _) => self.intrinsic("void", "sideeffect", &[]),
            (Op::MemCopy, &[to, from, count]) => {
                let (to, from, count) =
                    (self.pointer(to), self.pointer(from), self.scalar(count).1);
                self.copy_memory([&to, &from], &count, align)
            }
            (Op::MemSet, &[to, byte, count]) => {
                let to = format!("align {align} {}", self.pointer(to));
                let (byte, count) = (self.narrowed(byte, MemoryType::U8), self.scalar(count).1);
                let args = [
                    ("ptr", &*to),
                    ("i8", &byte),
                    ("i64", &count),
                    ("i1", "false"),
                ];
                self.intrinsic("void", "memset.p0.i64", &args)
            }
            (Op::Prefetch, &[address, locality]) => {
                let locality = (self.function.as_number(locality).unwrap_or(3) & 3).to_string();
                let address = self.pointer(address);
                let args = [
                    ("ptr", &*address),
                    ("i32", "0"),
                    ("i32", &locality),
                    ("i32", "1"),
                ];
                self.intrinsic("void", "prefetch.p0", &args)
            }
            (Op::Alloca, &[size]) => {
                format!("alloca i8, i64 {}, align {align}", self.scalar(size).1)
            }
            (Op::StackSave, _) => self.intrinsic("ptr", "stacksave.p0", &[]),
            (Op::FrameAddress, _) => self.intrinsic("ptr", "frameaddress.p0", &[("i32", "0")]),
            (Op::ReturnAddress, _) => self.intrinsic("ptr", "returnaddress", &[("i32", "0")]),
            (op @ (Op::StackRestore | Op::VaStart), &[address]) => {
                let name = if op == Op::VaStart {
                    "va_start.p0"
                } else {
                    "stackrestore.p0"
                };
                let address = self.pointer(address);
                self.intrinsic("void", name, &[("ptr", &address)])
            }
            (Op::ThreadAddress, &[symbol]) => {
                let Some(callpipe_ir::Constant::Symbol(name, offset)) =
                    self.function.as_constant(symbol)
                else {
                    return None;
                };
                let variable = self.unit.address(name, 0);
                let call = self.intrinsic("ptr", "threadlocal.address.p0", &[("ptr", &variable)]);
                format!(
                    "getelementptr i8, ptr {}, i64 {offset}",
                    self.temporary(call)
                )
            }
            _ => return None,
        })
    }
}
