//! TFRecord files, and the messages in them. Nothing here knows of threads.

pub mod example;
pub mod record;
