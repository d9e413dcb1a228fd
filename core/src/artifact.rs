//! Artifacts: the forms that a program takes between passes.

use std::any::Any;
use std::fmt;

use crate::{Name, Origin, Result, Session, SourceFile, Sources, Target};

/// A JSON value.
pub type Json = serde_json::Value;

/// The facts that artifacts add to `--stats`. `exit_code` also becomes callpipe's exit status.
pub type Statistics = serde_json::Map<String, Json>;

/// One form of a program.
pub trait Artifact: Send + Sized + 'static {
    /// The name that pipelines and `--emit` use, such as `typed-ast`.
    const KIND: &'static str;
    /// The ending of the file form, without the dot.
    const EXTENSION: &'static str = "txt";
    /// Whether the file form is a program, and so gets permission to execute.
    const IS_EXECUTABLE: bool = false;
    /// The properties that [`Artifact::lacked_properties`] looks for. An artifact that is read from
    /// a file has those of them that it does not lack.
    const VISIBLE_PROPERTIES: &'static [&'static str] = &[];

    /// Writes the text form, from which a student should be able to learn the stage.
    fn print(&self, out: &mut Printer) -> fmt::Result;

    /// The form for programs to read.
    fn to_json(&self, session: &Session) -> Json;

    /// The file form: by default the complete text.
    fn to_file(&self, session: &Session) -> Result<Vec<u8>> {
        let mut out = Printer::complete(session);
        self.print(&mut out)
            .expect("printing to memory cannot fail");
        Ok(out.into_bytes())
    }

    /// Checks the rules that every artifact of this kind obeys.
    fn verify(&self, _session: &Session) -> Result<()> {
        Ok(())
    }

    /// The properties, such as `ssa`, that this artifact can be seen not to have.
    fn lacked_properties(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// A number that grows with each change. Without one, a repeated group runs all its rounds.
    fn revision(&self) -> Option<u64> {
        None
    }

    /// Adds this artifact's facts to `--stats`.
    fn statistics(&self, _into: &mut Statistics) {}
}

/// An artifact made of functions that passes can work on apart, and so in parallel.
pub trait Module: Artifact {
    /// Everything but the functions. Function passes see it frozen.
    type Header: Send + Sync + 'static;
    /// One function.
    type Function: Send + 'static;

    /// Takes the module apart.
    fn split(self) -> (Self::Header, Vec<Self::Function>);

    /// Puts the module together again.
    fn join(header: Self::Header, functions: Vec<Self::Function>) -> Self;

    /// The function's name, for blaming a pass that fails on it.
    fn function_name(function: &Self::Function) -> Option<Name>;

    /// As [`Artifact::revision`], for one function.
    fn function_revision(_function: &Self::Function) -> Option<u64> {
        None
    }
}

/// Collects the text form of an artifact.
pub struct Printer<'a> {
    session: &'a Session,
    folds: bool,
    is_snapshot: bool,
    text: Vec<u8>,
    marks: Vec<(usize, Origin)>,
}

impl<'a> Printer<'a> {
    /// A printer for people, which folds away system headers and the C library.
    pub fn view(session: &'a Session) -> Self {
        Self {
            session,
            folds: true,
            is_snapshot: false,
            text: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// A printer that leaves nothing out.
    pub fn complete(session: &'a Session) -> Self {
        Self {
            folds: false,
            ..Self::view(session)
        }
    }

    /// A view that also leaves out every figure that the C library's code decides.
    pub fn snapshot(session: &'a Session) -> Self {
        Self {
            is_snapshot: true,
            ..Self::view(session)
        }
    }

    /// Whether the text must stay the same when the C library changes, or is compiled otherwise.
    pub fn is_snapshot(&self) -> bool {
        self.is_snapshot
    }

    /// Whether to leave out what came from system headers and the C library.
    pub fn folds(&self) -> bool {
        self.folds
    }

    /// The files of the run.
    pub fn sources(&self) -> &'a Sources {
        self.session.sources()
    }

    /// The target of the run.
    pub fn target(&self) -> &'a Target {
        self.session.target()
    }

    /// Ties the text that follows, up to the next mark, to `origin`.
    pub fn mark(&mut self, origin: Origin) {
        if self.marks.last().map_or(Origin::NONE, |&(_, last)| last) != origin {
            self.marks.push((self.text.len(), origin));
        }
    }

    /// Each mark with its offset in the text.
    pub fn marks(&self) -> &[(usize, Origin)] {
        &self.marks
    }

    /// Writes source text, which need not be UTF-8.
    pub fn write_bytes(&mut self, bytes: &[u8]) {
        self.text.extend_from_slice(bytes);
    }

    /// Writes a whole source file, with a mark at each line.
    pub fn write_file(&mut self, file: &SourceFile) {
        let mut offset = 0;
        for line in file.bytes().split_inclusive(|&byte| byte == b'\n') {
            self.mark(file.origin(offset));
            self.write_bytes(line);
            offset += line.len();
        }
    }

    /// The text as it was written.
    pub fn into_bytes(self) -> Vec<u8> {
        self.text
    }

