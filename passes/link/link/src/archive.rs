//! Archives: objects gathered in one file, with an index of the symbols that each defines.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::io::Cursor;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};
use callpipe_asm::Object;
use callpipe_asm::object::{Definition, elf_file_type};
use callpipe_core::{
    About, AnyArtifact, Artifact, Context, Error, FileFormat, Json, Name, NoOptions, Pass, Printer,
    Registration, Result, Session, SourceFile, Sources, register,
};
use object::read::archive::ArchiveFile;
use serde_json::json;

use crate::inputs::stem;
use crate::{IR_SECTION, holds_ir};

/// A static library.
#[derive(Clone)]
pub struct Archive {
    /// The file that it was read from, or that its first member was made from.
    pub name: Name,
    /// Whether its file holds only the paths of the members, which start at its own folder.
    pub is_thin: bool,
    members: Vec<Member>,
    /// Each global symbol, with the index of the member that defines it.
    pub(crate) index: Vec<(Name, usize)>,
}

#[derive(Clone)]
struct Member {
    name: String,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    /// Most members of a large library are never needed, so they are not parsed until they are.
    Stored(Arc<SourceFile>, Range<usize>),
    Object(Object),
}

register!(FileFormat {
    kind: Archive::KIND,
    extensions: &["a"],
    magic: Some(Archive::is_archive),
    read: |file, cx| Archive::read(file, cx.sources()).map(AnyArtifact::new),
});

fn defined_names(object: &Object) -> impl Iterator<Item = Name> {
    object
        .symbols
        .iter()
        .filter(|symbol| symbol.definition != Definition::Undefined)
        .filter_map(|symbol| symbol.global_name())
}

impl Archive {
    /// Whether the bytes are those of an `ar` file.
    pub fn is_archive(bytes: &[u8]) -> bool {
        bytes.starts_with(&object::archive::MAGIC)
            || bytes.starts_with(&object::archive::THIN_MAGIC)
    }

    /// Reads an `ar` file, and if that is thin, the files that it names.
    pub fn read(file: Arc<SourceFile>, sources: &Sources) -> Result<Archive> {
        let problem = |why: &dyn fmt::Display| {
            Error::new(format!("cannot use the archive `{}`: {why}", file.name()))
        };
        let parsed = ArchiveFile::parse(file.bytes()).map_err(|why| problem(&why))?;
        let mut archive = Archive {
            name: Name::new(file.name()),
            is_thin: parsed.is_thin(),
            members: Vec::new(),
            index: Vec::new(),
        };
        let mut starts = Vec::new();
        for member in parsed.members() {
            let member = member.map_err(|why| problem(&why))?;
            let name = String::from_utf8_lossy(member.name()).into_owned();
            let contents = if archive.is_thin {
                let path = Path::new(file.name()).with_file_name(&name);
                let unreadable = |why| problem(&format!("its member `{}`: {why}", path.display()));
                let own = sources.read(&path, false).map_err(unreadable)?;
                Contents::Stored(own.clone(), 0..own.bytes().len())
            } else {
                let length = member
                    .data(file.bytes())
                    .map_err(|why| problem(&why))?
                    .len();
                let start = member.file_range().0 as usize;
                starts.push(start);
                Contents::Stored(file.clone(), start..start + length)
            };
            archive.members.push(Member { name, contents });
        }
        // The members of a thin archive may have changed since its index was written.
        let symbols = parsed.symbols().map_err(|why| problem(&why))?;
        let Some(symbols) = symbols.filter(|_| !archive.is_thin) else {
            for member in 0..archive.members.len() {
                if let Contents::Stored(file, range) = &archive.members[member].contents
                    && elf_file_type(&file.bytes()[range.clone()]).is_none()
                {
                    continue;
                }
                archive
                    .index
                    .extend(defined_names(&archive.extract(member)?).map(|name| (name, member)));
            }
            return Ok(archive);
        };
        for symbol in symbols {
            let symbol = symbol.map_err(|why| problem(&why))?;
            // The index gives the offset of a member's header, which its contents follow.
            let member = starts.partition_point(|&start| start as u64 <= symbol.offset().0);
            if member == starts.len() {
                return Err(problem(&"its index names a member that is not there"));
            }
            archive
                .index
                .push((Name::new(&String::from_utf8_lossy(symbol.name())), member));
        }
        Ok(archive)
    }

