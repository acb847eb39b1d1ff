//! The program's modules and kernels, and which of them are patched.
//!
//! A patched kernel is about ten times slower even if it records nothing. So a module is patched
//! when it is loaded or one of its kernels is to be measured, and restored when none has been for a
//! while.

use super::{Result, driver, output, sanitizer};
use crate::{
    Cubin, KernelCode, Run, Use,
    trace::{Allocation, Fence, Handle, Memory},
};
use rustc_hash::FxHashMap;
use std::{
    ffi::{CStr, CString},
    ops::Range,
    sync::Arc,
};

/// A module is restored after so many launches of the process without a measurement in it.
const IDLE_LAUNCHES: u64 = 100;

pub enum ModuleChange {
    Loaded {
        context: Handle,
        module: Handle,
        cubin: Option<Cubin>,
    },
    Unloading(Handle),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Patch {
    /// None of its kernels has run.
    #[default]
    Unused,
    Patched,
    /// Its kernels may be running, so the device must be idle to patch it.
    Restored,
    Failed,
}

#[derive(Default)]
struct Module {
    context: Handle,
    patch: Patch,
    needed_at: u64,
    kernels: FxHashMap<String, KernelCode>,
    /// In the order of [`Cubin::variables`]. One that the driver does not name is empty.
    variables: Vec<Range<u64>>,
}

pub struct Kernel {
    /// No other kernel ever has it.
    pub id: u64,
    pub symbol: Arc<str>,
    pub module: Handle,
    /// The bytes that each parameter takes.
    pub layout: Vec<Range<usize>>,
    pub fence: Fence,
    /// Its reads of `__constant__` variables.
    pub constants: Vec<Run>,
}

#[derive(Default)]
pub struct Kernels {
    modules: FxHashMap<Handle, Module>,
    /// By context, and the handle that is launched.
    kernels: FxHashMap<(Handle, Handle), Arc<Kernel>>,
    kernels_seen: u64,
    launches: u64,
}

impl Kernels {
    /// Notes a module, and gives its variables.
    ///
    /// Patching waits for the device, as loading may. So it is best done now: at the first launch a
    /// stream could be waiting for something that the program has yet to do.
    pub fn load(
        &mut self,
        context: Handle,
        handle: Handle,
        cubin: Cubin,
        may_wait: bool,
    ) -> Vec<Allocation> {
        let _scope = driver::Scope::enter(context);
        let found = Vec::from_iter(cubin.variables.into_iter().map(|it| variable(handle, it)));
        let bytes = |it: &Option<Allocation>| it.as_ref().map_or(0..0, |it| it.bytes.clone());
        let module = self.modules.entry(handle).or_default();
        module.context = context;
        module.kernels = cubin.kernels;
        if may_wait && module.patch == Patch::Unused {
            module.patch(handle);
            module.needed_at = self.launches;
        }
        module.variables = found.iter().map(bytes).collect();
        found.into_iter().flatten().collect()
    }

    /// Forgets a module, and gives the bytes of its variables.
    pub fn unload(&mut self, module: Handle) -> Vec<Range<u64>> {
        self.kernels.retain(|_, kernel| kernel.module != module);
        self.modules
            .remove(&module)
            .map_or(Vec::new(), |it| it.variables)
    }

    pub fn destroy_context(&mut self, context: Handle) {
        self.kernels.retain(|key, _| key.0 != context);
        self.modules.retain(|_, module| module.context != context);
    }

    #[inline]
    pub fn get(&self, context: Handle, handle: Handle) -> Option<Arc<Kernel>> {
        self.kernels.get(&(context, handle)).cloned()
    }

    /// The function that a `CUkernel` or a `CUfunction` is in the current context. This may load its
    /// module.
    pub fn function(handle: Handle) -> Handle {
        output(|it| driver::function_of_kernel(it, handle)).unwrap_or(handle)
    }

