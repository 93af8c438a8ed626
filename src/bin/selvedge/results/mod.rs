//! What the commands find, before it is put into any format.

mod checked;
mod conclusion;
pub mod model;
pub mod run;

pub use checked::{nearby, Checked, Kept, Outcome};
pub use conclusion::{Conclusion, Gap, Pass};

/// How a command ended, short of a usage error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Good,
    Bad,
    /// Nothing failed, but not everything was checked.
    Unchecked,
    /// By the signal with this number.
    Interrupted(u8),
}
