//! Where the program made a call.

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use std::{
    cell::RefCell,
    ffi::{CStr, c_int, c_void},
    hash::BuildHasher,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

/// Frames kept of a stack, the driver's own included.
const DEPTH: usize = 48;
/// Stacks that a thread remembers at one depth.
const REMEMBERED: usize = 256;

/// The program's frames, innermost first.
pub type Stack = Vec<Frame>;

/// An instruction, named so that another process can look it up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path of the executable or library.
    pub module: String,
    /// The address within it.
    pub address: u64,
}

/// A digest of a [`Site`] that does not depend on where its modules were loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteKey(pub u32);

/// An entry point and the stack that it was called from. Clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site(Arc<(&'static str, Vec<usize>)>);

/// A return address, and the stack pointer of the frame that it returns to.
type Return = (usize, usize);
type Seen = (Vec<Return>, Site);

thread_local! {
    /// Unwinding costs microseconds, and checking that a stack is one seen before costs nanoseconds.
    static SEEN: RefCell<FxHashMap<usize, Vec<Seen>>> = RefCell::default();
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

impl Site {
    /// The entry point `name`, and this thread's stack.
    #[inline(never)]
    pub fn capture(name: &'static str) -> Self {
        let here = std::hint::black_box(&raw const name).addr();
        let known = SEEN.try_with(|seen| {
            let seen = seen.try_borrow().ok()?;
            let is_current = |(stack, site): &&Seen| site.name() == name && is_on_stack(stack);
            Some(seen.get(&here)?.iter().rfind(is_current)?.1.clone())
        });
        if let Ok(Some(site)) = known {
            return site;
        }
        let mut stack = unwind();
        stack.retain(|&(_, pointer)| pointer > here);
        let site = Self::at(name, &stack);
        if is_on_stack(&stack) {
            let _ = SEEN.try_with(|seen| {
                if let Ok(mut seen) = seen.try_borrow_mut() {
                    let stacks = seen.entry(here).or_default();
                    if stacks.len() == REMEMBERED {
                        stacks.clear();
                    }
                    stacks.push((stack, site.clone()));
                }
            });
        }
        site
    }

    /// The code that a signal interrupted, from inside its handler.
    pub fn interrupted(name: &'static str) -> Self {
        let stack = unwind();
        // Beyond the driver's frames lies the C library's trampoline, then the instruction itself.
        let handler = stack.iter().take_while(|(at, _)| is_ours(*at)).count();
        let mut stack = stack.get(handler + 1..).unwrap_or_default().to_vec();
        if let Some((instruction, _)) = stack.first_mut() {
            *instruction += 1;
        }
        Self::at(name, &stack)
    }

    fn at(name: &'static str, stack: &[Return]) -> Self {
        Self(Arc::new((
            name,
            stack.iter().map(|frame| frame.0).collect(),
        )))
    }

    /// The entry point.
    pub fn name(&self) -> &'static str {
        self.0.0
    }

    /// What names this site in every run of the program. This is as slow as [`stack`](Self::stack).
    pub fn key(&self) -> SiteKey {
        SiteKey(FxBuildHasher.hash_one((self.name(), self.stack())) as u32)
    }

    /// The program's frames.
    pub fn stack(&self) -> Stack {
        // Findings share most of their frames, and the dynamic linker searches slowly.
        static FRAMES: LazyLock<Mutex<FxHashMap<usize, Option<Frame>>>> =
            LazyLock::new(Mutex::default);
        let mut frames = FRAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let frame = |&address: &usize| {
            // A return address may belong to the next line; the byte before it is in the call.
            let find = || locate(address - 1).filter(|_| !is_ours(address));
            frames.entry(address).or_insert_with(find).clone()
        };
        self.0.1.iter().filter_map(frame).collect()
    }
}

/// Whether these return addresses are where x86-64 keeps them: just under their callers' frames.
fn is_on_stack(stack: &[Return]) -> bool {
    cfg!(target_arch = "x86_64")
        && !stack.is_empty()
        && stack.iter().all(|&(address, pointer)| {
            // SAFETY: the slot is in the frame that the previous return address, which matched,
            // leads to. The first is in the frame of `capture`, at the depth it had before.
            unsafe { (pointer as *const usize).sub(1).read_volatile() == address }
        })
}

fn unwind() -> Vec<Return> {
    extern "C" fn visit(context: *mut c_void, data: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a live context, and `data` is the vector below.
        let (stack, address, pointer) = unsafe {
            let stack = &mut *data.cast::<Vec<Return>>();
            (stack, _Unwind_GetIP(context), _Unwind_GetCFA(context))
        };
        if address != 0 {
            stack.push((address, pointer));
        }
        c_int::from(stack.len() >= DEPTH)
    }
    let mut stack = Vec::with_capacity(DEPTH);
    // SAFETY: `visit` does not unwind, and `stack` outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut stack).cast()) };
    stack
}

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct Module {
    bias: usize,
    path: *const libc::c_char,
}

fn module_of(address: usize) -> Option<*const Module> {
    const RTLD_DL_LINKMAP: c_int = 2;
    let mut info = std::mem::MaybeUninit::uninit();
    let mut module = std::ptr::null_mut();
    // SAFETY: both outputs are writable, and the address is only looked up.
    let found = unsafe {
        libc::dladdr1(
            address as _,
            info.as_mut_ptr(),
            &mut module,
            RTLD_DL_LINKMAP,
        )
    };
    (found != 0).then_some(module.cast_const().cast())
}

fn is_ours(address: usize) -> bool {
    module_of(address) == module_of((is_ours as *const ()).addr())
}

fn locate(address: usize) -> Option<Frame> {
    // SAFETY: the dynamic linker keeps the entry, and its name, while the module is loaded.
    let (bias, path) = unsafe {
        let module = &*module_of(address)?;
        (module.bias, CStr::from_ptr(module.path).to_string_lossy())
    };
    let path = if path.is_empty() {
        "/proc/self/exe"
    } else {
        &path
    };
    Some(Frame {
        module: std::fs::canonicalize(path).ok()?.to_string_lossy().into(),
        address: (address - bias) as u64,
    })
}
