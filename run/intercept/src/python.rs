//! The Python frames of the calling thread, in CPython 3.10 to 3.15.
//!
//! Libraries call a driver without the interpreter's lock, and taking it could deadlock. But a
//! thread's own frames, and the code that they run, stand still while it is in a call. So they are
//! read in place, with the few functions of the interpreter that neither allocate nor count
//! references.

use libc::{c_char, c_int, c_void, wchar_t};
use procfs::process::{MMapPath, MemoryMap, Process};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::{
    collections::BTreeSet,
    ffi::CStr,
    mem::transmute_copy,
    sync::{Mutex, OnceLock, PoisonError},
};

/// Of each [`Author`]'s frames, so many are kept.
const KEPT: usize = 3;
const LONGEST_PATH: usize = 512;
/// Packages through which programs use a GPU, and whose lines would tell their users nothing.
const FRAMEWORKS: [&str; 12] = [
    "torch",
    "triton",
    "cupy",
    "cupyx",
    "cupy_backends",
    "numba",
    "numba_cuda",
    "cuda",
    "jax",
    "jaxlib",
    "numpy",
    "pycuda",
];

/// Who wrote a file. A report shows the frames of the first kind that a stack has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Author {
    /// The user.
    User,
    /// An installed package.
    Package,
    /// A GPU framework, the standard library, or a generator of code.
    Framework,
}

/// An installed file's path from the folder of all packages.
pub fn installed_path(path: &str) -> Option<&str> {
    let split = (path.rsplit_once("/site-packages/")).or(path.rsplit_once("/dist-packages/"));
    split.map(|(_, rest)| rest)
}

/// The installed package that a file belongs to.
pub fn package_of(path: &str) -> Option<&str> {
    installed_path(path)?.split(['/', '.']).next()
}

/// The installed packages whose libraries this process has loaded.
pub(crate) fn loaded_packages() -> Vec<String> {
    let maps = interpreter().and_then(|_| Process::myself().ok()?.maps().ok());
    let package = |map: MemoryMap| match map.pathname {
        MMapPath::Path(path) => Some(package_of(path.to_str()?)?.to_owned()),
        _ => None,
    };
    let packages = maps.into_iter().flatten().filter_map(package);
    packages.collect::<BTreeSet<_>>().into_iter().collect()
}

fn author_of(path: &str) -> Author {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_standard = ["/lib/python3", "/lib64/python3"]
        .iter()
        .any(|it| path.contains(it));
    let is_generated = path.starts_with('<') && !["<string>", "<stdin>"].contains(&path)
        || path.contains("/torchinductor_");
    // Such as `pytest`, which a package installs to call itself.
    let is_command = folder.ends_with("/bin") && !name.ends_with(".py");
    match package_of(path) {
        Some(package) if !FRAMEWORKS.contains(&package) => Author::Package,
        None if !(is_standard || is_generated || is_command) => Author::User,
        _ => Author::Framework,
    }
}

/// One frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub file: &'static str,
    pub author: Author,
    pub number: u32,
}

pub(crate) type Lines = SmallVec<[Line; 2 * KEPT]>;

type Object = *const c_void;

/// Offsets in the interpreter's structures, as its headers give them on 64-bit systems.
struct Layout {
    /// The pointers to follow from a thread's state to its innermost frame.
    innermost: &'static [usize],
    /// In a frame.
    caller: usize,
    code: usize,
    /// In a code object.
    class: usize,
    file: usize,
}

enum LineOf {
    Frame(unsafe extern "C" fn(Object) -> c_int),
    /// 3.11 has a function only for an offset in the code.
    Offset(unsafe extern "C" fn(Object, c_int) -> c_int),
}

struct Interpreter {
    layout: Layout,
    code_class: usize,
    this_thread: unsafe extern "C" fn() -> Object,
    copy_text: unsafe extern "C" fn(Object, *mut wchar_t, isize) -> isize,
    line_of: LineOf,
}

/// # Safety
///
/// `T` must be the type of a pointer to what has this name.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    // SAFETY: the caller's promise, and the name is a C string.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!found.is_null()).then(|| transmute_copy(&found))
    }
}

/// # Safety
///
/// `object` must have a pointer at `offset`.
unsafe fn field(object: Object, offset: usize) -> Object {
    // SAFETY: the caller's promise.
    unsafe { object.byte_add(offset).cast::<Object>().read() }
}

impl Interpreter {
    fn find() -> Option<Self> {
        // SAFETY: each symbol has this type in CPython's headers, and the version is a C string.
        unsafe {
            let version = symbol::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?();
            let minor = CStr::from_ptr(version).to_str().ok()?.split('.').nth(1)?;
            let of_frame = |name| symbol(name).map(LineOf::Frame);
            let unstable = of_frame(c"PyUnstable_InterpreterFrame_GetLine");
            let (innermost, caller, code, file, line_of): (&[_], _, _, _, _) = match minor {
                "10" => (&[24], 24, 32, 104, of_frame(c"PyFrame_GetLineNumber")?),
                "11" => (
                    &[56, 8],
                    48,
                    32,
                    112,
                    LineOf::Offset(symbol(c"PyCode_Addr2Line")?),
                ),
                "12" => (&[56, 0], 8, 0, 112, unstable?),
                "13" | "14" | "15" => (&[72], 8, 0, 112, unstable?),
                _ => return None,
            };
            // Only a free-threaded build has this function, and its objects have a longer header.
            let longer = symbol::<usize>(c"_Py_DecRefShared").map_or(0, |_| 16);
            Some(Self {
                layout: Layout {
                    innermost,
                    caller,
                    code,
                    class: 8 + longer,
                    file: file + longer,
                },
                code_class: symbol(c"PyCode_Type")?,
                this_thread: symbol(c"PyGILState_GetThisThreadState")?,
                copy_text: symbol(c"PyUnicode_AsWideChar")?,
                line_of,
            })
        }
    }

