//! Finds NVIDIA's Sanitizer library, which Inflight does not ship.

use anyhow::bail;
use std::{
    env,
    ffi::{OsStr, OsString},
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

const LIBRARY: &str = "libsanitizer-public.so";
/// The version whose structs and callbacks the observer has. Those of others differ.
const VERSION: [&str; 2] = ["13", "5"];
const IN_PACKAGES: &str = "nvidia/cu13/compute-sanitizer";

/// The library for `program`, given a way to read the environment.
pub fn find(
    program: &Path,
    variable: impl Fn(&str) -> Option<OsString>,
) -> anyhow::Result<PathBuf> {
    let mut others = String::new();
    for folder in folders(program, variable) {
        let Ok(library) = folder.join(LIBRARY).canonicalize() else {
            continue;
        };
        // The library has no function that gives its version. Each package of it has this file.
        let version = fs::read_to_string(library.with_file_name("docs/VERSION"));
        let version = version.as_deref().map_or("unknown", str::trim);
        if version.split('.').take(2).eq(VERSION) {
            return Ok(library);
        }
        let line = format!("\n{} has version {version}.", library.display());
        if !others.contains(&line) {
            others.write_str(&line)?;
        }
    }
    bail!(
        "checking on a GPU needs version {0} of NVIDIA's Sanitizer API, and it was not found on \
         LD_LIBRARY_PATH, in a Python environment or in a CUDA toolkit.{others}\n\
         Install it with: pip install 'nvidia-cuda-sanitizer-api=={0}.*'",
        VERSION.join(".")
    )
}

fn folders(program: &Path, variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let list = |name| {
        let paths = variable(name).unwrap_or_default();
        Vec::from_iter(env::split_paths(&paths).filter(|it| !it.as_os_str().is_empty()))
    };
    let mut folders = list("LD_LIBRARY_PATH");
    folders.extend(list("PYTHONPATH").iter().map(|it| it.join(IN_PACKAGES)));

    let mut prefixes = Vec::from_iter(program.ancestors().nth(2).map(Path::to_owned));
    prefixes.extend(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(list));
    prefixes.extend(list("HOME").iter().map(|home| home.join(".local")));
    prefixes.extend(
        list("PATH")
            .iter()
            .filter_map(|bin| Some(bin.parent()?.to_owned())),
    );
    prefixes.extend(["CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(list));
    prefixes.extend(children(Path::new("/usr/local"), "cuda"));
    for prefix in prefixes {
        for python in children(&prefix.join("lib"), "python") {
            let packages = ["site-packages", "dist-packages"];
            folders.extend(packages.map(|it| python.join(it).join(IN_PACKAGES)));
        }
        folders.push(prefix.join("compute-sanitizer"));
    }
    folders
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_wanted = |name: &OsStr| name.as_encoded_bytes().starts_with(prefix.as_bytes());
    let mut children = Vec::from_iter(
        entries
            .filter(|it| is_wanted(&it.file_name()))
            .map(|it| it.path()),
    );
    children.sort();
    children
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_library_of_the_known_version_is_taken() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let install = |folder: &str, version: Option<&str>| {
            let folder = root.join(folder);
            fs::create_dir_all(folder.join("docs")).unwrap();
            fs::write(folder.join(LIBRARY), "").unwrap();
            if let Some(version) = version {
                fs::write(folder.join("docs/VERSION"), version).unwrap();
            }
            folder.join(LIBRARY)
        };
        let old = install("toolkit/compute-sanitizer", Some("13.0.1\n"));
        let bare = install("copied", None);
        install("future/compute-sanitizer", Some("13.50\n"));
        let known = install(
            &format!("venv/lib/python3.12/site-packages/{IN_PACKAGES}"),
            Some("13.5\r\n"),
        );
        let variable = |name: &str| match name {
            "LD_LIBRARY_PATH" => Some(root.join("copied").into()),
            "PATH" => Some(root.join("toolkit/bin").into()),
            "CUDA_HOME" => Some(root.join("future").into()),
            _ => None,
        };
        assert_eq!(
            find(&root.join("venv/bin/python"), variable).unwrap(),
            known
        );

        // This machine may have a toolkit of its own.
        match find(Path::new("python"), variable) {
            Ok(found) => assert!(found.starts_with("/usr/local")),
            Err(error) => {
                let error = error.to_string();
                assert!(error.contains(&format!("{} has version 13.0.1.", old.display())));
                assert!(error.contains(&format!("{} has version unknown.", bare.display())));
                assert!(error.ends_with("pip install 'nvidia-cuda-sanitizer-api==13.5.*'"));
            }
        }
    }
}
