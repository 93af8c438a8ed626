//! Which object of the running schedule a primitive is.

use std::panic::Location;
use std::rc::Rc;

use crate::backend::Site;
use crate::world::{Model, ObjectId, Stamp, OPEN};

/// Constructors are `const`, as std's are, so a primitive joins a schedule on
/// its first use rather than when it is made.
#[derive(Debug)]
pub(super) struct Origin {
    stamp: Stamp,
    kind: &'static str,
    pub created: Site,
}

impl Origin {
    #[track_caller]
    pub const fn new(kind: &'static str) -> Self {
        Self { stamp: Stamp::new(), kind, created: Location::caller() }
    }

    /// The running model and this primitive's object; `None` outside a check.
    pub fn find(&self) -> Option<(Rc<Model>, ObjectId)> {
        self.find_or_begin_as(OPEN)
    }

    pub fn find_or_begin_as(&self, state: u8) -> Option<(Rc<Model>, ObjectId)> {
        let model = Model::current()?;
        let object = model.object(&self.stamp, self.kind, self.created, state);
        Some((model, object))
    }

    /// [`find`](Self::find) for a destructor, which may run after its schedule.
    pub fn find_if_current(&self) -> Option<(Rc<Model>, ObjectId)> {
        Model::current().filter(|model| model.owns(&self.stamp)).and_then(|_| self.find())
    }
}
