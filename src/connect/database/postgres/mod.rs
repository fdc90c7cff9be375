//! PostgreSQL. Rows travel as text, in COPY or in arrays.

mod binary;
mod procedure;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::types::{Format, IsNull, ToSql, Type as PgType, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};

pub(super) use self::procedure::call;
use super::unnest::{self, escaped};
use super::values::from_hex;
use super::writer::{Change, Shape};
use super::{Applied, Argument, Driver, Receiver, by_halves, declared, decode, failed};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::TableColumn;
use crate::sql::{self, Catalog, Kind, quoted};
use crate::value::{Owned, Type, Value};

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Postgres {
    client: Client,
    runtime: tokio::runtime::Runtime,
    in_transaction: bool,
    prepared: HashMap<String, Statement>,
}

/// A parameter of any type, which the server reads from text.
#[derive(Debug)]
struct Text(Option<Vec<u8>>);

impl ToSql for Text {
    fn to_sql(&self, _: &PgType, out: &mut BytesMut) -> std::result::Result<IsNull, Failure> {
        Ok(self.0.as_ref().map_or(IsNull::Yes, |text| (out.extend_from_slice(text), IsNull::No).1))
    }

    fn accepts(_: &PgType) -> bool {
        true
    }

    fn encode_format(&self, _: &PgType) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn server_error<'e>(error: &'e (dyn std::error::Error + 'static)) -> Option<&'e tokio_postgres::error::DbError> {
    error.downcast_ref::<tokio_postgres::Error>()?.as_db_error()
}

fn error(error: impl Into<Failure>) -> Diagnostic {
    let error: Failure = error.into();
    match server_error(&*error) {
        Some(server) => failed(server.message()),
        None => failed(
            std::iter::successors(Some(&*error as &dyn std::error::Error), |it| it.source())
                .map(|it| it.to_string())
                .collect::<Vec<_>>()
                .join(": "),
        ),
    }
}

impl Text {
    fn of(value: &Value<'_>) -> Self {
        let mut text = Vec::new();
        escaped(&mut text, value, |_| false);
        Self((!value.is_null()).then_some(text))
    }
}

fn bound(parameters: &[Text]) -> Vec<&(dyn ToSql + Sync)> {
    parameters.iter().map(|it| it as _).collect()
}

fn numbered(sql: &str) -> String {
    sql::placeholders(sql, |number| format!("${}", number + 1))
}

fn unescaped(field: &[u8]) -> Vec<u8> {
    let mut bytes = field.iter().copied();
    let control = |letter| b"btnvfr".iter().position(|&known| known == letter).map_or(letter, |at| at as u8 + 8);
    std::iter::from_fn(|| {
        bytes.next().and_then(|byte| if byte == b'\\' { bytes.next().map(control) } else { Some(byte) })
    })
    .collect()
}

/// Hands over one line of COPY's text.
fn receive(line: &[u8], types: &[PgType], receiver: &mut dyn Receiver) -> Result<()> {
    let arena = bumpalo::Bump::new();
    let (mut values, mut rest) = (Vec::with_capacity(types.len()), simdutf8::basic::from_utf8(line).map_err(error)?);
    let plain = memchr::memchr(b'\\', line).is_none();
    for ty in types {
        let end =
            rest.bytes().position(|byte| byte == b'\t' || byte == b'\n').ok_or_else(|| failed("a row is cut short"))?;
        let field = &rest[..end];
        rest = &rest[end + 1..];
        values.push(match field {
            r"\N" => Value::Null,
            "t" | "f" if *ty == PgType::BOOL => Value::Integer((field == "t").into()),
            _ if plain || !field.contains('\\') => Value::String(field),
            _ if *ty == PgType::BYTEA => {
                Value::Binary(arena.alloc_slice_copy(&from_hex(&field.as_bytes()[3..]).unwrap_or_default()))
            }
            _ => Value::String(arena.alloc_str(&String::from_utf8_lossy(&unescaped(field.as_bytes())))),
        });
    }
    receiver.row(&values)
}

impl Postgres {
    pub fn open(url: &str, schema: Option<&str>) -> Result<Self> {
        // The library knows neither `sslrootcert` nor the verifying modes. Here a certificate is always verified.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (certificates, options): (Vec<&str>, Vec<&str>) =
            query.split('&').partition(|it| it.starts_with("sslrootcert="));
        let options = options
            .join("&")
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = format!("{address}?{options}").parse().map_err(error)?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            crate::settings::secrets::remember(&password);
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(std::time::Duration::from_secs(30));
        }
        let mut roots = rustls::RootCertStore::empty();
        if let Some((_, file)) = certificates.last().and_then(|it| it.split_once('=')) {
            let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
            let read =
                CertificateDer::pem_file_iter(&*file).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
            roots.add_parsable_certificates(read.map_err(|cause| failed(format!("{file}: {cause}")))?);
        } else if config.get_ssl_mode() != tokio_postgres::config::SslMode::Disable {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls
            .with_safe_default_protocol_versions()
            .map_err(error)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(error)?;
        let (client, connection) = runtime
            .block_on(config.connect(tokio_postgres_rustls::MakeRustlsConnect::new(tls)))
            .map_err(|cause| match error(cause) {
                problem if problem.message.contains("certificate") => {
                    problem.remedy("add sslrootcert=FILE to the URL, with the authority's certificate")
                }
                problem => problem,
            })?;
        let path = schema.map_or(String::new(), |schema| format!("; SET search_path = {}", quoted(schema)));
        let settings = "SET DateStyle = 'ISO, MDY'; SET standard_conforming_strings = on; SET bytea_output = hex";
        runtime.spawn(connection);
        runtime.block_on(client.batch_execute(&format!("{settings}{path}"))).map_err(error)?;
        Ok(Self { client, runtime, in_transaction: false, prepared: HashMap::new() })
    }

    /// A parameter whose type nothing decides, as in `$1 IS NULL`, is text, as a literal would be.
    fn prepare(&mut self, sql: &str) -> std::result::Result<Statement, Failure> {
        let (mut types, guarded) = (Vec::new(), self.in_transaction && sql.contains('$'));
        if self.prepared.len() > 1000 {
            self.prepared.clear();
        }
        while !self.prepared.contains_key(sql) {
            let run = |sql| if guarded { self.runtime.block_on(self.client.batch_execute(sql)) } else { Ok(()) };
            run("SAVEPOINT preparing")?;
            let prepared = self.runtime.block_on(self.client.prepare_typed(sql, &types));
            run(if prepared.is_ok() { "RELEASE preparing" } else { "ROLLBACK TO preparing; RELEASE preparing" })?;
            let cause = match prepared {
                Ok(statement) => {
                    self.prepared.insert(sql.into(), statement);
                    break;
                }
                Err(cause) => cause,
            };
            let untyped = cause.as_db_error().filter(|it| it.code().code() == "42P18").and_then(|it| {
                it.message().split('$').nth(1)?.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok()
            });
            let Some(number) = untyped.filter(|&number| types.get(number - 1) != Some(&PgType::TEXT)) else {
                return Err(cause.into());
            };
            types.resize(types.len().max(number), PgType::UNKNOWN);
            types[number - 1] = PgType::TEXT;
        }
        Ok(self.prepared[sql].clone())
    }

    /// COPY takes no parameters, so such a query's rows come the ordinary way.
    fn ask(&mut self, sql: &str, values: &[Value<'_>], receiver: &mut dyn Receiver) -> Result<()> {
        let statement = self.prepare(&numbered(sql)).map_err(error)?;
        receiver.columns(statement.columns().iter().map(|column| column.name().into()).collect())?;
        let parameters: Vec<_> = values.iter().map(Text::of).collect();
        self.runtime.block_on(async {
            let mut rows = pin!(self.client.query_raw(&statement, bound(&parameters)).await.map_err(error)?);
            while let Some(row) = rows.next().await {
                let row = row.map_err(error)?;
                let cells = (0..row.len()).map(|at| row.try_get::<_, Option<binary::Cell>>(at).map_err(error));
                let cells = cells.collect::<Result<Vec<_>>>()?;
                receiver.row(
                    &cells.iter().map(|it| it.as_ref().map_or(Value::Null, |it| it.0.get())).collect::<Vec<_>>(),
                )?;
            }
            Ok(())
        })
    }

    fn copy(&mut self, change: &Change, rows: &[&[u8]]) -> std::result::Result<Vec<u64>, Failure> {
        let statement = self.prepare(&format!("COPY {} ({}) FROM STDIN", change.table, change.columns.join(", ")))?;
        let (mut sink, mut values) = (pin!(self.runtime.block_on(self.client.copy_in(&statement))?), Vec::new());
        for chunk in rows.chunks(512) {
            let mut text = Vec::with_capacity(64 << 10);
            for row in chunk {
                decode(row, &mut values);
                for &port in &change.ports {
                    match &values[port] {
                        Value::Null => text.extend_from_slice(br"\N"),
                        value => escaped(&mut text, value, |byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')),
                    }
                    text.push(b'\t');
                }
                text.pop();
                text.push(b'\n');
            }
            self.runtime.block_on(sink.send(Bytes::from(text)))?;
        }
        self.runtime.block_on(sink.finish())?;
        Ok(vec![1; rows.len()])
    }

    /// Updates or deletes by rows whose keys differ, in one statement.
    fn join(&mut self, change: &Change, single: &Statement, rows: &[&[u8]]) -> std::result::Result<Vec<u64>, Failure> {
        let array = |(ty, number): (&PgType, usize)| format!("${number}::\"{}\".\"{}\"[]", ty.schema(), ty.name());
        let arrays: Vec<_> = single.params().iter().zip(1..).map(array).collect();
        let statement = self.prepare(&unnest::statement(change, &arrays))?;
        let arrays: Vec<_> = unnest::arrays(change, rows).into_iter().map(|array| Text(Some(array))).collect();
        let mut affected = vec![0; rows.len()];
        for row in self.runtime.block_on(self.client.query(&statement, &bound(&arrays)))? {
            affected[row.get::<_, i64>(0) as usize - 1] += 1;
        }
        Ok(affected)
    }

    fn attempt(&mut self, change: &Change, rows: &[&[u8]]) -> std::result::Result<Vec<u64>, Failure> {
        if change.shape == Shape::Insert && rows.len() > 1 {
            return self.copy(change, rows);
        }
        let single = self.prepare(&numbered(&change.sql))?;
        if change.shape != Shape::Override && rows.len() > 1 {
            return self.join(change, &single, rows);
        }
        let (mut values, mut affected) = (Vec::new(), Vec::new());
        for row in rows {
            decode(row, &mut values);
            let parameters: Vec<_> = change.ports.iter().map(|&port| Text::of(&values[port])).collect();
            affected.push(self.runtime.block_on(self.client.execute(&single, &bound(&parameters)))?);
        }
        Ok(affected)
    }
}

impl Catalog for Postgres {
    fn table(&mut self, schema: Option<&str>, name: &str, _: bool) -> Result<(String, Vec<(String, Kind)>)> {
        let spelled =
            schema.into_iter().chain([name]).map(|part| quoted(&part.to_lowercase())).collect::<Vec<_>>().join(".");
        let query = "SELECT attname::text, atttypid::regtype::text FROM pg_attribute \
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let rows = self.runtime.block_on(self.client.query(query, &[&spelled])).map_err(error)?;
        Ok((spelled, rows.iter().map(|row| (row.get(0), Kind::of_declared(row.get(1)))).collect()))
    }
}

impl Driver for Postgres {
    fn execute(&mut self, statements: &[String]) -> Result<()> {
        self.runtime.block_on(self.client.batch_execute(&statements.join("\n;"))).map_err(error)
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], receiver: &mut dyn Receiver) -> Result<()> {
        if !values.is_empty() || sql.starts_with("CALL ") {
            return self.ask(sql, values, receiver);
        }
        let described = self.runtime.block_on(self.client.prepare(sql)).map_err(error)?;
        receiver.columns(described.columns().iter().map(|column| column.name().into()).collect())?;
        let types: Vec<_> = described.columns().iter().map(|column| column.type_().clone()).collect();
        // The server sends each row as a message, and entering the runtime for each would take a third of the time.
        self.runtime.block_on(async {
            let mut lines = pin!(self.client.copy_out(&format!("COPY ({sql}\n) TO STDOUT")).await.map_err(error)?);
            while let Some(line) = lines.next().await {
                receive(&line.map_err(error)?, &types, receiver)?;
            }
            Ok(())
        })
    }

    fn apply(&mut self, change: &Change, rows: &[&[u8]]) -> Result<Vec<Applied>> {
        by_halves(rows, &mut |rows| {
            // The savepoint of the last attempt is released only now, which saves a round trip.
            let before =
                if std::mem::replace(&mut self.in_transaction, true) { "RELEASE SAVEPOINT attempt" } else { "BEGIN" };
            self.runtime.block_on(self.client.batch_execute(&format!("{before}; SAVEPOINT attempt"))).map_err(error)?;
            let cause = match self.attempt(change, rows) {
                Ok(affected) => return Ok(Ok(affected)),
                Err(cause) => cause,
            };
            // Bad data, a constraint, a view's check, or an exception that a trigger raised.
            match server_error(&*cause).filter(|it| ["22", "23", "44", "P0"].contains(&&it.code().code()[..2])) {
                Some(refusal) => self
                    .runtime
                    .block_on(self.client.batch_execute("ROLLBACK TO SAVEPOINT attempt"))
                    .map(|()| Err(refusal.message().into()))
                    .map_err(error),
                None => Err(error(cause)),
            }
        })
    }

    fn primary_key(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<String>> {
        let query = "SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey) \
            WHERE indisprimary AND indrelid = to_regclass($1)";
        let (table, _) = self.table(schema.filter(|it| !it.eq_ignore_ascii_case("dbo")), name, false)?;
        Ok(self
            .runtime
            .block_on(self.client.query(query, &[&table]))
            .map_err(error)?
            .iter()
            .map(|row| row.get(0))
            .collect())
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        if !std::mem::take(&mut self.in_transaction) {
            return Ok(());
        }
        self.runtime.block_on(self.client.batch_execute(if commit { "COMMIT" } else { "ROLLBACK" })).map_err(error)
    }

    fn call(&mut self, name: &str, arguments: &[Argument<'_>], _: bool) -> Result<Vec<Owned>> {
        call(self, name, arguments)
    }

    fn infers_types(&self) -> bool {
        true
    }

    fn is_lost(&self) -> bool {
        self.client.is_closed()
    }

    fn declare(&self, column: &TableColumn) -> String {
        if column.ty.datatype == Type::Binary { "BYTEA".into() } else { declared(column) }
    }
}
