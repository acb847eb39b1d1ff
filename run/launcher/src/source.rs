//! From a stack of addresses to the lines of the program's own source.

use addr2line::Loader;
use inflight_intercept::{Frame, Stack};
use std::{collections::HashMap, env, path::Path};

/// The call, and this many of its callers, since a program often calls through a helper.
const CALLERS: usize = 2;

/// What marks the source files, functions and libraries that are not the program's own.
const FOREIGN_FILES: [&str; 5] = [
    "/registry/src/",
    "/git/checkouts/",
    "/rustc/",
    "/rustlib/",
    "/include/",
];
const FOREIGN_FUNCTIONS: [&str; 10] = [
    "cudarc::",
    "core::",
    "std::",
    "alloc::",
    "test::",
    "sycl::",
    "libcudart",
    "_start",
    "__",
    "clone",
];
const FOREIGN_LIBRARIES: [&str; 9] = [
    "libinflight_io",
    "libc.so",
    "libc-",
    "libpthread",
    "libstdc++",
    "libze_",
    "libur_",
    "libsycl",
    "libcudart",
];

/// A function's part in a stack.
struct Place {
    function: Option<String>,
    line: Option<(String, u32)>,
}

#[derive(Default)]
pub struct Sites {
    modules: HashMap<String, Option<Loader>>,
}

fn file_name(frame: &Frame) -> &str {
    frame.module.rsplit('/').next().unwrap_or_default()
}

impl Sites {
    /// The program's own frames of a stack or, if it has none, the innermost one.
    pub fn describe(&mut self, stack: &Stack) -> String {
        let (mut own, mut innermost) = (Vec::new(), None);
        for frame in stack {
            let is_foreign = FOREIGN_LIBRARIES
                .iter()
                .any(|name| file_name(frame).starts_with(name));
            if is_foreign {
                continue;
            }
            for place in self.places(frame) {
                let text = place.describe(frame);
                innermost.get_or_insert_with(|| text.clone());
                // Beyond a line of source, a frame without one is start-up code.
                if !place.is_foreign()
                    && (place.line.is_some() || own.iter().all(|(has_line, _)| !has_line))
                {
                    own.push((place.line.is_some(), text));
                }
            }
            if own.len() > CALLERS {
                break;
            }
        }
        let own: Vec<_> = own
            .into_iter()
            .take(1 + CALLERS)
            .map(|(_, text)| text)
            .collect();
        if own.is_empty() {
            innermost.unwrap_or_default()
        } else {
            own.join(" < ")
        }
    }

    /// The functions at a frame, with inlined ones first.
    fn places(&mut self, frame: &Frame) -> Vec<Place> {
        let loader = self.modules.entry(frame.module.clone());
        let loader = loader
            .or_insert_with(|| Loader::new(&frame.module).ok())
            .as_ref();
        let mut places = Vec::new();
        if let Some(Ok(mut frames)) = loader.map(|loader| loader.find_frames(frame.address)) {
            while let Ok(Some(found)) = frames.next() {
                places.push(Place {
                    function: found
                        .function
                        .and_then(|name| Some(name.demangle().ok()?.into())),
                    line: found
                        .location
                        .and_then(|at| Some((at.file?.into(), at.line?))),
                });
            }
        }
        if places.is_empty() {
            // This is the nearest symbol below, which in a stripped file is another function's.
            let symbol = loader
                .filter(|loader| loader.get_section_range(b".symtab").is_some())
                .and_then(|loader| loader.find_symbol(frame.address));
            let function = symbol.map(|name| addr2line::demangle_auto(name.into(), None).into());
            places.push(Place {
                function,
                line: None,
            });
        }
        places
    }
}

impl Place {
    fn is_foreign(&self) -> bool {
        match (&self.line, &self.function) {
            (Some((file, _)), _) => {
                relative(file).is_none() && FOREIGN_FILES.iter().any(|part| file.contains(part))
            }
            (None, Some(function)) => {
                let function = function.trim_start_matches('<');
                FOREIGN_FUNCTIONS
                    .iter()
                    .any(|start| function.starts_with(start))
            }
            (None, None) => false,
        }
    }

    fn describe(&self, frame: &Frame) -> String {
        let address = format!("{}+{:#x}", file_name(frame), frame.address);
        match (&self.line, &self.function) {
            (Some((file, line)), _) => format!(
                "{}:{line}",
                relative(file).unwrap_or(file.as_ref()).display()
            ),
            (None, Some(function)) => format!("{function} ({address})"),
            (None, None) => address,
        }
    }
}

/// A file's path from the working directory, if it lies there and in no hidden folder.
fn relative(file: &str) -> Option<&Path> {
    let folder = env::current_dir()
        .ok()
        .filter(|folder| folder.parent().is_some())?;
    let path = Path::new(file).strip_prefix(folder).ok()?;
    (!path.to_string_lossy().starts_with('.')).then_some(path)
}
