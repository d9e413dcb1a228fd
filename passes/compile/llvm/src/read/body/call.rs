//! Calls, parameters and results.

use std::borrow::Cow;

use callpipe_core::Result;
use callpipe_ir::{self as ir, Attribute, Instruction, Linkage, Op, Terminator, Value};

use super::memory::Place;
use super::{Body, Parts, Typed};
use crate::read::attributes::{Facts, Marks, Passed};
use crate::read::operand::Operand;
use crate::read::outline::Definition;
use crate::read::scan::Kind;
use crate::read::signature::{Convention, Passing, Piece, Prototype, Returning};
use crate::read::types::{Scalar, Type, container};

/// What a call passes.
#[derive(Default)]
pub struct Arguments {
    pub values: Vec<Typed>,
    pub marks: Vec<Marks>,
}

impl<'a> Body<'a, '_> {
    /// Defines the parameters, and returns how many of them have numbers for names.
    pub(super) fn receive_parameters(&mut self) -> Result<usize> {
        let (code, convention) = (self.code, self.convention);
        let mut incoming = (self.builder.parameters(self.builder.entry()).to_vec()).into_iter();
        if let Returning::Fields(..) = convention.result {
            incoming.next();
        }
        let mut numbered = 0;
        let parameters = code.prototype.parameters.iter().zip(&convention.parameters);
        for ((Passed { ty, marks }, passing), name) in parameters.zip(&code.parameters) {
            let parts = match passing {
                Passing::Pieces(pieces) => (pieces.iter().zip(&mut incoming))
                    .flat_map(|(&piece, carried)| self.receive(piece, carried))
                    .collect(),
                _ => Parts::from_iter(incoming.next()),
            };
            if marks.is_restricted && marks.copied.is_none() && *ty == Type::Pointer {
                self.builder.restricted.push(parts[0]);
            }
            let name: Cow<[u8]> = match name {
                Some(name) => name.text.into(),
                None => numbered.to_string().into_bytes().into(),
            };
            numbered += usize::from(name.iter().all(u8::is_ascii_digit));
            self.define(name, Typed::new(ty.clone(), parts))?;
        }
        Ok(numbered)
    }

    fn receive(&mut self, piece: Piece, carried: Value) -> Parts {
        match piece.scalar {
            scalar if piece.count > 1 => {
                let bits = self.as_integer(carried);
                self.regroup(
                    (&[bits], piece.carrier.bits()),
                    0,
                    &vec![scalar; piece.count],
                )
            }
            Scalar::Int(bits) => {
                Parts::from_iter([self.resize(carried, piece.carrier.bits(), bits, false)])
            }
            Scalar::Float(_) => Parts::from_iter([carried]),
        }
    }

    /// The value that carries each of the pieces of `value`.
    fn send(&mut self, pieces: &[Piece], value: &Typed, marks: &Marks) -> Parts {
        let (mut carried, mut rest) = (Parts::new(), &value.parts[..]);
        for piece in pieces {
            let own;
            (own, rest) = rest.split_at(piece.count);
            let own = Parts::from_iter(own.iter().map(|&part| self.without_poison(part, marks)));
            carried.push(match piece.scalar {
                scalar if piece.count > 1 => {
                    let lanes = Parts::from_iter(own.iter().map(|&lane| self.as_integer(lane)));
                    self.regroup((&lanes, scalar.bits()), 0, &[Scalar::Float(piece.carrier)])[0]
                }
                Scalar::Int(bits) => {
                    self.resize(own[0], bits, piece.carrier.bits(), piece.is_sign_extended)
                }
                Scalar::Float(_) => own[0],
            });
        }
        carried
    }

    fn without_poison(&mut self, value: Value, marks: &Marks) -> Value {
        if marks.is_defined || self.builder.is_constant(value) {
            return value;
        }
        let frozen = self.builder.op(Op::Freeze, &[value]);
        self.precautions.extend(self.builder.defining_inst(frozen));
        frozen
    }

    pub(super) fn ret(&mut self) -> Result<Terminator> {
        let value = match self.cursor.eat("void") {
            true => Typed::void(),
            false => self.typed()?,
        };
        let Passed { ty, marks } = &self.code.prototype.result;
        self.check_type(&value, ty)?;
        let first = self
            .builder
            .parameters(self.builder.entry())
            .first()
            .copied();
        Ok(Terminator::ret(match &self.convention.result {
            Returning::Nothing => None,
            Returning::FirstParameter => first,
            &Returning::Piece(piece) => Some(self.send(&[piece], &value, marks)[0]),
            Returning::Fields(pieces, layout) => {
                let address = first.expect("the result is a parameter");
                let carried = self.send(
                    pieces,
                    &value,
                    &Marks {
                        is_defined: true,
                        ..Marks::default()
                    },
                );
                for (&(offset, ty), carried) in layout.fields.iter().zip(carried) {
                    let field = self.builder.offset(address, offset.into());
                    self.builder.store(ir::Access::new(ty), field, carried);
                }
                None
            }
        }))
    }

    /// `call` or `invoke`, up to the end of its attributes.
    pub(super) fn call(&mut self, is_invoke: bool) -> Result<Typed> {
        self.cursor.flags()?;
        let has_own_convention = self.cursor.convention();
        let (marks, ty) = (self.cursor.marks()?, self.cursor.ty()?);
        let mut fixed = None;
        if self.cursor.eat("(") {
            let is_dots = self
                .cursor
                .list(")", |it| Ok(it.eat("...") || it.ty().map(|_| false)?))?;
            fixed = is_dots.iter().position(|&is_dots| is_dots);
        }
        if self.cursor.eat("asm") {
            return self.assembly(ty, is_invoke);
        }
        let callee = self.cursor.operand(&Type::Pointer)?;
        let global = match callee {
            Operand::Global(name) => Some(self.unit.global(name)?.1),
            _ => None,
        };
        let (arguments, facts) = (self.arguments()?, self.call_facts()?);
        let own_facts = global.map(|it| it.facts).unwrap_or_default();
        if is_invoke && !self.unit.never_unwinds && !facts.never_unwinds && !own_facts.never_unwinds
        {
            return Err(self.unsupported("`invoke`, which is for exception handling,"));
        }
        if let Some(name) = global.and_then(|it| it.name.text.strip_prefix(b"llvm.")) {
            return self.intrinsic(&String::from_utf8_lossy(name), ty, &arguments);
        }
        let returns_twice = |facts: Facts| facts.attributes.contains(Attribute::ReturnsTwice);
        if returns_twice(facts) && !returns_twice(own_facts) {
            return Err(self.unsupported("`returns_twice` on a call and not on its callee"));
        }
        self.returns_twice |= returns_twice(own_facts);

        let is_internal = global.is_some_and(|it| {
            it.symbol.linkage == Linkage::Internal
                && matches!(&it.definition, Definition::Code(code) if code.prototype.is_internal)
        });
        let parameters = arguments.values.iter().zip(arguments.marks);
        let prototype = Prototype {
            result: Passed { ty, marks },
            parameters: Vec::from_iter(parameters.map(|(value, marks)| Passed {
                ty: value.ty.clone(),
                marks,
            })),
            fixed,
            is_internal: is_internal || has_own_convention,
        };
        let callee = self.evaluate(&Type::Pointer, &callee)?.parts[0];
        self.emit_call(callee, prototype, &arguments.values)
    }

    pub(super) fn arguments(&mut self) -> Result<Arguments> {
        let (mut arguments, mut is_first) = (Arguments::default(), true);
        self.cursor.expect("(")?;
        while !self.cursor.eat(")") {
            if !std::mem::take(&mut is_first) {
                self.cursor.expect(",")?;
            }
            if self.cursor.eat("metadata") {
                match self.cursor.peek().kind {
                    Kind::Metadata => _ = self.cursor.metadata()?,
                    _ => _ = self.cursor.typed_operand()?,
                }
                continue;
            }
            let ty = self.cursor.ty()?;
            arguments.marks.push(self.cursor.marks()?);
            arguments.values.push(self.value_of(ty)?);
        }
        Ok(arguments)
    }

    pub(super) fn call_facts(&mut self) -> Result<Facts> {
        let mut facts = Facts::default();
        loop {
            let token = self.cursor.peek();
            match token.kind {
                _ if token.starts_line || token.is("to") => return Ok(facts),
                Kind::Word | Kind::Group | Kind::Text => {
                    self.cursor.fact(&mut facts, self.unit.groups)?;
                }
                _ if token.is("[") => {
                    let tag = self.cursor.peek_second().string();
                    if ![
                        "align",
                        "nonnull",
                        "dereferenceable",
                        "separate_storage",
                        "cold",
                        "ignore",
                    ]
                    .contains(&&*tag)
                    {
                        return Err(self.unsupported(format_args!("the operand bundle `{tag}`")));
                    }
                    self.cursor.skip_enclosed("[", "]")?;
                }
                _ => return Ok(facts),
            }
        }
    }

    fn emit_call(
        &mut self,
        callee: Value,
        prototype: Prototype,
        values: &[Typed],
    ) -> Result<Typed> {
        let convention = Convention::new(&prototype, self.unit.machine, self.builder.origin)?;
        let mut args = Vec::new();
        if let Returning::Fields(_, layout) = &convention.result {
            args.push(self.slot(layout.size, layout.align, None));
        }
        let passed = convention.parameters.iter().zip(&prototype.parameters);
        for ((passing, passed), value) in passed.zip(values) {
            match *passing {
                Passing::Pieces(ref pieces) => args.extend(self.send(pieces, value, &passed.marks)),
                Passing::OnStack => args.push(value.parts[0]),
                Passing::ByAddress(size, align) => {
                    let copy = self.slot(size, align, None);
                    self.builder.copy_memory(copy, value.parts[0], size, align);
                    args.push(copy);
                }
            }
        }
        let result = self.builder.call(callee, convention.signature, &args);
        let parts = match (convention.result, result) {
            (Returning::Piece(piece), Some(carried)) => self.receive(piece, carried),
            (Returning::Fields(pieces, layout), _) => {
                let (mut parts, place) = (Parts::new(), Place::plain(args[0], layout.align));
                for (piece, &(offset, _)) in pieces.into_iter().zip(&layout.fields) {
                    let whole = match piece.carrier {
                        ty if ty.is_float() => Scalar::Float(ty),
                        ty => Scalar::Int(ty.bits()),
                    };
                    let carried = self.load_scalar(place, offset.into(), whole);
                    parts.extend(self.receive(piece, carried));
                }
                parts
            }
            _ => Parts::new(),
        };
        Ok(Typed::new(prototype.result.ty, parts))
    }

    pub(super) fn va_arg(&mut self) -> Result<Typed> {
        let list = self.single(&Type::Pointer)?;
        self.cursor.expect(",")?;
        let ty = self.cursor.ty()?;
        let instruction = Instruction::new(Op::VaArg, &[list]);
        let value = match ty.scalar() {
            Some(Scalar::Float(ty)) => self.builder.define(ty, instruction),
            Some(Scalar::Int(bits)) => {
                let whole = self.builder.define(container(bits), instruction);
                self.wrap(whole, bits)
            }
            None => return Err(self.unsuited("va_arg", &ty)),
        };
        Ok(Typed::new(ty, [value]))
    }
}