    /// The object that is the member with that index.
    pub(crate) fn extract(&self, member: usize) -> Result<Object> {
        let member = &self.members[member];
        match &member.contents {
            Contents::Stored(file, range) => Object::from_elf(
                Name::new(&format!("{}({})", self.name, member.name)),
                &file.bytes()[range.clone()],
            ),
            Contents::Object(object) => Ok(object.clone()),
        }
    }

    /// The members that define something, and so could be linked.
    pub(crate) fn indexed_members(&self) -> BTreeSet<usize> {
        self.index.iter().map(|&(_, member)| member).collect()
    }

    /// False if no member holds IR. Parsing them all would slow down every link.
    pub(crate) fn may_hold_ir(&self) -> bool {
        let finder = memchr::memmem::Finder::new(IR_SECTION);
        self.members.iter().any(|member| match &member.contents {
            Contents::Stored(file, range) => finder.find(&file.bytes()[range.clone()]).is_some(),
            Contents::Object(object) => holds_ir(object),
        })
    }

    pub(crate) fn objects(&self) -> Result<Vec<Object>> {
        (0..self.members.len())
            .map(|member| self.extract(member))
            .collect()
    }

    /// Each member's name, with its bytes.
    pub fn member_files(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let file = |Member { name, contents }: &Member| {
            let bytes = match contents {
                Contents::Stored(file, range) => file.bytes()[range.clone()].to_vec(),
                Contents::Object(object) => object.to_elf()?,
            };
            Ok((name.clone(), bytes))
        };
        self.members.iter().map(file).collect()
    }

    /// An `ar` file that holds these files, with an index of the objects among them.
    pub fn file_of(files: Vec<(String, Vec<u8>)>, is_thin: bool) -> Result<Vec<u8>> {
        let members: Vec<_> = files
            .into_iter()
            .map(|(name, bytes)| NewArchiveMember::new(bytes, &DEFAULT_OBJECT_READER, name))
            .collect();
        let mut out = Cursor::new(Vec::new());
        write_archive_to_stream(&mut out, &members, ArchiveKind::Gnu, is_thin, None)
            .map_err(|why| Error::new(format!("cannot write the archive: {why}")))?;
        Ok(out.into_inner())
    }

    /// Each member's name, with the symbols that it defines.
    fn contents(&self) -> Vec<(&str, Vec<&'static str>)> {
        let mut contents: Vec<_> = self
            .members
            .iter()
            .map(|member| (&member.name[..], Vec::new()))
            .collect();
        for &(symbol, member) in &self.index {
            contents[member].1.push(symbol.as_str());
        }
        contents
    }
}

impl Artifact for Archive {
    const KIND: &'static str = "archive";
    const EXTENSION: &'static str = "a";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        writeln!(out, "archive")?;
        for (member, symbols) in self.contents() {
            writeln!(out, "\nmember {member} defines")?;
            symbols
                .iter()
                .try_for_each(|symbol| writeln!(out, "  {symbol}"))?;
        }
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        let members = self
            .contents()
            .into_iter()
            .map(|(name, symbols)| json!({ "name": name, "defines": symbols }));
        json!({ "members": members.collect::<Json>() })
    }

    fn to_file(&self, _: &Session) -> Result<Vec<u8>> {
        Archive::file_of(self.member_files()?, false)
    }
}

/// The pass `archive`.
pub struct ArchivePass;

register!(Registration::pass::<ArchivePass>());

impl Pass for ArchivePass {
    const ABOUT: About = About::new(
        "archive",
        "Gathers objects into a static library, with an index of their symbols.",
    );
    type In = Vec<Object>;
    type Out = Archive;
    type Options = NoOptions;

    fn run(objects: Vec<Object>, _: &NoOptions, _: &Context) -> Result<Archive> {
        let name = objects
            .first()
            .map_or_else(|| Name::new("a"), |object| object.name);
        let index = objects
            .iter()
            .enumerate()
            .flat_map(|(member, object)| defined_names(object).map(move |name| (name, member)))
            .collect();
        let members = objects.into_iter().map(|object| Member {
            name: stem(object.name) + ".o",
            contents: Contents::Object(object),
        });
        Ok(Archive {
            name,
            is_thin: false,
            members: members.collect(),
            index,
        })
    }
}
