//! What the linker needs from a target and from an embedded library.

use std::ops::Range;

use callpipe_asm::Object;
use callpipe_asm::object::{Machine, Section};
use callpipe_core::{Context, Name, Result};

/// The constants of a target's executables.
#[derive(Clone, Copy, Debug)]
pub struct Conventions {
    /// The address of the file's first byte.
    pub base_address: u64,
    /// The size of a page.
    pub page_size: u64,
    /// The symbol that start-up code loads into a register, and how far the register reaches in
    /// each direction.
    pub global_pointer: Option<(&'static str, u64)>,
    /// What the psABI subtracts from the offset that is passed to `__tls_get_addr`.
    pub tls_offset_bias: u64,
    /// Whether the pass `load` serves the target, and so can supply the [embedded](crate::embedded)
    /// library to a dynamic program.
    pub has_own_loader: bool,
    /// Whether [`Relocator::relax`] can delete anything.
    pub shrinks_code: bool,
    /// The sizes of the header of the procedure linkage table, and of each stub.
    pub plt_sizes: (u32, u32),
    /// How many of that table's slots, at their start, are the loader's own.
    pub reserved_slots: u32,
    /// Where in its stub a slot leads until it is bound. If this is unset, it leads to the header.
    pub unbound_entry: Option<u32>,
    /// Whether an executable's thread-local variables end at the thread pointer, rather than start
    /// there ("variant II" of Drepper's "ELF Handling For Thread-Local Storage").
    pub thread_pointer_is_at_end: bool,
}

/// What a type of relocation needs to know about its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// A place to jump to, for which a stub will do.
    Call,
    /// Where its slot in the global offset table is.
    Slot(GotEntry),
    /// Its address, as a whole word that a loader could write.
    Pointer,
    /// Its address, in any other form.
    Address,
    /// Its distance from the place.
    Distance,
    /// Its distance from the thread pointer.
    ThreadOffset,
    /// Nothing that loading could change.
    Other,
}

/// What the loader is asked to put in a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// A symbol's address.
    Address,
    /// An address in the same file.
    Relative,
    /// A function's address, for its stub.
    Call,
    /// The address that an indirect function's resolver returns.
    Resolved,
    /// The contents of a library's variable.
    Copy,
    /// A thread-local variable's distance from the thread pointer.
    ThreadOffset,
    /// The number of the file that has a thread-local variable.
    Module,
    /// The variable's offset among those of that file.
    ModuleOffset,
}

/// Where the parts of a procedure linkage table are.
pub struct Plt {
    /// The target that it is for.
    pub machine: Machine,
    /// The address of the header, which the stubs follow.
    pub code: u64,
    /// The address of the slots that the loader keeps for itself.
    pub reserved: u64,
    /// The address of each stub's slot.
    pub slots: Vec<u64>,
}

/// What a slot of the global offset table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GotEntry {
    /// A symbol's address.
    Address,
    /// Its offset from the thread pointer.
    ThreadOffset,
    /// Two words for `__tls_get_addr`: the module's number and the offset in it.
    ModuleAndOffset,
    /// The same for the start of this module's variables.
    OwnModule,
}

/// Where a symbol lies, which decides how its address can still move during relaxation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// In the read-only segment, among the code. Distances there shrink.
    Code,
    /// In the writable segment, which moves as a whole.
    Data,
    /// Anywhere else.
    Other,
}

/// A relocation that cannot be applied.
#[derive(Debug)]
pub struct RelocationError {
    /// Its index among the section's relocations.
    pub index: usize,
    /// What is wrong with it.
    pub message: String,
}

/// The addresses that the relocations of one section refer to.
pub struct Addresses<'a> {
    /// The address of the section itself.
    pub section: u64,
    /// Where it lies.
    pub region: Region,
    /// The target that its object was assembled for.
    pub machine: Machine,
    /// The value of the global pointer, if the program sets one up.
    pub global_pointer: Option<u64>,
    /// The start of the image from which each thread's own variables are copied.
    pub thread_local_start: u64,
    /// Where the thread pointer would be, if that image were a thread's copy.
    pub thread_pointer: u64,
    /// The value of `_GLOBAL_OFFSET_TABLE_`.
    pub got: u64,
    /// How much a distance within [`Region::Code`] can grow, through alignment, as code shrinks.
    pub slack: u64,
    pub(crate) symbols: &'a [(u64, Region)],
    pub(crate) got_slot: &'a (dyn Fn(u32, GotEntry) -> Option<u64> + Sync),
}

