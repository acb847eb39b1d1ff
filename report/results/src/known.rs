//! Lists of findings that are still shown but do not fail a run.

use crate::Details;
use inflight_model::{Malformed, Position, Rule, numbered_lines};
use inflight_report::Layer;

const VERSION: &str = "1";

/// A list of known findings: one `RULE [DEVICE [LAYER [SCENARIO]]]` a line, with any number of
/// `at=FILE[:LINE]` and `kernel=NAME` after the rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Known(Vec<Entry>);

/// An absent field matches anything.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    rule: Rule,
    device: Option<String>,
    layer: Option<Layer>,
    scenario: Option<String>,
    places: Vec<String>,
    kernels: Vec<String>,
}

/// Whether a site such as `src/a.c:8 < main.c:30` has a place such as `a.c` or `a.c:8`.
fn is_at(site: &str, place: &str) -> bool {
    site.split(" < ").any(|frame| {
        let file = frame.rsplit_once(':').map_or(frame, |(file, _)| file);
        [frame, file].iter().any(|it| {
            let before = it.strip_suffix(place.trim_start_matches("./"));
            before.is_some_and(|before| before.is_empty() || before.ends_with(['/', ' ']))
        })
    })
}

/// Whether each of `wanted` matches one of the details' `key`.
fn has_all(details: &Details, key: &str, wanted: &[String], is: fn(&str, &str) -> bool) -> bool {
    let listed = details.get(key).and_then(|list| list.as_array());
    let listed = || listed.into_iter().flatten().filter_map(|it| it.as_str());
    (wanted.iter()).all(|wanted| listed().any(|it| is(it, wanted)))
}

impl Known {
    /// Whether a finding is listed. A device such as `opencl` stands for each `opencl:N`.
    pub fn lists(
        &self,
        rule: Rule,
        device: &str,
        layer: Layer,
        scenario: &str,
        details: &Details,
    ) -> bool {
        let family = device.split(':').next().unwrap_or(device);
        self.0.iter().any(|entry| {
            entry.rule == rule
                && has_all(details, "sites", &entry.places, is_at)
                && has_all(details, "kernels", &entry.kernels, |kernel, name| {
                    kernel == name || kernel.split('<').next() == Some(name)
                })
                && entry.device.as_ref().is_none_or(|listed| {
                    listed.eq_ignore_ascii_case(device) || listed.eq_ignore_ascii_case(family)
                })
                && entry.layer.is_none_or(|listed| listed == layer)
                && entry
                    .scenario
                    .as_ref()
                    .is_none_or(|listed| listed == scenario)
        })
    }
}

impl std::str::FromStr for Known {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let mut entries = Vec::new();
        for (line, content) in numbered_lines(text) {
            let expected = |what: &str, word: &str| {
                let column = content[..word.as_ptr().addr() - content.as_ptr().addr()]
                    .chars()
                    .count() as u32
                    + 1;
                Position { line, column }.error(format!("expected {what}, found `{word}`"))
            };
            let mut words: Vec<&str> = content
                .split('#')
                .next()
                .unwrap_or(content)
                .split_whitespace()
                .collect();
            // A pattern such as `opencl:*` would match nothing, and nobody would know why.
            if let Some(word) = words
                .iter()
                .find(|word| word.contains('*') && **word != "*")
            {
                return Err(expected("a whole name or a lone `*`", word));
            }
            let mut take = |key: &str| {
                let after_rule = words.len().min(1)..;
                let value = |word: &str| match &word[key.len()..] {
                    "" => Err(expected("a name after `=`", word)),
                    value => Ok(value.to_owned()),
                };
                (words
                    .extract_if(after_rule, |word| word.starts_with(key))
                    .map(value))
                .collect::<Result<Vec<_>, _>>()
            };
            let (places, kernels) = (take("at=")?, take("kernel=")?);
            let field = |at: usize| words.get(at).copied().filter(|word| *word != "*");
            match words[..] {
                [] => {}
                [header, version] if header.eq_ignore_ascii_case("inflight-known") => {
                    if version != VERSION {
                        return Err(expected(&format!("version {VERSION}"), version));
                    }
                }
                [_, _, _, _, extra, ..] => return Err(expected("the end of the line", extra)),
                [rule, ..] => entries.push(Entry {
                    rule: rule
                        .parse()
                        .map_err(|_| expected("the name of a rule", rule))?,
                    device: field(1).map(String::from),
                    layer: field(2)
                        .map(|word| {
                            word.parse().map_err(|_| {
                                expected("`driver`, `runtime`, `program` or `*`", word)
                            })
                        })
                        .transpose()?,
                    scenario: field(3).map(String::from),
                    places,
                    kernels,
                }),
            }
        }
        Ok(Self(entries))
    }
}
