//! A thread's thread-locals.

use std::any::Any;
use std::rc::Rc;

/// By the address of their keys.
#[derive(Default)]
pub(in crate::engine::exec) struct Locals(Vec<Local>);

struct Local {
    key: usize,
    /// `None` once it has been destroyed.
    value: Option<Rc<dyn Any>>,
    is_destroyed_at_exit: bool,
}

impl Locals {
    /// `None` if it was never made, and `Some(None)` if it has been destroyed.
    pub fn get(&self, key: usize) -> Option<Option<Rc<dyn Any>>> {
        self.0.iter().rfind(|local| local.key == key).map(|local| local.value.clone())
    }

    pub fn insert(&mut self, key: usize, value: Rc<dyn Any>, is_destroyed_at_exit: bool) {
        self.0.push(Local { key, value: Some(value), is_destroyed_at_exit });
    }

    /// The next value to destroy: the latest that was made.
    pub fn take_next(&mut self) -> Option<Rc<dyn Any>> {
        self.0
            .iter_mut()
            .rev()
            .filter(|local| local.is_destroyed_at_exit)
            .find_map(|local| local.value.take())
    }
}
