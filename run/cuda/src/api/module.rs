//! Modules of PTX, and libraries, which are modules that belong to no context.

use crate::{
    context::Context,
    entry::Cx,
    error::{Error, Result},
    module::{Function, Module},
    state::state,
    sys::*,
};
use inflight_intercept::{Address, Handle, In, Out};
use inflight_kernels::{KernelError, ParseError, ParseErrorKind, limits};
use inflight_simulator::Placement;
use rustc_hash::FxHashMap;
use std::{
    ffi::{OsStr, c_uint},
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    sync::Arc,
};

/// How a cubin, a fat binary and a fat binary's wrapper begin.
const BINARY_MAGICS: [&[u8]; 3] = [b"\x7fELF", b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46"];

/// The options of a load. Only the logs matter, since nothing is compiled.
#[derive(Default)]
struct Options(Option<(c_uint, In<u32>, In<usize>)>);

impl Options {
    /// Fills a log if the program gave one, and says whether it did.
    fn log(&self, log: u32, text: &str) -> bool {
        let write = || {
            let (count, keys, values) = self.0.as_ref()?;
            let find = |key| (0..*count as usize).find(|&at| keys.get(at) == Ok(key));
            let buffer = values.cast::<Out<u8>>().get(find(log)?).ok()?;
            // The size of each log is the option after it.
            let size_at = find(log + 1)?;
            let room = values.get(size_at).ok()? as c_uint;
            let written = buffer.set_text(text, room as usize);
            values
                .as_output()
                .at(size_at)
                .set(written.saturating_sub(1))
                .ok()
        };
        write().is_some()
    }

    fn refuse(&self, cx: &Cx<'_>, error: &ParseError) -> Error {
        let is_logged = self.log(CU_JIT_ERROR_LOG_BUFFER, &error.to_string());
        if !matches!(error.kind, ParseErrorKind::Malformed(_)) {
            return cx.refuse(format_args!("PTX, {error}"));
        }
        if !is_logged {
            let text = inflight_report::printable(&error.to_string());
            let _ = writeln!(std::io::stderr(), "inflight: malformed PTX, {text}");
        }
        Error::InvalidPtx
    }
}

fn load(
    cx: &Cx<'_>,
    out: &Out<Handle<Module>>,
    context: Handle<Context>,
    image: &[u8],
    options: &Options,
) -> Result {
    out.check()?;
    if BINARY_MAGICS.iter().any(|magic| image.starts_with(magic)) {
        return Err(cx.refuse("cubins and fat binaries (load PTX instead)"));
    }
    let text = String::from_utf8_lossy(image.strip_suffix(&[0]).unwrap_or(image));
    let ptx = inflight_kernels::ptx::Module::parse(&text).map_err(|error| {
        match options.refuse(cx, &error) {
            Error::InvalidPtx if !text.contains(".version") => Error::InvalidImage,
            error => error,
        }
    })?;
    options.log(CU_JIT_INFO_LOG_BUFFER, "");
    options.log(CU_JIT_ERROR_LOG_BUFFER, "");
    let mut state = state();
    // Variables live as long as the context, since a launch may outlive its module.
    let variables = ptx.variables().iter().map(|variable| {
        let address = match context.optional() {
            None => cx
                .allocate(Placement::Device, variable.size)
                .ok_or(Error::OutOfMemory),
            _ => state.allocate(cx, Placement::Device, variable.size, 0),
        };
        Ok(address?.0)
    });
    let variables: Arc<[u64]> = variables.collect::<Result<_>>()?;
    for (variable, address) in ptx.variables().iter().zip(&*variables) {
        cx.initialise(Address(*address), &variable.initial_bytes(&variables));
    }
    let module = Module {
        context,
        ptx,
        variables,
        functions: FxHashMap::default(),
    };
    Ok(out.set(state.modules.add(module))?)
}

fn read_file(path: &In<u8>) -> Result<Vec<u8>> {
    // Just enough for the reader to see that it is too long, with or without a final NUL.
    let most = limits::SOURCE_BYTES as u64 + 2;
    let mut image = Vec::new();
    File::open(OsStr::from_bytes(path.text()?.to_bytes()))
        .and_then(|file| file.take(most).read_to_end(&mut image))
        .map_err(|_| Error::FileNotFound)?;
    Ok(image)
}

entries! {
    Healthy [cuModuleLoad] (cx, out: Out<Handle<Module>>, path: In<u8>) {
        let context = state().current()?;
        load(cx, &out, context, &read_file(&path)?, &Options::default())?;
    }
    Healthy [cuModuleLoadData, cuModuleLoadFatBinary] (cx, out: Out<Handle<Module>>, image: In<u8>) {
        let context = state().current()?;
        load(cx, &out, context, image.text()?.to_bytes(), &Options::default())?;
    }
    Healthy [cuModuleLoadDataEx]
    (cx, out: Out<Handle<Module>>, image: In<u8>, count: c_uint, keys: In<u32>, values: In<usize>) {
        let context = state().current()?;
        load(cx, &out, context, image.text()?.to_bytes(), &Options(Some((count, keys, values))))?;
    }
    // The library options that follow are hints about who keeps the image.
    Healthy [cuLibraryLoadData]
    (cx, out: Out<Handle<Module>>, image: In<u8>, keys: In<u32>, values: In<usize>, count: c_uint) {
        load(cx, &out, Handle::NULL, image.text()?.to_bytes(), &Options(Some((count, keys, values))))?;
    }
    Healthy [cuLibraryLoadFromFile]
    (cx, out: Out<Handle<Module>>, path: In<u8>, keys: In<u32>, values: In<usize>, count: c_uint) {
        load(cx, &out, Handle::NULL, &read_file(&path)?, &Options(Some((count, keys, values))))?;
    }
    Healthy [cuModuleUnload, cuLibraryUnload] (_, module: Handle<Module>) {
        let mut state = state();
        for function in state.modules.remove(module)?.functions.values() {
            state.functions.remove(*function)?;
        }
    }
    Healthy [cuLibraryGetModule] (_, out: Out<Handle<Module>>, library: Handle<Module>) {
        state().modules.get(library)?;
        out.set(library)?;
    }
    Healthy [cuModuleGetFunction, cuLibraryGetKernel]
    (cx, out: Out<Handle<Function>>, handle: Handle<Module>, name: In<u8>) {
        let name = name.text()?.to_string_lossy();
        let state = &mut *state();
        let module = state.modules.get(handle)?;
        if let Some(function) = module.functions.get(&*name) {
            return Ok(out.set(*function)?);
        }
        let kernel = module.ptx.kernel(&name).map_err(|error| match error {
            KernelError::NotFound => Error::NotFound,
            KernelError::Refused(error) => Options::default().refuse(cx, &error),
        })?;
        let function = Function::new(module.context, handle, kernel, module.variables.clone());
        let new = state.functions.add(function);
        module.functions.insert(name.into(), new);
        out.set(new)?;
    }
    Healthy [cuModuleGetGlobal_v2, cuLibraryGetGlobal]
    (_, address: Out<u64>, size: Out<usize>, module: Handle<Module>, name: In<u8>) {
        let name = name.text()?.to_string_lossy();
        let mut state = state();
        let module = state.modules.get(module)?;
        let mut variables = module.ptx.variables().iter().zip(&*module.variables);
        let (variable, start) = variables.find(|found| found.0.name == name).ok_or(Error::NotFound)?;
        address.set_if_wanted(*start);
        size.set_if_wanted(variable.size);
    }
    Initialised [cuModuleGetLoadingMode] (_, mode: Out<u32>) {
        mode.set(CU_MODULE_EAGER_LOADING)?;
    }
}
