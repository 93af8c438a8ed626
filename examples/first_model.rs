//! A consumer that mistakes a timeout for the end of the data.

use selvedge::check::Check;
use selvedge::sim::{sync::mpsc, thread, time::Duration};

fn main() {
    Check::exhaustive().assert(|| {
        let (tx, rx) = mpsc::channel();
        thread::spawn(move || tx.send("row"));
        let rows = std::iter::from_fn(|| rx.recv_timeout(Duration::from_secs(60)).ok());
        assert!(rows.count() == 1, "a row was lost");
    });
}
