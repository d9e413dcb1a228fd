//! Reads IR text into the syntax tree, with a function for each rule of the grammar.

use std::sync::Arc;

use callpipe_core::{Name, Result, SourceFile};

use super::literal::{Address, read_address};
use super::scan::Scanner;
use super::syntax::{self, Typed};
use crate::debug::{Home, Unit};
use crate::{
    Access, Aggregate, AliasClass, AsmOperand, AsmType, Attribute, Case, Contents, Data, Detail,
    Exit, Footprint, InlineAsm, Item, LaneOp, Linkage, MemoryType, Op, Ordering, Parameter,
    Position, Reach, Region, Shape, Signature, Symbol, SymbolKind, Type, Visibility,
};

/// `ir VERSION TARGET "source"? (asm "text" | debug | symbol)*`
pub fn module(file: &SourceFile) -> Result<syntax::Module> {
    let input = &mut Scanner::new(file);
    let origin = input.origin();
    input.require("a first line such as `ir 2 riscv64`", |word| {
        (word == "ir").then_some(())
    })?;
    let (version, target) = (
        input.number()?,
        input.word("a target", char::is_alphabetic)?,
    );
    let source = if input.is_on_same_line() {
        input.string()?
    } else {
        file.name().into()
    };
    let position = if input.eat("position") {
        input.require(
            "`absolute`, `relative`, `executable` or `library`",
            Position::from_name,
        )?
    } else {
        Position::Absolute
    };
    let mut tree = syntax::Module {
        version,
        target,
        source,
        position,
        assembly: Vec::new(),
        symbols: Vec::new(),
        functions: Vec::new(),
        debug: None,
        origin,
    };
    while !input.peek().is_empty() {
        if input.eat("asm") {
            tree.assembly.push(input.string()?);
            continue;
        }
        if input.eat("debug") {
            debug(input, tree.debug.get_or_insert_default())?;
            continue;
        }
        let mut symbol = qualified_kind(input)?;
        let name = symbol_name(input)?;
        if input.eat("(") {
            symbol.contents = Contents::Code;
            tree.functions.push(function(input, name, &symbol)?);
        } else if input.eat("=") {
            symbol.contents = if input.eat("{") {
                Contents::Data(Data(input.list("}", item)?))
            } else {
                Contents::Alias(symbol_name(input)?)
            };
        }
        tree.symbols.push(syntax::NamedSymbol { name, symbol });
    }
    Ok(tree)
}

/// After `debug`: `directory "name" | file N "name" | type N JSON | global JSON | function @name JSON`
fn debug(input: &mut Scanner, unit: &mut Unit) -> Result<()> {
    if input.eat("directory") {
        unit.directory = input.string()?;
    } else if input.eat("file") {
        input.expect(&unit.files.len().to_string())?;
        unit.files.push(input.string()?);
    } else if input.eat("type") {
        input.expect(&unit.types.len().to_string())?;
        unit.types.push(input.json()?);
    } else if input.eat("global") {
        unit.globals.push(input.json()?);
    } else if input.eat("function") {
        unit.functions.insert(symbol_name(input)?, input.json()?);
    } else {
        return Err(input.expected("`directory`, `file`, `type`, `global` or `function`"));
    }
    Ok(())
}

/// `(!scope N)?`, before an instruction or terminator.
fn scope(input: &mut Scanner) -> Result<u32> {
    if input.eat("!scope") {
        input.number()
    } else {
        Ok(0)
    }
}

fn symbol_name(input: &mut Scanner) -> Result<Name> {
    input.require("a symbol such as `@name`", |word| {
        read_address(word)
            .filter(|address| address.1 == 0)
            .map(|address| address.0)
    })
}

