//! Follows the library's allocator, so that each block of the heap is an object with bounds.

use callpipe_machine::memory::Memory;

use crate::datum::Datum;
use crate::frames::Interpreter;

/// A function of the library that starts or ends the life of a heap block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allocator {
    Malloc,
    Calloc,
    Realloc,
    Free,
}

impl Allocator {
    pub const ALL: [(&str, Allocator); 4] = [
        ("malloc", Allocator::Malloc),
        ("calloc", Allocator::Calloc),
        ("realloc", Allocator::Realloc),
        ("free", Allocator::Free),
    ];
}

impl Interpreter<'_> {
    /// Follows a call of `allocator`, and returns its result as a pointer to the new block.
    pub fn track_heap(
        &mut self,
        allocator: Allocator,
        args: &[u64],
        result: Datum,
        memory: &mut Memory,
    ) -> Datum {
        let start = self.objects.address(result.bits);
        let size = match (allocator, args) {
            (Allocator::Free, &[old]) => {
                self.objects.destroy(old);
                return result;
            }
            _ if start == 0 => return result,
            (Allocator::Malloc, &[size]) => size,
            (Allocator::Calloc, &[count, size]) => count.wrapping_mul(size),
            (Allocator::Realloc, &[old, size]) => {
                self.objects.destroy(old);
                size
            }
            _ => return result,
        };
        // The library may have freed a block there by itself.
        self.objects.destroy(start);
        let block = self.objects.create(start, size, None);
        if allocator == Allocator::Malloc {
            self.objects.forget_contents(&block, memory);
        } else {
            self.objects.share(start);
        }
        block
    }
}
