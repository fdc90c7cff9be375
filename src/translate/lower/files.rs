//! Source files. Spark reads their fields as text, and for dbt each is a table that has been loaded.

use std::collections::HashSet;

use petgraph::graph::NodeIndex;

use super::{Built, FileColumn, FileOutput, Input, Location, Lowering};
use crate::connect::CodePage;
use crate::diagnostic::Result;
use crate::plan::{Field, FileSource, Storage, Structure};
use crate::settings::{FileFormat, Header, Layout, Purpose};
use crate::translate::relational::{Body, Flow, Key};
use crate::translate::scalar::{Lowered, Size, Sql, size_of_type};
use crate::translate::{Landing, Platform, names, refuse};
use crate::value::{PortType, Type};

pub const ROW_ORDER: &str = "pc_row_order";

fn date_format<'f>(field: &'f Field, format: &'f FileFormat) -> &'f str {
    field.datetime_format.as_deref().unwrap_or(&format.datetime_format)
}

impl Lowering<'_, '_> {
    /// Text that must be blank, or a number that the port can hold.
    pub(super) fn read_number(&mut self, text: &Sql, port: PortType) -> Result<Lowered> {
        let (platform, ty) = (self.platform, port.holds(self.plan.language.high_precision));
        let decimal = Size { digits: Some(port.precision.saturating_sub(port.scale)), scale: Some(port.scale) };
        let size = if ty == Type::Decimal { decimal } else { size_of_type(ty, Size::default()) };
        let value = match ty {
            Type::Double => "pc_read_double(#1)".into(),
            Type::Decimal => format!("cast(pc_decimal_text(#1, {}) as {})", port.scale, platform.type_name(ty, size)),
            Type::SmallInteger => "pc_small_integer(pc_read_bigint(#1))".into(),
            Type::Integer => "pc_integer(pc_read_bigint(#1))".into(),
            _ => "pc_read_bigint(#1)".into(),
        };
        let value = platform.sql(ty, &value, &[text]).sized(size);
        let fails = if ty.is_integer() { "#2 is null and not pc_is_blank(#1)" } else { "not pc_reads_as_number(#1)" };
        Ok(Lowered { fails: Some(Sql { never_null: true, ..platform.test(fails, &[text, &value]) }), ..value.into() })
    }

    fn read_field(&mut self, text: &Sql, port: PortType, field: &Field, format: &FileFormat) -> Result<Lowered> {
        let platform = self.platform;
        Ok(match port.datatype {
            Type::String => self.job.scalars.cut(text.clone(), port.precision as usize).into(),
            Type::Date => {
                let value = self.job.scalars.read_date(
                    &platform.sql(Type::String, "pc_trim(#1)", &[text]),
                    date_format(field, format),
                    false,
                )?;
                Lowered {
                    fails: Some(platform.test("#2 is null and not pc_is_blank(#1)", &[text, &value])),
                    ..value.into()
                }
            }
            Type::Binary | Type::Null => return refuse("a Binary field"),
            _ if field.storage != Storage::Text => Lowered { fails: None, ..self.read_number(text, port)? },
            _ => {
                let without = |text: Sql, it: char| {
                    let [separator, point] = [it, format.decimal_separator].map(|it| platform.string(&it.to_string()));
                    platform.sql(Type::String, "pc_ungrouped(#1, #2, #3)", &[&text, &separator, &point])
                };
                let text = format.thousand_separator.into_iter().fold(text.clone(), without);
                let text = if format.decimal_separator == '.' {
                    text
                } else {
                    platform.sql(Type::String, "translate(#1, ',.', '.?')", &[&text])
                };
                self.read_number(&text, port)?
            }
        })
    }

    pub(super) fn write_field(&mut self, column: &FileColumn, format: &FileFormat) -> Result<Sql> {
        let (platform, value, scale) = (self.platform, &column.like, column.ty.scale);
        let scale = if column.field.unrounded { 0 } else { scale };
        let template = match value.ty {
            _ if value.is_null() => return Ok(Sql::null(Type::String)),
            Type::String => return Ok(value.clone()),
            Type::Date => return self.job.scalars.write_date(value, date_format(&column.field, format)),
            Type::Binary | Type::Null => return refuse("a Binary field"),
            Type::Decimal if column.field.unrounded => return refuse("a Decimal that is written with all its digits"),
            Type::Decimal => platform.decimal_text(&Sql { text: "#1".into(), ..value.clone() }, scale).text,
            Type::Double if column.field.unrounded => "pc_to_char(#1)".into(),
            Type::Double => format!("pc_fixed(#1, {scale})"),
            _ if scale == 0 => "cast(#1 as text)".into(),
            _ => format!("pc_with_decimals(cast(#1 as text), {scale})"),
        };
        let template =
            if format.decimal_separator == '.' { template } else { format!("replace({template}, '.', ',')") };
        let text = platform.sql(Type::String, &template, &[value]);
        Ok(match format.thousand_separator {
            Some(it) => platform.sql(Type::String, "pc_grouped(#1, #2)", &[&text, &platform.string(&it.to_string())]),
            None => text.sized(Size { digits: value.size.digits.map(|digits| digits + scale + 3), scale: None }),
        })
    }

