//! Turns loom on, and writes copies of the runtime layer with known bugs planted in them.
//!
//! The switch that picks a bug exists only in those copies. A patch that no longer fits the
//! shipped source fails the build.

use std::{env, fs, io, path::Path};

const LAYER: &str = "../../runtime/src/layer";

/// A file of the layer, some text that it has once, and what is put in front of that text.
const PATCHES: &[(&str, &str, &str)] = &[
    (
        "core.rs",
        "state: Mutex<State<B>>,",
        "pub bug: &'static str,",
    ),
    ("core.rs", "moved: Condvar::default(),", r#"bug: "","#),
    (
        "mod.rs",
        "/// Wraps `driver`.",
        "pub fn planted(driver: B, bug: &'static str) -> Self {
            let mut runtime = Self::new(driver);
            Arc::get_mut(&mut runtime.core).unwrap().bug = bug;
            runtime
        }",
    ),
    // intel/llvm#3544: only a wait makes an event read complete.
    (
        "mod.rs",
        "self.core.poll(node);",
        r#"if self.core.bug == "complete-only-after-wait" { return Ok(node.status()); }"#,
    ),
    // intel/llvm#9094: whatever the driver has and has not finished reads running.
    (
        "core.rs",
        "let outcome = match self.driver.status(event) {",
        r#"if self.bug == "unfinished-is-running" { node.set_started(); }"#,
    ),
    // intel/llvm#7583: emptiness is the driver's answer alone, so host tasks do not count.
    (
        "mod.rs",
        "return Ok(is_empty);",
        r#"if self.core.bug == "empty-asks-only-the-driver" { return Ok(true); }"#,
    ),
    // intel/llvm#21327: the driver is asked first, and then the commands that it does not have.
    (
        "mod.rs",
        "if ends.is_empty() {",
        r#"if self.core.bug == "empty-checks-two-lists" && ends.is_empty() {
            return Ok(self.core.update(|graph, _| !graph.has_deferred(queue.key)));
        }"#,
    ),
    (
        "graph.rs",
        "pub fn wake(&mut self, slot: Slot) {",
        "pub fn has_deferred(&self, key: QueueKey) -> bool {
            let mut own = self.entries.iter().filter(|(_, entry)| entry.queue == Some(key));
            own.any(|(_, entry)| entry.node.phase() == Phase::Deferred)
        }",
    ),
    // intel/llvm#18455: a shortcut records no submit time.
    (
        "mod.rs",
        "let place = (queue.key, kind, has_wait_list);",
        r#"let forgets = self.core.bug == "shortcut-has-no-submit-time"
            && command.route == inflight_model::Route::Shortcut;
        let submit = submit.map(|now| if forgets { inflight_model::Nanos(0) } else { now });"#,
    ),
    // intel/llvm#18710: a host task's start and end are read from another clock.
    (
        "core.rs",
        "timing.ran(start, self.now());",
        r#"if self.bug == "host-task-on-another-clock" {
            let wall = std::time::UNIX_EPOCH.elapsed().unwrap().into();
            timing.ran(wall, wall);
        }"#,
    ),
    // DPC++ 2025.3: a copy of no bytes gets an event that is complete from birth.
    (
        "mod.rs",
        "if kind == Kind::Blank {",
        r#"let skips = self.core.bug == "zero-bytes-skip-the-queue" && is_instant && kind == Kind::Copy;
        let kind = if skips { Kind::Blank } else { kind };"#,
    ),
];

fn main() -> io::Result<()> {
    println!("cargo::rustc-cfg=inflight_loom");
    println!("cargo::rerun-if-changed={LAYER}");
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    write_copy(Path::new(&out), "under_loom", "inflight_loom")?;
    write_copy(Path::new(&out), "on_threads", "false")
}

/// Writes the folder `name`, and `name.rs`, which declares it as the module `planted`.
fn write_copy(out: &Path, name: &str, loom_cfg: &str) -> io::Result<()> {
    let folder = out.join(name);
    fs::create_dir_all(&folder)?;
    for file in fs::read_dir(LAYER)? {
        let file = file?;
        let text = fs::read_to_string(file.path())?.replace("inflight_loom", loom_cfg);
        let text = text.replace("cfg(test)", "cfg(false)");
        fs::write(folder.join(file.file_name()), text)?;
    }
    for (file, place, planted) in PATCHES {
        let text = fs::read_to_string(folder.join(file))?;
        assert_eq!(
            text.matches(place).count(),
            1,
            "{file} must have `{place}` once"
        );
        fs::write(
            folder.join(file),
            text.replace(place, &format!("{planted}\n{place}")),
        )?;
    }
    let root = folder.join("mod.rs");
    let declaration = format!("#[path = {root:?}] #[allow(clippy::all, dead_code)] mod planted;");
    fs::write(out.join(name).with_extension("rs"), declaration)
}
