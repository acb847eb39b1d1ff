//! An executable specification of GPU queues and events.
//!
//! - [`explore()`] checks your own code under every schedule, with no GPU. A pass covers the inputs
//!   that it was given, and says nothing of races inside one kernel.
//! - [`open`] gives a [`Device`], on which that same code runs for real.
//! - [`backend`] has the trait for a device of your own, and [`sim`] has the simulated one.
//! - [`scenario`] and [`history`] are the two file formats, and every finding is a [`report`].

#[cfg(feature = "check")]
#[doc(inline)]
pub use inflight_check as check;
#[doc(inline)]
pub use inflight_explore as explore;
pub use inflight_explore::explore;
pub use inflight_runtime::*;

pub use inflight_devices::{DeviceId, UnknownDevice, open};

pub mod backend {
    //! The thin trait that every device implements, and the contracts that judge it.

    pub use inflight_model::{
        Access, Api, Contract, Feature, Features, Flushing, Hold, Kind, Nanos, Order, Place,
        QueueKind, QueueOptions, Route, Span, Stamps, Status,
        backend::{
            AnyBackend, AnyHandle, Arg, AsyncError, Backend, Callback, Description, Error, Event,
            Grid, HostFn, KernelFn, KernelSource, Launch, Mix, Recording, Result, SPIN_DEADLINE,
            SpirV, Submission, Variant, Vouched, Work, run_host_task,
        },
        mix,
    };
}

pub mod scenario {
    //! Short programs over queues and events. A [`Scenario`] parses from, and displays as, the text
    //! of a `.flight` file.

    pub use inflight_model::{
        BufferId, CommandId, GateId, GraphId, Malformed, Position, QueueId, Target, ThreadId,
        Watched,
    };
    pub use inflight_scenario::{
        Action, BufferDecl, Command, Expect, Form, GraphDecl, Op, QueueDecl, Scenario, Step, Then,
        Unfit,
    };
}

pub mod history {
    //! The calls that a host made, and the [`judge`] that decides whether the model allows them. A
    //! [`History`] parses from, and displays as, JSON Lines.

    pub use inflight_model::{
        history::{Call, Digest, Header, History, Record, Stalled, StampsAnswer, Submit, Trouble},
        judge::{Finding, Incoherent, Judgement, Labels, Numbers, judge},
    };
}

pub mod report {
    //! A finding as people read it, in a terminal or as a [`Page`].

    pub use inflight_model::{Rule, Verdict};
    pub use inflight_report::{Layer, Page, Report, Row, Timeline};
}

pub mod sim {
    //! A deterministic simulated device. [`Sim`] has real buffer contents and a virtual clock, takes
    //! any contract, and can be as unhelpful as that contract allows.

    pub use inflight_sim_backend::{Clock, Effect, Fault, Host, Pace, Sim, SimBuffer, SimOptions};
}

#[cfg(feature = "differential")]
pub mod differential {
    //! Tests a [`Backend`](crate::backend::Backend) of your own against the model: on the built-in
    //! suite, and on generated scenarios.

    pub use inflight_differential::{
        Case, Found, Ingredient, Ingredients, Outcome, Scenarios, Shrinker, SuiteResults,
        Unavailable, run_scenario, run_suite,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../docs/explore.md")]
struct ExploreDocs;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "differential"))]
#[doc = include_str!("../docs/own-backend.md")]
struct OwnBackendDocs;

#[cfg(all(doctest, feature = "differential"))]
#[doc = include_str!("../docs/fuzz.md")]
struct FuzzDocs;

#[cfg(doctest)]
#[doc = include_str!("../docs/runtime.md")]
struct RuntimeDocs;
