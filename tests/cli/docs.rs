//! What the docs and the shells show is what the command accepts.

use crate::with_files;
use std::path::Path;

#[test]
fn each_scenario_history_and_known_list_in_the_docs_is_accepted() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file());
    let text: String = pages
        .chain([root.join("README.md")])
        .filter_map(|page| std::fs::read_to_string(page).ok())
        .collect();
    let commands = [
        ("flight", "diff --device sim file"),
        ("jsonl", "judge file"),
        ("known", "diff --device sim --known file diamond"),
    ];
    for (language, arguments) in commands {
        let blocks: Vec<&str> = text
            .split(&format!("```{language}\n"))
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
            .collect();
        assert!(!blocks.is_empty(), "{language}");
        for block in blocks {
            let ran = with_files(&[("file", block.as_bytes())], arguments);
            assert_eq!(ran.status, Some(0), "{block}{}{}", ran.stdout, ran.stderr);
        }
    }
}

#[test]
fn completions_offer_the_commands_of_the_help_and_no_worker() {
    let script = with_files(&[], "completions fish").stdout;
    for command in ["devices", "diff", "fuzz", "check", "judge", "run"] {
        assert!(script.contains(&format!("-a \"{command}\"")), "{command}");
    }
    assert!(!script.contains("-a \"worker\""));
}
