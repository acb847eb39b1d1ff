//! Draws one timeline.

use super::text;
use crate::report::{Row, Timeline};
use std::{collections::BTreeMap, fmt};

/// A browser stays quick with this many rows, and this many arrows into each.
const ROWS: usize = 2_000;
const ARROWS: usize = 16;
/// The marked rows that get a link above the drawing.
const LINKS: usize = 8;

/// Sizes in pixels, which agree with the style sheet.
const LINE: usize = 38;
const CHARACTER: usize = 8;
const DOT: usize = 32;
const PADDING: usize = 72;
const SCREEN: usize = 600;
/// Longer text is cut short, and shown whole under the pointer.
const WIDEST_TEXT: usize = 64;

struct Lane<'a> {
    name: &'a str,
    left: usize,
    width: usize,
}

/// Where the rows that are shown go.
struct Layout<'a> {
    lanes: BTreeMap<usize, Lane<'a>>,
    /// From a row's position in the timeline to its line.
    lines: BTreeMap<usize, usize>,
    /// The line of each run of rows left out, and their number.
    gaps: Vec<(usize, usize)>,
    width: usize,
}

impl<'a> Layout<'a> {
    fn new(timeline: &'a Timeline) -> Self {
        let (mut lines, mut gaps) = (BTreeMap::new(), Vec::new());
        let mut usage = BTreeMap::<usize, (bool, usize)>::new();
        let mut next = 0;
        for at in timeline
            .excerpt(ROWS)
            .into_iter()
            .chain([timeline.rows.len()])
        {
            if at > next {
                gaps.push((lines.len() + gaps.len(), at - next));
            }
            next = at + 1;
            if let Some(row) = timeline.rows.get(at) {
                lines.insert(at, lines.len() + gaps.len());
                let (marked, widest) = usage.entry(row.lane).or_default();
                *marked |= row.marked;
                *widest = (row.text.chars().count() + row.site.chars().count()).max(*widest);
            }
        }
        // The parties' lanes go first, so that they share a screen however many lanes there are.
        let mut usage: Vec<_> = usage.into_iter().collect();
        usage.sort_by_key(|(_, (marked, _))| !marked);
        let (mut lanes, mut left) = (BTreeMap::new(), 0);
        for (lane, (_, widest)) in usage {
            let name = timeline.lanes.get(lane).map_or("", String::as_str);
            let width = widest.max(name.chars().count()).min(WIDEST_TEXT) * CHARACTER + PADDING;
            lanes.insert(lane, Lane { name, left, width });
            left += width;
        }
        Self {
            lanes,
            lines,
            gaps,
            width: left,
        }
    }

    fn dot(&self, at: usize, row: &Row) -> Option<(usize, usize)> {
        let line = self.lines.get(&at)?;
        Some((self.lanes[&row.lane].left + DOT, line * LINE + LINE / 2))
    }
}

/// `number` tells this timeline's anchors from those of the others on the page.
pub(super) fn draw(f: &mut fmt::Formatter<'_>, timeline: &Timeline, number: usize) -> fmt::Result {
    if timeline.rows.is_empty() {
        return Ok(());
    }
    let layout = Layout::new(timeline);
    let shown = || layout.lines.keys().map(|&at| (at, &timeline.rows[at]));
    f.write_str("<ul>")?;
    for (at, row) in shown().filter(|(_, row)| row.marked).take(LINKS) {
        let (step, site) = (text(&row.text), text(&row.site));
        write!(
            f,
            r##"<li><a href="#r{number}-{at}">{step}</a> <small>{site}</small>"##
        )?;
    }
    let (width, height) = (
        layout.width,
        (layout.lines.len() + layout.gaps.len()) * LINE,
    );
    write!(
        f,
        r#"</ul><div class="frame" tabindex="0"><div class="names" style="width:{width}px">"#
    )?;
    for Lane { name, left, width } in layout.lanes.values() {
        let name = text(name);
        write!(
            f,
            r#"<b style="left:{left}px;width:{width}px" title="{name}">{name}</b>"#
        )?;
    }
    writeln!(
        f,
        r#"</div><div class="rows"><svg width="{width}" height="{height}" aria-hidden="true">"#
    )?;
    for lane in layout.lanes.values() {
        write!(f, r#"<path class="edge" d="M{} 0V{height}"/>"#, lane.left)?;
    }
    shown().try_for_each(|(at, row)| draw_arrows(f, timeline, &layout, at, row))?;
    f.write_str("</svg>\n")?;
    for (at, row) in shown() {
        let (lane, top) = (&layout.lanes[&row.lane], layout.lines[&at] * LINE);
        let (step, site) = (text(&row.text), text(&row.site));
        writeln!(
            f,
            r#"<div id="r{number}-{at}" class="step{}"{} style="left:{}px;top:{top}px;max-width:{}px" title="{step} {site}">{step} <small>{site}</small></div>"#,
            if row.marked { " marked" } else { "" },
            // Focus scrolls a long timeline to its first party, with no script.
            if row.marked && top > SCREEN {
                r#" tabindex="-1" autofocus"#
            } else {
                ""
            },
            lane.left + DOT + 10,
            lane.width - DOT - 12,
        )?;
    }
    for (line, count) in &layout.gaps {
        let top = line * LINE;
        writeln!(
            f,
            r#"<div class="gap" style="top:{top}px;width:{width}px">{count} steps not shown</div>"#
        )?;
    }
    f.write_str("</div></div>\n")
}

/// A row's dot, and the arrows that end there.
fn draw_arrows(
    f: &mut fmt::Formatter<'_>,
    timeline: &Timeline,
    layout: &Layout,
    at: usize,
    row: &Row,
) -> fmt::Result {
    let Some((x, y)) = layout.dot(at, row) else {
        return Ok(());
    };
    let sources = row.after.iter().rev();
    let sources = sources.filter_map(|&from| layout.dot(from, timeline.rows.get(from)?));
    for (from_x, from_y) in sources.take(ARROWS) {
        // An arrow keeps to the margin of its first lane and the gap above its last row, so that it
        // seems to touch no other step. Neighbours take different tracks down the margin.
        let (gap, is_next) = (y - LINE / 2, from_y + LINE == y);
        let track = from_x
            - if is_next {
                0
            } else {
                10 + from_y / LINE % 3 * 6
            };
        write!(
            f,
            r#"<path class="arrow" d="M{from_x} {from_y}H{track}V{gap}H{x}V{y}"/>"#
        )?;
    }
    let class = if row.marked { "marked" } else { "" };
    writeln!(f, r#"<circle class="{class}" cx="{x}" cy="{y}" r="4"/>"#)
}
