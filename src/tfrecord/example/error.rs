//! Why a record is not the example that was expected.

use std::fmt;

/// What is wrong with an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are not a valid encoding of the message.
    Malformed,
    /// A required feature is absent, or has no kind.
    Missing,
    /// A feature holds another type of value.
    WrongType,
    /// A feature holds another number of values, or of bytes.
    WrongLength,
}

/// An example that could not be parsed, or lacks what was asked of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "InvalidArgumentError")]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Inner {
    kind: ErrorKind,
    feature: Option<String>,
    detail: String,
}

impl Error {
    #[cold]
    pub(super) fn malformed(message: &str, why: &str) -> Self {
        let detail = format!("not a valid {message}: {why}");
        Self(Box::new(Inner { kind: ErrorKind::Malformed, feature: None, detail }))
    }

    #[cold]
    pub(super) fn about(feature: &str, kind: ErrorKind, detail: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Inner {
            kind,
            feature: Some(feature.to_owned()),
            detail: detail.to_string(),
        }))
    }

    pub(super) fn at_step(mut self, step: usize) -> Self {
        self.0.detail = format!("at step {step}, {}", self.0.detail);
        self
    }

    /// What is wrong, for matching.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The feature at fault, unless the whole record is.
    pub fn feature(&self) -> Option<&str> {
        self.0.feature.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(feature) = &self.0.feature {
            write!(f, "feature {feature:?}: ")?;
        }
        f.write_str(&self.0.detail)
    }
}

impl std::error::Error for Error {}
