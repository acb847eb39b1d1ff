//! Allocating, and asking about addresses.

use crate::{
    copy::{Extent, Pitched},
    driver::*,
    entry::{Out, put},
    registry::variable,
    sys,
};
use std::ffi::c_int;

/// A `cudaPointerAttributes`, up to its reserved fields.
#[repr(C)]
#[derive(Default)]
struct PointerAttributes {
    kind: u32,
    device: c_int,
    on_device: Pointer,
    on_host: Pointer,
}

/// Unlike the driver, the runtime gives null for no bytes.
fn allocate(
    out: Out<'_, Pointer>,
    size: usize,
    call: impl FnOnce(&mut Pointer) -> Status,
) -> Result {
    let out = out.ok_or(INVALID_VALUE)?.write(0);
    if size == 0 {
        Ok(())
    } else {
        call(out).result()
    }
}

fn allocate_rows(width: usize, rows: usize) -> Result<(Pointer, usize)> {
    if width == 0 || rows == 0 {
        return Ok((0, 0));
    }
    get(|(address, pitch)| cuMemAllocPitch_v2(address, pitch, width, rows, 4))
}

entries! {
    Context [cudaMalloc] (out: Out<Pointer>, size: usize) {
        allocate(out, size, |it| cuMemAlloc_v2(it, size))?;
    }
    Context [cudaMallocManaged] (out: Out<Pointer>, size: usize, flags: u32) {
        allocate(out, size, |it| cuMemAllocManaged(it, size, flags))?;
    }
    Context [cudaMallocPitch] (address: Out<Pointer>, pitch: Out<usize>, width: usize, height: usize) {
        let rows = allocate_rows(width, height)?;
        put(address, rows.0).and(put(pitch, rows.1))?;
    }
    Context [cudaMalloc3D] (out: Out<Pitched>, extent: Extent) {
        let [width, height, depth] = extent.0;
        let (start, pitch) = allocate_rows(width, height.saturating_mul(depth))?;
        put(out, Pitched { start, pitch, width, height })?;
    }
    Context [cudaGetSymbolAddress] (out: Out<Pointer>, symbol: Pointer) {
        put(out, variable(symbol)?.0)?;
    }
    Context [cudaGetSymbolSize] (out: Out<usize>, symbol: Pointer) {
        put(out, variable(symbol)?.1)?;
    }
    Context [cudaPointerGetAttributes] (out: Out<PointerAttributes>, address: Pointer) {
        let (mut found, mut is_managed) = (PointerAttributes::default(), 0_u32);
        let (which, values): (Vec<_>, Vec<_>) = [
            (sys::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (&raw mut found.kind).cast()),
            (sys::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (&raw mut found.device).cast()),
            (sys::CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (&raw mut found.on_device).cast()),
            (sys::CU_POINTER_ATTRIBUTE_HOST_POINTER, (&raw mut found.on_host).cast()),
            (sys::CU_POINTER_ATTRIBUTE_IS_MANAGED, (&raw mut is_managed).cast()),
        ].into_iter().unzip();
        // SAFETY: each value has its attribute's type.
        unsafe { cuPointerGetAttributes(which.len() as u32, which.as_ptr(), values.as_ptr(), address) }.result()?;
        if is_managed != 0 {
            found.kind = sys::cudaMemoryTypeManaged;
        } else if found.kind == sys::cudaMemoryTypeUnregistered {
            found.on_host = address;
        }
        put(out, found)?;
    }
}
