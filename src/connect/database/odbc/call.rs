//! Calls a procedure through ODBC's escape, with its arguments bound.

use odbc_api::buffers::Indicator;
use odbc_api::handles::Statement;
use odbc_api::parameter::VarCharBox;
use odbc_api::sys::ParamType;
use odbc_api::{Cursor, DataType, Error, ParameterCollection};

use super::{Odbc, read};
use crate::connect::database::{Argument, failed, postgres, spell};
use crate::diagnostic::Result;
use crate::value::{Owned, Value};

/// Oracle's longest VARCHAR2 in SQL, and SQL Server's longest NVARCHAR.
const LONGEST: usize = 4000;

struct Parameters(Vec<(ParamType, VarCharBox)>);

// SAFETY: the buffers are owned, and `execute` borrows them for as long as its statement may use them.
unsafe impl ParameterCollection for Parameters {
    fn parameter_set_size(&self) -> usize {
        1
    }

    unsafe fn bind_parameters_to(&mut self, statement: &mut impl Statement) -> std::result::Result<(), Error> {
        (1..).zip(&mut self.0).try_for_each(|(number, (direction, buffer))| {
            unsafe { statement.bind_parameter(number, *direction, buffer) }.into_result(statement)
        })
    }
}

impl Odbc {
    pub(super) fn procedure(&mut self, name: &str, arguments: &[Argument<'_>], returns: bool) -> Result<Vec<Owned>> {
        if self.unnests {
            return postgres::call(self, name, arguments);
        }
        let (mut parameters, mut marks) = (Parameters(Vec::new()), Vec::new());
        let result = returns.then_some((None, true));
        for (input, is_output) in result.iter().chain(arguments) {
            let mut text = Vec::new();
            input.iter().for_each(|value| spell(&mut text, value));
            let length = input.filter(|it| !it.is_null()).map_or(Indicator::Null, |_| Indicator::Length(text.len()));
            // Oracle would read a date's text by the session's format.
            if let (Some(Value::Date(_)), false) = (input, is_output) {
                marks.push(format!("{{ts '{}'}}", String::from_utf8_lossy(&text)));
                continue;
            }
            text.resize(text.len().max(if *is_output { LONGEST } else { 1 }), 0);
            let direction = match (input, is_output) {
                (None, _) => ParamType::Output,
                (_, true) => ParamType::InputOutput,
                (_, false) => ParamType::Input,
            };
            parameters.0.push((direction, VarCharBox::from_buffer(text.into(), length)));
            marks.push("?".into());
        }
        let (head, marks) = if returns { ("? = ", &marks[1..]) } else { ("", &marks[..]) };
        let sql = format!("{{{head}call {name}({})}}", marks.join(", "));
        let mut result = self.connection.execute(&sql, &mut parameters, None).map_err(failed)?;
        // The outputs arrive after the last result.
        while let Some(cursor) = result {
            result = cursor.more_results().map_err(failed)?;
        }
        let outputs =
            parameters.0.iter().filter(|it| it.0 != ParamType::Input).map(|(_, buffer)| match buffer.indicator() {
                Indicator::Null => Ok(Owned::NULL),
                _ if !buffer.is_complete() => {
                    Err(failed(format!("an output of {name} is longer than {LONGEST} bytes")))
                }
                _ => Ok(read::value(buffer.as_bytes(), &DataType::Unknown, &bumpalo::Bump::new())?.into()),
            });
        outputs.collect()
    }
}