/// `(linkage | visibility | attribute | align N | section "name" | march "name" | constructor N | destructor N | footprint)* kind`
fn qualified_kind(input: &mut Scanner) -> Result<Symbol> {
    let mut symbol = Symbol::new(
        SymbolKind::Data,
        Linkage::External,
        Contents::Declared,
        input.origin(),
    );
    loop {
        if let Some(linkage) = input.accept(Linkage::from_name) {
            symbol.linkage = linkage;
        } else if let Some(visibility) = input.accept(Visibility::from_name) {
            symbol.visibility = visibility;
        } else if let Some(attribute) = input.accept(Attribute::from_name) {
            symbol.attributes.insert(attribute);
        } else if input.eat("align") {
            symbol.align = input.number()?;
        } else if input.eat("section") {
            symbol.section = Some(input.string()?);
        } else if input.eat("march") {
            symbol.march = Some(input.string()?);
        } else if input.eat("constructor") {
            symbol.constructor = Some(input.number()?);
        } else if input.eat("destructor") {
            symbol.destructor = Some(input.number()?);
        } else if input.eat("reads") {
            symbol.footprint = Some(Box::new(footprint(input)?));
        } else {
            symbol.kind = input.require(
                "`function`, `data`, `constant` or `thread_local`",
                SymbolKind::from_name,
            )?;
            return Ok(symbol);
        }
    }
}

/// After `reads`: `[region, …] writes [region, …] borrows [N, …]`
fn footprint(input: &mut Scanner) -> Result<Footprint> {
    input.expect("[")?;
    let reads = input.list("]", region)?;
    input.expect("writes")?;
    input.expect("[")?;
    let writes = input.list("]", region)?;
    input.expect("borrows")?;
    input.expect("[")?;
    Ok(Footprint {
        reads,
        writes,
        borrows: input.list("]", Scanner::number)?,
    })
}

/// `(N | @name | errno | escaped | any) (alias N.N)?`
fn region(input: &mut Scanner) -> Result<Region> {
    let what = "a parameter's position, a symbol, `errno`, `escaped` or `any`";
    let reach = input.require(what, |word| match (word, read_address(word)) {
        ("errno", _) => Some(Reach::Errno),
        ("escaped", _) => Some(Reach::Escaped),
        ("any", _) => Some(Reach::Any),
        (_, Some(Address(name, 0))) => Some(Reach::Symbol(name)),
        _ => word.parse().ok().map(Reach::Parameter),
    })?;
    let class = alias_class(input)?;
    Ok(Region { reach, class })
}

/// `(alias N.N)?`
fn alias_class(input: &mut Scanner) -> Result<AliasClass> {
    if !input.eat("alias") {
        return Ok(AliasClass::ANY);
    }
    input.require("an alias class such as `3.0`", |word| {
        let (scalar, member) = word.split_once('.')?;
        Some(AliasClass {
            scalar: scalar.parse().ok()?,
            member: member.parse().ok()?,
        })
    })
}

/// `"bytes" | zeros N | @name+N | iN [N, …] | iN @name - @name`
fn item(input: &mut Scanner) -> Result<Item> {
    if input.peek().starts_with('"') {
        return Ok(Item::Numbers {
            width: 1,
            bytes: input.bytes()?,
        });
    } else if input.eat("zeros") {
        return Ok(Item::Zeros(input.number()?));
    } else if let Some(Address(name, offset)) = input.accept(read_address) {
        return Ok(Item::Address(name, offset));
    }
    let bits = input.require("a piece of data", |word| {
        word.strip_prefix('i')?
            .parse::<u8>()
            .ok()
            .filter(|bits| matches!(bits, 8 | 16 | 32 | 64))
    })?;
    let width = bits / 8;
    if !input.eat("[") {
        let plus = symbol_name(input)?;
        input.expect("-")?;
        return Ok(Item::Difference {
            width,
            plus,
            minus: symbol_name(input)?,
        });
    }
    let fits = |number: &i128| (-(1 << (bits - 1))..1 << bits).contains(number);
    let numbers = input.list("]", |input| {
        input.require("a number in range", |word| word.parse().ok().filter(fits))
    })?;
    let bytes = numbers
        .iter()
        .flat_map(|number| number.to_le_bytes().into_iter().take(width.into()))
        .collect();
    Ok(Item::Numbers { width, bytes })
}

