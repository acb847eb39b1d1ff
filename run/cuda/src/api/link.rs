//! Linking at run time. The result is the inputs' PTX, which the reader links when it is loaded.

use crate::{entry::Cx, error::Result, image, module::Linker, state::state, sys::*};
use inflight_intercept::{Handle, In, Out};

fn add(
    cx: &Cx<'_>,
    linker: Handle<Linker>,
    kind: u32,
    ptx: impl FnOnce() -> Result<String>,
) -> Result {
    if ![CU_JIT_INPUT_PTX, CU_JIT_INPUT_CUBIN, CU_JIT_INPUT_FATBINARY].contains(&kind) {
        return Err(cx.refuse("linking objects, libraries or NVVM IR with cuLink"));
    }
    let ptx = ptx()?;
    state().linkers.get(linker)?.0.extend([&ptx, "\n"]);
    Ok(())
}

entries! {
    Healthy [cuLinkCreate, cuLinkCreate_v2] (_, count: u32, keys: In<u32>, values: In<Out<u8>>, out: Out<Handle<Linker>>) {
        for (at, key) in keys.array(count as usize)?.iter().enumerate() {
            if [CU_JIT_INFO_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER].contains(key) {
                values.get(at)?.set_if_wanted(0);
            }
        }
        out.check()?;
        out.set(state().linkers.add(Linker::default()))?;
    }
    // A name and further options follow.
    Healthy [cuLinkAddData, cuLinkAddData_v2] (cx, linker: Handle<Linker>, kind: u32, data: In<u8>, size: usize) {
        add(cx, linker, kind, || image::ptx_in(cx, data.array(size)?))?;
    }
    Healthy [cuLinkAddFile, cuLinkAddFile_v2] (cx, linker: Handle<Linker>, kind: u32, path: In<u8>) {
        add(cx, linker, kind, || image::ptx_of_file(cx, &path))?;
    }
    Healthy [cuLinkComplete] (_, linker: Handle<Linker>, image: Out<*const u8>, size: Out<usize>) {
        let mut state = state();
        let Linker(text) = state.linkers.get(linker)?;
        if !text.ends_with('\0') {
            text.push('\0');
        }
        image.set(text.as_ptr())?;
        size.set_if_wanted(text.len());
    }
    Healthy [cuLinkDestroy] (_, linker: Handle<Linker>) {
        state().linkers.remove(linker)?;
    }
}
