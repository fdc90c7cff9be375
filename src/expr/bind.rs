//! Resolves the names of a syntax tree and gives it types.

use std::collections::HashMap;

use super::evaluate::evaluate_alone;
use super::site::{Site, promoted};
use super::syntax::{self, Checked, Fault, Form, NESTING_LIMIT, Operator, Syntax, Unary};
use super::{Call, Expr, Language, Op, Parameter, Scope, functions, operators};
use crate::diagnostic::Diagnostic;
use crate::value::numeral::Numeral;
use crate::value::rounding::{DECIMAL_DIGITS, Rounding, fit_decimal};
use crate::value::{PortType, Type, Value};

const CONSTANTS: [(&str, i64); 11] = [
    ("FALSE", 0),
    ("TRUE", 1),
    ("DD_INSERT", 0),
    ("DD_UPDATE", 1),
    ("DD_DELETE", 2),
    ("DD_REJECT", 3),
    ("TC_CONTINUE_TRANSACTION", 0),
    ("TC_COMMIT_BEFORE", 1),
    ("TC_COMMIT_AFTER", 2),
    ("TC_ROLLBACK_BEFORE", 3),
    ("TC_ROLLBACK_AFTER", 4),
];

/// What a task's `Status` may be. Each is the String of its own name.
const STATUSES: [&str; 7] = ["NOTSTARTED", "STARTED", "SUCCEEDED", "FAILED", "STOPPED", "ABORTED", "DISABLED"];

/// The most nodes that user-defined functions may add to an expression.
const INLINING_LIMIT: usize = 100_000;

/// A longer chain of arithmetic becomes one call, so that the tree stays shallow.
const LONGEST_NESTED_CHAIN: usize = 16;

/// A user-defined function that is being inlined.
struct Frame {
    name: String,
    arguments: Vec<(String, Expr)>,
}

pub struct Binder<'s> {
    scope: &'s dyn Scope,
    language: &'s Language,
    frames: Vec<Frame>,
    scales: HashMap<usize, u32>,
    depth: usize,
    inlined: usize,
    calls: u64,
}

fn leaf(ty: Type, op: Op) -> Expr {
    Expr { ty, op, arguments: Vec::new() }
}

fn unknown(what: &str, name: &str) -> Fault {
    Fault::new("expression-name", format!("there is no {what} named {name}"))
}

/// The most nodes that pass `counts` on a path down from `expr`.
fn height(expr: &Expr, counts: fn(&Op) -> bool) -> usize {
    usize::from(counts(&expr.op)) + expr.arguments.iter().map(|argument| height(argument, counts)).max().unwrap_or(0)
}

impl<'s> Binder<'s> {
    pub fn new(scope: &'s dyn Scope, language: &'s Language) -> Self {
        Self { scope, language, frames: Vec::new(), scales: HashMap::new(), depth: 0, inlined: 0, calls: 0 }
    }

    pub fn bind(&mut self, syntax: &Syntax) -> Checked<Expr> {
        self.descend(1, usize::from(!self.frames.is_empty())).map_err(|fault| fault.at(syntax.offset))?;
        let bound = match &syntax.form {
            Form::Empty => Ok(Expr::literal(Type::Null, Value::Null)),
            Form::Number(text) => self.number(text),
            Form::String(text) => Ok(self.string(text)),
            Form::Name(name) => self.name(name),
            Form::Star => Err(Fault::new("expression-syntax", "only COUNT takes `*`")),
            Form::Unary(operator, operand) => self.unary(*operator, operand),
            Form::Chain(first, rest) => self.chain(first, rest),
            Form::Call(name, arguments) => self.call(name, arguments),
            Form::Reference { qualifier, name, arguments } => self.reference(qualifier, name, arguments),
        };
        self.depth -= 1;
        bound.map_err(|fault| fault.at(syntax.offset))
    }

    fn descend(&mut self, levels: usize, inlined: usize) -> Checked<()> {
        self.depth += levels;
        self.inlined += inlined;
        if self.inlined > INLINING_LIMIT {
            let message = format!("user-defined functions expand to more than {INLINING_LIMIT} operations");
            return Err(Fault::new("expression-limit", message));
        }
        if self.depth > NESTING_LIMIT { Err(Fault::too_deep()) } else { Ok(()) }
    }

