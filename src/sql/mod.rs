//! SQL found in exports: one spelling for it, the columns that it reads, and its rewriting for another database.

mod calls;
mod canonical;
mod clauses;
mod columns;
mod expressions;
mod functions;
mod layout;
mod rewrite;
mod shape;
mod tables;
mod text;

pub use canonical::canonical;
pub use columns::{ANY_COLUMN, ColumnName, reads};
pub use layout::{a_column_a_line, laid_out};
pub use rewrite::{Catalog, Rewritten, rewrite, rewrite_fully, rewrite_with};
pub use shape::{Formula, Schema, Shape, shape};
pub use tables::named_tables;
pub use text::{
    code, is_query, mentions, paste, placeholders, quoted, replace_in_code, replace_pieces, split, take_braces, unbrace,
};

use crate::diagnostic::Diagnostic;

/// The database that some SQL was written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Oracle,
    SqlServer,
    Db2,
    Teradata,
    Postgres,
    Standard,
}

impl Dialect {
    /// From a definition's database type or a connection's subtype. `None` where that does not say.
    pub fn named(database: &str) -> Option<Self> {
        Some(match database.to_lowercase().as_str() {
            "" | "odbc" | "flat file" => return None,
            "oracle" => Self::Oracle,
            "microsoft sql server" | "sybase" => Self::SqlServer,
            "teradata" => Self::Teradata,
            "postgresql" | "greenplum" => Self::Postgres,
            other if other.contains("db2") => Self::Db2,
            _ => Self::Standard,
        })
    }
}

/// A database that SQL can be rewritten for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

/// As much of a value's type as a rewrite needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Number,
    Text,
    Date,
    Unknown,
}

impl Kind {
    /// From a type's name in any dialect.
    pub fn of_declared(name: &str) -> Self {
        let name = name.to_lowercase();
        let words = [
            ("date time", Self::Date),
            ("interval point", Self::Unknown),
            ("int", Self::Integer),
            ("num dec real floa doub money", Self::Number),
            ("char text clob", Self::Text),
        ];
        words
            .iter()
            .find(|(words, _)| words.split(' ').any(|word| name.contains(word)))
            .map_or(Self::Unknown, |it| it.1)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Number)
    }
}

fn undefined(parameter: &str) -> Diagnostic {
    Diagnostic::new("undefined-parameter", format!("the SQL uses {parameter}, which has no value"))
        .remedy("give it with --param or in a parameter file")
}

/// The SQL of any database, with `$` parameters as names.
#[derive(Debug)]
struct Exported;

impl sqlparser::dialect::Dialect for Exported {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || matches!(character, '_' | '$' | '#' | '@')
    }

    fn is_identifier_part(&self, character: char) -> bool {
        self.is_identifier_start(character) || character.is_ascii_digit()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        matches!(character, '"' | '[' | '`')
    }

    fn supports_outer_join_operator(&self) -> bool {
        true
    }

    fn convert_type_before_value(&self) -> bool {
        true
    }

    fn supports_connect_by(&self) -> bool {
        true
    }
}
