//! Stands in for [`std::thread`].
//!
//! Inside a search, threads are coroutines whose turns are explored. Outside one, they are those of
//! `std`.

use crate::{run, sync::object::Object, turns};
use inflight_races::Event;
use shuttle_std::thread as explored;
use std::{io, panic::Location, sync::Arc, thread as standard, time::Duration};

pub use std::thread::{Result, panicking};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Either<S, E> {
    Standard(S),
    Explored(E),
}

use Either::{Explored, Standard};

/// Stands in for [`std::thread::ThreadId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(Either<standard::ThreadId, explored::ThreadId>);

/// Stands in for [`std::thread::Thread`].
#[derive(Clone, Debug)]
pub struct Thread(Either<standard::Thread, explored::Thread>);

impl Thread {
    /// What tells it from all others.
    pub fn id(&self) -> ThreadId {
        ThreadId(match &self.0 {
            Standard(thread) => Standard(thread.id()),
            Explored(thread) => Explored(thread.id()),
        })
    }

    /// The name that its [`Builder`] gave it.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Standard(thread) => thread.name(),
            Explored(thread) => thread.name(),
        }
    }
}

/// The thread that calls it.
pub fn current() -> Thread {
    Thread(match run::is_inside() {
        true => Explored(explored::current()),
        false => Standard(standard::current()),
    })
}

/// Lets other threads go on. In a search, a loop that spins must call this or [`sleep`].
#[track_caller]
pub fn yield_now() {
    match run::is_inside() {
        true => turns::yield_now(Location::caller()),
        false => standard::yield_now(),
    }
}

/// In a search it takes no time, but lets other threads go on as [`yield_now`] does.
#[track_caller]
pub fn sleep(duration: Duration) {
    match run::is_inside() {
        true => yield_now(),
        false => standard::sleep(duration),
    }
}

/// Orders `body` after what the current thread has done, and before whoever acquires one of `ends`.
fn ordered<T, const N: usize>(
    body: impl FnOnce() -> T,
    ends: [Arc<Object>; N],
) -> impl FnOnce() -> T {
    let start = Object::new();
    start.release();
    move || {
        start.acquire();
        run::with(|run| run.memory.apply(Event::Unseen(run.threads.actor())));
        let result = body();
        ends.iter().for_each(|end| end.release());
        result
    }
}

/// Notes a thread that has just been spawned, before it has a turn.
fn spawned(thread: &explored::Thread) -> Thread {
    run::with(|run| {
        let identity = run.threads.make();
        (run.threads).add(inflight_model::ThreadId::at(thread.id().into()), identity);
    });
    Thread(Explored(thread.clone()))
}

/// Stands in for [`std::thread::Builder`].
#[derive(Debug, Default)]
#[must_use = "it starts no thread until `spawn` is called"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

impl Builder {
    /// A thread with no name and the usual stack.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the thread.
    pub fn name(mut self, name: String) -> Self {
        self.name = Some(name);
        self
    }

    /// Sets the size of its stack, in bytes.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Starts the thread.
    pub fn spawn<F, T>(self, body: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (mut real, mut coroutine) = (standard::Builder::new(), explored::Builder::new());
        if let Some(name) = self.name {
            (real, coroutine) = (real.name(name.clone()), coroutine.name(name));
        }
        if let Some(bytes) = self.stack_size {
            (real, coroutine) = (real.stack_size(bytes), coroutine.stack_size(bytes));
        }
        if !run::is_inside() {
            let handle = real.spawn(body)?;
            return Ok(JoinHandle(
                Thread(Standard(handle.thread().clone())),
                Standard(handle),
            ));
        }
        let end = Arc::new(Object::new());
        let handle = coroutine.spawn(ordered(body, [end.clone()]))?;
        Ok(JoinHandle(
            spawned(handle.thread()),
            Explored((handle, end)),
        ))
    }
}

/// Starts a thread.
pub fn spawn<F, T>(body: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    Builder::new().spawn(body).expect("a thread can be started")
}

macro_rules! join_handle {
    ($name:ident $($scope:lifetime)?) => {
        #[doc = concat!("Stands in for [`std::thread::", stringify!($name), "`].")]
        #[derive(Debug)]
        pub struct $name<$($scope,)? T>(
            Thread,
            Either<standard::$name<$($scope,)? T>, (explored::$name<$($scope,)? T>, Arc<Object>)>,
        );

        impl<$($scope,)? T> $name<$($scope,)? T> {
            /// Blocks until the thread has ended, and gives its result.
            pub fn join(self) -> Result<T> {
                match self.1 {
                    Standard(handle) => handle.join(),
                    Explored((handle, end)) => handle.join().inspect(|_| end.acquire()),
                }
            }

            /// Its thread.
            pub fn thread(&self) -> &Thread {
                &self.0
            }

            /// Whether the thread has ended.
            pub fn is_finished(&self) -> bool {
                match &self.1 {
                    Standard(handle) => handle.is_finished(),
                    // The thread's body has the other owner.
                    Explored((_, end)) => Arc::strong_count(end) == 1,
                }
            }
        }
    };
}

join_handle!(JoinHandle);
join_handle!(ScopedJoinHandle 'scope);

/// Stands in for [`std::thread::Scope`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope>(
    Either<
        &'scope standard::Scope<'scope, 'env>,
        (&'scope explored::Scope<'scope, 'env>, Arc<Object>),
    >,
);

/// Calls `body`, whose threads may borrow from the caller, and then joins them.
pub fn scope<'env, F, T>(body: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    // The threads may use the scope after `body` has returned, and safe code can only leak it.
    if !run::is_inside() {
        return standard::scope(|it| body(Box::leak(Box::new(Scope(Standard(it))))));
    }
    let end = Arc::new(Object::new());
    let result =
        explored::scope(|it| body(Box::leak(Box::new(Scope(Explored((it, end.clone())))))));
    end.acquire();
    result
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a thread that is joined when the scope ends, if not before.
    pub fn spawn<F, T>(&'scope self, body: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        match &self.0 {
            Standard(scope) => {
                let handle = scope.spawn(body);
                ScopedJoinHandle(Thread(Standard(handle.thread().clone())), Standard(handle))
            }
            Explored((scope, all)) => {
                let end = Arc::new(Object::new());
                let handle = scope.spawn(ordered(body, [end.clone(), all.clone()]));
                ScopedJoinHandle(spawned(handle.thread()), Explored((handle, end)))
            }
        }
    }
}