    /// Adds a step that reads `input`, whose first column is the rows' order.
    fn read(&mut self, input: Input, columns: &[(&str, Sql)]) -> (Flow, Vec<Sql>) {
        let (step, order) =
            (self.program.steps.len(), ("row_order", Sql { never_null: true, ..Sql::atom("", Type::Bigint) }));
        let (ids, mut values): (_, Vec<Sql>) =
            [&order].into_iter().chain(columns).map(|(name, like)| self.program.column(name, like, step)).unzip();
        self.program.add(&self.instance, Body::Read(self.pipeline.inputs.len(), ids));
        self.pipeline.inputs.push(input);
        (Flow::new(step, &self.instance, vec![Key::of(values.remove(0))]), values)
    }

    /// `ports` has a port for each field, and `wanted` is those of them that are read.
    pub(super) fn read_file(
        &mut self,
        index: NodeIndex,
        source: &FileSource,
        ports: &[usize],
        wanted: &[usize],
        built: &mut Built,
    ) -> Result<Flow> {
        let node = &self.plan.graph[index];
        let purpose =
            if node.is_active() && ports.len() == node.ports.len() { Purpose::Source } else { Purpose::Lookup };
        if matches!(source.structure, Structure::XmlSource { .. }) {
            return refuse("an XML source");
        }
        let field = |port: &usize| ports.iter().position(|it| it == port).expect("a field's port");
        let location = self.job.locate(source, purpose);
        let written = location
            .as_ref()
            .ok()
            .filter(|_| self.platform == Platform::Dbt)
            .and_then(|it| self.job.writer_of(it).transpose());
        let (mut flow, texts) = match (self.platform, written.transpose()?) {
            (Platform::Spark, _) => {
                let is_plain = |it: &Field| it.storage != Storage::Float;
                match CodePage::named(&source.format.code_page)? {
                    CodePage::MultiByte(_) => return refuse("a code page of several bytes other than UTF-8"),
                    page if page.is_ebcdic() && source.format.layout == Layout::Delimited => {
                        return refuse("a delimited file in EBCDIC");
                    }
                    _ if !wanted.iter().all(|port| is_plain(&source.fields[field(port)])) => {
                        return refuse("a COMP-1 or COMP-2 field");
                    }
                    _ => {}
                }
                let input = Input::File(
                    location?,
                    source.clone().into(),
                    wanted.iter().map(|port| (field(port), node.ports[*port].ty)).collect(),
                );
                self.read(
                    input,
                    &wanted
                        .iter()
                        .map(|&port| (node.ports[port].name.as_str(), Sql::atom("", Type::String)))
                        .collect::<Vec<_>>(),
                )
            }
            (Platform::Dbt, Some((written, location))) => {
                self.read_model(&written, &location, source, &wanted.iter().map(field).collect::<Vec<_>>())?
            }
            (Platform::Dbt, None) => return Ok(self.read_landed(index, wanted, built, purpose)),
        };
        for (port, text) in wanted.iter().zip(texts) {
            let value = self.read_field(&text, node.ports[*port].ty, &source.fields[field(port)], &source.format)?;
            built.ports[*port] = self.store(&mut flow, &node.ports[*port].name, value)?;
        }
        if purpose == Purpose::Source {
            self.count(&mut flow, "SrcSuccessRows");
        }
        Ok(flow)
    }

