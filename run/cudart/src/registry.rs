//! The kernels and variables that nvcc's generated code registers, by their addresses on the host.
//!
//! A fat binary is loaded, as a library of the driver, when something in it is first used.

use crate::{
    driver::*,
    entry::{Needs, enter},
    sys,
};
use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// A kernel or a variable.
#[derive(Clone, Copy)]
struct Symbol {
    /// The fat binary's wrapper, whose address also serves as its handle.
    binary: Pointer,
    name: Pointer,
}

struct Registry {
    libraries: BTreeMap<Pointer, Pointer>,
    kernels: BTreeMap<Pointer, Symbol>,
    /// The driver's handles of the kernels that have been used.
    handles: BTreeMap<Pointer, Pointer>,
    variables: BTreeMap<Pointer, Symbol>,
    /// The host's pointers to managed variables, until their fat binaries are loaded.
    managed: Vec<(&'static mut Pointer, Symbol)>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
        libraries: BTreeMap::new(),
        kernels: BTreeMap::new(),
        handles: BTreeMap::new(),
        variables: BTreeMap::new(),
        managed: Vec::new(),
    });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    fn library(&mut self, binary: Pointer) -> Result<Pointer> {
        if let Some(library) = self.libraries.get(&binary) {
            return Ok(*library);
        }
        let library = get(|it| cuLibraryLoadData(it, binary, 0, 0, 0))?;
        self.libraries.insert(binary, library);
        for (pointer, symbol) in self
            .managed
            .extract_if(.., |(_, symbol)| symbol.binary == binary)
        {
            cuLibraryGetGlobal(pointer, &mut 0, library, symbol.name).result()?;
            self.variables.insert(*pointer, symbol);
        }
        Ok(library)
    }
}

/// The driver's kernel for a host function. Anything else is taken to be a `cudaKernel_t` already.
pub fn kernel(function: Pointer) -> Result<Pointer> {
    let mut registry = registry();
    if let Some(kernel) = registry.handles.get(&function) {
        return Ok(*kernel);
    }
    let Some(&Symbol { binary, name }) = registry.kernels.get(&function) else {
        return Ok(function);
    };
    let library = registry.library(binary)?;
    let kernel = get(|it| cuLibraryGetKernel(it, library, name))?;
    registry.handles.insert(function, kernel);
    Ok(kernel)
}

/// The reverse of [`kernel`].
pub fn host_function(kernel: Pointer) -> Pointer {
    let found = registry()
        .handles
        .iter()
        .find(|it| *it.1 == kernel)
        .map(|it| *it.0);
    found.unwrap_or(kernel)
}

/// The address and size of a variable on the current device.
pub fn variable(symbol: Pointer) -> Result<(Pointer, usize)> {
    let mut registry = registry();
    let &Symbol { binary, name } = registry
        .variables
        .get(&symbol)
        .ok_or(error(sys::cudaErrorInvalidSymbol))?;
    let library = registry.library(binary)?;
    get(|(address, size)| cuLibraryGetGlobal(address, size, library, name))
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(binary: Pointer) -> Pointer {
    binary
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd() {}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterHostVar() {}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterUnifiedTable() {}

/// This comes at exit too, so it leaves the library to the driver.
#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(binary: Pointer) {
    let registry = &mut *registry();
    registry.libraries.remove(&binary);
    for (function, _) in registry
        .kernels
        .extract_if(.., |_, symbol| symbol.binary == binary)
    {
        registry.handles.remove(&function);
    }
    registry
        .variables
        .retain(|_, symbol| symbol.binary != binary);
    registry
        .managed
        .retain(|(_, symbol)| symbol.binary != binary);
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(
    binary: Pointer,
    function: Pointer,
    _: Pointer,
    name: Pointer,
) {
    registry().kernels.insert(function, Symbol { binary, name });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterVar(binary: Pointer, variable: Pointer, _: Pointer, name: Pointer) {
    registry()
        .variables
        .insert(variable, Symbol { binary, name });
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(
    binary: Pointer,
    pointer: &'static mut Pointer,
    _: Pointer,
    name: Pointer,
) {
    registry().managed.push((pointer, Symbol { binary, name }));
}

/// The host is about to use a managed variable.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(binary: Pointer) -> bool {
    enter("cudaInitModule", Needs::Context, || {
        registry().library(binary).map(drop)
    }) == 0
}