    fn bind_all<'x>(&mut self, operands: impl IntoIterator<Item = &'x Syntax>) -> Checked<Vec<Expr>> {
        let mut bound = Vec::new();
        for operand in operands {
            bound.push(self.bind(operand)?);
        }
        Ok(bound)
    }

    fn site(&mut self, name: &'static str, arguments: Vec<Expr>) -> Site<'_> {
        self.calls += 1;
        let (language, scales, serial) = (self.language, &self.scales, self.calls);
        let (variable, constants, fallible, reads_clock) = Default::default();
        Site { name, arguments, language, scales, serial, variable, constants, fallible, reads_clock }
    }

    /// A short whole number is an integer until arithmetic promotes it, so that positions and flags need no conversion.
    fn number(&self, text: &str) -> Checked<Expr> {
        let numeral = Numeral::prefix(text.as_bytes(), true);
        let is_short = text.len() <= 15 && text.bytes().all(|byte| byte.is_ascii_digit());
        if let Some(n) = numeral.integer(Rounding::TowardZero).filter(|_| is_short) {
            let ty = if Type::Integer.range().contains(&n) { Type::Integer } else { Type::Bigint };
            return Ok(Expr::literal(ty, Value::Integer(n)));
        }
        let double = numeral.double().ok_or_else(|| Fault::new("expression-syntax", format!("{text} is too large")))?;
        let exact = numeral.decimal(DECIMAL_DIGITS).and_then(fit_decimal).filter(|n| n.is_zero() == (double == 0.0));
        Ok(match exact {
            Some(n) if self.language.high_precision => Expr::literal(Type::Decimal, Value::Decimal(n.normalize())),
            _ => Expr::literal(Type::Double, Value::Double(double)),
        })
    }

    /// In ASCII mode a literal is its bytes: in Windows-1252 where that can hold it, else in UTF-8.
    fn string(&self, text: &str) -> Expr {
        if !self.language.is_ascii() || text.chars().all(|character| u8::try_from(character).is_ok()) {
            return Expr::literal(Type::String, Value::String(text));
        }
        let (encoded, _, is_lossy) = encoding_rs::WINDOWS_1252.encode(text);
        let bytes = if is_lossy { text.as_bytes() } else { &encoded };
        Expr::literal(Type::String, Value::String(&encoding_rs::mem::decode_latin1(bytes)))
    }

    fn name(&mut self, name: &str) -> Checked<Expr> {
        let word = name.to_ascii_uppercase();
        if let Some(&(_, n)) = CONSTANTS.iter().find(|(constant, _)| *constant == word) {
            return Ok(Expr::literal(Type::Integer, Value::Integer(n)));
        }
        match word.as_str() {
            "NULL" => return Ok(Expr::literal(Type::Null, Value::Null)),
            "SYSDATE" => return functions::sysdate(self.site("SYSDATE", Vec::new())),
            _ => {}
        }
        if let Some(expr) = if self.frames.is_empty() { self.port(name) } else { self.argument(name)? } {
            return Ok(expr);
        }
        if name.starts_with('$') || matches!(word.as_str(), "SESSSTARTTIME" | "WORKFLOWSTARTTIME") {
            let bound = match self.scope.parameter(name).ok_or_else(|| unknown("parameter or variable", name))? {
                Parameter::Value(ty, value) => leaf(ty, Op::Literal(value)),
                Parameter::Variable(_, port, start) => {
                    leaf(port.holds(self.language.high_precision), Op::Literal(start))
                }
                Parameter::Code(_) => return Ok(leaf(Type::Null, Op::Hole(name.to_owned()))),
            };
            return Ok(match self.scope.argument(name) {
                Some(name) => bound.into_argument(&name),
                None => bound,
            });
        }
        if STATUSES.contains(&word.as_str()) { Ok(self.string(&word)) } else { Err(unknown("port", name)) }
    }

    fn port(&mut self, name: &str) -> Option<Expr> {
        let (index, port) = self.scope.port(name)?;
        self.scales.insert(index, port.scale);
        Some(leaf(port.holds(self.language.high_precision), Op::Port(index)))
    }

    /// A copy of what the user-defined function being inlined was given for `name`.
    fn argument(&mut self, name: &str) -> Checked<Option<Expr>> {
        let mut arguments = self.frames.last().into_iter().flat_map(|frame| &frame.arguments);
        let Some((_, expr)) = arguments.find(|(known, _)| known.eq_ignore_ascii_case(name)).cloned() else {
            return Ok(None);
        };
        let (mut size, levels) = (0, height(&expr, |_| true));
        expr.walk(&mut |_| size += 1);
        self.descend(levels, size)?;
        self.depth -= levels;
        Ok(Some(expr))
    }

    fn unary(&mut self, operator: Unary, operand: &Syntax) -> Checked<Expr> {
        let operands = self.bind_all([operand])?;
        let name = match operator {
            Unary::Plus => "+",
            Unary::Minus => "-",
            Unary::Not => "NOT",
        };
        operators::unary(operator, self.site(name, operands))
    }

    fn chain(&mut self, first: &Syntax, rest: &[(Operator, Syntax)]) -> Checked<Expr> {
        let operator = rest[0].0;
        let is_flat = matches!(operator, Operator::And | Operator::Or | Operator::Concatenate);
        let levels = match rest.len() {
            _ if operator == Operator::Concatenate => 0,
            length if is_flat => length.ilog2() as usize,
            length @ ..=LONGEST_NESTED_CHAIN => length - 1,
            _ => 0,
        };
        self.descend(levels, 0)?;
        let operands = self.bind_all(std::iter::once(first).chain(rest.iter().map(|(_, operand)| operand)))?;
        self.depth -= levels;
        match rest.len() {
            _ if is_flat => self.operate(operator, operands),
            ..=LONGEST_NESTED_CHAIN => self.nested(operands, rest),
            _ => self.folded(operands, rest),
        }
    }

    fn operate(&mut self, operator: Operator, operands: Vec<Expr>) -> Checked<Expr> {
        operators::binary(operator, self.site(operator.symbol(), operands))
    }

    fn nested(&mut self, mut operands: Vec<Expr>, rest: &[(Operator, Syntax)]) -> Checked<Expr> {
        let first = operands.remove(0);
        operands.into_iter().zip(rest).try_fold(first, |left, (right, (operator, syntax))| {
            self.operate(*operator, vec![left, right]).map_err(|fault| fault.at(syntax.offset))
        })
    }

    /// One call that applies each operator in turn, as an expression over two ports: the result so far and an operand.
    fn folded(&mut self, operands: Vec<Expr>, rest: &[(Operator, Syntax)]) -> Checked<Expr> {
        let is_arithmetic = rest[0].0.precedence() >= Operator::Add.precedence();
        let promote =
            |each: Expr| if is_arithmetic && each.ty.is_integer() { promoted(each, self.language) } else { each };
        let operands: Vec<_> = operands.into_iter().map(promote).collect();
        let (mut ty, mut steps) = (operands[0].ty, Vec::new());
        for (right, (operator, syntax)) in operands[1..].iter().zip(rest) {
            let ports = vec![leaf(ty, Op::Port(0)), leaf(right.ty, Op::Port(1))];
            let step = self.operate(*operator, ports).map_err(|fault| fault.at(syntax.offset))?;
            ty = step.ty;
            steps.push(step);
        }
        let constants = steps.clone();
        let call = Call::variadic("chain", move |values, context| {
            steps.iter().zip(&values[1..]).try_fold(values[0], |left, (step, &right)| {
                evaluate_alone(step, &[left, right], context).map(|value| context.keep(value))
            })
        });
        Ok(Expr::call(ty, call.fallible(is_arithmetic).with(constants), operands))
    }

    fn call(&mut self, name: &str, arguments: &[Syntax]) -> Checked<Expr> {
        let counts_rows =
            name.eq_ignore_ascii_case("COUNT") && matches!(arguments, [Syntax { form: Form::Star, .. }, ..]);
        let mut bound = self.bind_all(&arguments[usize::from(counts_rows)..])?;
        if counts_rows {
            bound.insert(0, Expr::literal(Type::Integer, Value::Integer(1)));
        }
        self.function(name, arguments.first(), bound)
    }

    fn function(&mut self, name: &str, first: Option<&Syntax>, arguments: Vec<Expr>) -> Checked<Expr> {
        let function = functions::find(name).ok_or_else(|| unknown("function", name))?;
        if !function.arity().contains(&arguments.len()) {
            let message = format!("{} cannot take {} arguments", function.signature(), arguments.len());
            return Err(Fault::new("expression-argument", message));
        }
        let variable = match first.map(|first| &first.form) {
            Some(Form::Name(name)) if name.starts_with("$$") => match self.scope.parameter(name) {
                Some(Parameter::Variable(index, port, start)) => Some((index, port, start)),
                _ => None,
            },
            _ => None,
        };
        let expr = (function.bind)(Site { variable, ..self.site(function.name, arguments) })?;
        let why = match expr.op {
            Op::Aggregate(_) if !self.scope.allows_aggregates() => "is allowed only in an Aggregator",
            Op::Aggregate(_) if height(&expr, |op| matches!(op, Op::Aggregate(_))) > 2 => "nests aggregates three deep",
            _ => return Ok(expr),
        };
        Err(Fault::new("expression-aggregate", format!("{} {why}", function.name)))
    }

    fn reference(&mut self, qualifier: &str, name: &str, arguments: &[Syntax]) -> Checked<Expr> {
        match qualifier {
            "INFA" => self.call(name, arguments),
            "LKP" => {
                let (index, inputs, output) =
                    self.scope.lookup(name).ok_or_else(|| unknown("unconnected Lookup", name))?;
                let arguments = self.pass(name, arguments, &inputs)?;
                Ok(Expr { ty: output.holds(self.language.high_precision), op: Op::Lookup(index), arguments })
            }
            "UDF" => self.inline(name, arguments),
            "SP" | "EXT" | "SEQ" | "SD" | "TD" | "MCR" => {
                let is_marker =
                    |word: &str| ["PROC_RESULT", "SPOUTPUT"].iter().any(|known| known.eq_ignore_ascii_case(word));
                let inputs = arguments.iter().filter(|each| !matches!(&each.form, Form::Name(word) if is_marker(word)));
                if let Some((index, ports, output)) = self.scope.procedure(name).filter(|_| qualifier == "SP")
                    && inputs.clone().count() == ports.len()
                {
                    let arguments = self.pass(name, &inputs.cloned().collect::<Vec<_>>(), &ports)?;
                    let ty = output.map_or(Type::Null, |port| port.holds(self.language.high_precision));
                    return Ok(Expr { ty, op: Op::Lookup(index), arguments });
                }
                Ok(Expr {
                    ty: Type::Null,
                    op: Op::Hole(format!(":{qualifier}.{name}")),
                    arguments: self.bind_all(inputs)?,
                })
            }
            _ => Err(unknown("qualifier", qualifier)),
        }
    }

    /// Binds arguments as values of `ports`.
    fn pass(&mut self, callee: &str, arguments: &[Syntax], ports: &[PortType]) -> Checked<Vec<Expr>> {
        if arguments.len() != ports.len() {
            let message = format!("{callee} takes {} arguments, not {}", ports.len(), arguments.len());
            return Err(Fault::new("expression-argument", message));
        }
        let bound = self.bind_all(arguments)?.into_iter().zip(ports).zip(arguments);
        bound
            .map(|((expr, &port), syntax)| expr.into_port(port, self.language).map_err(|fault| fault.at(syntax.offset)))
            .collect()
    }

    fn inline(&mut self, name: &str, arguments: &[Syntax]) -> Checked<Expr> {
        let function = self.scope.user_function(name).ok_or_else(|| unknown("user-defined function", name))?;
        if self.frames.iter().any(|frame| frame.name.eq_ignore_ascii_case(name)) {
            return Err(Fault::new("expression-limit", format!(":UDF.{name} calls itself")));
        }
        let (names, ports): (Vec<_>, Vec<_>) = function.parameters.into_iter().unzip();
        let arguments = names.into_iter().zip(self.pass(name, arguments, &ports)?).collect();
        let body = syntax::parse(&function.body)
            .map_err(|problem| Diagnostic { message: format!("in :UDF.{name}, {}", problem.message), ..problem })?;
        self.frames.push(Frame { name: name.to_owned(), arguments });
        // Inlining uses more of the stack than a call does.
        self.descend(2, 0)?;
        let inlined = self.bind(&body);
        self.depth -= 2;
        self.frames.pop();
        inlined.map_err(|fault| fault.locate(&function.body, &format!(":UDF.{name}")).into())
    }
}
