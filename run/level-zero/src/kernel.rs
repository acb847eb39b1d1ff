//! Modules and kernels. No SPIR-V runs: a kernel needs a host version, which goes by its name.

use crate::device::{Device, LARGEST_GROUP, check_device};
use crate::driver::require_unused;
use crate::entry::{Outcome, Refusal, array, check_description, create, entry, given, require};
use crate::handles::{Context, objects};
use crate::{host_kernels, spirv};
use inflight_intercept::{Handle, Out};
use inflight_level_zero_sys::*;
use inflight_model::Nanos;
use inflight_simulator::{Progress, Run, Work};
use std::ffi::{CStr, c_char};
use std::sync::Arc;

pub(crate) struct Module {
    entry_points: Vec<String>,
    kernels: usize,
}

pub(crate) struct BuildLog(&'static CStr);

pub(crate) struct Kernel {
    name: Arc<str>,
    module: Handle<Module>,
    host: Option<&'static host_kernels::HostKernel>,
    arguments: Vec<Option<Vec<u8>>>,
}

/// A kernel with the arguments that it had when it was appended.
pub(crate) struct Launch {
    name: Arc<str>,
    host: &'static host_kernels::HostKernel,
    arguments: Vec<u8>,
    has_threads: bool,
}

impl Kernel {
    pub fn launch(&self, groups: &ze_group_count_t) -> Outcome<Launch> {
        let no_host = || Refusal::Lacks(format!("the SPIR-V kernel `{}`", self.name));
        let unset = || {
            Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                "launched a kernel before all its arguments were set".into(),
            )
        };
        Ok(Launch {
            name: Arc::clone(&self.name),
            host: self.host.ok_or_else(no_host)?,
            arguments: self
                .arguments
                .iter()
                .map(Option::as_deref)
                .collect::<Option<Vec<_>>>()
                .ok_or_else(unset)?
                .concat(),
            has_threads: ![groups.groupCountX, groups.groupCountY, groups.groupCountZ].contains(&0),
        })
    }
}

impl Launch {
    pub fn work(&self) -> Work {
        let (mut launch, has_threads) = ((self.host.launch)(&self.arguments), self.has_threads);
        let body = move |run: &mut Run<'_>| match has_threads {
            true => launch(run).unwrap_or(Progress::Fault),
            false => Progress::Done(Nanos(0)),
        };
        Work::Kernel {
            name: Arc::clone(&self.name),
            body: Box::new(body),
        }
    }
}

pub(crate) unsafe extern "C" fn zeModuleCreate(
    context: Handle<Context>,
    device: Handle<Device>,
    description: Option<&ze_module_desc_t>,
    out: Out<Handle<Module>>,
    log: Out<Handle<BuildLog>>,
) -> ze_result_t {
    entry("zeModuleCreate", |_| {
        let mut objects = objects();
        objects.contexts.get(context)?;
        check_device(device)?;
        let description = given(description)?;
        check_description(description.pNext, 0, 0)?;
        if description.format != ZE_MODULE_FORMAT_IL_SPIRV {
            return Err(Refusal::Lacks("modules in a native format".into()));
        }
        // SAFETY: the program passes a module of the size that it says.
        let names =
            spirv::entry_points(unsafe { array(description.pInputModule, description.inputSize) }?);
        if log.check().is_ok() {
            let text = if names.is_some() {
                c""
            } else {
                c"the module is not SPIR-V"
            };
            create(&mut objects.logs, log, BuildLog(text))?;
        }
        let entry_points = names.ok_or(Refusal::Answer(ZE_RESULT_ERROR_MODULE_BUILD_FAILURE))?;
        create(
            &mut objects.modules,
            out,
            Module {
                entry_points,
                kernels: 0,
            },
        )
    })
}

pub(crate) extern "C" fn zeModuleDestroy(module: Handle<Module>) -> ze_result_t {
    entry("zeModuleDestroy", |_| {
        let check = |module: &Module| {
            require_unused(module.kernels == 0, "destroyed a module before its kernels")
        };
        objects().modules.destroy(module, check).map(drop)
    })
}