fn value_type(input: &mut Scanner) -> Result<Type> {
    input.require("a type", Type::from_name)
}

fn memory_type(input: &mut Scanner) -> Result<MemoryType> {
    input.require("a memory type", MemoryType::from_name)
}

fn operand(input: &mut Scanner) -> Result<String> {
    input.word("an operand", |first| {
        first.is_ascii_alphanumeric() || "%@$-".contains(first)
    })
}

/// `%name (: type)?`
fn typed(input: &mut Scanner) -> Result<Typed> {
    let name = input.word("a value such as `%x`", |first| first == '%')?;
    Ok(Typed {
        name,
        ty: if input.eat(":") {
            Some(value_type(input)?)
        } else {
            None
        },
    })
}

/// `size N align N`
fn size_and_align(input: &mut Scanner) -> Result<(u64, u32)> {
    input.expect("size")?;
    let size = input.number()?;
    input.expect("align")?;
    Ok((size, input.number()?))
}

/// `{ size N align N opaque? complex? (, type at N)* }`
fn aggregate(input: &mut Scanner) -> Result<Arc<Aggregate>> {
    input.expect("{")?;
    let (size, align) = size_and_align(input)?;
    let mut layout = Aggregate {
        size,
        align,
        fields: Vec::new(),
        is_opaque: input.eat("opaque"),
        is_complex: input.eat("complex"),
    };
    while input.eat(",") {
        let ty = memory_type(input)?;
        input.expect("at")?;
        layout.fields.push((input.number()?, ty));
    }
    input.expect("}")?;
    Ok(Arc::new(layout))
}

/// After `(`: a list of `... | (type | result? aggregate) operand`, then `)`.
fn passed(input: &mut Scanner) -> Result<(Signature, Vec<String>)> {
    let (mut signature, mut values) = (Signature::default(), Vec::new());
    input.list(")", |input| {
        if input.eat("...") {
            signature.fixed = Some(values.len());
            return Ok(());
        }
        signature.parameters.push(match input.peek() {
            "{" => Parameter::Aggregate(aggregate(input)?),
            _ if input.eat("result") => Parameter::Result(aggregate(input)?),
            _ => Parameter::Scalar(value_type(input)?),
        });
        operand(input).map(|value| values.push(value))
    })?;
    Ok((signature, values))
}

/// After `(`: `passed (-> type)? { declaration* body (name (typed, …)? : body)* }`
fn function(input: &mut Scanner, name: Name, symbol: &Symbol) -> Result<syntax::Function> {
    let (mut signature, names) = passed(input)?;
    signature.result = if input.eat("->") {
        Some(value_type(input)?)
    } else {
        None
    };
    let (labels, variables, slots, homes, blocks) = Default::default();
    let mut tree = syntax::Function {
        name,
        signature,
        labels,
        restrict: Vec::new(),
        profile: None,
        variables,
        slots,
        homes,
        blocks,
        origin: symbol.origin,
    };
    input.expect("{")?;
    loop {
        let origin = input.origin();
        if input.eat("label") {
            tree.labels.push(symbol_name(input)?);
        } else if input.eat("restrict") {
            tree.restrict.push(operand(input)?);
        } else if input.eat("profile") {
            let mut count = |word| input.expect(word).and_then(|()| input.number());
            let (calls, hot) = (count("calls")?, count("hot")?);
            tree.profile = Some(crate::Profile { calls, hot });
        } else if input.eat("var") {
            tree.variables.push(typed(input)?);
        } else if input.eat("slot") {
            let name = input.word("a slot such as `$x`", |first| first == '$')?;
            let (size, align) = size_and_align(input)?;
            tree.slots.push(syntax::Slot {
                name,
                size,
                align,
                origin,
            });
        } else if input.eat("home") {
            tree.homes.push(Home {
                key: input.number()?,
                is_indirect: input.eat("indirect"),
                slot: operand(input)?,
            });
        } else {
            break;
        }
    }
    let parameters = names
        .into_iter()
        .map(|name| Typed { name, ty: None })
        .collect();
    tree.blocks
        .push(body(input, String::new(), parameters, &tree.variables)?);
    while !input.eat("}") {
        let name = input.word("a block or `}`", char::is_alphabetic)?;
        let parameters = if input.eat("(") {
            input.list(")", typed)?
        } else {
            Vec::new()
        };
        input.expect(":")?;
        tree.blocks
            .push(body(input, name, parameters, &tree.variables)?);
    }
    Ok(tree)
}

