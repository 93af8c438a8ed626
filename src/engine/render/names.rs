//! What a report calls the threads, objects and values of one schedule.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::calls::{Calls, Symbols};
use super::tasks::Tasks;
use super::words::noun;
use super::{source, source_line};
use crate::engine::exec::{
    Injected, ObjectId, ObjectKind, OpKind, Scene, StackId, ThreadId, Value,
};
use crate::site::Site;

pub(super) struct Names<'a> {
    scene: &'a Scene,
    symbols: Option<Symbols>,
    calls: Calls,
    tasks: Tasks,
    /// The objects that have been named by their line.
    used: RefCell<BTreeMap<ObjectId, String>>,
}

impl<'a> Names<'a> {
    pub fn new(scene: &'a Scene, symbols: Option<Symbols>) -> Self {
        let calls = symbols.map(|symbols| Calls::new(scene, symbols)).unwrap_or_default();
        let tasks = symbols
            .filter(|_| !scene.stacks.is_empty())
            .map(|symbols| Tasks::new(scene, &calls, symbols.root));
        Self { scene, symbols, calls, tasks: tasks.unwrap_or_default(), used: RefCell::default() }
    }

    pub fn injected(&self) -> Option<&Injected> {
        self.scene.injected.as_ref()
    }

    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// The name of each thread, and then of each task that was spawned.
    pub fn columns(&self) -> Vec<String> {
        let threads =
            (0..self.scene.threads.len()).map(|index| self.thread(ThreadId::from_index(index)));
        threads.chain(self.tasks.names().iter().cloned()).collect()
    }

    /// That of the task which the thread was polling, or else its own.
    pub fn column(&self, thread: ThreadId, stack: Option<StackId>) -> usize {
        self.calls.task(stack).and_then(|task| self.tasks.column(task)).unwrap_or(thread.index())
    }

    /// The name of that column.
    pub fn actor(&self, thread: ThreadId, stack: Option<StackId>) -> String {
        let task = self.column(thread, stack).checked_sub(self.scene.threads.len());
        task.and_then(|task| self.tasks.names().get(task).cloned())
            .unwrap_or_else(|| self.thread(thread))
    }

    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    pub fn of_static(&self, address: usize) -> Option<String> {
        (self.symbols?.name_of_static)(address)
    }

    pub fn accessor(&self, stack: Option<StackId>) -> Option<String> {
        (self.symbols?.accessor)(&self.scene.stacks.get(stack?.index())?.addresses)
    }

    pub fn thread(&self, thread: ThreadId) -> String {
        let given = self.scene.threads.get(thread.index()).and_then(Option::as_deref);
        let Some(name) = given else { return thread.to_string() };
        let earlier = self.scene.threads[..thread.index()].iter();
        match earlier.filter(|other| other.as_deref() == given).count() {
            0 => name.to_owned(),
            count => format!("{name}#{}", count + 1),
        }
    }

    pub fn kind(&self, id: ObjectId) -> ObjectKind {
        self.scene.objects[id.index()].kind
    }

    pub fn object(&self, id: ObjectId) -> String {
        let object = &self.scene.objects[id.index()];
        match (object.kind, &object.name, object.created) {
            (ObjectKind::Thread(thread), ..) => self.thread(thread),
            (_, Some(name), _) => name.to_string(),
            (kind, None, None) => noun(kind).to_owned(),
            // Its line is the host's, and a row has the user's.
            (ObjectKind::StdArc, ..) => "an Arc".to_owned(),
            (kind, None, Some(site)) if is_in_core(site) => self.numbered(id, kind, site),
            (kind, None, Some(site)) => self
                .used
                .borrow_mut()
                .entry(id)
                .or_insert_with(|| {
                    format!("{}@{}", self.numbered(id, kind, site), short_line(site))
                })
                .clone(),
        }
    }

    /// Its noun, and its number among those of its kind from one line.
    fn numbered(&self, id: ObjectId, kind: ObjectKind, site: Site) -> String {
        let is_same_line = |other: Site| {
            (other.file(), other.line()) == (site.file(), site.line())
                || (is_in_core(other) && is_in_core(site))
        };
        let earlier = self.scene.objects[..id.index()].iter();
        let earlier =
            earlier.filter(|other| other.kind == kind && other.created.is_some_and(is_same_line));
        match earlier.count() {
            0 => noun(kind).to_owned(),
            count => format!("{}#{}", noun(kind), count + 1),
        }
    }

    /// The `verb` of an operation, and its object if it has one.
    pub fn phrase(&self, kind: OpKind, verb: &str, subject: Option<ObjectId>) -> String {
        match (kind, subject) {
            (OpKind::System(name), _) => format!("calls {name}"),
            (OpKind::SystemWait(name), _) => format!("{verb} {name}"),
            (_, Some(subject)) => format!("{verb} {}", self.object(subject)),
            (_, None) => verb.to_owned(),
        }
    }

    pub fn value(&self, value: Value) -> String {
        let word = match value {
            Value::Signed(value) => return value.to_string(),
            Value::Unsigned(value) => return value.to_string(),
            Value::Bool(value) => return value.to_string(),
            Value::Time(value) => return format!("{value:?}"),
            Value::Thread(thread) => return self.thread(thread),
            Value::Error(number) => {
                return format!("ERROR: {}", std::io::Error::from_raw_os_error(number))
            }
            Value::Pointer(0) => "null",
            Value::Pointer(_) => "a pointer",
            Value::Exchanged(true) => "Ok",
            Value::Exchanged(false) => "Err",
            Value::FailedSpuriously => "Err, SPURIOUSLY",
            Value::LastOwner => "the last",
            Value::Finished(true) => "finished",
            Value::Finished(false) => "running",
            Value::WouldBlock => "would block",
            Value::TimedOut => "timed out",
            Value::Disconnected => "disconnected",
            Value::NoWaiter => "no waiter",
            Value::NotificationMissed => "timed out, before it saw the notification",
            Value::NotifiedLate => "notified late",
            Value::NotificationUsedUp => "timed out, using up the notification",
        };
        word.to_owned()
    }

    /// For each line that names have stood for, the name and the line's text, or
    /// its whole path if the source cannot be read. The next legend starts afresh.
    pub fn legend(&self) -> Vec<(String, String)> {
        let objects = self.used.take().into_keys().map(|id| &self.scene.objects[id.index()]);
        let lines = objects.filter_map(|object| {
            object.created.map(|site| ((site.file(), site.line(), noun(object.kind)), site))
        });
        let entry = |((_, _, noun), site)| {
            (
                format!("{noun}@{}", short_line(site)),
                source::text_of(site).unwrap_or_else(|| source_line(site)),
            )
        };
        lines.collect::<BTreeMap<_, _>>().into_iter().map(entry).collect()
    }
}

/// Such a line, as for the default of a tuple, would tell the user nothing.
fn is_in_core(site: Site) -> bool {
    site.file().contains("library/core/src/")
}

fn short_line(site: Site) -> String {
    format!("{}:{}", site.file().rsplit(['/', '\\']).next().unwrap_or_default(), site.line())
}