    pub fn add(
        &mut self,
        context: Handle,
        handle: Handle,
        function: Handle,
    ) -> Result<Arc<Kernel>> {
        let module = output(|it| driver::function_module(it, function))?;
        let name = output(|it| driver::function_name(it, function))?;
        // SAFETY: the driver gave a C string, which lives as long as the module.
        let symbol = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let parameter = |at| {
            let (mut offset, mut size) = (0, 0);
            driver::parameter(function, at, &mut offset, &mut size).ok()?;
            Some(offset..offset + size)
        };
        let known = self.modules.entry(module).or_default();
        known.context = context;
        let code = known.kernels.get(&*symbol);
        let reads = code.into_iter().flat_map(|code| {
            let certain = code.reads.iter().map(|&at| (Use::Read, at));
            certain.chain(code.may_read.iter().map(|&at| (Use::InferredRead, at)))
        });
        let run = |(kind, at)| {
            Some(Run::new(
                kind,
                Range::clone(known.variables.get::<usize>(at)?),
            ))
        };
        self.kernels_seen += 1;
        let kernel = Arc::new(Kernel {
            id: self.kernels_seen,
            module,
            layout: (0..).map_while(parameter).collect(),
            // A fence can only add order.
            fence: code.map_or(Fence::System, |code| code.fence),
            constants: reads.filter_map(run).collect(),
            symbol: symbol.into(),
        });
        self.kernels.insert((context, handle), kernel.clone());
        Ok(kernel)
    }

    pub fn count_launches(&mut self, count: usize) {
        self.launches += count as u64;
    }

    pub fn patch_of(&self, kernel: &Kernel) -> Patch {
        self.modules
            .get(&kernel.module)
            .map_or(Patch::Failed, |it| it.patch)
    }

    /// Patches a kernel's module if that is possible, and keeps it so for a while.
    pub fn patch(&mut self, kernel: &Kernel, is_device_idle: bool) {
        if let Some(module) = self.modules.get_mut(&kernel.module) {
            module.needed_at = self.launches;
            if module.patch == Patch::Unused || (module.patch == Patch::Restored && is_device_idle)
            {
                module.patch(kernel.module);
            }
        }
    }

    pub fn should_restore(&self, kernel: &Kernel) -> bool {
        (self.modules.get(&kernel.module)).is_some_and(|it| it.is_idle(self.launches))
    }

    /// Restores the idle modules of a context, or puts that off if its device is busy.
    pub fn restore(&mut self, context: Handle, is_device_idle: bool) {
        for (&handle, module) in &mut self.modules {
            if module.context == context && module.is_idle(self.launches) {
                module.needed_at = self.launches;
                if is_device_idle && sanitizer::unpatch(handle).is_ok() {
                    module.patch = Patch::Restored;
                }
            }
        }
    }
}

impl Module {
    fn patch(&mut self, handle: Handle) {
        self.patch = sanitizer::patch(handle).map_or(Patch::Failed, |()| Patch::Patched);
    }

    fn is_idle(&self, launches: u64) -> bool {
        self.patch == Patch::Patched && launches - self.needed_at > IDLE_LAUNCHES
    }
}

fn variable(module: Handle, name: String) -> Option<Allocation> {
    const IS_MANAGED: u32 = 8;
    let (name, mut start, mut size, mut is_managed) = (CString::new(name).ok()?, 0, 0, 0_u32);
    // SAFETY: the name is a C string, and the attribute is a boolean of at most four bytes.
    unsafe {
        driver::module_variable(&mut start, &mut size, module, name.as_ptr()).ok()?;
        let _ = driver::pointer_attribute((&raw mut is_managed).cast(), IS_MANAGED, start);
    }
    Some(Allocation {
        bytes: start..start + size,
        memory: if is_managed == 0 {
            Memory::Device
        } else {
            Memory::Managed
        },
        is_registered: false,
    })
}