/// `instruction* terminator`
fn body(
    input: &mut Scanner,
    name: String,
    parameters: Vec<Typed>,
    variables: &[Typed],
) -> Result<syntax::Block> {
    let mut instructions = Vec::new();
    let terminator = loop {
        let scope = scope(input)?;
        if !input.peek().starts_with('%') && Op::from_name(input.peek()).is_none() {
            break terminator(input, scope)?;
        }
        instructions.push(instruction(input, scope, variables)?);
    };
    Ok(syntax::Block {
        name,
        parameters,
        instructions,
        terminator,
        comment: String::new(),
    })
}

/// `(typed =)? op nsw? strict? detail operand, …`
fn instruction(
    input: &mut Scanner,
    scope: u32,
    variables: &[Typed],
) -> Result<syntax::Instruction> {
    let origin = input.origin();
    let result = input
        .peek()
        .starts_with('%')
        .then(|| typed(input))
        .transpose()?;
    if result.is_some() {
        input.expect("=")?;
    }
    let op = input.require("an operation", Op::from_name)?;
    let (nsw, strict) = (input.eat("nsw"), input.eat("strict"));
    let (detail, args) = match op.shape() {
        Shape::Access { .. } => access(input, Detail::Access)?,
        _ if matches!(op, Op::VLoad | Op::VStore | Op::Gather) => {
            access(input, Detail::LaneAccess)?
        }
        _ if matches!(op, Op::Each | Op::Reduce) => {
            let op = input.require("an operation on lanes", LaneOp::from_name)?;
            (Detail::Lanes(op), operands(input)?)
        }
        _ if op == Op::Shuffle => {
            input.expect("[")?;
            let picks = input.list("]", Scanner::number)?;
            (Detail::Shuffle(picks.into()), operands(input)?)
        }
        _ if op == Op::Machine => (Detail::Machine(input.string()?.into()), operands(input)?),
        Shape::Asm => inline_asm(input)?,
        Shape::Call => {
            let callee = operand(input)?;
            input.expect("(")?;
            let (mut signature, args) = passed(input)?;
            let declared = |result: &Typed| {
                variables
                    .iter()
                    .find(|variable| variable.name == result.name)?
                    .ty
            };
            signature.result = result
                .as_ref()
                .and_then(|result| result.ty.or_else(|| declared(result)));
            (
                Detail::Call(Box::new(signature)),
                [vec![callee], args].concat(),
            )
        }
        _ if input.peek() == "{" => (Detail::Aggregate(aggregate(input)?), operands(input)?),
        _ if input.eat("align") => (Detail::Align(input.number()?), operands(input)?),
        _ => (Detail::None, operands(input)?),
    };
    Ok(syntax::Instruction {
        op,
        result,
        args,
        nsw,
        strict,
        comment: String::new(),
        detail,
        scope,
        origin,
    })
}

fn operands(input: &mut Scanner) -> Result<Vec<String>> {
    let mut args = Vec::new();
    while if args.is_empty() {
        input.is_on_same_line()
    } else {
        input.eat(",")
    } {
        args.push(operand(input)?);
    }
    Ok(args)
}

