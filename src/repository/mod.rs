//! Many exports as definitions in one namespace.
//!
//! A definition has enums and typed ports, and text with its `$$` holes. Each keeps its [`Xml`](crate::export::Xml)
//! element, which has its place and every attribute, known or not.

mod choice;
mod datatype;
mod facts;
mod flat_file;
mod mapping;
mod namespace;
mod property;
mod record;
mod schedule;
mod session;
mod table;
mod task;
mod transformation;
mod version;
pub mod vocabulary;
mod workflow;
mod xml_views;

pub use choice::*;
pub use facts::{Code, Fact, Facts, Weight};
pub use flat_file::{FlatFile, date_format};
pub use mapping::*;
pub use namespace::{Definition, Header, Key, Listed, ObjectKind, Repository};
pub use property::{Properties, Property};
pub use record::{Storage, occurrence_name};
pub use session::*;
pub use table::*;
pub use task::*;
pub use transformation::*;
pub use workflow::*;
pub use xml_views::*;

use std::sync::Arc;

use crate::export::{Document, Xml};

/// The folder of one export that is being imported.
#[derive(Clone, Copy)]
struct Import<'d> {
    document: &'d Arc<Document>,
    repository: &'d str,
    folder: &'d str,
}

impl Import<'_> {
    fn xml(self, index: u32) -> Xml {
        self.document.element(index).keep()
    }

    fn header(self, name: &str, index: u32) -> Header {
        Header {
            repository: self.repository.into(),
            folder: self.folder.into(),
            name: name.into(),
            xml: self.xml(index),
        }
    }
}

/// PowerCenter's names ignore case.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    // Most names that are compared differ in their last letter.
    let ends = a.bytes().next_back().zip(b.bytes().next_back());
    !ends.is_some_and(|(a, b)| (a | b).is_ascii() && !a.eq_ignore_ascii_case(&b))
        && (a.eq_ignore_ascii_case(b) || !a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// The pieces joined in lower case, as a key under which names match as [`same_name`] has them.
pub fn folded(pieces: &[&str]) -> compact_str::CompactString {
    let mut key: compact_str::CompactString = pieces.iter().copied().collect();
    if !key.is_ascii() {
        return key.as_str().to_lowercase().into();
    }
    key.make_ascii_lowercase();
    key
}
