//! Finding the PTX in what a program loads: text, a fat binary, or a cubin.

use crate::{
    entry::Cx,
    error::{self, Error},
};
use inflight_intercept::In;
use inflight_kernels::limits::SOURCE_BYTES;
use object::{LittleEndian, Object, ObjectSection, read::elf::ElfFile64};
use std::{ffi::OsStr, fs::File, io::Read, os::unix::ffi::OsStrExt};

const ELF: &[u8] = b"\x7fELF";
const FAT_BINARY: &[u8] = &0xba55_ed50_u32.to_le_bytes();
/// A `__fatBinC_Wrapper_t` of `fatbinary_section.h`.
const WRAPPER: &[u8] = &0x4662_43b1_u32.to_le_bytes();
/// The version of a wrapper that lists the fat binaries that were linked.
const LINKED_WRAPPER: u32 = 2;
/// The sections in which a cubin with line information holds its PTX, with NUL for each newline.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";
/// The newest architecture whose PTX the device prefers.
const ARCHITECTURE: usize = 90;

// A fat binary's entry: its kinds, and its flags.
const PTX_ENTRY: usize = 1;
const CUBIN_ENTRY: usize = 2;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ImageError {
    Malformed,
    /// It holds only machine code or other forms that cannot be interpreted.
    NoPtx,
    TooLarge,
}

type Result<T> = std::result::Result<T, ImageError>;

impl ImageError {
    fn report(self, cx: &Cx<'_>) -> Error {
        match self {
            Self::Malformed => Error::InvalidImage,
            Self::NoPtx => cx.refuse(
                "machine code with no PTX (give nvcc `-gencode arch=compute_90,code=compute_90`, or build the cubin with `-lineinfo`)",
            ),
            Self::TooLarge => cx.refuse(format_args!("more than {SOURCE_BYTES} bytes of code in a module")),
        }
    }
}

/// The PTX of an image in memory.
pub fn ptx_at(cx: &Cx<'_>, image: &In<u8>) -> error::Result<String> {
    image.get(0)?;
    at(image).map_err(|error| error.report(cx))
}

/// The PTX of an image of a known size.
pub fn ptx_in(cx: &Cx<'_>, image: &[u8]) -> error::Result<String> {
    within(image).map_err(|error| error.report(cx))
}

/// The PTX of an image in a file.
pub fn ptx_of_file(cx: &Cx<'_>, path: &In<u8>) -> error::Result<String> {
    // Just enough for the reader to see that it is too long, with or without a final NUL.
    let most = SOURCE_BYTES + 2;
    let mut image = Vec::new();
    File::open(OsStr::from_bytes(path.text()?.to_bytes()))
        .and_then(|file| file.take(most as u64).read_to_end(&mut image))
        .map_err(|_| Error::FileNotFound)?;
    // Text loses its final NULs, which would hide the size of the file.
    if image.len() == most && !image.starts_with(ELF) && !image.starts_with(FAT_BINARY) {
        return Err(cx.refuse(format_args!("more than {SOURCE_BYTES} bytes of PTX")));
    }
    match within(&image) {
        Err(_) if image.len() == most => Err(ImageError::TooLarge.report(cx)),
        ptx => ptx.map_err(|error| error.report(cx)),
    }
}

/// The little-endian number of `size` bytes at `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> Result<usize> {
    let bytes = slice(bytes, at, size)?;
    Ok(bytes
        .iter()
        .rev()
        .fold(0, |high, byte| high << 8 | *byte as usize))
}

fn slice(bytes: &[u8], at: usize, len: usize) -> Result<&[u8]> {
    (bytes.get(at..).and_then(|rest| rest.get(..len))).ok_or(ImageError::Malformed)
}

