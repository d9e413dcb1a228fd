//! Calls, parameters and results.
//!
//! The pieces of an aggregate go through a buffer in the frame, since the last may reach past its end.

use callpipe_ir::{Parameter, Signature, Value};

use super::convention::{Form, Lowered, Piece, extent};
use super::function::Writer;
use super::spelling::type_name;

impl Writer<'_> {
    /// Room for what `parameter` passes, and for any piece that begins within that.
    fn buffer(&mut self, parameter: &Parameter) -> String {
        let (size, align) = extent(parameter);
        self.object(size + 8, align.max(8))
    }

    fn load_pieces(&mut self, buffer: &str, pieces: &[Piece]) -> Vec<String> {
        let load = |&(offset, ty): &Piece| {
            let address = self.offset(buffer, offset.into());
            self.temporary(format_args!("load {ty}, ptr {address}, align 1"))
        };
        pieces.iter().map(load).collect()
    }

    /// A piece may be wider than its field, but then the next one overwrites the excess.
    fn store_pieces(&mut self, buffer: &str, pieces: &[Piece], values: &[String]) {
        for (&(offset, ty), value) in pieces.iter().zip(values) {
            let address = self.offset(buffer, offset.into());
            self.line(format_args!("store {ty} {value}, ptr {address}, align 1"));
        }
    }

    fn copy_aggregate(&mut self, to: &str, from: &str, parameter: &Parameter) {
        let copy = self.copy_memory([to, from], &extent(parameter).0.to_string(), 1);
        self.line(copy);
    }

    /// Gives the function's parameters their values, and returns the list that declares LLVM's.
    pub fn receive_parameters(&mut self, lowered: &Lowered) -> String {
        let mut incoming = Vec::new();
        for (index, &value) in self
            .function
            .parameters(self.function.entry())
            .iter()
            .enumerate()
        {
            let parameter = &lowered.signature.parameters[index];
            let name = match (&lowered.forms[index], parameter) {
                (Form::Returned(_), _) => self.buffer(parameter),
                (Form::Pieces(pieces), _) => {
                    let names = Vec::from_iter(pieces.iter().map(|_| self.fresh_name()));
                    let buffer = self.buffer(parameter);
                    self.store_pieces(&buffer, pieces, &names);
                    incoming.extend(names);
                    buffer
                }
                (Form::OnStack, &Parameter::Scalar(ty)) => {
                    let address = self.names[&value].clone();
                    incoming.push(address.clone());
                    self.temporary(format_args!("load {}, ptr {address}", type_name(ty)))
                }
                _ => {
                    incoming.push(self.names[&value].clone());
                    continue;
                }
            };
            self.names.insert(value, name);
        }
        let mut names = incoming.into_iter();
        lowered
            .list(|ty, attributes| format!("{ty}{attributes} {}", names.next().unwrap_or_default()))
    }

    pub fn ret(&mut self, value: Option<Value>, lowered: &Lowered) -> String {
        let (ty, pieces) = (lowered.result(), lowered.returned());
        if let Some(value) = value {
            return format!("ret {ty} {}", self.scalar(value).1);
        }
        if pieces.is_empty() {
            return "ret void".into();
        }
        let buffer = self.pointer(self.function.parameters(self.function.entry())[0]);
        let values = self.load_pieces(&buffer, pieces);
        if let [only] = &values[..] {
            return format!("ret {ty} {only}");
        }
        let mut whole = String::from("poison");
        for (index, (&(_, own), value)) in pieces.iter().zip(values).enumerate() {
            whole = self.temporary(format_args!(
                "insertvalue {ty} {whole}, {own} {value}, {index}"
            ));
        }
        format!("ret {ty} {whole}")
    }

    /// The text of a call, unless its result is in pieces, and so all of it has been written.
    pub fn call(&mut self, signature: &Signature, args: &[Value]) -> Option<String> {
        let lowered = Lowered::new(signature, self.unit.machine);
        let mut list = Vec::new();
        for (index, (parameter, &arg)) in signature.parameters.iter().zip(&args[1..]).enumerate() {
            let values = match (&lowered.forms[index], parameter) {
                (Form::Scalar(_), _) => vec![self.scalar(arg).1],
                (Form::Returned(_), _) => Vec::new(),
                (Form::OnStack, Parameter::Scalar(_)) => {
                    let ((ty, value), buffer) = (self.scalar(arg), self.buffer(parameter));
                    self.store_pieces(&buffer, &[(0, ty)], &[value]);
                    vec![buffer]
                }
                (Form::ResultAddress, _) => vec![self.pointer(arg)],
                // Our address need not be aligned as the type is, and that of a `byval` must be.
                (form @ (Form::Pieces(_) | Form::Reference | Form::OnStack), _) => {
                    let (from, buffer) = (self.pointer(arg), self.buffer(parameter));
                    self.copy_aggregate(&buffer, &from, parameter);
                    match form {
                        Form::Pieces(pieces) => self.load_pieces(&buffer, pieces),
                        _ => vec![buffer],
                    }
                }
            };
            let typed = lowered.parameters(index).into_iter().zip(values);
            list.extend(typed.map(|((ty, attributes), value)| format!("{ty}{attributes} {value}")));
        }
        let mut ty = lowered.result_with_attributes();
        if signature.fixed.is_some() {
            ty += &format!(" ({})", lowered.list(|ty, _| ty.into()));
        }
        let call = format!("call {ty} {}({})", self.pointer(args[0]), list.join(", "));
        let pieces = lowered.returned();
        if pieces.is_empty() {
            return Some(call);
        }
        let (whole, ty) = (self.temporary(call), lowered.result());
        let values = match pieces.len() {
            1 => vec![whole],
            count => (0..count)
                .map(|index| self.temporary(format_args!("extractvalue {ty} {whole}, {index}")))
                .collect(),
        };
        let (buffer, to) = (self.buffer(&signature.parameters[0]), self.pointer(args[1]));
        self.store_pieces(&buffer, pieces, &values);
        self.copy_aggregate(&to, &buffer, &signature.parameters[0]);
        None
    }
}
