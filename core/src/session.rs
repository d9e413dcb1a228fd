//! What lasts for one run ([`Session`]), and the part of it that a pass may touch ([`Context`]).

use std::cell::Cell;
use std::io;
use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::host::{self, IS_BROWSER};
use crate::plan::SharedInfluences;
use crate::{
    Cache, Counters, Diagnostic, Guest, Origin, Severity, SourceFile, Sources, Target, View,
};

/// Parsers recurse as deeply as their input nests. Untouched stack costs only address space.
const STACK_BYTES: usize = 256 << 20;

/// The pool with its process. A child of `fork`, as Python makes them, inherits none of the threads.
static THREADS: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);

thread_local! {
    static IS_ENGINE_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// The address space that stacks may take: under `ulimit -v`, a quarter of what there is.
fn room_for_stacks() -> usize {
    let limit = host::address_limit();
    let room = limit.and_then(|bytes| usize::try_from(bytes / 4).ok());
    room.unwrap_or(usize::MAX)
}

/// A pool of `count` threads, or with 0 of one for each core. Where their stacks would not fit it
/// has fewer, since that changes no result, while smaller stacks could overflow.
fn new_pool(count: usize) -> ThreadPool {
    let wanted = NonZero::new(count).or_else(|| std::thread::available_parallelism().ok());
    let room = room_for_stacks();
    let count = wanted.map_or(1, NonZero::get).min(room / STACK_BYTES);
    ThreadPoolBuilder::new()
        .num_threads(count.max(1))
        .stack_size(STACK_BYTES.min(room))
        .start_handler(|_| IS_ENGINE_THREAD.set(true))
        .build()
        .expect("the system refused to start threads")
}

fn threads(count: usize) -> &'static ThreadPool {
    let (mut threads, process) = (THREADS.lock().unwrap(), std::process::id());
    match *threads {
        Some((owner, pool)) if owner == process => pool,
        _ => {
            threads
                .insert((process, Box::leak(new_pool(count).into())))
                .1
        }
    }
}

/// How many threads run passes.
pub fn thread_count() -> usize {
    if IS_BROWSER {
        return 1;
    }
    threads(0).current_num_threads()
}

/// Runs `work`, and every plan within it, on one new thread. That thread takes no work from
/// others while it waits, so the times of its passes are their own.
pub fn with_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if IS_BROWSER {
        return work();
    }
    new_pool(1).install(work)
}

/// Sets how many threads run passes, if none has run yet. The default is one for each core.
pub fn set_thread_count(count: usize) {
    if !IS_BROWSER {
        threads(count);
    }
}

/// Runs `work` on the engine's threads, where rayon's parallel iterators have large stacks.
pub fn with_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if IS_BROWSER || IS_ENGINE_THREAD.get() {
        return work();
    }
    threads(0).install(work)
}

/// The files, target and settings of one run.
pub struct Session {
    sources: Arc<Sources>,
    target: Arc<Target>,
    /// What the guest program is given.
    pub guest: Guest,
    /// Whether passes explain their decisions.
    pub wants_remarks: bool,
    /// Whether the counters of function passes are also kept for each function.
    pub counts_by_function: bool,
    /// Where to keep the results of compiling, and to look for them first.
    pub cache: Option<Cache>,
    /// Present while passes work towards a cache entry.
    pub(crate) influences: Option<SharedInfluences>,
    pub(crate) time_in_commands: Arc<Mutex<Duration>>,
}

impl Session {
    /// A session whose guest has no arguments and shares callpipe's standard streams.
    pub fn new(sources: Arc<Sources>, target: impl Into<Arc<Target>>) -> Self {
        Self {
            sources,
            target: target.into(),
            guest: Guest::default(),
            wants_remarks: false,
            counts_by_function: false,
            cache: None,
            influences: None,
            time_in_commands: Arc::default(),
        }
    }

    /// A session for a build inside this one, with the same files and target and default settings.
    pub fn nested(&self) -> Self {
        Self {
            influences: self.influences.clone(),
            time_in_commands: self.time_in_commands.clone(),
            ..Self::new(self.sources.clone(), self.target.clone())
        }
    }

    /// The same for another target.
    pub fn nested_for(&self, target: Target) -> Self {
        Self {
            target: target.into(),
            ..self.nested()
        }
    }

