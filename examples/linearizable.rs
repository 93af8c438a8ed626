//! A cache that lets go of its lock between a look and an insert. `--repaired` looks again.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Parser;
use proptest::prelude::*;
use selvedge::sim::sync::RwLock;
use selvedge::spec::{Model, Spec};

#[derive(Clone, Debug)]
enum Op {
    GetOrInsert(u8, char),
    Remove(u8),
}

fn perform(cache: &RwLock<BTreeMap<u8, char>>, op: &Op, repaired: bool) -> Option<char> {
    match *op {
        Op::Remove(key) => cache.write().unwrap().remove(&key),
        Op::GetOrInsert(key, new) => {
            let found = cache.read().unwrap().get(&key).copied();
            found.or_else(|| match cache.write().unwrap().entry(key) {
                entry if repaired => Some(*entry.or_insert(new)),
                entry => Some(*entry.insert_entry(new).get()),
            })
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct Map(BTreeMap<u8, char>);

impl Model for Map {
    type Op = Op;
    type Reply = Option<char>;

    fn call(&mut self, _thread: usize, op: &Op) -> Option<Option<char>> {
        Some(match *op {
            Op::Remove(key) => self.0.remove(&key),
            Op::GetOrInsert(key, new) => Some(*self.0.entry(key).or_insert(new)),
        })
    }
}

#[derive(Parser)]
struct Arguments {
    /// Check the cache that looks again.
    #[arg(long)]
    repaired: bool,
}

fn main() -> ExitCode {
    let Arguments { repaired } = Arguments::parse();
    let insert = (0..2u8, prop::char::range('a', 'c')).prop_map(|(k, v)| Op::GetOrInsert(k, v));
    let ops = prop_oneof![insert, (0..2u8).prop_map(Op::Remove)];
    let run = move |cache: &_, _thread, op: &_| perform(cache, op, repaired);
    let result = Spec::new(ops, RwLock::default, run, Map::default()).run();
    println!("{}", result.as_ref().map_or_else(ToString::to_string, ToString::to_string));
    ExitCode::from(u8::from(result.is_err()))
}
