//! The nodes of `.debug_info`, and their encoding (DWARF 5, section 7.5).
//!
//! A *debugging information entry* starts with the code of an *abbreviation*, which lists its
//! attributes and their forms, and goes on with just their values. Functions are written in
//! parallel, so they cannot number abbreviations as they go. Instead one table has every [`Shape`],
//! with every choice among the parts that it may leave out.

use callpipe_asm::{Chunk, Operation, Symbol, Value};
use gimli::constants::*;
use gimli::leb128::write::Leb128;

use super::shared_label;

struct Layout {
    tag: DwTag,
    required: &'static [(DwAt, DwForm)],
    optional: &'static [(DwAt, DwForm)],
    may_have_children: bool,
}

macro_rules! shapes {
    ($($name:ident: $tag:ident $required:tt $optional:tt $children:literal,)*) => {
        /// A kind of entry. Its fields are given in the order of its attributes here.
        #[derive(Clone, Copy)]
        pub enum Shape { $($name,)* }

        const LAYOUTS: &[Layout] = &[$(Layout {
            tag: $tag,
            required: &$required,
            optional: &$optional,
            may_have_children: $children,
        },)*];
    };
}

const NAME: (DwAt, DwForm) = (DW_AT_name, DW_FORM_string);
const TYPE: (DwAt, DwForm) = (DW_AT_type, DW_FORM_ref4);
const SIZE: (DwAt, DwForm) = (DW_AT_byte_size, DW_FORM_udata);
const FILE: (DwAt, DwForm) = (DW_AT_decl_file, DW_FORM_udata);
const LINE: (DwAt, DwForm) = (DW_AT_decl_line, DW_FORM_udata);
const START: (DwAt, DwForm) = (DW_AT_low_pc, DW_FORM_addr);
const RANGES: (DwAt, DwForm) = (DW_AT_ranges, DW_FORM_sec_offset);
const LOCATION: (DwAt, DwForm) = (DW_AT_location, DW_FORM_exprloc);
const LOCATIONS: (DwAt, DwForm) = (DW_AT_location, DW_FORM_sec_offset);
const EXTERNAL: (DwAt, DwForm) = (DW_AT_external, DW_FORM_flag);
const PROTOTYPED: (DwAt, DwForm) = (DW_AT_prototyped, DW_FORM_flag);
const DECLARATION: (DwAt, DwForm) = (DW_AT_declaration, DW_FORM_flag);

