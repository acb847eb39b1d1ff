//! Byte ranges of buffers, and the arithmetic that scenarios do on them.

use crate::BufferId;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// Memory for kernels, fills and copies.
    #[default]
    Device,
    /// Memory for host tasks and copies, pinned where the API can do that.
    Host,
}

/// What a command or the host does to a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Only reads it.
    Read,
    /// Writes it, and may read it too.
    Write,
    /// Updates it atomically, which does not race with another atomic update.
    Atomic,
}

impl Access {
    /// Whether two unordered accesses to the same bytes race.
    #[inline]
    pub fn conflicts_with(self, other: Self) -> bool {
        self != other || self == Self::Write
    }
}

/// A byte range of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span<B = BufferId> {
    /// The buffer.
    pub buffer: B,
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

impl<B> Span<B> {
    /// The bytes `range` of `buffer`.
    pub fn new(buffer: B, range: Range<usize>) -> Self {
        Self {
            buffer,
            start: range.start,
            end: range.end,
        }
    }

    /// The range within the buffer.
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.end.saturating_sub(self.start)
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether this is a well-formed range of a buffer of `size` bytes.
    pub fn fits(&self, size: usize) -> bool {
        self.start <= self.end && self.end <= size
    }

    /// The same bytes, with the buffer named another way.
    pub fn try_map<C, E>(self, rename: impl FnOnce(B) -> Result<C, E>) -> Result<Span<C>, E> {
        Ok(Span {
            buffer: rename(self.buffer)?,
            start: self.start,
            end: self.end,
        })
    }
}

impl<B: PartialEq> Span<B> {
    /// Whether the two share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.buffer == other.buffer && self.start.max(other.start) < self.end.min(other.end)
    }
}

/// What a scenario's kernels and host tasks compute, modulo 256:
/// `output[i] = 3 * output[i] + input[i % input.len()] + salt + i`, an empty input counting as 0.
///
/// Two mixes with different salts do not commute, so a lost dependency changes the data.
pub fn mix(output: &mut [u8], input: &[u8], salt: u8) {
    // The inner loop is quick only on long chunks, so a short input is first repeated.
    let mut repeated = [0; 256];
    let input = match input.len() {
        0 => &repeated,
        length @ 1..16 if output.len() > repeated.len() => {
            let chunks = repeated.chunks_exact_mut(length);
            let whole = chunks.len() * length;
            chunks.for_each(|chunk| chunk.copy_from_slice(input));
            &repeated[..whole]
        }
        _ => input,
    };
    let mut offset = salt;
    for chunk in output.chunks_mut(input.len()) {
        for (byte, addend) in chunk.iter_mut().zip(input) {
            *byte = byte
                .wrapping_mul(3)
                .wrapping_add(*addend)
                .wrapping_add(offset);
            offset = offset.wrapping_add(1);
        }
    }
}