pub(crate) extern "C" fn zeModuleBuildLogDestroy(log: Handle<BuildLog>) -> ze_result_t {
    entry("zeModuleBuildLogDestroy", |_| {
        objects().logs.remove(log)?;
        Ok(())
    })
}

pub(crate) unsafe extern "C" fn zeModuleBuildLogGetString(
    log: Handle<BuildLog>,
    size: Option<&mut usize>,
    into: *mut c_char,
) -> ze_result_t {
    entry("zeModuleBuildLogGetString", |_| {
        let (text, size) = (objects().logs.get(log)?.0, given(size)?);
        let needed = text.count_bytes() + 1;
        if !into.is_null() {
            // SAFETY: the program passes room for the size that it says.
            unsafe { into.copy_from_nonoverlapping(text.as_ptr(), needed.min(*size)) };
        }
        *size = needed;
        Ok(())
    })
}

pub(crate) unsafe extern "C" fn zeKernelCreate(
    module: Handle<Module>,
    description: Option<&ze_kernel_desc_t>,
    out: Out<Handle<Kernel>>,
) -> ze_result_t {
    entry("zeKernelCreate", |_| {
        let &ze_kernel_desc_t {
            pNext,
            flags,
            pKernelName,
            ..
        } = given(description)?;
        check_description(pNext, flags, 0x3)?;
        given((!pKernelName.is_null()).then_some(()))?;
        // SAFETY: the program passes a string.
        let name = unsafe { CStr::from_ptr(pKernelName) }.to_string_lossy();
        out.check()?;
        let mut objects = objects();
        let home = objects.modules.get(module)?;
        if !home.entry_points.iter().any(|entry| *entry == name) {
            return Err(Refusal::Answer(ZE_RESULT_ERROR_INVALID_KERNEL_NAME));
        }
        home.kernels += 1;
        let host = host_kernels::find(&name);
        let arguments = vec![None; host.map_or(0, |host| host.argument_sizes.len())];
        create(
            &mut objects.kernels,
            out,
            Kernel {
                name: name.into(),
                module,
                host,
                arguments,
            },
        )
    })
}

pub(crate) extern "C" fn zeKernelDestroy(kernel: Handle<Kernel>) -> ze_result_t {
    entry("zeKernelDestroy", |_| {
        let mut objects = objects();
        let kernel = objects.kernels.remove(kernel)?;
        objects.modules.get(kernel.module)?.kernels -= 1;
        Ok(())
    })
}

/// A host version stands for the whole grid, so the size is only checked.
pub(crate) extern "C" fn zeKernelSetGroupSize(
    kernel: Handle<Kernel>,
    x: u32,
    y: u32,
    z: u32,
) -> ze_result_t {
    entry("zeKernelSetGroupSize", |_| {
        objects().kernels.get(kernel)?;
        let fits = (1..=LARGEST_GROUP).contains(&x.saturating_mul(y).saturating_mul(z));
        require(
            fits,
            ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION,
            "was given a size outside the device's limits",
        )
    })
}

pub(crate) unsafe extern "C" fn zeKernelSetArgumentValue(
    kernel: Handle<Kernel>,
    index: u32,
    size: usize,
    value: *const u8,
) -> ze_result_t {
    entry("zeKernelSetArgumentValue", |_| {
        let mut objects = objects();
        let kernel = objects.kernels.get(kernel)?;
        // Any other kernel is refused when it is launched.
        let Some(host) = kernel.host else {
            return Ok(());
        };
        let declared = host.argument_sizes.get(index as usize);
        require(
            declared.is_some(),
            ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            "was given an index past the kernel's arguments",
        )?;
        require(
            declared == Some(&size),
            ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            "was given another size than the argument's",
        )?;
        let mut bytes = vec![0; size];
        // A null pointer stands for a null value.
        if !value.is_null() {
            // SAFETY: the program passes a value of the size that it says.
            bytes.copy_from_slice(unsafe { array(value, size) }?);
        }
        kernel.arguments[index as usize] = Some(bytes);
        Ok(())
    })
}