shapes! {
    Unit: DW_TAG_compile_unit [(DW_AT_producer, DW_FORM_string), (DW_AT_language, DW_FORM_udata), NAME,
        (DW_AT_comp_dir, DW_FORM_string), START, RANGES, (DW_AT_stmt_list, DW_FORM_sec_offset)] [] true,

    Base: DW_TAG_base_type [NAME, SIZE, (DW_AT_encoding, DW_FORM_udata)] [] false,
    Pointer: DW_TAG_pointer_type [SIZE] [TYPE] false,
    Const: DW_TAG_const_type [] [TYPE] false,
    Volatile: DW_TAG_volatile_type [] [TYPE] false,
    Restrict: DW_TAG_restrict_type [] [TYPE] false,
    Atomic: DW_TAG_atomic_type [] [TYPE] false,
    Typedef: DW_TAG_typedef [NAME] [TYPE] false,
    Array: DW_TAG_array_type [] [TYPE] true,
    Length: DW_TAG_subrange_type [] [(DW_AT_count, DW_FORM_udata)] false,
    ComputedLength: DW_TAG_subrange_type [] [(DW_AT_count, DW_FORM_exprloc)] false,
    Struct: DW_TAG_structure_type [DECLARATION] [NAME, SIZE] true,
    Union: DW_TAG_union_type [DECLARATION] [NAME, SIZE] true,
    Member: DW_TAG_member [TYPE, (DW_AT_data_member_location, DW_FORM_udata)] [NAME] false,
    BitField: DW_TAG_member [TYPE, (DW_AT_data_bit_offset, DW_FORM_udata), (DW_AT_bit_size, DW_FORM_udata)] [NAME] false,
    Enum: DW_TAG_enumeration_type [TYPE, SIZE] [NAME] true,
    Enumerator: DW_TAG_enumerator [NAME, (DW_AT_const_value, DW_FORM_sdata)] [] false,
    FunctionType: DW_TAG_subroutine_type [PROTOTYPED] [TYPE] true,
    ParameterType: DW_TAG_formal_parameter [TYPE] [] false,
    MoreParameters: DW_TAG_unspecified_parameters [] [] false,

    Function: DW_TAG_subprogram [NAME, FILE, LINE, EXTERNAL, PROTOTYPED, START, (DW_AT_high_pc, DW_FORM_addr),
        (DW_AT_frame_base, DW_FORM_exprloc)] [TYPE] true,
    InlinedFunction: DW_TAG_subprogram [NAME, FILE, LINE, PROTOTYPED, (DW_AT_inline, DW_FORM_udata)] [TYPE] false,
    InlinedCall: DW_TAG_inlined_subroutine [(DW_AT_abstract_origin, DW_FORM_ref4), RANGES,
        (DW_AT_call_file, DW_FORM_udata), (DW_AT_call_line, DW_FORM_udata)] [] true,
    Block: DW_TAG_lexical_block [RANGES] [] true,
    Parameter: DW_TAG_formal_parameter [NAME, FILE, LINE] [TYPE, LOCATION, LOCATIONS] false,
    Variable: DW_TAG_variable [NAME, FILE, LINE, EXTERNAL, DECLARATION] [TYPE, LOCATION, LOCATIONS] false,
    Procedure: DW_TAG_dwarf_procedure [LOCATIONS] [] false,
}

impl Layout {
    /// Each bit of a choice says whether an optional attribute is there; the highest is for children.
    fn choices(&self) -> u64 {
        1 << (self.optional.len() + usize::from(self.may_have_children))
    }
}

/// Appends the contents of `.debug_abbrev`.
pub fn write_abbreviations(out: &mut Chunk) {
    let choices = (LAYOUTS.iter())
        .flat_map(|layout| (0..layout.choices()).map(move |choice| (layout, choice)));
    for (code, (layout, choice)) in (1..).zip(choices) {
        let chosen = (0..)
            .zip(layout.optional)
            .filter(|(bit, _)| choice >> bit & 1 == 1);
        let chosen = Vec::from_iter(chosen.map(|(_, each)| each));
        // These are two forms of one attribute, which no entry may have twice.
        if chosen.contains(&&LOCATION) && chosen.contains(&&LOCATIONS) {
            continue;
        }
        let attributes = layout.required.iter().chain(chosen);
        let numbers = [code, layout.tag.0.into(), choice >> layout.optional.len()];
        let numbers = (numbers.into_iter())
            .chain(attributes.flat_map(|(name, form)| [name.0.into(), form.0.into()]))
            .chain([0, 0]);
        let mut bytes = Vec::new();
        for number in numbers {
            bytes.extend(Leb128::unsigned(number).bytes());
        }
        out.bytes(&bytes);
    }
    out.data(1, 0);
}

/// A program for DWARF's stack machine.
#[derive(Clone, Default)]
pub struct Expression {
    pub bytes: Vec<u8>,
    /// The operand of its last operation, if that is a word that only the linker knows.
    pub last: Option<Operation>,
}

impl Expression {
    pub fn then(mut self, operation: DwOp) -> Self {
        self.bytes.push(operation.0);
        self
    }

    pub fn then_with(self, operation: DwOp, operand: i64) -> Self {
        let mut longer = self.then(operation);
        longer.bytes.extend(Leb128::signed(operand).bytes());
        longer
    }
}

