//! `printf` and `assert`. As with CUDA, the host's C library formats each conversion.

use crate::FaultKind;
use crate::error::ThreadFault;
use std::ffi::{CString, c_char, c_int};

/// Reads a value of some size from a generic address.
type Read<'a> = &'a mut dyn FnMut(u64, usize) -> Result<u64, ThreadFault>;

/// The longest string, and the widest field.
const LONGEST: usize = 1 << 16;

fn string(read: Read, address: u64) -> Result<Vec<u8>, ThreadFault> {
    let mut bytes = Vec::new();
    while bytes.len() < LONGEST {
        match read(address.wrapping_add(bytes.len() as u64), 1)? {
            0 => break,
            byte => bytes.push(byte as u8),
        }
    }
    Ok(bytes)
}

pub fn assertion(
    read: Read,
    [condition, file, line, function]: [u64; 4],
) -> Result<FaultKind, ThreadFault> {
    let mut text =
        |address| string(read, address).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(FaultKind::Assert {
        condition: text(condition)?,
        file: text(file)?,
        line: line as u32,
        function: text(function)?,
    })
}

struct Arguments<'a> {
    read: Read<'a>,
    address: u64,
    taken: u64,
}

impl Arguments<'_> {
    fn next(&mut self, size: usize) -> Result<u64, ThreadFault> {
        let address = self.address.wrapping_add(size as u64 - 1) & !(size as u64 - 1);
        self.address = address.wrapping_add(size as u64);
        self.taken += 1;
        (self.read)(address, size)
    }

    /// A width or precision: digits, or a star that takes an argument.
    fn number(&mut self, rest: &mut &[u8]) -> Result<c_int, ThreadFault> {
        let number = if let Some(after) = rest.strip_prefix(b"*") {
            *rest = after;
            self.next(4)? as c_int
        } else {
            let digits = take(rest, b"0123456789")
                .iter()
                .map(|digit| c_int::from(digit - b'0'));
            digits.fold(0, |number: c_int, digit| {
                number.saturating_mul(10).saturating_add(digit)
            })
        };
        Ok(number.clamp(-(LONGEST as c_int), LONGEST as c_int))
    }
}

fn take<'a>(rest: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(
        rest.iter()
            .take_while(|byte| allowed.contains(byte))
            .count(),
    );
    taken
}

/// The text, and the number of arguments that it took, which is what `printf` returns on a GPU.
pub fn format(read: Read, format: u64, address: u64) -> Result<(Vec<u8>, u64), ThreadFault> {
    if format == 0 {
        return Ok((Vec::new(), u64::MAX));
    }
    let format = string(read, format)?;
    let mut arguments = Arguments {
        read,
        address,
        taken: 0,
    };
    let (mut text, mut rest) = (Vec::new(), &format[..]);
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%')
        && text.len() < crate::limits::PRINTED_BYTES
    {
        text.extend(&rest[..percent]);
        let written = &rest[percent..];
        rest = &written[1..];
        let flags = take(&mut rest, b"-+ #0");
        let width = arguments.number(&mut rest)?;
        let precision = match take(&mut rest, b".") {
            [] => -1,
            _ => arguments.number(&mut rest)?,
        };
        let length = take(&mut rest, b"hlzjtL");
        let conversion = rest.split_off_first().copied().unwrap_or(0);
        let mut print = |length: &[u8], value| {
            let spec = [b"%", flags, b"*.*", length, &[conversion, 0]].concat();
            text.extend(convert(&spec, width, precision, value));
        };
        match (conversion, length) {
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', b"" | b"h" | b"hh") => {
                print(length, Value::Int(arguments.next(4)? as c_int))
            }
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', _) => {
                print(b"ll", Value::Long(arguments.next(8)?))
            }
            (b'c', _) => print(b"", Value::Int(arguments.next(4)? as c_int)),
            (b'p', _) => print(b"", Value::Long(arguments.next(8)?)),
            (b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G', _) => {
                print(b"", Value::Double(f64::from_bits(arguments.next(8)?)));
            }
            (b's', _) => {
                let bytes = match arguments.next(8)? {
                    0 => b"(null)".to_vec(),
                    address => string(arguments.read, address)?,
                };
                print(b"", Value::Text(CString::new(bytes).unwrap_or_default()));
            }
            (b'%', _) => text.push(b'%'),
            _ => text.extend(&written[..written.len() - rest.len()]),
        }
    }
    text.extend(rest);
    Ok((text, arguments.taken))
}

enum Value {
    Int(c_int),
    Long(u64),
    Double(f64),
    Text(CString),
}

/// `spec` is one conversion of `value`'s type, with a star for its width and one for its precision.
#[allow(unsafe_code)]
fn convert(spec: &[u8], width: c_int, precision: c_int, value: Value) -> Vec<u8> {
    let spec: *const c_char = spec.as_ptr().cast();
    let write = |buffer: &mut [u8]| {
        let (to, room) = (buffer.as_mut_ptr().cast(), buffer.len());
        // SAFETY: `spec` ends in a NUL and takes exactly these arguments, and `to` holds `room` bytes.
        let len = unsafe {
            match &value {
                Value::Int(value) => libc::snprintf(to, room, spec, width, precision, *value),
                Value::Long(value) => libc::snprintf(to, room, spec, width, precision, *value),
                Value::Double(value) => libc::snprintf(to, room, spec, width, precision, *value),
                Value::Text(value) => {
                    libc::snprintf(to, room, spec, width, precision, value.as_ptr())
                }
            }
        };
        usize::try_from(len).unwrap_or(0)
    };
    let mut buffer = vec![0; write(&mut []) + 1];
    let len = write(&mut buffer);
    buffer.truncate(len);
    buffer
}
