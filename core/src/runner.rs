//! Passes with their options bound and their types erased, ready for the scheduler.
//!
//! Every downcast here is safe because the plan has matched the kinds before anything runs.

use std::any::Any;
use std::sync::Arc;

use crate::pipeline::Setting;
use crate::{
    AnyArtifact, Context, FunctionPass, FunctionTranslation, Input, Json, Module, Name, Options,
    Pass, Result, options,
};

pub(crate) type AnyHeader = Arc<dyn Any + Send + Sync>;
pub(crate) type AnyFunction = Box<dyn Any + Send>;

type RunWhole = dyn Fn(Vec<AnyArtifact>, &Context) -> Result<AnyArtifact> + Send + Sync;
type RunHeader = dyn Fn(&AnyHeader, &Context) -> Result<AnyHeader> + Send + Sync;
type RunFunction =
    dyn Fn(AnyFunction, &AnyHeader, &AnyHeader, &Context) -> Result<AnyFunction> + Send + Sync;

/// A pass that is ready to run.
pub(crate) struct Configured {
    /// Every option with its final value.
    pub options: Json,
    pub runner: Runner,
}

pub(crate) enum Runner {
    Whole(Box<RunWhole>),
    PerFunction(FunctionRunner),
}

pub(crate) struct FunctionRunner {
    pub input: ModuleMethods,
    pub output: ModuleMethods,
    pub header: Box<RunHeader>,
    pub function: Box<RunFunction>,
}

/// The methods of one [`Module`] type.
pub(crate) struct ModuleMethods {
    pub split: fn(AnyArtifact) -> (AnyHeader, Vec<AnyFunction>),
    pub join: fn(AnyHeader, Vec<AnyFunction>) -> AnyArtifact,
    pub name: fn(&AnyFunction) -> Option<Name>,
    pub revision: fn(&AnyFunction) -> Option<u64>,
}

pub(crate) const CHECKED: &str = "the plan matched the kinds";

impl ModuleMethods {
    fn of<M: Module>() -> Self {
        Self {
            split: |module| {
                let (header, functions) = module.expect::<M>().split();
                let boxed = functions
                    .into_iter()
                    .map(|function| Box::new(function) as AnyFunction);
                (Arc::new(header), boxed.collect())
            },
            join: |header, functions| {
                let header = Arc::into_inner(header.downcast::<M::Header>().expect(CHECKED));
                let unboxed = functions
                    .into_iter()
                    .map(|function| *function.downcast().expect(CHECKED));
                AnyArtifact::new(M::join(
                    header.expect("no pass keeps the last header"),
                    unboxed.collect(),
                ))
            },
            name: |function| M::function_name(function.downcast_ref().expect(CHECKED)),
            revision: |function| M::function_revision(function.downcast_ref().expect(CHECKED)),
        }
    }
}

fn configure<O: Options>(
    name: &str,
    settings: &[Setting],
    bind: impl FnOnce(Arc<O>) -> Runner,
) -> Result<Configured> {
    let options: O = options::resolve(name, settings)?;
    let values = serde_json::to_value(&options).expect("options are plain data");
    Ok(Configured {
        options: values,
        runner: bind(Arc::new(options)),
    })
}

pub(crate) fn configure_pass<P: Pass>(settings: &[Setting]) -> Result<Configured> {
    configure(P::ABOUT.name, settings, |options| {
        Runner::Whole(Box::new(move |inputs, cx| {
            P::run(P::In::gather(inputs), &options, cx).map(AnyArtifact::new)
        }))
    })
}

pub(crate) fn configure_function_pass<P: FunctionPass>(settings: &[Setting]) -> Result<Configured> {
    configure(P::ABOUT.name, settings, |options| {
        editing::<P::On>(move |function, header, cx| {
            P::run(
                function,
                header.downcast_ref().expect(CHECKED),
                &options,
                cx,
            )
        })
    })
}

/// Runs `edit` on each function of an `M`.
pub(crate) fn editing<M: Module>(
    edit: impl Fn(&mut M::Function, &AnyHeader, &Context) -> Result<()> + Send + Sync + 'static,
) -> Runner {
    Runner::PerFunction(FunctionRunner {
        input: ModuleMethods::of::<M>(),
        output: ModuleMethods::of::<M>(),
        header: Box::new(|header, _| Ok(header.clone())),
        function: Box::new(move |mut function, header, _, cx| {
            let typed = function.downcast_mut().expect(CHECKED);
            edit(typed, header, cx)?;
            Ok(function)
        }),
    })
}

pub(crate) fn configure_translation<P: FunctionTranslation>(
    settings: &[Setting],
) -> Result<Configured> {
    configure(P::ABOUT.name, settings, |options: Arc<P::Options>| {
        let header_options = options.clone();
        Runner::PerFunction(FunctionRunner {
            input: ModuleMethods::of::<P::In>(),
            output: ModuleMethods::of::<P::Out>(),
            header: Box::new(move |header, cx| {
                let typed = header.clone().downcast().expect(CHECKED);
                Ok(Arc::new(P::header(&typed, &header_options, cx)?))
            }),
            function: Box::new(move |function, old, new, cx| {
                let function = *function.downcast().expect(CHECKED);
                let (old, new) = (
                    old.downcast_ref().expect(CHECKED),
                    new.downcast_ref().expect(CHECKED),
                );
                Ok(Box::new(P::function(function, old, new, &options, cx)?))
            }),
        })
    })
}
