//! A library for `LD_AUDIT` that gives NVRTC and nvJitLink the option `-lineinfo`.
//!
//! A cubin that is made with it holds its PTX, so a program that asks for a cubin can still be run.
//! Programs look these functions up with `dlsym`, which only the dynamic linker's auditing
//! interface (`rtld-audit`) can redirect. It is built by itself, with neither `std` nor a C library.

use core::{
    ffi::{c_int, c_uint, c_void},
    mem::{MaybeUninit, transmute},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

const LA_FLG_BINDTO: c_uint = 1;
const LA_FLG_BINDFROM: c_uint = 2;
/// A call with more options than this is left as it is.
const MOST_OPTIONS: usize = 1024;
/// With any of these the cubin holds its PTX already.
const ENOUGH: [&[u8]; 5] = [
    b"-lineinfo\0",
    b"--generate-line-info\0",
    b"-G\0",
    b"--device-debug\0",
    b"-g\0",
];

/// `nvrtcCompileProgram` and `nvJitLinkCreate` both have this type.
type Compile = unsafe extern "C" fn(*mut c_void, c_uint, *const *const u8) -> c_int;

/// The functions that the wrappers stand for. A process may hold several versions of each.
static REAL: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];
const WRAPPERS: [Compile; 8] = [
    wrapper::<0>,
    wrapper::<1>,
    wrapper::<2>,
    wrapper::<3>,
    wrapper::<4>,
    wrapper::<5>,
    wrapper::<6>,
    wrapper::<7>,
];

/// # Safety
///
/// `text` is a string, and `prefix` holds a zero only at its end.
unsafe fn starts_with(text: *const u8, prefix: &[u8]) -> bool {
    // SAFETY: it stops at the first difference, and so at the string's end.
    prefix
        .iter()
        .enumerate()
        .all(|(at, byte)| unsafe { text.add(at).read() } == *byte)
}

unsafe extern "C" fn wrapper<const SLOT: usize>(
    object: *mut c_void,
    count: c_uint,
    options: *const *const u8,
) -> c_int {
    let mut longer = [const { MaybeUninit::uninit() }; MOST_OPTIONS];
    // SAFETY: the slot was filled before this was given out, and the program vouches for the options.
    unsafe {
        let real = transmute::<usize, Compile>(REAL[SLOT].load(SeqCst));
        if count as usize >= MOST_OPTIONS || options.is_null() && count > 0 {
            return real(object, count, options);
        }
        for (at, copy) in longer.iter_mut().take(count as usize).enumerate() {
            let option = options.add(at).read();
            if option.is_null() || ENOUGH.iter().any(|it| starts_with(option, it)) {
                return real(object, count, options);
            }
            copy.write(option);
        }
        longer[count as usize].write(ENOUGH[0].as_ptr());
        real(object, count + 1, longer.as_ptr().cast())
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    version.min(2)
}

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct Module {
    bias: usize,
    path: *const u8,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(module: &Module) -> c_uint {
    // SAFETY: the path is a string, and this stops at its end.
    let is_compiler = unsafe {
        let mut suffixes = (0..)
            .map(|at| module.path.add(at))
            .take_while(|at| at.read() != 0);
        suffixes.any(|at| starts_with(at, b"libnvrtc") || starts_with(at, b"libnvJitLink"))
    };
    if is_compiler {
        LA_FLG_BINDTO
    } else {
        LA_FLG_BINDFROM
    }
}

/// The start of an `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    description: u64,
    address: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_symbind64(
    symbol: &Symbol,
    _: c_uint,
    _: usize,
    _: usize,
    _: usize,
    name: *const u8,
) -> usize {
    let names: [&[u8]; 3] = [
        b"nvrtcCompileProgram\0",
        b"nvJitLinkCreate\0",
        b"__nvJitLinkCreate_",
    ];
    // SAFETY: the name is a string.
    if !names.iter().any(|it| unsafe { starts_with(name, it) }) {
        return symbol.address;
    }
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, symbol.address, SeqCst, SeqCst)
            .err()
            .is_none_or(|it| it == symbol.address)
    };
    let mut slots = REAL.iter().zip(&WRAPPERS);
    slots
        .find(|(slot, _)| claim(slot))
        .map_or(symbol.address, |(_, wrapper)| *wrapper as usize)
}
