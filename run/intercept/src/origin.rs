//! Where in the program an access comes from.

use crate::Site;
use inflight_model::{CommandId, QueueId};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use std::{ops::Deref, sync::Arc};

/// A command, or a call or an access of the host.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The command's queue, or `None` for the host.
    pub queue: Option<QueueId>,
    /// The command. For the host, the next command to be submitted.
    pub position: CommandId,
    /// The symbol of a kernel.
    pub kernel: Option<Arc<str>>,
    /// The kernel's source file and line, for an access that has them.
    pub line: Option<(Arc<str>, u32)>,
    /// The call or the access.
    pub site: Site,
    /// Whether it is a free that may wait for the device, so that a pending use is only non-portable.
    pub may_wait: bool,
}

/// What the detector keeps with each access.
#[derive(Clone, Debug)]
pub struct Label(Arc<Origin>);

impl Label {
    /// A label that is cheap to clone.
    pub fn new(origin: Origin) -> Self {
        Self(Arc::new(origin))
    }
}

impl Deref for Label {
    type Target = Origin;

    fn deref(&self) -> &Origin {
        &self.0
    }
}

impl Origin {
    /// Something that the host does before it submits the command `position`.
    pub fn host(position: CommandId, site: Site) -> Self {
        Self {
            queue: None,
            position,
            kernel: None,
            line: None,
            site,
            may_wait: false,
        }
    }

    /// The same kernel, at a line of its source.
    #[must_use]
    pub fn at_line(self, file: &Arc<str>, line: u32) -> Self {
        let line = Some((file.clone(), line));
        Self { line, ..self }
    }

    /// The kernel, or else the entry point.
    pub(crate) fn title(&self) -> String {
        match &self.kernel {
            Some(name) => format!("kernel `{name}`"),
            None if self.queue.is_some() && self.site.name() == Site::HOST => {
                "a host function".into()
            }
            None => self.site.name().into(),
        }
    }
}

/// Its form in a saved trace.
impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Label", 3)?;
        fields.serialize_field("name", &self.title())?;
        fields.serialize_field("position", &self.position)?;
        fields.serialize_field("site", &self.site.key())?;
        fields.end()
    }
}
