//! Builds a module from its syntax tree, looking up every name.

use callpipe_core::{Error, Name, Origin, Result, Target};
use rustc_hash::FxHashMap;

use super::literal::{Address, read_address, read_number, split_offset};
use super::{VERSION, migrate, syntax};
use crate::debug::Home;
use crate::verify::{self, operand_type};
use crate::{
    Block, Constant, Edge, Exit, Function, Header, Instruction, Module, Platform, Slot, StackSlot,
    Terminator, Type, Value,
};

pub fn module(tree: syntax::Module, target: &Target) -> Result<Module> {
    if !(1..=VERSION).contains(&tree.version) {
        return Err(Error::at(
            tree.origin,
            format!(
                "this is IR version {}; callpipe reads versions 1 to {VERSION}",
                tree.version
            ),
        ));
    }
    if tree.target != target.name {
        let message = format!(
            "this IR was made for the target `{}`, not `{}`",
            tree.target, target.name
        );
        return Err(Error::at(tree.origin, message));
    }
    let assembly = tree
        .assembly
        .into_iter()
        .map(|text| (text, tree.origin))
        .collect();
    let mut header = Header {
        source: tree.source,
        position: tree.position,
        assembly,
        debug: tree.debug,
        ..Header::default()
    };
    for syntax::NamedSymbol { name, symbol } in tree.symbols {
        let origin = symbol.origin;
        if header.symbols.insert(name, symbol).is_some() {
            return Err(Error::at(origin, format!("`@{name}` is defined twice")));
        }
    }
    let pointer = Type::int(target.pointer_bits);
    let functions = tree
        .functions
        .iter()
        .map(|tree| function(tree, pointer))
        .collect::<Result<_>>()?;
    let mut module = Module { header, functions };
    verify::module(&module)?;
    if tree.version == 1 {
        module
            .functions
            .iter_mut()
            .for_each(migrate::from_version_1);
    }
    if (target.optional_service::<Platform>()).is_some_and(|it| it.long_double != Type::F80)
        && let Some(function) = module.functions.iter().find(|it| uses_f80(it))
    {
        let message = format!("the target `{}` has no `f80`", target.name);
        return Err(Error::at(function.origin, message));
    }
    Ok(module)
}

fn uses_f80(function: &Function) -> bool {
    function.signature().result == Some(Type::F80)
        || function.value_types().any(|ty| ty == Type::F80)
}

/// The source variable that a name such as `%total.2` stands for.
fn source_name(name: &str) -> Option<Name> {
    let base = name.get(1..)?.split('.').next()?;
    base.starts_with(|first: char| !first.is_ascii_digit())
        .then(|| Name::new(base))
}

fn define<'a, T>(
    names: &mut FxHashMap<&'a str, T>,
    name: &'a str,
    meaning: T,
    origin: Origin,
) -> Result<()> {
    match names.insert(name, meaning) {
        Some(_) => Err(Error::at(origin, format!("`{name}` is defined twice"))),
        None => Ok(()),
    }
}

fn look_up<T: Copy>(names: &FxHashMap<&str, T>, name: &str, origin: Origin) -> Result<T> {
    names
        .get(name)
        .copied()
        .ok_or_else(|| Error::at(origin, format!("`{name}` is not defined")))
}

struct Resolver<'a> {
    function: Function,
    values: FxHashMap<&'a str, Value>,
    slots: FxHashMap<&'a str, Slot>,
    blocks: FxHashMap<&'a str, Block>,
}

fn function(tree: &syntax::Function, pointer: Type) -> Result<Function> {
    let mut function = Function::new(tree.name, tree.signature.clone(), pointer, tree.origin);
    function.labels = tree.labels.clone();
    function.profile = tree.profile;
    let mut resolver = Resolver {
        function,
        values: FxHashMap::default(),
        slots: FxHashMap::default(),
        blocks: FxHashMap::default(),
    };
    resolver.define_names(tree)?;
    for name in &tree.restrict {
        let parameter = look_up(&resolver.values, name, tree.origin)?;
        resolver.function.restricted.push(parameter);
    }
    for tree in &tree.blocks {
        let block = resolver.blocks[tree.name.as_str()];
        for tree in &tree.instructions {
            let instruction = resolver.instruction(tree)?;
            resolver.function.insert(instruction, block, None);
        }
        let terminator = resolver.terminator(&tree.terminator)?;
        resolver.function.set_terminator(block, terminator);
    }
    resolver.bind(tree)?;
    Ok(resolver.function)
}

impl<'a> Resolver<'a> {
    fn bind(&mut self, tree: &syntax::Function) -> Result<()> {
        let scopes = tree.blocks.iter().flat_map(|block| {
            let scopes = (block.instructions.iter()).map(|each| (each.origin, each.scope));
            scopes.chain([(block.terminator.origin, block.terminator.scope)])
        });
        let scopes: FxHashMap<_, _> = scopes.filter(|&(_, scope)| scope != 0).collect();
        let homes = tree.homes.iter().map(|home| {
            Ok(Home {
                key: home.key,
                slot: look_up(&self.slots, &home.slot, tree.origin)?,
                is_indirect: home.is_indirect,
            })
        });
        let homes = homes.collect::<Result<Vec<_>>>()?;
        if !scopes.is_empty() || !homes.is_empty() {
            self.function.bind(scopes, homes);
        }
        Ok(())
    }