/// `volatile? unaligned? ordering? type operand, … (alias N.N)? (restrict N)?`
fn access(input: &mut Scanner, detail: fn(Access) -> Detail) -> Result<(Detail, Vec<String>)> {
    let (is_volatile, is_unaligned) = (input.eat("volatile"), input.eat("unaligned"));
    let ordering = input.accept(Ordering::from_name);
    let mut access = Access {
        is_volatile,
        is_unaligned,
        ordering,
        ..Access::new(memory_type(input)?)
    };
    let args = operands(input)?;
    access.alias = alias_class(input)?;
    if input.eat("restrict") {
        access.restrict = input.number()?;
    }
    Ok((detail(access), args))
}

/// `"template" ("constraint" type operand, …) ["clobber", …]`
fn inline_asm(input: &mut Scanner) -> Result<(Detail, Vec<String>)> {
    let template = input.string()?;
    input.expect("(")?;
    let pairs = input.list(")", |input| {
        Ok((
            AsmOperand {
                constraint: input.string()?,
                ty: input.require("a memory type or a vector type", AsmType::from_name)?,
            },
            operand(input)?,
        ))
    })?;
    let (operands, args) = pairs.into_iter().unzip();
    input.expect("[")?;
    let clobbers = input.list("]", Scanner::string)?;
    Ok((
        Detail::Asm(Arc::new(InlineAsm {
            template,
            operands,
            clobbers,
        })),
        args,
    ))
}

/// `name (operand, …)? (weight N)?`
fn edge(input: &mut Scanner) -> Result<syntax::Edge> {
    let block = input.word("a block", char::is_alphabetic)?;
    Ok(syntax::Edge {
        block,
        args: if input.eat("(") {
            input.list(")", operand)?
        } else {
            Vec::new()
        },
        weight: if input.is_on_same_line() && input.eat("weight") {
            input.number()?
        } else {
            0
        },
    })
}

/// `keyword hint? operand? (, guard? edge)*`, where a guard is a label or `[N to N, …]`.
fn terminator(input: &mut Scanner, scope: u32) -> Result<syntax::Terminator> {
    let origin = input.origin();
    let mut exit = input.require("an instruction or a terminator", |word| match word {
        "jump" => Some(Exit::Jump),
        "branch" => Some(Exit::Branch { likely: None }),
        "switch" => Some(Exit::Switch(Vec::new())),
        "indirect_jump" => Some(Exit::IndirectJump(Vec::new())),
        "return" => Some(Exit::Return),
        "trap" => Some(Exit::Trap),
        "unreachable" => Some(Exit::Unreachable),
        _ => None,
    })?;
    if let Exit::Branch { likely } = &mut exit {
        *likely = input
            .accept(|word| (word == "likely" || word == "unlikely").then_some(word == "likely"));
    }
    let mut edges = if exit == Exit::Jump {
        vec![edge(input)?]
    } else {
        Vec::new()
    };
    let operand = (input.is_on_same_line() && input.peek() != "}")
        .then(|| operand(input))
        .transpose()?;
    while input.eat(",") {
        match &mut exit {
            Exit::IndirectJump(labels) => labels.push(symbol_name(input)?),
            Exit::Switch(cases) if !edges.is_empty() => {
                input.expect("[")?;
                cases.extend(input.list("]", |input| {
                    let low = input.number()?;
                    Ok(Case {
                        low,
                        high: if input.eat("to") {
                            input.number()?
                        } else {
                            low
                        },
                        edge: edges.len(),
                    })
                })?);
            }
            _ => {}
        }
        edges.push(edge(input)?);
    }
    if let Exit::Switch(cases) = &mut exit {
        cases.sort_by_key(|case| case.low);
    }
    Ok(syntax::Terminator {
        exit,
        operand,
        edges,
        scope,
        origin,
    })
}
