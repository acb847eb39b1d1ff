//! Kernels' names, short enough for a column.

/// A longer name keeps only one of its template arguments.
const LONGEST: usize = 64;

/// The demangled name, without namespaces and parameters.
pub fn short_name(symbol: &str) -> String {
    let full = addr2line::demangle_auto(symbol.into(), None);
    if full == symbol {
        return own_name(symbol).unwrap_or(symbol).into();
    }
    shorten(&full)
}

/// The function's own name in a C++ symbol. It can be read even if the rest cannot be demangled.
pub fn own_name(symbol: &str) -> Option<&str> {
    let rest = symbol.strip_prefix("_Z")?;
    let (mut rest, mut name) = (rest.trim_start_matches(['N', 'L']), None);
    while let Some(digits @ 1..) = rest.find(|it: char| !it.is_ascii_digit()) {
        let (part, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        (name, rest) = (Some(part), after);
        // Only a name in a namespace has several parts.
        if !symbol.starts_with("_ZN") {
            break;
        }
    }
    name
}

/// As [`short_name`], of a name that is demangled already.
pub fn shorten(full: &str) -> String {
    let bare = without(full, &['(', '{', '['], &[')', '}', ']'], 0);
    let mut short = String::new();
    for part in bare.split_inclusive(['<', '>', ',']) {
        let (path, delimiter) = part.split_at(part.trim_end_matches(['<', '>', ',']).len());
        let is_named = |it: &&str| !it.is_empty() && !it.starts_with("operator") && *it != "const";
        let name = path.split("::").map(str::trim).filter(is_named).last();
        // What follows a template's arguments is a member of it.
        if !short.ends_with('>') {
            short += name.unwrap_or_default();
        }
        short += if delimiter == "," { ", " } else { delimiter };
    }
    // SYCL names a kernel after a type.
    let short = ["void ", "typeinfo name for "]
        .iter()
        .fold(&*short, |name, prefix| name.trim_start_matches(prefix));
    let Some((name, _)) = short.split_once('<').filter(|_| short.len() > LONGEST) else {
        return short.into();
    };
    let arguments = without(&short[name.len()..], &['<'], &['>'], 1);
    let is_a_type = |it: &&str| it.starts_with(char::is_alphabetic) && it.len() > 6;
    match arguments
        .split(['<', '>', ','])
        .map(str::trim)
        .find(is_a_type)
    {
        Some(argument) => format!("{name}<{argument}, ...>"),
        None => format!("{name}<...>"),
    }
}

/// `text` without what lies more than `kept` brackets deep.
fn without(text: &str, opening: &[char], closing: &[char], kept: usize) -> String {
    let mut depth = 0_usize;
    let is_kept = |character: &char| {
        depth += usize::from(opening.contains(character));
        let is_kept = depth <= kept;
        depth = depth.saturating_sub(closing.contains(character).into());
        is_kept
    };
    text.chars().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn names_lose_their_namespaces_parameters_and_long_arguments() {
        for (symbol, short) in [
            ("add", "add"),
            ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
            ("_Z5saxpyifPfS_", "saxpy"),
            (
                "_ZN12_GLOBAL__N_16reduceIfLi256EEEvPT_",
                "reduce<float, 256>",
            ),
            (
                "_ZN8__main__5scaleB2v1B4cw51E5ArrayIfLi1E1C7mutable7alignedE",
                "scale",
            ),
            ("_ZN3app4eachIZ4mainEUnvdl1_PFivE4main1_PfEEvT_", "each"),
            ("_ZTSZ4mainE6VecAdd", "VecAdd"),
            (
                "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_",
                "vectorized_elementwise_kernel<CUDAFunctor_add, ...>",
            ),
        ] {
            assert_eq!(short_name(symbol), short);
        }
    }
}
