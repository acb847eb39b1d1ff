//! Bugs from public reports in which a program's own allocator reuses memory too early.

use crate::{Form, both_forms, corpus::assert_names, fails, increment};
use inflight_explore::{
    explore, mark_free, mark_in_use,
    sync::{Arc, Mutex},
    thread,
};
use inflight_model::Rule;
use inflight_runtime::{Buffer, Device, Event, Result, Status};

/// Blocks of one arena, reused last in, first out. Each free block may carry a guard.
struct Pool<G>(Vec<(Buffer<u32>, Option<G>)>);

impl<G> Pool<G> {
    fn new(device: &Device, blocks: usize) -> Result<Self> {
        let arena = device.buffer::<u32>(2 * blocks)?;
        let blocks = (0..blocks).map(|at| Ok((arena.slice(2 * at..2 * at + 2)?, None)));
        blocks.collect::<Result<_>>().map(Self)
    }

    fn free(&mut self, block: Buffer<u32>, guard: Option<G>) {
        mark_free(&block);
        self.0.push((block, guard));
    }

    /// The newest free block whose guard, if it has one, is acceptable.
    fn take_if(&mut self, accept: impl Fn(&G) -> bool) -> (Buffer<u32>, Option<G>) {
        let at = self
            .0
            .iter()
            .rposition(|(_, guard)| guard.as_ref().is_none_or(&accept));
        let taken = self.0.remove(at.expect("the pool is large enough"));
        mark_in_use(&taken.0);
        taken
    }

    fn take(&mut self) -> (Buffer<u32>, Option<G>) {
        self.take_if(|_| true)
    }
}

fn is_complete(event: &Event) -> bool {
    event.status() == Ok(Status::Complete)
}

/// vllm-project/vllm#47282: a recycled cache block is refilled while its last reader still runs.
#[test]
fn b4_cache_block_is_refilled_under_its_reader() {
    let (failure, _) = both_forms(Rule::UseAfterFree, |device, form| {
        let (compute, loader) = (device.queue()?, device.queue()?);
        let (mut cache, output) = (Pool::<()>::new(device, 1)?, device.buffer::<u32>(2)?);
        let (block, _) = cache.take();
        block.write(&[1, 1])?;
        compute.run(&increment(device)?, &[block.reads(), output.writes()])?;
        cache.free(block, None);

        let (block, _) = cache.take();
        if form == Form::Fixed {
            loader.after([&compute.marker()?]).barrier()?;
        }
        loader.copy(&device.host_buffer_from(&[7, 7])?, &block)?;
        compute.wait()?;
        assert_eq!(output.to_vec()?, [2, 2]);
        Ok(())
    });
    assert_names(
        &failure,
        &["kernel", "reads", "copy", "writes", "pool"],
        ".after(",
    );
}

/// pytorch/pytorch#180665: the allocator knows only the allocating stream, on which reuse is safe,
/// and reissues a block that another stream is copying.
#[test]
fn b5_allocator_knows_only_the_allocating_stream() {
    let (failure, fixed) = both_forms(Rule::UseAfterFree, |device, form| {
        let (owner, side) = (device.queue()?, device.queue()?);
        let (mut pool, host) = (Pool::new(device, 2)?, device.host_buffer::<u32>(2)?);
        let (x, _) = pool.take();
        let written = owner.fill(&x, 1)?;
        let copied = side.after([&written]).copy(&x, &host)?;
        pool.free(x, (form == Form::Fixed).then_some(copied));

        let (y, _) = pool.take_if(is_complete);
        owner.run(
            &increment(device)?,
            &[device.buffer_from(&[8u32; 2])?.reads(), y.writes()],
        )?;
        side.wait()?;
        assert_eq!(host.to_vec()?, [1, 1]);
        Ok(())
    });
    assert_names(
        &failure,
        &["copy", "reads", "kernel", "writes", "pool"],
        ".after(",
    );
    assert_eq!(
        fixed.runs, 3,
        "the guard is seen submitted, running and complete"
    );
}

/// rapidsai/rmm#2489: a stream takes over another's free list, and its own event, which now guards
/// those blocks, is not recorded again.
#[test]
fn b6_merged_free_list_keeps_a_stale_event() {
    let (failure, _) = both_forms(Rule::UseAfterFree, |device, form| {
        let [a, b, c] = [device.queue()?, device.queue()?, device.queue()?];
        let (mut list_a, mut list_b) = (Pool::<()>::new(device, 1)?, Pool::new(device, 0)?);
        let mut event_b = b.marker()?;

        let (gate, (x, _)) = (device.gate()?, list_a.take());
        a.held_by(&gate).fill(&x, 1)?;
        list_a.free(x, None);
        let event_a = a.marker()?;

        // B finds no block large enough, and merges A's list into its own.
        b.after([&event_a]).barrier()?;
        list_b.0.append(&mut list_a.0);
        if form == Form::Fixed {
            event_b = b.marker()?;
        }

        let (x, _) = list_b.take();
        c.after([&event_b]).fill(&x, 2)?;
        gate.open()?;
        a.wait()?;
        c.wait()?;
        assert_eq!(x.to_vec()?, [2, 2]);
        Ok(())
    });
    assert_names(
        &failure,
        &["fill", "writes", "fill", "writes", "pool"],
        ".after(",
    );
}

