//! Alarms: timers that belong to no thread, and never fire early. The thread for
//! an alarm's action starts only if it fires, so an unused one costs no schedules.

use std::rc::Rc;
use std::time::Duration;

use super::{Model, World};
use crate::backend::{Op, Site};

pub(super) struct Alarm {
    deadline: Duration,
    site: Site,
    action: Box<dyn FnOnce()>,
}

/// Cancels its alarm when dropped.
pub(crate) struct AlarmHandle {
    model: Rc<Model>,
    index: usize,
}

impl World {
    pub(super) fn next_alarm(&self) -> Option<Duration> {
        self.alarms.iter().flatten().map(|alarm| alarm.deadline).min()
    }
}

impl Model {
    pub fn set_alarm(
        self: Rc<Self>,
        delay: Duration,
        site: Site,
        action: Box<dyn FnOnce()>,
    ) -> AlarmHandle {
        let deadline = self.now(Op { verb: "", site }) + delay;
        let mut world = self.world();
        let index = world.alarms.len();
        world.alarms.push(Some(Alarm { deadline, site, action }));
        drop(world);
        AlarmHandle { model: self, index }
    }

    /// An engine calls this after time has passed.
    pub fn start_due_alarms(&self) {
        loop {
            let mut world = self.world();
            let (now, is_over) = (world.clock, world.ending);
            let mut alarms = world.alarms.iter_mut().filter(|_| !is_over);
            let Some(alarm) = alarms.find_map(|alarm| alarm.take_if(|alarm| alarm.deadline <= now))
            else {
                return;
            };
            drop(world);
            let model = Model::current().expect("an engine runs a model");
            model.spawn(Some("alarm".into()), None, alarm.site, alarm.action);
        }
    }
}

impl Drop for AlarmHandle {
    fn drop(&mut self) {
        let _cancelled = self.model.world().alarms[self.index].take();
    }
}