    /// The text, with any bytes that are not UTF-8 replaced.
    pub fn into_string(self) -> String {
        String::from_utf8_lossy(&self.text).into_owned()
    }
}

impl fmt::Write for Printer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.write_bytes(text.as_bytes());
        Ok(())
    }
}

/// [`Artifact`] without its constants, so that it can stand behind a pointer.
pub(crate) trait Erased: Any + Send {
    fn constants(&self) -> (&'static str, &'static str, bool);
    fn print(&self, out: &mut Printer) -> fmt::Result;
    fn to_json(&self, session: &Session) -> Json;
    fn to_file(&self, session: &Session) -> Result<Vec<u8>>;
    fn verify(&self, session: &Session) -> Result<()>;
    fn visible_properties(&self) -> &'static [&'static str];
    fn lacked_properties(&self) -> Vec<&'static str>;
    fn revision(&self) -> Option<u64>;
    fn statistics(&self, into: &mut Statistics);
}

impl<A: Artifact> Erased for A {
    fn constants(&self) -> (&'static str, &'static str, bool) {
        (A::KIND, A::EXTENSION, A::IS_EXECUTABLE)
    }
    fn print(&self, out: &mut Printer) -> fmt::Result {
        Artifact::print(self, out)
    }
    fn to_json(&self, session: &Session) -> Json {
        Artifact::to_json(self, session)
    }
    fn to_file(&self, session: &Session) -> Result<Vec<u8>> {
        Artifact::to_file(self, session)
    }
    fn verify(&self, session: &Session) -> Result<()> {
        Artifact::verify(self, session)
    }
    fn visible_properties(&self) -> &'static [&'static str] {
        A::VISIBLE_PROPERTIES
    }
    fn lacked_properties(&self) -> Vec<&'static str> {
        Artifact::lacked_properties(self)
    }
    fn revision(&self) -> Option<u64> {
        Artifact::revision(self)
    }
    fn statistics(&self, into: &mut Statistics) {
        Artifact::statistics(self, into);
    }
}

/// An artifact of any kind, as the engine moves it from pass to pass.
pub struct AnyArtifact(pub(crate) Box<dyn Erased>);

impl AnyArtifact {
    /// Hides the type of `artifact`.
    pub fn new(artifact: impl Artifact) -> Self {
        Self(Box::new(artifact))
    }

    /// The artifact, if it is an `A`; otherwise `self` back.
    pub fn downcast<A: Artifact>(self) -> Result<A, Self> {
        if self.downcast_ref::<A>().is_none() {
            return Err(self);
        }
        Ok(*(self.0 as Box<dyn Any>)
            .downcast()
            .expect("the type was just checked"))
    }

    /// The artifact, if it is an `A`.
    pub fn downcast_ref<A: Artifact>(&self) -> Option<&A> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The artifact, where a checked plan guarantees that it is an `A`.
    pub fn expect<A: Artifact>(self) -> A {
        self.downcast()
            .unwrap_or_else(|other| panic!("expected {}, found {other:?}", A::KIND))
    }

    /// See [`Artifact::KIND`].
    pub fn kind(&self) -> &'static str {
        self.0.constants().0
    }

    /// See [`Artifact::EXTENSION`].
    pub fn extension(&self) -> &'static str {
        self.0.constants().1
    }

    /// See [`Artifact::IS_EXECUTABLE`].
    pub fn is_executable(&self) -> bool {
        self.0.constants().2
    }

    /// See [`Artifact::print`].
    pub fn print(&self, out: &mut Printer) {
        self.0.print(out).expect("printing to memory cannot fail");
    }

    /// The text form for people, with system headers and the C library folded away.
    pub fn view(&self, session: &Session) -> String {
        let mut out = Printer::view(session);
        self.print(&mut out);
        out.into_string()
    }

    /// See [`Artifact::to_json`].
    pub fn to_json(&self, session: &Session) -> Json {
        self.0.to_json(session)
    }

    /// See [`Artifact::to_file`].
    pub fn to_file(&self, session: &Session) -> Result<Vec<u8>> {
        self.0.to_file(session)
    }

    /// See [`Artifact::verify`].
    pub fn verify(&self, session: &Session) -> Result<()> {
        self.0.verify(session)
    }

    /// The properties that the artifact can be seen to have.
    pub fn properties(&self) -> Vec<&'static str> {
        let lacked = self.lacked_properties();
        let visible = self.0.visible_properties().iter().copied();
        visible.filter(|each| !lacked.contains(each)).collect()
    }

    /// See [`Artifact::lacked_properties`].
    pub fn lacked_properties(&self) -> Vec<&'static str> {
        self.0.lacked_properties()
    }

    /// See [`Artifact::revision`].
    pub fn revision(&self) -> Option<u64> {
        self.0.revision()
    }

    /// See [`Artifact::statistics`].
    pub fn statistics(&self, into: &mut Statistics) {
        self.0.statistics(into);
    }
}

impl fmt::Debug for AnyArtifact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.kind())
    }
}