    fn read_landed(&mut self, index: NodeIndex, wanted: &[usize], built: &mut Built, purpose: Purpose) -> Flow {
        let (node, mut taken) = (&self.plan.graph[index], HashSet::from([ROW_ORDER.to_owned()]));
        let columns: Vec<_> = wanted
            .iter()
            .map(|&port| (port, names::unique(&names::plain(&node.ports[port].name), &mut taken), node.ports[port].ty))
            .collect();
        let table = names::unique(&names::shortened(&names::plain(&node.name), 50), &mut self.job.landed_names);
        let names = [ROW_ORDER.into()].into_iter().chain(columns.iter().map(|it| it.1.clone())).collect();
        let like = |(port, name, ty): &(usize, String, PortType)| {
            let size = match built.ports[*port].ty {
                Type::String => Size::whole(ty.precision),
                Type::Decimal => Size { digits: Some(ty.precision.saturating_sub(ty.scale)), scale: Some(ty.scale) },
                ty => size_of_type(ty, Size::default()),
            };
            (name.clone(), Sql::atom("", built.ports[*port].ty).sized(size))
        };
        let likes: Vec<_> = columns.iter().map(like).collect();
        let input = Input::Relation(format!("{{{{ source('files', '{table}') }}}}"), names);
        let (mut flow, values) =
            self.read(input, &likes.iter().map(|(name, like)| (name.as_str(), like.clone())).collect::<Vec<_>>());
        wanted.iter().zip(values).for_each(|(&port, value)| built.ports[port] = value);
        let columns = columns
            .into_iter()
            .zip(likes)
            .map(|((port, name, _), (_, like))| (port, name, self.platform.type_name(like.ty, like.size)))
            .collect();
        self.job.landings.push(Landing {
            session: self.session.number,
            node: index,
            instance: node.name.clone(),
            table,
            columns,
        });
        if purpose == Purpose::Source {
            self.count(&mut flow, "SrcSuccessRows");
        }
        flow
    }

    /// The text of some fields of a file that an earlier model stands for.
    fn read_model(
        &mut self,
        written: &FileOutput,
        location: &Location,
        source: &FileSource,
        fields: &[usize],
    ) -> Result<(Flow, Vec<Sql>)> {
        let (own, other, platform) = (&source.format, &written.target.format, self.platform);
        let shape =
            |it: &FileFormat| (it.layout, it.delimiters.clone(), it.quote, it.escape, it.consecutive_delimiters_as_one);
        if shape(own) != shape(other)
            || own.layout == Layout::Fixed
            || own.skip_rows != u64::from(written.target.header == Header::Names)
        {
            return refuse(format!("reading what {} wrote, in another layout or a fixed one,", written.instance));
        }
        let names = [ROW_ORDER.into()]
            .into_iter()
            .chain(written.columns.iter().map(|it| names::exact(&it.name, '"')))
            .collect();
        let likes: Vec<_> = written.columns.iter().map(|it| (it.name.as_str(), it.like.clone())).collect();
        let (mut flow, mut values) =
            self.read(Input::Relation(format!("{{{{ ref('{}') }}}}", written.model), names), &likes);
        let path = self.job.root().join(&written.path);
        let mut file = platform.string(&path.to_string_lossy());
        if let (Some(name), Location::Matches(_, pattern)) = (values.pop_if(|_| written.is_named), location) {
            let pattern =
                pattern.replace('!', "!!").replace('%', "!%").replace('_', "!_").replace('*', "%").replace('?', "_");
            self.program
                .filter(&mut flow, &platform.test("#1 like #2 escape '!'", &[&name, &platform.string(&pattern)]));
            flow.order.insert(0, Key::of(name.clone()));
            file = platform.sql(
                Type::String,
                "#1 || #2",
                &[&platform.string(&path.with_file_name("").to_string_lossy()), &name],
            );
        }
        let mut texts = Vec::new();
        for (column, like) in written.columns.iter().zip(values) {
            let text = self.write_field(&FileColumn { like, ..column.clone() }, other)?;
            if column.like.ty == Type::String && own.quote.is_none() && own.escape.is_none() {
                let splits = platform.test("position(#2 in #1) > 0", &[&text, &platform.string(&own.delimiters)]);
                self.abort_where(&mut flow, &splits, "a value holds the delimiter of the file that it passes through");
            }
            texts.push(platform.sql(Type::String, "nullif(!1, '')", &[&text]).sized(text.size));
        }
        let text = |&field: &usize| match source.fields[field].is_file_name {
            true => file.clone(),
            false => texts
                .get(source.fields[..field].iter().filter(|it| !it.is_file_name).count())
                .cloned()
                .unwrap_or(Sql::null(Type::String)),
        };
        Ok((flow, fields.iter().map(text).collect()))
    }
}
