//! Loads a dynamic program, either by mapping the system's `ld.so` or by doing its work.

use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result, Session, Target};
use callpipe_link::{Executable, Interface, SharedObject, embedded};
use callpipe_riscv::link::abi_name;
use object::elf;
use rustc_hash::FxHashSet;

use super::bind::{Binder, Module};
use super::image::Image;
use super::space::Space;
use super::{Start, cannot_load, libraries};
use crate::process::Library;

/// Maps the program's own loader, which will do the rest when it runs, as Linux does.
pub(super) fn with_interpreter(
    executable: &Executable,
    interpreter: &str,
    space: &mut Space,
    start: &mut Start,
    cx: &Context,
) -> Result<()> {
    let Some(sysroot) = &cx.guest().sysroot else {
        let message = format!(
            "cannot load `{}`: it is dynamically linked, and asks for `{interpreter}`",
            executable.name
        );
        let help = "name the system that has that file with `--sysroot`, or link with `-static`";
        return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
    };
    let path = sysroot.join(interpreter.trim_start_matches('/'));
    let refuse = |why: String| cannot_load(&path.to_string_lossy(), why);
    let file = cx.read_file(&path).map_err(|why| refuse(why.to_string()))?;
    let image = Image::read(file.bytes()).map_err(refuse)?;
    let bias = space.map(&image, 1).map_err(refuse)?;
    (start.pc, start.interpreter_base) = (bias.wrapping_add(image.entry), bias);
    start.libraries.push(Library {
        file: Executable::foreign(interpreter, file.bytes().to_vec()),
        bias,
    });
    let files = libraries::library_files(executable, cx)?;
    start.own_files = files.into_iter().map(|(_, path)| path).collect();
    Ok(())
}

/// Maps each library, and fills in every slot of every file.
pub(super) fn with_libraries(
    executable: &Executable,
    image: Image,
    bias: u64,
    space: &mut Space,
    start: &mut Start,
    cx: &Context,
) -> Result<()> {
    let interface = Interface::read(&executable.name, &executable.bytes)?;
    let libraries = libraries::find(executable, &interface, cx)?;
    if let Some(error) = libraries.missing.into_iter().next() {
        return Err(error.into());
    }
    let mut objects: Vec<_> = libraries
        .found
        .into_iter()
        .map(|found| (found.name, found.object))
        .collect();
    let interfaces: Vec<_> = [&interface]
        .into_iter()
        .chain(objects.iter().map(|(_, object)| &object.interface))
        .collect();
    let c_library = Name::new(embedded::SONAME);
    if interfaces
        .iter()
        .any(|interface| interface.needed.contains(&c_library))
    {
        objects.push((c_library, link_c_library(&interfaces, cx)?));
    }

    let name = Name::new(&executable.name);
    let mut modules = vec![Module {
        name,
        bytes: &executable.bytes,
        interface: &interface,
        image,
        bias,
    }];
    for (name, SharedObject { file, interface }) in &objects {
        let refuse = |why| cannot_load(&file.name, why);
        let image = Image::read(&file.bytes).map_err(refuse)?;
        let bias = space.map(&image, modules.len()).map_err(refuse)?;
        modules.push(Module {
            name: *name,
            bytes: &file.bytes,
            interface,
            image,
            bias,
        });
    }
    Binder::new(&modules, space).bind(start)?;
    let biases: Vec<_> = modules[1..].iter().map(|module| module.bias).collect();
    start.libraries = objects
        .into_iter()
        .zip(biases)
        .map(|((_, object), bias)| Library {
            file: object.file,
            bias,
        })
        .collect();
    Ok(())
}

/// The part of the embedded C library that these files need; the first is the executable.
fn link_c_library(interfaces: &[&Interface], cx: &Context) -> Result<SharedObject> {
    let program = interfaces[0];
    // The executable has only room for these, and their first values are the library's.
    let copies = program
        .slots
        .iter()
        .filter(|slot| slot.kind == elf::R_RISCV_COPY.0);
    let copies: Vec<_> = copies
        .map(|slot| program.symbols[slot.symbol].name)
        .collect();
    let own = program
        .exports()
        .filter(|symbol| !copies.contains(&symbol.name));
    let others = interfaces[1..]
        .iter()
        .flat_map(|interface| interface.exports());
    let defined: FxHashSet<_> = own.chain(others).map(|symbol| symbol.name).collect();
    let imports = interfaces
        .iter()
        .flat_map(|interface| interface.imports())
        .filter(|symbol| !symbol.is_weak);
    let wanted = imports
        .map(|symbol| symbol.name)
        .chain(copies)
        .filter(|name| !defined.contains(name));

    // A file that another command made need not be for this pipeline's target.
    let (abi, session) = (abi_name(program.machine), cx.session());
    let other;
    let session = if abi == session.target().abi {
        session
    } else {
        let name = if program.machine.is_64_bit {
            "riscv64"
        } else {
            "riscv32"
        };
        other = Session::new(Default::default(), Target::new(name, None, Some(&abi))?);
        &other
    };
    let library = embedded::shared_object(
        wanted.collect(),
        &|name| defined.contains(&name),
        &Context::new(session),
    );
    library.map_err(|error| {
        error
            .into_diagnostic()
            .map_or_else(|| Error::new("cannot link the C library"), Error::from)
    })
}
