//! File names, ranges and slices over epochs. The files are made up by their
//! names: the opener yields a name's digits.

use std::path::Path;

use selvedge::input::{range, slice, Epochs, Files};
use selvedge::sim::{self, Sim};
use selvedge::{BoxError, Coordinator, LastBatch, QueueConfig};

use crate::support::*;

fn digits(path: &Path) -> Result<std::vec::IntoIter<Result<u8, BoxError>>, BoxError> {
    sim::reach(&format!("{} opened {}", sim::thread::current().name().unwrap(), path.display()));
    let digits = path.to_str().unwrap().chars().filter_map(|c| c.to_digit(10));
    Ok(digits.map(|digit| Ok(digit as u8)).collect::<Vec<_>>().into_iter())
}

/// Reads with two workers, and returns what each one got.
fn read(names: &'static [&str], epochs: Epochs) -> Result<[Vec<u8>; 2], selvedge::RunError> {
    let run = Coordinator::run_in(Sim, |c| {
        let files = Files::of_names(c, names, epochs)?;
        let (theirs, ours) = (files.read_with(digits), files.read_with(digits));
        let reader = c.spawn("reader", |_| theirs.collect());
        Ok([ours.collect::<Result<_, _>>()?, reader.join()?])
    });
    run.map(|run| run.value)
}

#[test]
fn readers_share_each_file_once_per_epoch() {
    prove(&["one read all", "they shared"], || {
        let [ours, theirs] = read(&["1", "empty"], Epochs::count(2).shuffled(1)).unwrap();
        reach_either(ours.len() == 1, "they shared", "one read all");
        assert_eq!([ours, theirs].concat(), [1, 1]);
    });
}

#[test]
fn an_epoch_of_empty_files_is_an_error_across_readers() {
    prove(&["main opened b", "reader opened b"], || {
        let error = read(&["a", "b"], Epochs::once()).unwrap_err();
        assert!(error.to_string().ends_with("every file is empty: a, b"), "{error}");
    });
}

#[test]
fn ranges_and_slices_deliver_every_epoch() {
    prove(&["the range came first", "the slice came first"], || {
        run(|c| {
            let sources: [Box<dyn Iterator<Item = _> + Send>; 2] = [
                Box::new(range(1..2, Epochs::count(2))?),
                Box::new(slice(vec![2, 3], Epochs::once().shuffled(3))?),
            ];
            let batches = c.batch_join(
                QueueConfig::shuffle("batches", 2, 1, 5),
                2,
                LastBatch::Fail,
                sources,
            )?;
            let received = batches.collect::<Result<Vec<_>, _>>()?.concat();
            reach_either(received[0] == 1, "the range came first", "the slice came first");
            assert_eq!(
                sorted(received.into_iter().map(|value| value as u8).collect()),
                [1, 1, 2, 3]
            );
            Ok(())
        })
    });
}
