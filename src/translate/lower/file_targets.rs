//! Target files. Spark writes their fields as text, and for dbt each is a model.

use std::collections::HashSet;

use petgraph::graph::NodeIndex;

use super::files::ROW_ORDER;
use super::{Built, FileColumn, FileOutput, Lowering};
use crate::connect::CodePage;
use crate::connect::flat_file::{RowLayout, TargetColumn};
use crate::diagnostic::Result;
use crate::plan::{Field, FileTarget, Merge, Storage, Structure, Target};
use crate::settings::{FileFormat, Header, Layout};
use crate::translate::relational::{Flow, Key};
use crate::translate::scalar::{Lowered, Sql};
use crate::translate::{Platform, names, refuse};
use crate::value::{PortType, Type};

impl Lowering<'_, '_> {
    pub(super) fn write_file(
        &mut self,
        index: NodeIndex,
        target: &Target,
        file: &FileTarget,
        built: &mut Built,
    ) -> Result<()> {
        let (node, platform) = (&self.plan.graph[index], self.platform);
        let refused = [
            (matches!(file.structure, Structure::XmlTarget(..)), "an XML target"),
            (file.remote.is_some(), "a target on a server"),
            (file.command.is_some(), "a target that is a command"),
            (
                !file.partitions.is_empty() || !matches!(file.merge, Merge::None),
                "a target with a file for each partition",
            ),
            (
                platform == Platform::Spark
                    && matches!(CodePage::named(&file.format.code_page)?, CodePage::MultiByte(_)),
                "a code page of several bytes other than UTF-8",
            ),
            (file.overwrite_repeated_name, "overwrite-repeated-name"),
        ];
        if let Some((_, what)) = refused.iter().find(|it| it.0) {
            return refuse(what);
        }
        let header = if let Header::Command(line) = &file.header { Some(line) } else { None };
        if header.into_iter().chain(&file.footer_command).next().is_some()
            && platform == Platform::Spark
            && !self.job.runner.environment.settings.commands.skip_all
        {
            return refuse("a header or footer command, unless commands are skipped,");
        }
        let path = self.job.target_path(file)?;
        let mut flow = self.receive((index, 0), built)?;
        self.keep_row_types(&mut flow, |row_type| row_type != 3);
        let mut name = (0..node.ports.len())
            .find(|&port| target.fields[port].is_file_name)
            .map(|port| built.ports[port].clone())
            .filter(|it| !it.is_null());
        name = file.name_expression.as_ref().map(|it| self.condition(&mut flow, it, built)).transpose()?.or(name);
        let name = name.map(|name| self.program.define(&mut flow, "filename", &name));
        let opening = name.as_ref().map(|name| self.name_files(&mut flow, name, file)).transpose()?;

        let (mut columns, mut values, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for port in file.columns.iter().copied().filter(|&port| !target.fields[port].is_file_name) {
            let (declared, field, value) = (&node.ports[port], target.fields[port].clone(), &built.ports[port]);
            let like = if field.unrounded || platform == Platform::Spark && value.ty == Type::Double {
                value.clone()
            } else {
                self.rounded(value, declared.ty.scale)
            };
            let name = names::unique(&declared.name.to_lowercase(), &mut taken);
            let column = FileColumn { name, ty: declared.ty, field, like, sender: self.sender(index, port) };
            let text = self.write_field(&column, &file.format)?;
            let text =
                if platform == Platform::Spark { self.store(&mut flow, &column.name, text.into())? } else { text };
            let too_large = self
                .excess(&self.rounded(value, declared.ty.scale), declared.ty, true)
                .filter(|_| file.reject_truncated);
            let fails: Vec<Sql> = too_large.into_iter().chain(self.too_wide(&column, &text, file)?).collect();
            self.settle(
                &mut flow,
                Lowered { fails: (!fails.is_empty()).then(|| Sql::connect("or", fails)), ..text.clone().into() },
            )?;
            values.push((column.name.clone(), if platform == Platform::Spark { text } else { column.like.clone() }));
            columns.push(column);
        }
        if platform == Platform::Dbt {
            self.keep_holdable(&mut flow, &columns, &CodePage::named(&file.format.code_page)?);
        }
        if let Some((like, opening)) = name.clone().zip(opening) {
            let (name, ty) =
                (names::unique("filename", &mut taken), PortType { datatype: Type::String, precision: 0, scale: 0 });
            values.extend(
                [(name.clone(), like.clone())]
                    .into_iter()
                    .chain((platform == Platform::Spark).then(|| ("pc_file".into(), opening))),
            );
            columns.push(FileColumn {
                name,
                ty,
                field: Field { is_file_name: true, ..Field::default() },
                like,
                sender: None,
            });
        }
        self.count(&mut flow, "TgtSuccessRows");
        let (keys, mut order) = (flow.order.clone(), None);
        if platform == Platform::Dbt && self.job.is_file_read_again(&path) {
            values.push((ROW_ORDER.into(), self.program.number(&mut flow, ROW_ORDER, &[], &keys)));
        } else if platform == Platform::Spark && (flow.is_shuffled || name.is_some()) && !keys.is_empty() {
            let named: Vec<_> = keys
                .iter()
                .zip(1..)
                .map(|(key, n)| Key { sql: Sql { text: format!("pc_order_{n}"), ..key.sql.clone() }, ..key.clone() })
                .collect();
            values.extend(named.iter().zip(&keys).map(|(named, key)| (named.sql.text.clone(), key.sql.clone())));
            order = Some(self.program.order_by(&named).replacen("order by ", "", 1));
        }
        let named = file.columns.iter().map(|&port| TargetColumn {
            name: node.ports[port].name.clone(),
            ty: node.ports[port].ty,
            field: target.fields[port].clone(),
        });
        let in_unicode =
            FileTarget { format: FileFormat { code_page: "UTF-8".into(), ..file.format.clone() }, ..file.clone() };
        let header = RowLayout::new(&in_unicode, &named.collect::<Vec<_>>(), &self.plan.language.service)?
            .names(file.format.header_mark)
            .or_else(refuse)?;
        let header = String::from_utf8_lossy(&header).into_owned();
        let (step, model) =
            (self.program.output(&mut flow, &values), self.job.model_name(&self.session.key, &node.name));
        let output = FileOutput {
            instance: node.name.clone(),
            step,
            path,
            target: file.clone(),
            columns,
            header,
            is_named: name.is_some(),
            order,
            model,
        };
        self.job.written.push(output.clone());
        self.pipeline.files.push(output);
        Ok(())
    }

    /// PowerCenter rejects a row that the file's code page cannot hold. Spark's writer does so itself.
    fn keep_holdable(&mut self, flow: &mut Flow, columns: &[FileColumn], page: &CodePage) {
        let texts: Vec<_> =
            columns.iter().map(|it| &it.like).filter(|it| it.ty == Type::String && !it.is_null()).collect();
        if let Some(routine) = self.job.scalars.library.holds(page).filter(|_| !texts.is_empty()) {
            let tests = texts.iter().map(|text| self.platform.test(&format!("{routine}(#1)"), &[text]));
            self.program.filter(flow, &Sql::connect("and", tests.collect::<Vec<_>>()));
        }
    }

    /// When a field's text does not fit a fixed-width record.
    fn too_wide(&self, column: &FileColumn, text: &Sql, file: &FileTarget) -> Result<Option<Sql>> {
        let (width, is_utf8) = (
            column.field.width,
            matches!(CodePage::named(&file.format.code_page)?, CodePage::Utf8) && column.like.ty == Type::String,
        );
        let digits = "length(trim(leading '0' from translate(#1, '-.', '')))";
        let template = match column.field.storage {
            _ if file.format.layout != Layout::Fixed && file.structure != Structure::Mainframe || text.is_null() => {
                return Ok(None);
            }
            Storage::Text if !is_utf8 && text.size.within(width as u32) => return Ok(None),
            Storage::Text => format!("{}(#1) > {width}", if is_utf8 { "pc_bytes" } else { "length" }),
            Storage::Zoned { signed, .. } | Storage::Packed { signed } => {
                let most = if let Storage::Packed { .. } = column.field.storage {
                    (2 * width - 1).min(column.ty.precision as usize)
                } else {
                    width
                };
                format!("{digits} > {most}{}", if signed { "" } else { " or left(#1, 1) = '-'" })
            }
            _ => return refuse("a binary or floating field in a target"),
        };
        Ok(Some(self.platform.test(&template, &[text])))
    }

    /// The name that opens each row's transaction. A row with no name is skipped, unless it opens one.
    fn name_files(&mut self, flow: &mut Flow, name: &Sql, file: &FileTarget) -> Result<Sql> {
        let (platform, transaction, order): (_, Vec<Sql>, _) =
            (self.platform, flow.transaction.iter().cloned().collect(), flow.order.clone());
        let template = format!("first_value(#1) {}", self.program.over(&transaction, Some(&order), None));
        let opening = self.program.define_over(flow, "file", &platform.sql(Type::String, &template, &[name]));
        let place = self.program.number(flow, "place", &transaction, &order);
        if !name.never_null {
            self.settle(
                flow,
                Lowered { fails: Some(platform.test("#1 is null and #2 > 1", &[name, &place])), ..name.clone().into() },
            )?;
        }
        if platform == Platform::Spark && !transaction.is_empty() && (!file.append || file.header != Header::None) {
            let opened = platform.sql(Type::String, "case when #2 = 1 then #1 end", &[&opening, &place]);
            let message = platform.string("a file name comes back in a later transaction");
            let (total, repeated) = self.total(
                flow,
                "repeats",
                &platform.sql(
                    Type::String,
                    "case when count(#1) > count(distinct #1) then #2 end",
                    &[&opened, &message],
                ),
            );
            self.report(&total, "abort", &self.instance.clone(), repeated);
        }
        Ok(opening)
    }
}
