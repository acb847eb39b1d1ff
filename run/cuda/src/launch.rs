//! Kernel launches, from the program's descriptions to operations.

use crate::{
    allocation::allocate,
    context::Context,
    entry::Cx,
    error::{Error, Result, require},
    memory::Owner,
    module::{Function, Module},
    operation::KernelLaunch,
    state::State,
    sys::*,
};
use inflight_intercept::{
    Handle, In,
    channel::{self, Record},
};
use inflight_kernels::{Geometry, Heap, Kernel, limits};
use inflight_simulator::Placement;
use std::sync::Arc;

/// The launch attributes that only tune performance.
const HINTS: [u32; 7] = [
    CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
    CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
    CU_LAUNCH_ATTRIBUTE_IGNORE,
    CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
    CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY,
    CU_LAUNCH_ATTRIBUTE_PRIORITY,
    CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
];

/// Whether an attribute makes a launch cooperative, if it is about that. Any other that is no hint
/// is refused, unless its first word is zero, which turns it off.
pub fn read_attribute(cx: &Cx<'_>, id: u32, first_word: u32) -> Result<Option<bool>> {
    match id {
        CU_LAUNCH_ATTRIBUTE_COOPERATIVE => Ok(Some(first_word != 0)),
        // Starting early is only allowed, so waiting is a correct schedule. CUB asks for this.
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION if first_word != 0 => {
            let what = "programmatic dependent launches were not allowed to start early".into();
            channel::send(&Record::Unwatched { what, count: 1 });
            Ok(None)
        }
        _ if first_word == 0 || HINTS.contains(&id) => Ok(None),
        _ => Err(cx.refuse(format_args!(
            "clusters and launch events (launch attribute {id})"
        ))),
    }
}

/// The start of a `CUDA_KERNEL_NODE_PARAMS`, which describes any launch.
#[repr(C)]
pub struct Description {
    pub function: Handle<Function>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub pointers: In<In<u8>>,
    pub extra: In<usize>,
}

impl Description {
    pub fn read(
        &self,
        cx: &Cx<'_>,
        state: &mut State,
        context: Handle<Context>,
        is_cooperative: bool,
    ) -> Result<KernelLaunch> {
        let function = state.functions.get(self.function)?.clone();
        if ![Handle::NULL, context].contains(&function.context) {
            return Err(Error::InvalidHandle);
        }
        let geometry = Geometry {
            grid: self.grid,
            block: self.block,
            shared_bytes: self.shared_bytes as usize,
        };
        require(geometry.shared_bytes <= function.most_dynamic_shared)?;
        if is_cooperative {
            let [blocks, threads] = [self.grid, self.block]
                .map(|it| it.into_iter().fold(1, u32::saturating_mul) as usize);
            require(threads > 0)?;
            if blocks
                > function.occupancy(threads, geometry.shared_bytes)
                    * limits::MULTIPROCESSORS as usize
            {
                return Err(Error::CooperativeLaunchTooLarge);
            }
        }
        Ok(KernelLaunch {
            context,
            handle: self.function,
            geometry,
            parameters: self.parameters(&function.kernel)?,
            variables: variables(cx, state, function.module, context)?,
            heap: (function.kernel.uses_heap())
                .then(|| heap(cx, state, context))
                .transpose()?,
            is_cooperative,
            function,
        })
    }

    /// The parameters, from whichever of the two lists the program gave.
    fn parameters(&self, kernel: &Kernel) -> Result<Arc<[u8]>> {
        let Self {
            pointers, extra, ..
        } = self;
        let mut shared: Arc<[u8]> = std::iter::repeat_n(0, kernel.parameter_bytes()).collect();
        let bytes = Arc::make_mut(&mut shared);
        if extra.is_null() {
            for (at, parameter) in kernel.parameters().iter().enumerate() {
                bytes[parameter.offset..][..parameter.size]
                    .copy_from_slice(pointers.get(at)?.array(parameter.size)?);
            }
            return Ok(shared);
        }
        require(pointers.is_null())?;
        let (mut buffer, mut size) = (None, 0);
        for at in (0..).step_by(2) {
            match u32::try_from(extra.get(at)?) {
                Ok(CU_LAUNCH_PARAM_END_AS_INT) => break,
                Ok(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) => {
                    buffer = Some(extra.cast::<In<u8>>().get(at + 1)?)
                }
                Ok(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) => {
                    size = extra.cast::<In<usize>>().get(at + 1)?.get(0)?
                }
                _ => return Err(Error::InvalidValue),
            }
        }
        let needed = kernel
            .parameters()
            .last()
            .map_or(0, |last| last.offset + last.size);
        if needed > 0 {
            let buffer = buffer
                .filter(|_| size >= needed)
                .ok_or(Error::InvalidValue)?;
            bytes[..needed].copy_from_slice(buffer.array(needed)?);
        }
        Ok(shared)
    }
}

fn heap(cx: &Cx<'_>, state: &mut State, handle: Handle<Context>) -> Result<Heap> {
    let context = state.context(handle)?;
    if let Some(heap) = &context.heap {
        return Ok(heap.clone());
    }
    let size = context.limits[CU_LIMIT_MALLOC_HEAP_SIZE as usize];
    let start = allocate(
        cx,
        Placement::Device,
        size,
        Owner::new(handle, context.device),
    )?;
    Ok(context.heap.insert(Heap::new(start.0, size)).clone())
}

/// The addresses of a module's variables in a context, which are allocated at their first use.
///
/// They live as long as the context, since a launch may outlive its module. All contexts share the
/// managed ones.
pub fn variables(
    cx: &Cx<'_>,
    state: &mut State,
    module: Handle<Module>,
    context: Handle<Context>,
) -> Result<Arc<[u64]>> {
    if let Some(addresses) = state.modules.get(module)?.variables.get(&context) {
        return Ok(addresses.clone());
    }
    let device = state.context(context)?.device;
    let module = state.modules.get(module)?;
    let (mut addresses, mut new) = (Vec::new(), Vec::new());
    for (at, variable) in module.ptx.variables().iter().enumerate() {
        if let Some(address) = module.managed.get(&at) {
            addresses.push(address.0);
            continue;
        }
        let address = if variable.is_managed {
            let address = allocate(
                cx,
                Placement::Managed,
                variable.size,
                Owner::new(module.context, device),
            )?;
            *module.managed.entry(at).or_insert(address)
        } else {
            allocate(
                cx,
                Placement::Device,
                variable.size,
                Owner::new(context, device),
            )?
        };
        addresses.push(address.0);
        new.push((address, variable));
    }
    for (address, variable) in new {
        cx.initialise(address, &variable.initial_bytes(&addresses));
    }
    Ok(module
        .variables
        .entry(context)
        .or_insert(addresses.into())
        .clone())
}