/// The PTX of an image that is given with no size. Its header gives that, or it is a string.
fn at(image: &In<u8>) -> Result<String> {
    let first = |len: usize| image.array(len).map_err(|_| ImageError::Malformed);
    // No magic number holds a zero, so this never reads past a string.
    let starts_with = |magic: &[u8]| (0..magic.len()).all(|i| image.get(i) == Ok(magic[i]));
    let len = if starts_with(WRAPPER) {
        let pointer = |at| {
            image
                .cast::<In<u8>>()
                .get(at)
                .map_err(|_| ImageError::Malformed)
        };
        if image.cast().get(1) != Ok(LINKED_WRAPPER) {
            return at(&pointer(1)?);
        }
        let parts = pointer(2)?.cast::<In<u8>>();
        let parts = (0..).map_while(|at| parts.get(at).ok().filter(|part| !part.is_null()));
        return parts.map(|part| Ok(at(&part)? + "\n")).collect();
    } else if starts_with(FAT_BINARY) {
        number(first(16)?, 6, 2)?.saturating_add(number(first(16)?, 8, 8)?)
    } else if starts_with(ELF) {
        // A cubin ends with its table of segments or of sections.
        let header = first(64)?;
        let end = |start, size, count| {
            Ok(number(header, start, 8)?
                .saturating_add(number(header, size, 2)? * number(header, count, 2)?))
        };
        end(32, 54, 56)?.max(end(40, 58, 60)?)
    } else {
        image
            .text()
            .map_err(|_| ImageError::Malformed)?
            .count_bytes()
    };
    if len > isize::MAX as usize {
        return Err(ImageError::Malformed);
    }
    within(first(len)?)
}

/// The PTX of an image. If it was linked from several modules, they follow one another.
fn within(image: &[u8]) -> Result<String> {
    if image.starts_with(FAT_BINARY) {
        of_fat_binary(image)
    } else if image.starts_with(ELF) {
        of_cubin(image)
    } else {
        Ok(of_text(image))
    }
}

fn of_text(text: &[u8]) -> String {
    String::from_utf8_lossy(text).trim_end_matches('\0').into()
}

fn of_cubin(image: &[u8]) -> Result<String> {
    let elf = ElfFile64::<LittleEndian>::parse(image).map_err(|_| ImageError::Malformed)?;
    let mut ptx = String::new();
    for section in elf.sections() {
        if section
            .name()
            .is_ok_and(|name| name.starts_with(PTX_SECTION))
        {
            let text = section.data().map_err(|_| ImageError::Malformed)?;
            ptx += &String::from_utf8_lossy(text).replace('\0', "\n");
        }
    }
    Some(ptx)
        .filter(|ptx| !ptx.is_empty())
        .ok_or(ImageError::NoPtx)
}

struct Entry<'a> {
    kind: usize,
    architecture: usize,
    header: &'a [u8],
    payload: &'a [u8],
}

impl Entry<'_> {
    fn ptx(&self) -> Result<String> {
        let read = |bytes: &[u8]| {
            if self.kind == PTX_ENTRY {
                Ok(of_text(bytes))
            } else {
                of_cubin(bytes)
            }
        };
        let flags = number(self.header, 40, 8)?;
        if flags & (LZ4 | ZSTD) == 0 {
            return read(self.payload);
        }
        let packed = slice(self.payload, 0, number(self.header, 16, 4)?)?;
        let size = number(self.header, 56, 8)?;
        if size > SOURCE_BYTES {
            return Err(ImageError::TooLarge);
        }
        let mut bytes = vec![0; size];
        let is_whole = if flags & LZ4 != 0 {
            lz4_flex::block::decompress_into(packed, &mut bytes).is_ok_and(|len| len == size)
        } else {
            ruzstd::decoding::StreamingDecoder::new(packed)
                .is_ok_and(|mut it| it.read_exact(&mut bytes).is_ok())
        };
        if is_whole {
            read(&bytes)
        } else {
            Err(ImageError::Malformed)
        }
    }
}

fn of_fat_binary(image: &[u8]) -> Result<String> {
    let mut rest = slice(image, number(image, 6, 2)?, number(image, 8, 8)?)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header = slice(rest, 0, number(rest, 4, 4)?)?;
        let payload = slice(rest, header.len(), number(header, 8, 8)?)?;
        let (kind, architecture) = (number(header, 0, 2)?, number(header, 28, 4)?);
        if [PTX_ENTRY, CUBIN_ENTRY].contains(&kind) {
            entries.push(Entry {
                kind,
                architecture,
                header,
                payload,
            });
        }
        rest = &rest[header.len() + payload.len()..];
    }
    entries.sort_by_key(|it| {
        (
            it.architecture > ARCHITECTURE,
            it.kind,
            it.architecture.abs_diff(ARCHITECTURE),
        )
    });
    let mut found = entries.iter().map(Entry::ptx);
    (found.find(|ptx| *ptx != Err(ImageError::NoPtx))).unwrap_or(Err(ImageError::NoPtx))
}
