//! `tf.train.Example` and `SequenceExample`: a borrowing parser, typed access,
//! and builders.
//!
//! The parser reads every valid protobuf encoding as the protobuf libraries do:
//! lists may be packed, unpacked or split, messages merge, the last of duplicate
//! keys wins, and unknown fields are skipped.
//!
//! ```
//! use selvedge::example::{Example, ExampleBuilder};
//!
//! let record = ExampleBuilder::new().int64s("label", [7]).bytes("pixels", [[1u8, 2, 3, 4]]).encode();
//!
//! let example = Example::parse(&record)?;
//! assert_eq!(example.one::<i64>("label")?, 7);
//! assert_eq!(example.one_or("weight", 1.0)?, 1.0);
//! assert_eq!(example.decode_raw::<u8>("pixels", &[2, 2])?, [1, 2, 3, 4]);
//! # Ok::<(), selvedge::example::Error>(())
//! ```

mod builder;
mod error;
mod feature;
mod map;
mod sequence;
mod single;
mod value;
mod wire;

pub use builder::{ExampleBuilder, SequenceExampleBuilder};
pub use error::{Error, ErrorKind};
pub use feature::{Feature, Values};
pub use sequence::SequenceExample;
pub use single::Example;
pub use value::{Kind, RawValue, Value};
