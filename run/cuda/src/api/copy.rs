//! Copies and memsets.

use crate::{
    context::Context,
    entry::Cx,
    error::{Error, Result, require},
    memory::{self, NULL},
    state::state,
    stream::Stream,
    sys::*,
};
use inflight_cuda_rules::{self as rules, Blocking, Memory};
use inflight_intercept::{Address, Handle, In};
use inflight_simulator::{Submission, Work};

/// An address, and whether the entry point takes it as the device's.
#[derive(Clone, Copy)]
enum Pointer {
    Device(Address),
    Any(Address),
}

/// Which of an entry point's two forms was called.
#[derive(Clone, Copy)]
enum Form {
    Plain,
    Async(Handle<Stream>),
}

/// `rows` runs of `width` bytes, each `pitches` after the last in the destination and the source.
#[derive(Clone, Copy)]
struct Shape {
    width: usize,
    rows: usize,
    pitches: [usize; 2],
}

impl Form {
    fn rule(self) -> rules::Form {
        match self {
            Self::Plain => rules::Form::Plain,
            Self::Async(_) => rules::Form::Async,
        }
    }

    fn stream(self) -> Handle<Stream> {
        match self {
            Self::Plain => Handle::NULL,
            Self::Async(stream) => stream,
        }
    }
}

fn side(cx: &Cx<'_>, pointer: Pointer, len: usize) -> Result<(Address, Memory)> {
    let (Pointer::Device(address) | Pointer::Any(address)) = pointer;
    require(address != NULL)?;
    if matches!(pointer, Pointer::Any(_)) && !cx.is_device_address(address) {
        return Ok((address, Memory::Pageable));
    }
    Ok((address, memory::kind(cx.check(address, len)?.placement)))
}

fn copy(cx: &Cx<'_>, to: Pointer, from: Pointer, width: usize, form: Form) -> Result {
    let (rows, pitches) = (1, [width; 2]);
    copy_rows(
        cx,
        to,
        from,
        Shape {
            width,
            rows,
            pitches,
        },
        form,
    )
}

fn copy_rows(cx: &Cx<'_>, to: Pointer, from: Pointer, shape: Shape, form: Form) -> Result {
    let Shape {
        width: len,
        rows,
        pitches,
    } = shape;
    let stream = form.stream();
    if len == 0 || rows == 0 {
        return state().stream(cx, stream).map(drop);
    }
    let extent = |pitch: usize| pitch.saturating_mul(rows - 1).saturating_add(len);
    let (to, to_side) = side(cx, to, extent(pitches[0]))?;
    let (from, from_side) = side(cx, from, extent(pitches[1]))?;
    let rule = Blocking::of_copy(from_side, to_side, form.rule());
    if rule.waits_before {
        let earlier = state().work_of(cx, stream)?;
        cx.finish(&earlier)?;
    }
    let (mut submitted, mut last) = (Ok(()), None);
    for row in 0..rows {
        let (to, from) = (to.offset(row * pitches[0]), from.offset(row * pitches[1]));
        let work = if rule.is_staged {
            // SAFETY: the header obliges the program to give that many bytes.
            let bytes = unsafe { std::slice::from_raw_parts(from.0 as *const u8, len) }.to_vec();
            Work::Write { to, bytes }
        } else {
            Work::Copy { from, to, len }
        };
        // SAFETY: a copy that is left with a pageable address is waited for below.
        match unsafe { state().submit(cx, stream, Submission::new(cx.site(), work)) } {
            Ok(ticket) => last = Some(ticket),
            Err(error) => submitted = Err(error),
        }
    }
    if rule.waits_after {
        cx.finish(last.as_slice())?;
    }
    submitted
}

fn set(cx: &Cx<'_>, to: Address, pattern: &[u8], count: usize, form: Form) -> Result {
    let len = count
        .checked_mul(pattern.len())
        .ok_or(Error::InvalidValue)?;
    if len == 0 {
        return state().stream(cx, form.stream()).map(drop);
    }
    require(to.0.is_multiple_of(pattern.len() as u64))?;
    let (to, side) = side(cx, Pointer::Device(to), len)?;
    let pattern = pattern.to_vec();
    let ticket = state().enqueue(cx, form.stream(), Work::Fill { to, len, pattern })?;
    if Blocking::of_memset(side, form.rule()).waits_after {
        cx.finish(&[ticket])?;
    }
    Ok(())
}

