//! What must hold for any input. The fuzz targets call these, and so do the
//! property tests.

pub mod example;
pub mod framing;
pub mod oracle;
pub mod round_trip;
