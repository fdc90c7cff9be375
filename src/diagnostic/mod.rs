//! A problem with a stable code, a place in a file and a remedy.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A position in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// As it was named to offcenter.
    pub file: Arc<Path>,
    /// The line.
    pub line: u32,
    /// The place in that line.
    pub column: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file.display(), self.line, self.column)
    }
}

/// A problem. It prints as the command line shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Stable, in kebab case, and listed in `docs/diagnostics.md`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// Where, if it is in a file.
    pub place: Option<Place>,
    /// What to do about it.
    pub remedy: Option<String>,
}

pub type Result<T> = std::result::Result<T, Diagnostic>;

impl Diagnostic {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), place: None, remedy: None }
    }

    /// A failed operation on a file: `action` is a verb such as "read".
    pub(crate) fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::new("io", format!("cannot {action} {}: {error}", path.display()))
    }

    /// Sets the place, unless a more exact one is already known.
    pub(crate) fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Names the instance in a remedy that says `INSTANCE`.
    pub(crate) fn of_instance(mut self, instance: &str) -> Self {
        self.remedy = self.remedy.map(|remedy| remedy.replace("INSTANCE", instance));
        self
    }

    pub(crate) fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.code, self.message)?;
        if let Some(place) = &self.place {
            write!(f, "\n  at {place}")?;
        }
        if let Some(remedy) = &self.remedy {
            write!(f, "\n  remedy: {remedy}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}
