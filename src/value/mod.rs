//! Types, values, and their text forms.

mod cell;
pub mod date_format;
mod date_layout;
mod digits;
pub mod ebcdic;
pub mod number;
pub mod numeral;
pub mod processor;
pub mod rounding;
pub mod short;
mod types;

pub use cell::{Date, Owned, Value};
pub use digits::{WHOLE_POWERS, repeated};
pub use rust_decimal::Decimal;
pub use types::{PortType, Type};
