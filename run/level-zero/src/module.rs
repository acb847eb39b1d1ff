//! SPIR-V modules, and their kernels with the arguments that the program has set.

use crate::entry::{Outcome, Refusal, require};
use crate::hardware::LARGEST_GROUP;
use crate::users::Users;
use inflight_intercept::{Handle, In};
use inflight_kernels::{Geometry, Launch, ParameterKind, spirv};
use inflight_level_zero_sys::*;
use inflight_simulator::Work;
use std::{ffi::CString, sync::Arc};

pub(crate) struct Module {
    pub code: spirv::Module,
    /// The program may keep pointers to these.
    pub kernel_names: Vec<CString>,
    /// The address of each of the code's variables.
    pub variables: Arc<[u64]>,
    /// How many of its kernels are alive.
    pub kernels: usize,
}

pub(crate) struct BuildLog(pub String);

pub(crate) struct Kernel {
    pub module: Handle<Module>,
    pub users: Users,
    pub indirect_access: ze_kernel_indirect_access_flag_t,
    is_set: Vec<bool>,
    next: Invocation,
}

/// A kernel with its arguments and sizes, as a list records it.
#[derive(Clone)]
pub(crate) struct Invocation {
    code: inflight_kernels::Kernel,
    name: Arc<str>,
    variables: Arc<[u64]>,
    arguments: Vec<u8>,
    geometry: Geometry,
    offset: [u64; 3],
}

impl Kernel {
    pub fn new(
        module: Handle<Module>,
        code: inflight_kernels::Kernel,
        variables: Arc<[u64]>,
    ) -> Self {
        let block = code.required_block().unwrap_or([1; 3]);
        Self {
            module,
            users: Users::default(),
            indirect_access: 0,
            is_set: vec![false; code.parameters().len()],
            next: Invocation {
                name: code.name().into(),
                variables,
                arguments: vec![0; code.parameter_bytes()],
                geometry: Geometry {
                    grid: [1; 3],
                    block,
                    shared_bytes: 0,
                },
                offset: [0; 3],
                code,
            },
        }
    }

    pub fn code(&self) -> &inflight_kernels::Kernel {
        &self.next.code
    }

    /// A null `value` stands for zeros, or for `size` bytes of local memory.
    pub fn set_argument(&mut self, index: usize, size: usize, value: In<u8>) -> Outcome {
        let Some(parameter) = self.next.code.parameters().get(index) else {
            let what = "was given an index past the kernel's arguments";
            return Err(Refusal::Misuse(
                ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
                what.into(),
            ));
        };
        let bytes = &mut self.next.arguments[parameter.offset..][..parameter.size];
        if parameter.kind == ParameterKind::Local {
            bytes.copy_from_slice(&(size as u64).to_le_bytes());
        } else if value.is_null() {
            bytes.fill(0);
        } else {
            let what = "was given another size than the argument's";
            require(
                size == bytes.len(),
                ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
                what,
            )?;
            bytes.copy_from_slice(value.array(size)?);
        }
        self.is_set[index] = true;
        Ok(())
    }

    pub fn set_group_size(&mut self, size: [u32; 3]) -> Outcome {
        let fits = (1..=LARGEST_GROUP).contains(&size.into_iter().fold(1, u32::saturating_mul));
        let result = ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
        require(fits, result, "was given a size outside the device's limits")?;
        let is_allowed = self
            .code()
            .required_block()
            .is_none_or(|required| required == size);
        require(
            is_allowed,
            result,
            "was given another size than the kernel requires",
        )?;
        self.next.geometry.block = size;
        Ok(())
    }

    pub fn set_offset(&mut self, offset: [u32; 3]) {
        self.next.offset = offset.map(u64::from);
    }

    /// The largest group that divides `global`, filling the first axis first.
    pub fn suggest_group_size(&self, global: [u32; 3]) -> [u32; 3] {
        let mut room = LARGEST_GROUP;
        self.code().required_block().unwrap_or(global.map(|extent| {
            let size = (1..=room)
                .rfind(|size| extent.is_multiple_of(*size))
                .unwrap_or(1);
            room /= size;
            size
        }))
    }

    /// A launch of `grid` groups with the present arguments.
    pub fn invoke(&self, grid: [u32; 3]) -> Outcome<Invocation> {
        let what = "launched a kernel before all its arguments were set";
        require(
            !self.is_set.contains(&false),
            ZE_RESULT_ERROR_INVALID_ARGUMENT,
            what,
        )?;
        let mut invocation = self.next.clone();
        invocation.geometry.grid = grid;
        Ok(invocation)
    }
}

impl Invocation {
    /// What the device runs, unless there are no groups.
    pub fn work(&self) -> Outcome<Option<Work>> {
        if self.geometry.grid.contains(&0) {
            return Ok(None);
        }
        let launch = Launch::new(&self.code, self.geometry, &self.arguments, &self.variables);
        let launch = launch.map_err(|error| {
            let what = format!("cannot launch kernel `{}`: {error}", self.name);
            Refusal::Misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, what)
        })?;
        let launch = launch.with_global_offset(self.offset);
        Ok(Some(Work::launch(
            self.name.clone(),
            launch,
            self.geometry,
            self.code.fence(),
        )))
    }
}
