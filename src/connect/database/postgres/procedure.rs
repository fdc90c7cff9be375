//! PostgreSQL's procedures and functions.

use crate::connect::database::invoke::typed_mark;
use crate::connect::database::{Argument, Driver, NO_RESULT, no_procedure};
use crate::diagnostic::{Diagnostic, Result};
use crate::value::{Owned, Value};

/// Calls a procedure or a function, through either driver.
pub(in crate::connect::database) fn call(
    driver: &mut dyn Driver,
    name: &str,
    arguments: &[Argument<'_>],
) -> Result<Vec<Owned>> {
    let mut first_row = |sql: &str, values: &[Value<'_>]| {
        let mut first = None;
        let mut keep =
            |row: &[Value<'_>]| Ok(_ = first.get_or_insert_with(|| row.iter().map(|&it| it.into()).collect()));
        driver.query(sql, values, &mut keep).map(|()| first.unwrap_or_default())
    };
    let query = "SELECT CAST(prokind AS text) FROM pg_proc \
        WHERE oid = to_regproc(?1) OR proname = lower(?2) AND pg_function_is_visible(oid)";
    let found: Vec<Owned> = first_row(query, &[Value::String(name); 2])?;
    let is_procedure =
        found.first().ok_or_else(|| no_procedure("the database has no such procedure"))?.get() == Value::String("p");
    // A procedure is passed its outputs too, and a function is not.
    let values: Vec<_> =
        arguments.iter().filter_map(|(value, _)| value.or(is_procedure.then_some(Value::Null))).collect();
    let marks: Vec<_> = (1..).zip(&values).map(|(number, value)| typed_mark(number, value)).collect();
    let verb = if is_procedure { "CALL" } else { "SELECT * FROM" };
    match first_row(&format!("{verb} {name}({})", marks.join(", ")), &values) {
        Err(problem) if problem.message.ends_with(NO_RESULT) => Ok(Vec::new()),
        Err(problem) if problem.message.contains(&format!("{}(", name.to_lowercase())) => {
            Err(Diagnostic { code: "unsupported-stored-procedure", ..problem })
        }
        row => row,
    }
}
