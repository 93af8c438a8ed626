//! std's functions on the environment. Each is a step, since std makes it under a lock.

use std::env::{self, VarError, Vars, VarsOs};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::Context;

use super::object::ENVIRONMENT;
use super::{noted, shared, Name};

fn step(name: Name, resource: Resource, work: &mut dyn FnMut()) {
    let Some(cx) = Context::of_caller() else { return work() };
    if matches!(resource, Resource::Changed(_)) {
        noted::note_change_of_environment();
    }
    shared::step(&cx, name, resource, work);
}

macro_rules! readers {
    ($($name:ident$(<$key:ident>($argument:ident))? -> $result:ty;)*) => {$(
        #[doc = concat!("[`std::env::", stringify!($name), "`].")]
        pub fn $name$(<$key: AsRef<OsStr>>)?($($argument: $key)?) -> $result {
            $(let $argument = $argument.as_ref();)?
            step(&concat!("env::", stringify!($name)), Resource::Read(ENVIRONMENT), &mut || {});
            env::$name($($argument)?)
        }
    )*};
}

readers! {
    var<K>(key) -> Result<String, VarError>;
    var_os<K>(key) -> Option<OsString>;
    vars -> Vars;
    vars_os -> VarsOs;
    temp_dir -> PathBuf;
    home_dir -> Option<PathBuf>;
}

/// [`std::env::set_var`]. That is unsafe only from the 2024 edition on, so this must be safe.
pub fn set_var<K: AsRef<OsStr>, V: AsRef<OsStr>>(key: K, value: V) {
    let (key, value) = (key.as_ref(), value.as_ref());
    step(&"env::set_var", Resource::Changed(ENVIRONMENT), &mut || env::set_var(key, value));
}

/// [`std::env::remove_var`].
pub fn remove_var<K: AsRef<OsStr>>(key: K) {
    let key = key.as_ref();
    step(&"env::remove_var", Resource::Changed(ENVIRONMENT), &mut || env::remove_var(key));
}