/// The value of an attribute.
#[derive(Clone)]
pub enum Field<'a> {
    /// An optional attribute is left out.
    Absent,
    Flag(bool),
    Number(u64),
    Signed(i64),
    Text(&'a str),
    Address(Value),
    /// A place in another section of debug information.
    Offset(Value),
    /// The label of another entry.
    Reference(Symbol),
    /// Programs that run one after the other.
    Program(Vec<Expression>),
}

impl Field<'_> {
    fn write(&self, address_size: u8, out: &mut Chunk) {
        let mut number = |encoded: Leb128| {
            for &byte in encoded.bytes().iter() {
                out.data(1, i64::from(byte));
            }
        };
        match *self {
            Field::Absent => {}
            Field::Flag(flag) => out.data(1, i64::from(flag)),
            Field::Number(unsigned) => number(Leb128::unsigned(unsigned)),
            Field::Signed(signed) => number(Leb128::signed(signed)),
            Field::Text(text) => {
                let bytes = text.bytes().filter(|&byte| byte != 0).chain([0]);
                out.bytes(&Vec::from_iter(bytes))
            }
            Field::Address(value) => out.data(address_size, value),
            Field::Offset(value) => out.data(4, value),
            Field::Reference(label) => {
                let offset = out.difference(Value::address(label, 0), shared_label("info"));
                out.data(4, offset)
            }
            Field::Program(ref parts) => {
                let size = |part: &Expression| {
                    part.bytes.len() as u64 + part.last.map_or(0, |_| address_size.into())
                };
                number(Leb128::unsigned(parts.iter().map(size).sum()));
                for part in parts {
                    out.bytes(&part.bytes);
                    if let Some(word) = part.last {
                        out.push(word);
                    }
                }
            }
        }
    }
}

/// A debugging information entry.
pub struct Entry<'a> {
    shape: Shape,
    fields: Vec<Field<'a>>,
    label: Option<Symbol>,
    pub children: Vec<Entry<'a>>,
}

impl<'a> Entry<'a> {
    pub fn new(shape: Shape, fields: impl Into<Vec<Field<'a>>>) -> Self {
        Entry {
            shape,
            fields: fields.into(),
            label: None,
            children: Vec::new(),
        }
    }

    /// The same with a label, for other entries to refer to.
    pub fn at(self, label: impl Into<Symbol>) -> Self {
        Entry {
            label: Some(label.into()),
            ..self
        }
    }

    pub fn with(mut self, children: impl IntoIterator<Item = Entry<'a>>) -> Self {
        self.children.extend(children);
        self
    }

    fn code(&self) -> u64 {
        let (earlier, layout) = (
            &LAYOUTS[..self.shape as usize],
            &LAYOUTS[self.shape as usize],
        );
        debug_assert_eq!(
            self.fields.len(),
            layout.required.len() + layout.optional.len()
        );
        let optional = self.fields[layout.required.len()..].iter();
        let present = optional.map(|field| !matches!(field, Field::Absent));
        let bits = present.chain([!self.children.is_empty()]).rev();
        let choice = bits.fold(0, |choice, is_there| choice << 1 | u64::from(is_there));
        1 + earlier.iter().map(Layout::choices).sum::<u64>() + choice
    }

    /// Appends the entry and its children, and leaves room for more children.
    pub fn open(&self, address_size: u8, out: &mut Chunk) {
        if let Some(label) = self.label {
            out.label(label);
        }
        for field in [Field::Number(self.code())].iter().chain(&self.fields) {
            field.write(address_size, out);
        }
        for child in &self.children {
            child.write(address_size, out);
        }
    }

    pub fn end_children(out: &mut Chunk) {
        out.data(1, 0);
    }

    pub fn write(&self, address_size: u8, out: &mut Chunk) {
        self.open(address_size, out);
        if !self.children.is_empty() {
            Entry::end_children(out);
        }
    }
}
