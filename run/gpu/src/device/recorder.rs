//! The table in which one context's kernels record their accesses. See `device/table.cuh`.

use super::{
    Result,
    driver::{self, NON_BLOCKING, TensorMap},
    output,
    sanitizer::FatBinary,
};
use crate::{
    Run, Use,
    program::tensor_of,
    trace::{Handle, RawStream, Region},
};
use std::{ffi::c_void, ops::Range, ptr};

static KERNELS: &FatBinary<[u8]> = &FatBinary(*include_bytes!("../../device/kernels.fatbin"));

/// The callback data of a launch that records nothing.
pub const NOT_MEASURED: u64 = 2;

const ENTRIES: u64 = 1 << 18;
const TABLE_BYTES: u64 = size_of::<Header>() as u64 + ENTRIES * (8 + 512);
const SLOTS: usize = 1 << 16;
/// The runs that one launch of `collect` can return, and that one footprint can have.
const ROOM: u32 = 1 << 18;
const MOST_RUNS: usize = 1 << 22;
/// Tensors are compared before and after a kernel only if they have no more bytes than this.
const MOST_COMPARED: u64 = 2 << 30;
const BLOCK: u32 = 256;

/// The start of `Table`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Header {
    notes: u64,
    knows_tensor_maps: u32,
    collected: u32,
}

/// What a launch says of itself.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Notes {
    polls: u8,
    overflowed: u8,
    unknown_tensor: u8,
    unused: u8,
}

impl Notes {
    /// Whether it has made a load with which it could wait for something.
    pub fn polls(self) -> bool {
        self.polls != 0
    }

    pub fn overflowed(self) -> bool {
        self.overflowed != 0
    }