/// tracel-ai/cubecl#1380: a queued task keeps a block's address but not its allocation, and the
/// next allocation is written by the host.
#[test]
fn b7_queued_task_does_not_keep_its_allocation() {
    let (failure, _) = both_forms(Rule::UseAfterFree, |device, form| {
        let (stream, output) = (device.queue()?, device.buffer::<u32>(2)?);
        let mut pool = Pool::<()>::new(device, 2)?;
        let (x, _) = pool.take();
        x.write(&[1, 1])?;
        let task = stream.run(&increment(device)?, &[x.reads(), output.writes()])?;
        let mut kept_by_task = Some(x);
        if form == Form::Buggy {
            kept_by_task
                .take()
                .into_iter()
                .for_each(|x| pool.free(x, None));
        }

        let (y, _) = pool.take();
        y.write(&[8, 8])?;
        task.wait()?;
        kept_by_task.into_iter().for_each(|x| pool.free(x, None));
        assert_eq!(output.to_vec()?, [2, 2]);
        Ok(())
    });
    assert_names(
        &failure,
        &["kernel", "reads", "host", "writes", "pool"],
        "event.wait()",
    );
}

/// inducer/pyopencl#447: the pool takes buffers back with no regard to pending work.
#[test]
fn b8_pool_ignores_pending_work() {
    let (failure, _) = both_forms(Rule::UseAfterFree, |device, form| {
        let (mut pool, kernel) = (Pool::<Event>::new(device, 1)?, increment(device)?);
        for value in [1u32, 5] {
            let (queue, input) = (device.queue()?, device.buffer_from(&[value; 2])?);
            let (scratch, guard) = pool.take();
            let used = queue
                .after(&guard)
                .run(&kernel, &[input.reads(), scratch.writes()])?;
            pool.free(scratch, (form == Form::Fixed).then_some(used));
        }
        Ok(())
    });
    assert_names(
        &failure,
        &["kernel", "writes", "kernel", "writes", "pool"],
        ".after(",
    );
}

/// NVIDIA/cub#156: a freed block is published, and the lock released, before its event is recorded.
#[test]
fn b9_block_is_published_before_its_event_is_recorded() {
    let (failure, _) = both_forms(Rule::UseAfterFree, |device, form| {
        let (first, second) = (device.queue()?, device.queue()?);
        let pool = Mutex::new(Pool::<Arc<Mutex<Event>>>::new(device, 2)?);
        let (x, _) = pool.lock().unwrap().take();
        let ready = Arc::new(Mutex::new(first.marker()?));
        first.wait()?;
        first.fill(&x, 1)?;
        thread::scope(|scope| {
            scope.spawn(|| {
                let (y, _) = pool
                    .lock()
                    .unwrap()
                    .take_if(|event| is_complete(&event.lock().unwrap()));
                second.fill(&y, 2).unwrap();
            });
            let record = || *ready.lock().unwrap() = first.marker().unwrap();
            if form == Form::Fixed {
                record();
            }
            pool.lock().unwrap().free(x, Some(ready.clone()));
            if form == Form::Buggy {
                record();
            }
        });
        Ok(())
    });
    assert_names(
        &failure,
        &["fill", "writes", "fill", "writes", "pool"],
        ".after(",
    );
    assert!(failure.run > 1, "only some turns of the threads show it");
}

#[test]
fn a_pool_that_marks_nothing_still_has_its_race_found() {
    fails(Rule::Race, |device| {
        let mut free = vec![device.buffer::<u32>(2)?];
        for _ in 0..2 {
            let block = free.pop().ok_or("no block")?;
            device.queue()?.fill(&block, 1)?;
            free.push(block);
        }
        Ok(())
    });
}

#[test]
fn a_use_while_in_the_pool_is_reported_even_if_ordered() {
    let (failure, _) = both_forms(Rule::UseAfterFree, |device, form| {
        let (queue, arena) = (device.queue()?, device.buffer::<u8>(12)?);
        mark_free(&arena);
        mark_in_use(&arena.slice(4..8)?);
        queue.fill(&arena.slice(4..if form == Form::Fixed { 8 } else { 9 })?, 0)?;
        Ok(())
    });
    assert!(
        failure.report.summary.contains("writes bytes 8..9"),
        "{}",
        failure.report
    );
}

#[test]
fn a_task_may_use_a_block_that_was_freed_behind_it() {
    explore(|device| {
        let (queue, block) = (device.queue()?, device.host_buffer::<u8>(4)?);
        let used = block.clone();
        queue.host_task(move || Ok(used.write(&[1; 4])?))?;
        mark_free(&block);
        Ok(queue.wait()?)
    });
}