    fn define_names(&mut self, tree: &'a syntax::Function) -> Result<()> {
        let origin = tree.origin;
        let type_of = |typed: &syntax::Typed| {
            typed
                .ty
                .ok_or_else(|| Error::at(origin, format!("`{}` needs a type", typed.name)))
        };
        let entry = self.function.entry();
        let Some(first) = tree
            .blocks
            .first()
            .filter(|first| first.parameters.len() == tree.signature.parameters.len())
        else {
            return Err(Error::at(
                origin,
                "the first block must have the function's parameters",
            ));
        };
        define(&mut self.blocks, &first.name, entry, origin)?;
        for (index, parameter) in first.parameters.iter().enumerate() {
            self.define_value(parameter, self.function.parameters(entry)[index], origin)?;
        }
        for tree in &tree.blocks[1..] {
            let block = self.function.add_block();
            define(&mut self.blocks, &tree.name, block, tree.terminator.origin)?;
            for parameter in &tree.parameters {
                let value = self.function.add_parameter(block, type_of(parameter)?);
                self.define_value(parameter, value, origin)?;
            }
        }
        for variable in &tree.variables {
            let value = self.function.add_variable(type_of(variable)?, None);
            self.define_value(variable, value, origin)?;
        }
        for &syntax::Slot {
            ref name,
            size,
            align,
            origin,
        } in &tree.slots
        {
            if !align.is_power_of_two() {
                return Err(Error::at(origin, "an alignment is a power of two"));
            }
            let slot = self.function.add_slot(StackSlot {
                size,
                align,
                name: source_name(name),
                origin,
            });
            define(&mut self.slots, name, slot, origin)?;
        }
        for instruction in tree.blocks.iter().flat_map(|block| &block.instructions) {
            if let Some(result @ syntax::Typed { ty: Some(ty), .. }) = &instruction.result {
                let value = self.function.add_result(*ty);
                self.define_value(result, value, instruction.origin)?;
            }
        }
        Ok(())
    }

    fn define_value(
        &mut self,
        typed: &'a syntax::Typed,
        value: Value,
        origin: Origin,
    ) -> Result<()> {
        self.function.set_name(value, source_name(&typed.name));
        define(&mut self.values, &typed.name, value, origin)
    }

    fn operand(&mut self, text: &str, expected: Option<Type>, origin: Origin) -> Result<Value> {
        let bad = || Error::at(origin, format!("`{text}` is not a valid operand here"));
        let pointer = self.function.pointer_type();
        let (ty, constant) = match text.as_bytes().first() {
            Some(b'%') => return look_up(&self.values, text, origin),
            Some(b'@') => {
                let Address(name, offset) = read_address(text).ok_or_else(bad)?;
                (pointer, Constant::Symbol(name, offset))
            }
            Some(b'$') => {
                let (name, offset) = split_offset(text).ok_or_else(bad)?;
                (
                    pointer,
                    Constant::Slot(look_up(&self.slots, name, origin)?, offset),
                )
            }
            _ => {
                let (bare, ty) = match text.split_once(':') {
                    Some((bare, ty)) => (bare, Type::from_name(ty).ok_or_else(bad)?),
                    None => (text, expected.unwrap_or(Type::I32)),
                };
                (
                    ty,
                    if bare == "undef" {
                        Constant::Undefined
                    } else {
                        Constant::Number(read_number(ty, bare).ok_or_else(bad)?)
                    },
                )
            }
        };
        Ok(self.function.constant(ty, constant))
    }

    fn instruction(&mut self, tree: &syntax::Instruction) -> Result<Instruction> {
        let origin = tree.origin;
        let result = tree
            .result
            .as_ref()
            .map(|result| look_up(&self.values, &result.name, origin))
            .transpose()?;
        if let (Some(syntax::Typed { name, ty: None }), Some(value)) = (&tree.result, result)
            && !self.function.is_variable(value)
        {
            return Err(Error::at(
                origin,
                format!("`{name}` is assigned again, so it must be declared with `var`"),
            ));
        }
        let mut instruction = Instruction {
            result,
            no_signed_wrap: tree.nsw,
            is_strict: tree.strict,
            origin,
            ..Instruction::new(tree.op, &[])
        };
        for (index, text) in tree.args.iter().enumerate() {
            let type_of = |index: Option<usize>| {
                let value = index.map_or(result, |index| {
                    self.values.get(tree.args.get(index)?.as_str()).copied()
                });
                value.map(|value| self.function.type_of(value))
            };
            let expected = operand_type(
                (tree.op, &tree.detail),
                index,
                self.function.pointer_type(),
                type_of,
            );
            instruction.args.push(self.operand(text, expected, origin)?);
        }
        Ok(instruction.with(tree.detail.clone()))
    }

    fn terminator(&mut self, tree: &syntax::Terminator) -> Result<Terminator> {
        let origin = tree.origin;
        let expected = match tree.exit {
            Exit::Return => self.function.signature().result,
            _ => None,
        };
        let operand = tree
            .operand
            .as_ref()
            .map(|text| self.operand(text, expected, origin))
            .transpose()?;
        let mut terminator = Terminator {
            exit: tree.exit.clone(),
            operand,
            edges: Default::default(),
            origin,
        };
        for tree in &tree.edges {
            let mut edge = Edge::from(look_up(&self.blocks, &tree.block, origin)?);
            edge.weight = tree.weight;
            for (index, text) in tree.args.iter().enumerate() {
                let expected = self
                    .function
                    .parameters(edge.block)
                    .get(index)
                    .map(|&value| self.function.type_of(value));
                edge.args.push(self.operand(text, expected, origin)?);
            }
            terminator.edges.push(edge);
        }
        Ok(terminator)
    }
}