    pub fn has_unknown_tensor(self) -> bool {
        self.unknown_tensor != 0
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawRun {
    start: u64,
    size: u32,
    slot: u16,
    kind: u16,
}

/// The pinned memory that the device writes.
#[repr(C)]
struct Mailbox {
    header: Header,
    notes: [Notes; SLOTS],
    runs: [RawRun; ROOM as usize],
}

#[repr(C)]
struct Tensor {
    address: u64,
    width: u64,
    extents: [u64; 4],
    strides: [u64; 4],
}

/// Neighbouring slots of the table. A launch records in one.
pub type Slots = Range<usize>;

pub struct Recorder {
    table: u64,
    mailbox: *mut Mailbox,
    stream: RawStream,
    collect: Handle,
    compare: Handle,
    knows_tensor_maps: bool,
    is_taken: Vec<bool>,
    next_slot: usize,
    /// Where tensors are saved, and its size.
    saved: (u64, u64),
    spare_events: Vec<Handle>,
}

// SAFETY: the mailbox belongs to the recorder, and to no thread.
unsafe impl Send for Recorder {}

fn pointer_to<T>(value: &T) -> *const c_void {
    ptr::from_ref(value).cast()
}

impl Recorder {
    /// For the current context, which frees its memory when it ends.
    pub fn new() -> Result<Self> {
        const PORTABLE_AND_MAPPED: u32 = 3;
        const HIGHEST_PRIORITY: i32 = -100;
        let table = output(|it| driver::allocate(it, TABLE_BYTES))?;
        let size = size_of::<Mailbox>() as u64;
        let pinned = output(|it| driver::allocate_pinned(it, size, PORTABLE_AND_MAPPED))?;
        let mailbox = pinned as *mut Mailbox;
        let stream = output(|it| driver::create_stream(it, NON_BLOCKING, HIGHEST_PRIORITY))?;
        let knows_tensor_maps = reads_tensor_maps_rightly(table);
        driver::fill(table, 0, TABLE_BYTES / 4, stream)?;
        // SAFETY: the mailbox was just allocated, the table begins with a header, nvcc made the
        // image, and the names are C strings.
        let (collect, compare) = unsafe {
            mailbox.write_bytes(0, 1);
            (*mailbox).header = Header {
                notes: (&raw const (*mailbox).notes).addr() as u64,
                knows_tensor_maps: knows_tensor_maps.into(),
                collected: 0,
            };
            driver::copy(table, pinned, size_of::<Header>() as u64, stream)?;
            let module = output(|it| driver::load_module(it, KERNELS.0.as_ptr()))?;
            (
                output(|it| driver::module_function(it, module, c"collect".as_ptr()))?,
                output(|it| driver::module_function(it, module, c"compare".as_ptr()))?,
            )
        };
        driver::synchronise_stream(stream)?;
        Ok(Self {
            table,
            mailbox,
            stream,
            collect,
            compare,
            knows_tensor_maps,
            is_taken: vec![false; SLOTS],
            next_slot: 0,
            saved: (0, 0),
            spare_events: Vec::new(),
        })
    }

    /// A stream that waits for nothing of the program's.
    pub fn stream(&self) -> RawStream {
        self.stream
    }

    pub fn knows_tensor_maps(&self) -> bool {
        self.knows_tensor_maps
    }

    pub fn take_event(&mut self) -> Result<Handle> {
        const UNTIMED: u32 = 2;
        let new = || output(|it| driver::create_event(it, UNTIMED));
        self.spare_events.pop().map_or_else(new, Ok)
    }

    pub fn return_event(&mut self, event: Handle) {
        self.spare_events.push(event);
    }

    pub fn take_slots(&mut self, count: usize) -> Option<Slots> {
        let starts = (self.next_slot..SLOTS).chain(0..self.next_slot);
        let is_free =
            |it: &Slots| (self.is_taken.get(it.clone())).is_some_and(|it| !it.contains(&true));
        let slots = starts.map(|start| start..start + count).find(is_free)?;
        self.is_taken[slots.clone()].fill(true);
        self.next_slot = slots.end;
        Some(slots)
    }

    pub fn return_slots(&mut self, slots: Slots) {
        for slot in slots {
            self.is_taken[slot] = false;
            // SAFETY: the mailbox is live, and no launch has the slot.
            unsafe { (&raw mut (*self.mailbox).notes[slot]).write_volatile(Notes::default()) };
        }
    }

    /// The callback data of a launch that records in `slot`.
    pub fn data(&self, slot: usize) -> u64 {
        (slot as u64) << 48 | self.table
    }

    /// That of a graph, whose node with the grid id `first` records in `slot`.
    pub fn graph_data(&self, slot: usize, first: u64) -> u64 {
        self.data(slot.wrapping_sub(first as usize) % SLOTS) | 1
    }

    /// The notes of a launch, which may still be running.
    pub fn notes(&self, slot: usize) -> Notes {
        // SAFETY: the mailbox is live, and any bytes are valid notes.
        unsafe { (&raw const (*self.mailbox).notes[slot]).read_volatile() }
    }

    /// Takes out the runs of each slot, whose launches have finished.
    pub fn collect(&mut self, slots: &Slots) -> Result<Vec<Vec<Run>>> {
        use Use::{AtomicRead, AtomicUpdate, AtomicWrite, Read, Write};
        let mut all = vec![Vec::new(); slots.len()];
        let (first, count) = (slots.start as u32, slots.len() as u32);
        let counter = std::mem::offset_of!(Header, collected) as u64;
        loop {
            driver::fill(self.table + counter, 0, 1, self.stream)?;
            // SAFETY: the parameters are those of `collect`, which writes at most `ROOM` runs. The
            // mailbox is read only after the stream has finished with it.
            let (runs, collected) = unsafe {
                let runs = &raw const (*self.mailbox).runs;
                let parameters = [
                    pointer_to(&self.table),
                    pointer_to(&first),
                    pointer_to(&count),
                    pointer_to(&runs),
                    pointer_to(&ROOM),
                ];
                launch(self.collect, ENTRIES, self.stream, &parameters)?;
                let header = self.mailbox.addr() as u64;
                driver::copy(header + counter, self.table + counter, 4, self.stream)?;
                driver::synchronise_stream(self.stream)?;
                (&*runs, (*self.mailbox).header.collected)
            };
            for raw in runs
                .iter()
                .take(collected as usize)
                .filter(|it| it.size > 0)
            {
                let kinds = [Read, Write, AtomicRead, AtomicWrite, AtomicUpdate];
                let slot = usize::from(raw.slot);
                if let Some(of_slot) = all.get_mut(slot.wrapping_sub(slots.start))
                    && let Some(&kind) = kinds.get(usize::from(raw.kind))
                {
                    if of_slot.len() < MOST_RUNS {
                        of_slot.push(Run(kind, raw.start, raw.start + u64::from(raw.size)));
                    } else {
                        // SAFETY: the mailbox is live, and the slot's launch has finished.
                        unsafe { (*self.mailbox).notes[slot].overflowed = 1 };
                    }
                }
            }
            if collected <= ROOM {
                return Ok(all);
            }
        }
    }

    /// Makes room to save these tensors, if it can. No comparison may be unfinished.
    pub fn reserve(&mut self, tensors: &[Region]) -> bool {
        let needed = (tensors.iter()).fold(0, |sum, it| {
            pieces(it).saturating_mul(16).saturating_add(sum)
        });
        if self.saved.1 < needed && needed <= MOST_COMPARED {
            let _ = driver::free(self.saved.0);
            let start = output(|it| driver::allocate(it, needed));
            self.saved = start.map_or((0, 0), |start| (start, needed));
        }
        needed <= self.saved.1
    }

    /// Has `stream` save tensors for which room is reserved. With a slot, it instead records there
    /// the bytes that have changed since.
    pub fn compare(&self, tensors: &[Region], slot: Option<usize>, stream: RawStream) -> Result {
        let (mut saved, data) = (self.saved.0, slot.map_or(0, |slot| self.data(slot)));
        for region in tensors {
            let step = |at: usize| region.steps.get(at).copied().unwrap_or((1, 0));
            let tensor = Tensor {
                address: region.start,
                width: region.width,
                extents: std::array::from_fn(|at| step(at).0),
                strides: std::array::from_fn(|at| step(at).1),
            };
            let count = pieces(region);
            let parameters = [
                pointer_to(&tensor),
                pointer_to(&saved),
                pointer_to(&count),
                pointer_to(&data),
            ];
            // SAFETY: the parameters are those of `compare`, and `reserve` made the room.
            unsafe { launch(self.compare, count.min(1 << 20), stream, &parameters)? };
            saved += 16 * count;
        }
        Ok(())
    }
}

fn pieces(tensor: &Region) -> u64 {
    tensor.width.div_ceil(16).saturating_mul(tensor.height())
}

/// # Safety
///
/// `parameters` must be the kernel's.
unsafe fn launch(
    kernel: Handle,
    threads: u64,
    to: RawStream,
    parameters: &[*const c_void],
) -> Result {
    let blocks = threads.div_ceil(BLOCK.into()) as u32;
    // SAFETY: the caller's promise.
    unsafe {
        driver::launch(
            kernel,
            blocks,
            1,
            1,
            BLOCK,
            1,
            1,
            0,
            to,
            parameters.as_ptr(),
            0,
        )
    }
}

/// Whether the driver encodes a map as `tensor_of` and `inflight_tensor_load` read it.
fn reads_tensor_maps_rightly(start: u64) -> bool {
    const BFLOAT16: u32 = 9;
    let extents = [0x118, 0x22, 0x33, 0x44, 0x55];
    let strides = [0x1000, 0x10_0000, 0x20_1000_0000, 0xf1_0000_0000];
    let (sides, steps, mut map) = ([32, 2, 3, 4, 5], [1, 2, 1, 1, 3], TensorMap([0; 128]));
    // SAFETY: the arrays have the lengths for rank 5.
    let encoded = unsafe {
        let (extents, strides) = (extents.as_ptr(), strides.as_ptr());
        let (sides, steps) = (sides.as_ptr(), steps.as_ptr());
        driver::encode_tensor_map(
            &mut map, BFLOAT16, 5, start, extents, strides, sides, steps, 0, 0, 0, 0,
        )
    };
    let wanted = Region::new(
        start,
        2 * extents[0],
        extents[1..].iter().copied().zip(strides),
    );
    encoded.is_ok()
        && map.0.first_chunk().and_then(tensor_of) == Some(wanted)
        && map.0[52..60] == [0x08, 0x20, 0, 31, 1, 2, 3, 4]
}
