//! What the code at a return address is, to one who follows tasks.

use std::path::Path;

use selvedge_engine::exec::Map;
use selvedge_symbols::Executable;

use crate::process::frames;

#[derive(Clone, Copy)]
pub(super) struct Coroutine {
    id: usize,
    pub is_block: bool,
    pub is_users: bool,
}

/// A lookup is slow, so each is made once.
pub(super) struct Code {
    executable: Executable<'static>,
    coroutines: Map<usize, Option<Coroutine>>,
    /// By coroutine, the address of the first byte that it ever read.
    entries: Map<usize, usize>,
    runs_task: Map<usize, bool>,
}

impl Code {
    /// `None` if the executable has no `async` code.
    pub fn load() -> Option<Self> {
        let executable = Executable::parse(frames::mapped_executable().ok()?)
            .filter(Executable::has_coroutines)?;
        let (coroutines, entries, runs_task) = Default::default();
        Some(Self { executable, coroutines, entries, runs_task })
    }

    fn coroutine_at(&mut self, address: usize) -> Option<Coroutine> {
        let look_up = || {
            let found = self.executable.coroutine_at(address.checked_sub(1)?)?;
            let file = self.executable.symbols_at(address - 1).into_iter().next()?.file;
            Some(Coroutine {
                id: found.id,
                is_block: found.is_block,
                is_users: frames::users_path(Path::new(&file)).is_some(),
            })
        };
        *self.coroutines.entry(address).or_insert_with(look_up)
    }

    /// For a read of one byte: the coroutine whose poll it begins.
    pub fn entered_at(&mut self, address: usize) -> Option<Coroutine> {
        self.coroutine_at(address)
            .filter(|own| *self.entries.entry(own.id).or_insert(address) == address)
    }

    /// Whether a runtime's task lies between the innermost two coroutines of a stack. tokio, async-task and
    /// their like all poll one through a function of a "raw task".
    pub fn has_task_boundary(&mut self, stack: &[usize]) -> bool {
        for &address in stack.iter().skip(1) {
            if self.coroutine_at(address).is_some() {
                break;
            }
            let look_up = || {
                let names = self.executable.symbols_at(address.saturating_sub(1)).into_iter();
                let mut names = names.map(|symbol| symbol.function.to_lowercase());
                names.any(|name| name.contains("task::raw") || name.contains("rawtask"))
            };
            if *self.runs_task.entry(address).or_insert_with(look_up) {
                return true;
            }
        }
        false
    }
}