    /// The files read so far.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// The machine that the run builds for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The processor time that the commands of external passes have taken so far.
    pub fn time_in_commands(&self) -> Duration {
        *self.time_in_commands.lock().unwrap()
    }

    /// A session for one run of the guest, on a throw-away [`View`] of its folders.
    pub fn with_view(&self) -> io::Result<(Self, Arc<View>)> {
        let view = Arc::new(View::of(&self.guest)?);
        let mut session = self.nested();
        session.guest = Guest {
            view: Some(view.clone()),
            ..self.guest.clone()
        };
        (session.wants_remarks, session.cache) = (self.wants_remarks, self.cache.clone());
        Ok((session, view))
    }
}

/// A pass's view of the run.
///
/// Each piece of parallel work has its own, and the engine merges their diagnostics in source
/// order, so messages are the same for any thread count.
pub struct Context<'a> {
    session: &'a Session,
    diagnostics: Mutex<Vec<Diagnostic>>,
    counters: Mutex<Counters>,
}

impl<'a> Context<'a> {
    /// A context with no diagnostics yet.
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            diagnostics: Mutex::default(),
            counters: Mutex::default(),
        }
    }

    /// The whole session.
    pub fn session(&self) -> &'a Session {
        self.session
    }

    /// The files read so far.
    pub fn sources(&self) -> &'a Sources {
        self.session.sources()
    }

    /// The machine that the run builds for.
    pub fn target(&self) -> &'a Target {
        self.session.target()
    }

    /// What the guest program is given.
    pub fn guest(&self) -> &'a Guest {
        &self.session.guest
    }

    /// Reads a file from disk or from a [`Mount`](crate::Mount).
    pub fn read_file(&self, path: &Path) -> io::Result<Arc<SourceFile>> {
        self.read(path, false)
    }

    /// Reads a file that belongs to the system, which views fold away.
    pub fn read_system_file(&self, path: &Path) -> io::Result<Arc<SourceFile>> {
        self.read(path, true)
    }

    fn read(&self, path: &Path, is_system: bool) -> io::Result<Arc<SourceFile>> {
        let read = self.sources().read(path, is_system);
        if let Some(influences) = &self.session.influences {
            influences
                .lock()
                .unwrap()
                .record(path.into(), is_system, &read);
        }
        read
    }

    /// Keeps the result out of the cache. A pass must call this if it depends on more than its
    /// input, its options, the target and [`Context::read_file`], or does more than make its result.
    pub fn forbid_caching(&self) {
        if let Some(influences) = &self.session.influences {
            influences.lock().unwrap().is_unrepeatable = true;
        }
    }

    /// Records a diagnostic and goes on. A pass that reports an error fails, whatever it returns.
    pub fn report(&self, diagnostic: Diagnostic) {
        self.diagnostics.lock().unwrap().push(diagnostic);
    }

    /// Explains a decision. `message` is called only if the user asked for remarks.
    pub fn remark(&self, origin: Origin, message: impl FnOnce() -> String) {
        if self.session.wants_remarks {
            self.report(Diagnostic::new(Severity::Remark, origin, message()));
        }
    }

    /// Adds `amount` to a counter of the running pass, which `--stats` and `compare` report.
    /// Name it for what is counted, such as `hoisted-loads`.
    pub fn count(&self, counter: &'static str, amount: usize) {
        if amount > 0 {
            self.counters.lock().unwrap().add(counter, amount as u64);
        }
    }

    /// Notes one change to the program: counts it, and explains it in a [remark](Context::remark).
    pub fn changed(&self, origin: Origin, counter: &'static str, message: impl FnOnce() -> String) {
        self.count(counter, 1);
        self.remark(origin, message);
    }

    /// All that was reported and counted.
    pub(crate) fn into_parts(self) -> (Vec<Diagnostic>, Counters) {
        let counters = self.counters.into_inner().unwrap();
        (self.diagnostics.into_inner().unwrap(), counters)
    }

    /// How many errors have been reported through this context.
    pub fn error_count(&self) -> usize {
        let diagnostics = self.diagnostics.lock().unwrap();
        diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.severity == Severity::Error)
            .count()
    }

    /// Everything that was reported, in order.
    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.into_parts().0
    }
}
