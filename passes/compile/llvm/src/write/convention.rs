//! The half of a calling convention that LLVM leaves to its front ends: cutting aggregates into
//! scalars. The targets' own rules say where each piece goes, so both compilers agree.

use callpipe_codegen::Class;
use callpipe_ir::{Parameter, Signature, Type};
use callpipe_riscv::abi as riscv;
use callpipe_x86::abi as x86;
use callpipe_x86::features::Feature;

use super::spelling::type_name;
use crate::machine::Machine;

/// A part of an aggregate: its offset, and the type in which it travels.
pub type Piece = (u32, &'static str);

/// How one of our parameters is passed.
pub enum Form {
    Scalar(Type),
    Pieces(Vec<Piece>),
    /// As the address of a copy that the caller makes.
    Reference,
    /// As a copy on the stack, which is `byval`.
    OnStack,
    /// An aggregate result that comes back in registers.
    Returned(Vec<Piece>),
    /// The address for an aggregate result, which is `sret`.
    ResultAddress,
}

pub struct Lowered<'a> {
    pub signature: &'a Signature,
    /// One for each of the signature's parameters.
    pub forms: Vec<Form>,
    machine: Machine,
}

/// The size and alignment of what a parameter passes.
pub fn extent(parameter: &Parameter) -> (u64, u32) {
    match parameter {
        Parameter::Scalar(ty) => (ty.bytes().into(), ty.bytes()),
        Parameter::Aggregate(layout) | Parameter::Result(layout) => (layout.size, layout.align),
    }
}

impl<'a> Lowered<'a> {
    pub fn new(signature: &'a Signature, machine: Machine) -> Self {
        let parameters = signature.parameters.iter();
        let forms = match machine {
            Machine::Riscv(processor) => {
                let convention = riscv::Convention::new(signature, processor);
                parameters
                    .zip(&convention.parameters)
                    .map(on_riscv)
                    .collect()
            }
            Machine::X86(features) => {
                let convention = x86::Convention::new(signature, features.has(Feature::Avx));
                let form = |pair| on_x86(pair, &convention.result);
                parameters.zip(&convention.parameters).map(form).collect()
            }
        };
        Self {
            signature,
            forms,
            machine,
        }
    }

    /// RISC-V keeps an `i32` sign-extended in its register, whatever its C type.
    fn extension(&self, ty: Type) -> &'static str {
        match ty == Type::I32 && !self.machine.is_x86() {
            true => " signext",
            false => "",
        }
    }

    /// The type and the attributes of each of LLVM's parameters that stand for one of ours.
    pub fn parameters(&self, index: usize) -> Vec<(&'static str, String)> {
        let (size, align) = extent(&self.signature.parameters[index]);
        let in_memory = |word| vec![("ptr", format!(" {word}([{size} x i8]) align {align}"))];
        match &self.forms[index] {
            &Form::Scalar(ty) => vec![(type_name(ty), self.extension(ty).into())],
            Form::Pieces(pieces) => pieces.iter().map(|&(_, ty)| (ty, String::new())).collect(),
            Form::Reference => vec![("ptr", String::new())],
            Form::OnStack => in_memory("byval"),
            Form::Returned(_) => Vec::new(),
            Form::ResultAddress => in_memory("sret"),
        }
    }

    /// Joins what `spell` makes of each parameter before `...`, and adds that if it is there.
    pub fn list(&self, mut spell: impl FnMut(&str, &str) -> String) -> String {
        let named = 0..self.signature.fixed.unwrap_or(self.forms.len());
        let parameters = named.flat_map(|index| self.parameters(index));
        let mut list = Vec::from_iter(parameters.map(|(ty, attributes)| spell(ty, &attributes)));
        list.extend(self.signature.fixed.map(|_| "...".into()));
        list.join(", ")
    }

    /// The parameters as a declaration has them.
    pub fn declared(&self) -> String {
        self.list(|ty, attributes| format!("{ty}{attributes}"))
    }

    /// The pieces of an aggregate result that comes back in registers.
    pub fn returned(&self) -> &[Piece] {
        match self.forms.first() {
            Some(Form::Returned(pieces)) => pieces,
            _ => &[],
        }
    }

    pub fn result(&self) -> String {
        match (self.signature.result, self.returned()) {
            (Some(ty), _) => type_name(ty).into(),
            (_, [(_, first), (_, second)]) => format!("{{ {first}, {second} }}"),
            (_, [(_, only)]) => (*only).into(),
            _ => "void".into(),
        }
    }

    pub fn result_with_attributes(&self) -> String {
        let extension = self.signature.result.map_or("", |ty| self.extension(ty));
        format!("{extension} {}", self.result()).trim_start().into()
    }
}

fn on_riscv((parameter, passing): (&Parameter, &riscv::Passing)) -> Form {
    let pieces = match (parameter, passing) {
        (&Parameter::Scalar(ty), _) => return Form::Scalar(ty),
        (Parameter::Result(_), riscv::Passing::ByReference(_)) => return Form::ResultAddress,
        (_, riscv::Passing::ByReference(_)) => return Form::Reference,
        (_, riscv::Passing::Pieces(pieces)) => pieces,
    };
    let has_floats = pieces.iter().any(|piece| piece.float_type().is_some());
    let typed = |it: &riscv::Piece| (it.offset, type_name(it.float_type().unwrap_or(Type::I64)));
    let pieces = match extent(parameter) {
        // As one integer it gets the aligned pair of registers, or of words on the stack.
        (16, 16) if !has_floats => vec![(0, "i128")],
        _ => pieces.iter().map(typed).collect(),
    };
    match parameter {
        Parameter::Result(_) => Form::Returned(pieces),
        _ => Form::Pieces(pieces),
    }
}

fn on_x86((parameter, passing): (&Parameter, &x86::Passing), result: &x86::Returning) -> Form {
    let typed = |piece: &x86::Piece| match (piece.register.class(), piece.bytes) {
        (Class::Int, _) => (piece.offset, "i64"),
        (Class::Float, ..=8) => (piece.offset, "double"),
        (Class::Float, 16) => (piece.offset, "<2 x double>"),
        (Class::Float, _) => (piece.offset, "<4 x double>"),
    };
    match (parameter, passing) {
        (Parameter::Result(_), _) => match result {
            x86::Returning::Registers(pieces) => Form::Returned(pieces.iter().map(typed).collect()),
            x86::Returning::X87(count) => {
                Form::Returned((0..*count).map(|index| (16 * index, "x86_fp80")).collect())
            }
            x86::Returning::Memory => Form::ResultAddress,
        },
        // Where an `i128` finds one register left, LLVM would let nothing after it have that one.
        (Parameter::Aggregate(_) | Parameter::Scalar(Type::I128), x86::Passing::Stack(_)) => {
            Form::OnStack
        }
        (&Parameter::Scalar(ty), _) => Form::Scalar(ty),
        (_, x86::Passing::Registers(pieces)) => Form::Pieces(pieces.iter().map(typed).collect()),
    }
}