    fn lines(&self) -> Lines {
        let (layout, mut lines) = (&self.layout, Lines::new());
        let mut counts = [0; 3];
        // SAFETY: the layout is this version's, and only this thread changes its frames.
        unsafe {
            let follow = |at: Object, &offset| if at.is_null() { at } else { field(at, offset) };
            let mut frame = layout.innermost.iter().fold((self.this_thread)(), follow);
            while !frame.is_null() && counts[Author::User as usize] < KEPT {
                // From 3.14 on the low bits are a tag, and from 3.13 on some frames run no code.
                let code = field(frame, layout.code).map_addr(|address| address & !3);
                if !code.is_null() && field(code, layout.class).addr() == self.code_class {
                    let mut path = [0; LONGEST_PATH];
                    let text = field(code, layout.file);
                    let len = (self.copy_text)(text, path.as_mut_ptr(), LONGEST_PATH as isize);
                    let (file, author) = intern(&path[..len.max(0) as usize]);
                    counts[author as usize] += 1;
                    if counts[author as usize] <= KEPT || file.ends_with(BACKWARD_FILE) {
                        let number = self.line(frame, code).max(0) as u32;
                        lines.push(Line {
                            file,
                            author,
                            number,
                        });
                    }
                }
                frame = field(frame, layout.caller);
            }
        }
        lines
    }

    /// # Safety
    ///
    /// `frame` must be one of this thread's, and run `code`.
    unsafe fn line(&self, frame: Object, code: Object) -> c_int {
        const LAST_INSTRUCTION: usize = 56;
        const INSTRUCTIONS: usize = 184;
        // SAFETY: the caller's promise.
        unsafe {
            match self.line_of {
                LineOf::Frame(line_of) => line_of(frame),
                LineOf::Offset(line_of) => {
                    let at = field(frame, LAST_INSTRUCTION).addr();
                    line_of(code, at.wrapping_sub(code.addr() + INSTRUCTIONS) as c_int)
                }
            }
        }
    }
}

fn intern(path: &[wchar_t]) -> (&'static str, Author) {
    type Files = FxHashMap<Box<[wchar_t]>, (&'static str, Author)>;
    static FILES: Mutex<Files> = Mutex::new(Files::with_hasher(FxBuildHasher));
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&file) = files.get(path) {
        return file;
    }
    let character = |&code| char::from_u32(code as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    let text = &*path.iter().map(character).collect::<String>().leak();
    *files.entry(path.into()).or_insert((text, author_of(text)))
}

fn interpreter() -> Option<&'static Interpreter> {
    static FOUND: OnceLock<Option<Interpreter>> = OnceLock::new();
    if FOUND.get().is_none() {
        // Not under a lock of ours: a thread that holds the dynamic linker's may be calling us.
        _ = FOUND.set(Interpreter::find());
    }
    FOUND.get()?.as_ref()
}

/// Looks for an interpreter now, so that no signal handler has to.
pub(crate) fn prepare() {
    interpreter();
}

/// Where PyTorch hands a backward pass to threads of its own.
const BACKWARD_FILE: &str = "/torch/autograd/__init__.py";

/// This thread's frames, innermost first. A backward pass has those of the call that began it too.
pub(crate) fn lines() -> Lines {
    static BACKWARD: Mutex<Lines> = Mutex::new(Lines::new_const());
    let Some(mut lines) = interpreter().map(Interpreter::lines) else {
        return Lines::new();
    };
    let backward = || BACKWARD.lock().unwrap_or_else(PoisonError::into_inner);
    if lines.iter().any(|line| line.file.ends_with(BACKWARD_FILE)) {
        backward().clone_from(&lines);
    } else if lines.iter().all(|line| line.author != Author::User) && runs_backward_passes() {
        lines.extend_from_slice(&backward());
    }
    lines
}

fn runs_backward_passes() -> bool {
    let mut name = [0_u8; 16];
    // SAFETY: a thread's name has at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.starts_with(b"pt_autograd")
}

#[cfg(test)]
mod tests {
    use super::{Author::*, author_of};

    #[test]
    fn files_are_told_apart_by_author() {
        for (path, author) in [
            ("/home/ada/torch/train.py", User),
            ("<string>", User),
            ("/v/lib/python3.12/site-packages/vllm/worker.py", Package),
            ("/usr/lib/python3/dist-packages/torchvision/io.py", Package),
            (
                "/v/lib/python3.12/site-packages/torch/_tensor.py",
                Framework,
            ),
            ("/usr/lib/python3.11/threading.py", Framework),
            ("<frozen runpy>", Framework),
            ("/v/bin/pytest", Framework),
            ("/tmp/torchinductor_ada/xy/cxyz.py", Framework),
        ] {
            assert_eq!(author_of(path), author, "{path}");
        }
    }
}