impl Addresses<'_> {
    /// The address of a symbol of the section's object. An undefined weak symbol is at zero.
    #[inline]
    pub fn of(&self, symbol: u32) -> u64 {
        self.symbols[symbol as usize].0
    }

    /// Where the symbol lies.
    #[inline]
    pub fn region_of(&self, symbol: u32) -> Region {
        self.symbols[symbol as usize].1
    }

    /// The address of the symbol's slot in the global offset table. Only loaded sections get slots.
    pub fn got_slot(&self, symbol: u32, entry: GotEntry) -> Option<u64> {
        (self.got_slot)(symbol, entry)
    }
}

/// What is known of the references of one section before anything has an address.
pub struct Knowledge<'a> {
    /// Whether the output is complete, so that no loader will help it.
    pub is_static: bool,
    /// Whether changes that only make the code faster are wanted.
    pub may_improve: bool,
    /// Whether a symbol of the section's object is a place in the output, which nothing can replace.
    pub is_own: &'a dyn Fn(u32) -> bool,
}

/// The relocations of a target.
pub trait Relocator: Send + Sync {
    /// The constants of its executables.
    fn conventions(&self) -> Conventions;

    /// The header of a program that has both parts, which are for one processor, or why they cannot be mixed.
    fn merge_machines(&self, program: Machine, object: Machine) -> Result<Machine, String>;

    /// The attributes of a program, given the sections of its objects that are not loaded.
    fn merge_attributes(&self, sections: &mut dyn Iterator<Item = &Section>) -> Option<Section>;

    /// What a type of relocation needs.
    fn reference(&self, kind: u32, machine: Machine) -> Reference;

    /// The type of relocation that asks the loader for something.
    fn slot_type(&self, kind: SlotKind, machine: Machine) -> u32;

    /// The code of a procedure linkage table.
    fn plt(&self, plt: &Plt) -> Vec<u8>;

    /// The path of the loader on a Linux system with glibc.
    fn system_loader(&self, machine: Machine) -> String;

    /// Rewrites, in the same number of bytes, code that goes through a table or the loader to reach
    /// what has turned out to be the output's own.
    fn make_direct(
        &self,
        _section: &mut Section,
        _knowledge: &Knowledge,
    ) -> Result<(), RelocationError> {
        Ok(())
    }

    /// Rewrites instructions and relocations of a section of code, and gives the bytes that are no
    /// longer needed, in order. Padding for alignment is trimmed even if `may_shorten` is false.
    /// A relocation whose type is set to zero is dropped.
    fn relax(
        &self,
        _section: &mut Section,
        _addresses: &Addresses,
        _may_shorten: bool,
    ) -> Result<Vec<Range<u32>>, RelocationError> {
        Ok(Vec::new())
    }

    /// Applies the relocations of a section to `bytes`, a copy of its contents.
    fn relocate(
        &self,
        section: &Section,
        bytes: &mut [u8],
        addresses: &Addresses,
    ) -> Result<(), RelocationError>;
}

/// The service by which a target provides its [`Relocator`].
pub struct LinkerService(pub Box<dyn Relocator>);

/// How the members of a [`LibraryProvider`] are to be compiled.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberForm {
    /// Whether they may be loaded at any address.
    pub is_position_independent: bool,
    /// Whether they tell a debugger how to unwind their frames, to reach those of the program.
    pub is_for_debugging: bool,
    /// Whether they check their use of memory, as the pass `instrument` has made the program do.
    pub is_checked: bool,
    /// Whether they make no misaligned access.
    pub is_strictly_aligned: bool,
    /// Whether they take locks and keep an `errno` for each thread, as the program can make threads.
    pub is_threaded: bool,
}

impl MemberForm {
    /// A program that names one of these can make threads.
    pub const SIGNS_OF_THREADS: [&str; 2] = ["pthread_create", "thrd_create"];
}

/// A library whose members are made when they are needed.
pub trait LibraryProvider: Send + Sync {
    /// Whether it is what `-lNAME` asks for.
    fn stands_for(&self, name: &str) -> bool;

    /// Whether any member defines the symbol.
    fn defines(&self, symbol: Name) -> bool;

    /// Whether the symbol belongs to the start-up code, which even a dynamic executable holds itself.
    fn is_start_up(&self, symbol: Name) -> bool;

    /// Whether the symbol is one of the compiler's helpers, which with gcc would come from libgcc.
    fn is_helper(&self, _symbol: Name) -> bool {
        false
    }

    /// The members that define any of the symbols, each once and in an order that does not vary.
    fn members_defining(
        &self,
        symbols: &[Name],
        form: MemberForm,
        cx: &Context,
    ) -> Result<Vec<Object>>;
}

/// The service by which a crate provides the embedded C library.
pub struct LibraryService(pub Box<dyn LibraryProvider>);