/// One half of a `CUDA_MEMCPY2D`.
#[repr(C)]
struct Plane {
    x: usize,
    y: usize,
    memory_type: u32,
    host: Address,
    device: Address,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct Copy2d {
    from: Plane,
    to: Plane,
    width: usize,
    height: usize,
}

fn copy_2d(cx: &Cx<'_>, copy: &Copy2d, form: Form) -> Result {
    let pointer = |plane: &Plane| {
        require(copy.height <= 1 || plane.pitch >= copy.width.saturating_add(plane.x))?;
        let offset = plane.y.saturating_mul(plane.pitch).saturating_add(plane.x);
        match plane.memory_type {
            CU_MEMORYTYPE_HOST => Ok(Pointer::Any(plane.host.offset(offset))),
            CU_MEMORYTYPE_DEVICE => Ok(Pointer::Device(plane.device.offset(offset))),
            CU_MEMORYTYPE_ARRAY => Err(cx.refuse("CUDA arrays")),
            CU_MEMORYTYPE_UNIFIED => Ok(Pointer::Any(plane.device.offset(offset))),
            _ => Err(Error::InvalidValue),
        }
    };
    let shape = Shape {
        width: copy.width,
        rows: copy.height,
        pitches: [copy.to.pitch, copy.from.pitch],
    };
    copy_rows(cx, pointer(&copy.to)?, pointer(&copy.from)?, shape, form)
}

/// Defines the plain and the `Async` forms of copies and memsets.
macro_rules! both_forms {
    ($($plain:tt $async:tt ($cx:ident, $form:ident, $($parameter:ident: $type:ty),*) $body:expr;)*) => {$(
        entries! {
            Healthy $plain ($cx, $($parameter: $type),*) {
                let $form = Form::Plain;
                $body?;
            }
            Healthy $async ($cx, $($parameter: $type,)* stream: Handle<Stream>) {
                let $form = Form::Async(stream);
                $body?;
            }
        }
    )*};
}

both_forms! {
    [cuMemcpy, cuMemcpy_ptds] [cuMemcpyAsync, cuMemcpyAsync_ptsz]
    (cx, form, to: Address, from: Address, len: usize)
        copy(cx, Pointer::Any(to), Pointer::Any(from), len, form);
    [cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds] [cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v2_ptsz]
    (cx, form, to: Address, from: Address, len: usize)
        copy(cx, Pointer::Device(to), Pointer::Any(from), len, form);
    [cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds] [cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v2_ptsz]
    (cx, form, to: Address, from: Address, len: usize)
        copy(cx, Pointer::Any(to), Pointer::Device(from), len, form);
    [cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds] [cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync_v2_ptsz]
    (cx, form, to: Address, from: Address, len: usize)
        copy(cx, Pointer::Device(to), Pointer::Device(from), len, form);
    [cuMemcpyPeer, cuMemcpyPeer_ptds] [cuMemcpyPeerAsync, cuMemcpyPeerAsync_ptsz]
    (cx, form, to: Address, to_context: Handle<Context>, from: Address, from_context: Handle<Context>, len: usize)
        check_peers(cx, [to_context, from_context], form)
            .and_then(|()| copy(cx, Pointer::Device(to), Pointer::Device(from), len, form));
    [cuMemcpy2D_v2, cuMemcpy2D_v2_ptds, cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned_v2_ptds]
    [cuMemcpy2DAsync_v2, cuMemcpy2DAsync_v2_ptsz]
    (cx, form, copy: In<Copy2d>)
        copy_2d(cx, &copy.get(0)?, form);
    [cuMemsetD8_v2, cuMemsetD8_v2_ptds] [cuMemsetD8Async, cuMemsetD8Async_ptsz]
    (cx, form, to: Address, value: u8, count: usize)
        set(cx, to, &[value], count, form);
    [cuMemsetD16_v2, cuMemsetD16_v2_ptds] [cuMemsetD16Async, cuMemsetD16Async_ptsz]
    (cx, form, to: Address, value: u16, count: usize)
        set(cx, to, &value.to_le_bytes(), count, form);
    [cuMemsetD32_v2, cuMemsetD32_v2_ptds] [cuMemsetD32Async, cuMemsetD32Async_ptsz]
    (cx, form, to: Address, value: u32, count: usize)
        set(cx, to, &value.to_le_bytes(), count, form);
}

fn check_peers(cx: &Cx<'_>, contexts: [Handle<Context>; 2], form: Form) -> Result {
    let mut state = state();
    contexts
        .iter()
        .try_for_each(|context| state.context(*context).map(drop))?;
    if matches!(form, Form::Plain) && contexts != [state.current()?; 2] {
        // It would have to order itself with the work of all three contexts.
        return Err(cx.refuse("cuMemcpyPeer between different contexts"));
    }
    Ok(())
}
