//! Kernel objects.

use crate::entry::{
    Outcome, Refusal, chain, check_extensions, check_flags, create, described, entry, expect,
    given, put, put_text, require,
};
use crate::hardware::LARGEST_GROUP;
use crate::module::{Kernel, Module};
use crate::objects::objects;
use inflight_intercept::{Handle, In, Out};
use inflight_kernels::KernelError;
use inflight_level_zero_sys::*;
use std::ffi::CStr;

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
        check_extensions(pNext, &[])?;
        check_flags(flags, 0x3)?;
        given((!pKernelName.is_null()).then_some(()))?;
        out.check()?;
        // SAFETY: the program passes a string.
        let name = unsafe { CStr::from_ptr(pKernelName) }.to_string_lossy();
        let mut objects = objects();
        let home = objects.modules.get(module)?;
        let code = home.code.kernel(&name).map_err(|error| match error {
            KernelError::NotFound => Refusal::Answer(ZE_RESULT_ERROR_INVALID_KERNEL_NAME),
            KernelError::Refused(error) => {
                Refusal::Lacks(format!("the SPIR-V kernel `{name}`: {error}"))
            }
        })?;
        home.kernels += 1;
        let kernel = Kernel::new(module, code, home.variables.clone());
        create(&mut objects.shared.kernels, out, kernel)
    })
}

pub(crate) extern "C" fn zeKernelDestroy(kernel: Handle<Kernel>) -> ze_result_t {
    entry("zeKernelDestroy", |call| {
        let mut objects = objects();
        let kernel = objects.shared.kernels.remove(kernel)?;
        expect(
            call,
            kernel.users.are_finished(call),
            "destroyed a kernel whose launches have not finished",
        );
        if let Ok(module) = objects.modules.get(kernel.module) {
            module.kernels -= 1;
        }
        Ok(())
    })
}

fn with(
    name: &'static str,
    kernel: Handle<Kernel>,
    body: impl FnOnce(&mut Kernel) -> Outcome,
) -> ze_result_t {
    entry(name, |_| body(objects().shared.kernels.get(kernel)?))
}

pub(crate) extern "C" fn zeKernelSetGroupSize(
    kernel: Handle<Kernel>,
    x: u32,
    y: u32,
    z: u32,
) -> ze_result_t {
    with("zeKernelSetGroupSize", kernel, |kernel| {
        kernel.set_group_size([x, y, z])
    })
}

pub(crate) extern "C" fn zeKernelSuggestGroupSize(
    kernel: Handle<Kernel>,
    x: u32,
    y: u32,
    z: u32,
    to_x: Out<u32>,
    to_y: Out<u32>,
    to_z: Out<u32>,
) -> ze_result_t {
    with("zeKernelSuggestGroupSize", kernel, |kernel| {
        require(
            ![x, y, z].contains(&0),
            ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION,
            "was given a size of zero",
        )?;
        let mut sizes = [to_x, to_y, to_z]
            .into_iter()
            .zip(kernel.suggest_group_size([x, y, z]));
        sizes.try_for_each(|(out, size)| put(out, size))
    })
}

pub(crate) extern "C" fn zeKernelSetGlobalOffsetExp(
    kernel: Handle<Kernel>,
    x: u32,
    y: u32,
    z: u32,
) -> ze_result_t {
    with("zeKernelSetGlobalOffsetExp", kernel, |kernel| {
        kernel.set_offset([x, y, z]);
        Ok(())
    })
}

pub(crate) extern "C" fn zeKernelSetArgumentValue(
    kernel: Handle<Kernel>,
    index: u32,
    size: usize,
    value: In<u8>,
) -> ze_result_t {
    with("zeKernelSetArgumentValue", kernel, |kernel| {
        kernel.set_argument(index as usize, size, value)
    })
}

/// All memory is resident, so the flags are only kept.
pub(crate) extern "C" fn zeKernelSetIndirectAccess(
    kernel: Handle<Kernel>,
    flags: u32,
) -> ze_result_t {
    with("zeKernelSetIndirectAccess", kernel, |kernel| {
        check_flags(flags, 0x7).map(|()| kernel.indirect_access = flags)
    })
}

pub(crate) extern "C" fn zeKernelGetIndirectAccess(
    kernel: Handle<Kernel>,
    out: Out<u32>,
) -> ze_result_t {
    with("zeKernelGetIndirectAccess", kernel, |kernel| {
        put(out, kernel.indirect_access)
    })
}

pub(crate) extern "C" fn zeKernelSetCacheConfig(kernel: Handle<Kernel>, flags: u32) -> ze_result_t {
    with("zeKernelSetCacheConfig", kernel, |_| {
        check_flags(flags, 0x3)
    })
}

pub(crate) extern "C" fn zeKernelGetName(
    kernel: Handle<Kernel>,
    size: Option<&mut usize>,
    into: Out<u8>,
) -> ze_result_t {
    with("zeKernelGetName", kernel, |kernel| {
        put_text(size, into, kernel.code().name())
    })
}

pub(crate) extern "C" fn zeKernelGetProperties(
    kernel: Handle<Kernel>,
    into: In<ze_kernel_properties_t>,
) -> ze_result_t {
    with("zeKernelGetProperties", kernel, |kernel| {
        let (old, code) = (into.get(0)?, kernel.code());
        for (_, link) in chain(old.pNext)
            .filter(|link| link.0 == ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES)
        {
            // SAFETY: the structure says that it has this type.
            unsafe {
                (*link.cast::<ze_kernel_max_group_size_properties_ext_t>()).maxGroupSize =
                    LARGEST_GROUP
            };
        }
        let ([x, y, z], lanes) = (
            code.required_block().unwrap_or_default(),
            code.sub_group_size(),
        );
        let properties = described!(
            old,
            ze_kernel_properties_t {
                numKernelArgs: code.parameters().len() as u32,
                requiredGroupSizeX: x,
                requiredGroupSizeY: y,
                requiredGroupSizeZ: z,
                requiredSubgroupSize: lanes,
                maxSubgroupSize: lanes,
                maxNumSubgroups: LARGEST_GROUP / lanes,
                localMemSize: code.shared_bytes() as u32,
                privateMemSize: code.local_bytes() as u32,
            }
        );
        put(into.as_output(), properties)
    })
}
