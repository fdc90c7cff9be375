//! Writes a PowerCenter export from a sketch of a few lines.
//!
//! ```text
//! source in                      a flat file in.csv, with its qualifier SQ_in
//!   K int, V string(5)
//!   @DELIMITERS = |              capitals: FLATFILE, or DATABASETYPE and OWNERNAME
//!   @sq.Source Filter = K > 1    on the qualifier
//!   @references.K = T.ID         a foreign key
//!   @session.Source filetype = Indirect
//! expression e < in              ports link by name to the first input that has them
//!   *                            every port of the inputs; implied where no port is listed
//!   var v_total = v_total + K    a formula is a double unless a type is given
//!   out O integer = 12 / K ?? -1 with its default
//!   in W < in.V                  linked to another name; `< -` is not linked
//! router r < e
//!   group BIG = K > 5            an input names it r.BIG, and the default group r.DEFAULT
//! target out < r.BIG             the file out.csv
//! session
//!   @Stop on errors = 1
//! parameter $$X integer = 5      also `variable`, and `code` for an expression variable
//! task d Decision < Start, s     with any task, `wf` holds only those listed; a Session is an instance of `s`
//!   @Decision Name = $$N > 0
//!   @if.s = $s.Status = FAILED   a link's condition
//!   @do.$$N = $$N + 1            a command or an assignment; `@after.` one after a worklet
//!   @in = wl                     inside the worklet task `wl`, or the block `workflow wl`
//! wfvariable $$N integer = 0
//! xml folder                     indented lines go into the folder, mapping, session or workflow as they are
//! ```
//!
//! Port flags are `in`, `out`, `var`, `key`, `desc`, `by`, `master`, `lookup`, `return`, `rank`, `ignore`, `keep` and
//! `filename`. A Normalizer's repeated column lists its inputs: `SALES double < Q1 Q2`.

#[path = "fixture/sketch.rs"]
mod sketch;
#[path = "fixture/tasks.rs"]
mod tasks;
#[path = "fixture/xml.rs"]
mod xml;

/// The mapping `m`, the session `s` and the workflow `wf`, in the folder `F`.
pub fn export(sketch: &str) -> String {
    xml::export(&sketch::parse(sketch))
}
