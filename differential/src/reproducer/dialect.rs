//! What differs between the reproducers of two APIs.

use inflight_model::{BufferId, CommandId, GateId, Place, QueueId, Span, Target, ThreadId};
use inflight_scenario::{Command, Scenario};

/// The native calls of one API, as lines of C or C++. A multi-line answer has one statement a line.
///
/// The [`prelude`](Self::prelude) comes after `harness.h`, and defines the functions that the
/// harness declares. It also defines these, with `Queue`, `Event` and `Buffer` as in
/// [`Types`], and leaves out those of features that the API lacks:
///
/// ```c
/// Queue create_queue(int out_of_order, int profiling);
/// Buffer allocate(size_t);               void free_device(Buffer);
/// unsigned char *allocate_host(size_t);  void free_host(unsigned char *);
/// void upload(Buffer, size_t at, const unsigned char *from, size_t size);
/// void download(Buffer, size_t at, unsigned char *to, size_t size);
/// int status_of(Event);                  int is_empty(Queue);
/// struct stamps stamps_of(Event, int profiling);
/// void take_errors(Queue);               /* adds 1 to delivered[N] for each int N thrown */
/// ```
///
/// It may use the constants `GATES`, `COMMANDS` and `SPINS`, which is 1 if a kernel is held.
pub(super) trait Dialect {
    /// The file's ending.
    fn ending(&self) -> &'static str {
        "c"
    }

    /// The command that builds `FILE`.
    fn build(&self) -> &'static str;

    fn prelude(&self) -> &'static str;

    fn types(&self) -> Types;

    /// What a new host thread does before its first call.
    fn enter_thread(&self) -> &'static str {
        ""
    }

    fn submit(&self, submission: &Submission) -> String;

    fn flush(&self, queue: QueueId) -> String;

    /// An expression. If work can fail under the API's contract, it is true for success.
    fn wait(&self, target: Target) -> String;

    fn release(&self, target: Target) -> String;
}

/// The C types of an API's handles.
pub(super) struct Types {
    pub queue: &'static str,
    pub event: &'static str,
    pub buffer: &'static str,
}

/// A command to submit.
pub(super) struct Submission<'a> {
    pub scenario: &'a Scenario,
    pub id: CommandId,
    pub command: &'a Command,
    pub thread: ThreadId,
}

impl Submission<'_> {
    pub fn is_on_host(&self, span: Span) -> bool {
        self.scenario.buffers[span.buffer.index()].place == Place::Host
    }

    /// The function `void (void *)` that is this host task's body. It waits for a gate that
    /// holds the task while it runs, but does not throw.
    pub fn task(&self) -> String {
        task(self.id)
    }
}

// Variables are named by number, so that no name of the user's becomes code.

pub(super) fn queue(id: QueueId) -> String {
    format!("q{}", id.0 + 1)
}

pub(super) fn event(id: CommandId) -> String {
    format!("e{}", id.0 + 1)
}

pub(super) fn buffer(id: BufferId) -> String {
    format!("x{}", id.0 + 1)
}

pub(super) fn task(id: CommandId) -> String {
    format!("task{}", id.0 + 1)
}

/// A pointer to the gate.
pub(super) fn gate(id: GateId) -> String {
    format!("&gates[{}]", id.0 + 1)
}

/// The address of a range, where a buffer is a pointer.
pub(super) fn address(span: Span) -> String {
    match span.start {
        0 => buffer(span.buffer),
        start => format!("{} + {start}", buffer(span.buffer)),
    }
}

/// The address and the size of a range that may be absent, as two arguments.
pub(super) fn extent(span: Option<Span>) -> String {
    span.map_or("0, 0".into(), |span| {
        format!("{}, {}", address(span), span.len())
    })
}

/// Text that stays text, inside a comment or a string literal.
pub(super) fn inert(text: &str) -> String {
    let is_safe = |c: char| (c.is_ascii_graphic() || c == ' ') && !r#"\"*?"#.contains(c);
    text.replace(|c| !is_safe(c), "_")
}
