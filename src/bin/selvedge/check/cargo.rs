//! Building and running the tests.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;

use super::libtest::{Process, Transcript};
use super::model::{read_reports, Model, State, Verdict};
use crate::terminal::{counted, grouped, Progress};

/// How often a long run says what it is doing, even without a terminal.
const NOTICE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Run {
    /// In order of identity.
    pub models: Vec<Model>,
    /// By test target.
    pub processes: BTreeMap<String, Process>,
    pub has_cargo_failed: bool,
    pub seconds: f64,
}

fn cargo(words: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(words).stdin(Stdio::null());
    command
}

fn cannot_run(error: io::Error) -> String {
    format!("cannot run cargo: {error}")
}

fn json_lines(command: &mut Command, problem: &str) -> Result<Vec<Value>, String> {
    let output = command.stderr(Stdio::inherit()).output().map_err(cannot_run)?;
    if !output.status.success() {
        return Err(problem.to_owned());
    }
    Ok(output
        .stdout
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}

/// The arguments for `cargo test`, and the workspace's packages.
fn plan(given: &[String]) -> Result<(Vec<String>, Vec<Value>), String> {
    let (for_cargo, for_tests) =
        given.split_at(given.iter().position(|word| word == "--").unwrap_or(given.len()));
    let mut words = for_cargo.iter();
    let manifest = words.find(|word| word.starts_with("--manifest-path")).map(|word| {
        match word.split_once('=') {
            Some((_, path)) => path.to_owned(),
            None => words.next().cloned().unwrap_or_default(),
        }
    });
    let ask = |words: &[&str]| {
        let mut command = cargo(words);
        command.args(manifest.iter().flat_map(|path| ["--manifest-path", path]));
        Ok::<_, String>(
            json_lines(&mut command, "cargo cannot read a package here")?.pop().unwrap_or_default(),
        )
    };
    let root = ask(&["locate-project"])?;
    let packages = ask(&["metadata", "--no-deps", "--format-version=1"])?["packages"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    let package = packages
        .iter()
        .find(|package| package["manifest_path"] == root["root"])
        .unwrap_or(&Value::Null);

    let configured = &package["metadata"]["selvedge"]["cargo-test-args"];
    if given.is_empty() && !configured.is_null() {
        let words = serde_json::from_value(configured.clone());
        return Ok((
            words.or(Err(
                "`cargo-test-args` in [package.metadata.selvedge] must be a list of strings",
            ))?,
            packages,
        ));
    }
    // Quiet cargo does not say which test target it is running.
    let mut arguments: Vec<_> = for_cargo
        .iter()
        .filter(|word| !["-q", "--quiet"].contains(&word.as_str()))
        .cloned()
        .collect();
    let chooses =
        ["--features", "-F", "--all-features", "--no-default-features", "-p", "--package"];
    if !arguments.iter().any(|word| chooses.iter().any(|flag| word.starts_with(flag))) {
        let engine =
            ["loom", "shuttle"].into_iter().find(|feature| !package["features"][feature].is_null());
        arguments.extend(engine.map(|feature| format!("--features={feature}")));
    }
    arguments.extend_from_slice(for_tests);
    Ok((arguments, packages))
}

/// Builds the tests. Returns each executable's file name, with its target.
fn build(arguments: &[String], packages: &[Value]) -> Result<BTreeMap<String, String>, String> {
    // `--no-run` refuses `--doc`, and the doctests have no executables anyway.
    let for_build =
        arguments.iter().take_while(|word| *word != "--").filter(|word| *word != "--doc");
    let mut command = cargo(&["test", "--no-run", "--message-format=json-render-diagnostics"]);
    let messages = json_lines(command.args(for_build), "the tests did not build")?;
    let target = |message: &Value| {
        let file = Path::new(message["executable"].as_str()?).file_name()?.to_str()?;
        let package = packages.iter().find(|package| package["id"] == message["package_id"]);
        let package = package.and_then(|package| package["name"].as_str()).unwrap_or("dependency");
        let (kind, name) =
            (message["target"]["kind"][0].as_str()?, message["target"]["name"].as_str()?);
        let kind = if ["test", "bin", "example", "bench"].contains(&kind) { kind } else { "lib" };
        Some((file.to_owned(), format!("{package}/{kind}/{name}")))
    };
    Ok(messages
        .iter()
        .filter(|message| message["profile"]["test"] == true)
        .filter_map(target)
        .collect())
}

pub fn test(given: &[String]) -> Result<Run, String> {
    let (arguments, packages) = plan(given)?;
    let targets = build(&arguments, &packages)?;
    let reports = tempfile::tempdir()
        .map_err(|error| format!("cannot make a folder for the reports: {error}"))?;
    let started = Instant::now();

    // One pipe, so that cargo's headings stay in order with the tests' lines.
    let (output, input) = io::pipe().map_err(cannot_run)?;
    let mut command = cargo(&["test"]);
    command
        .args(Some("--no-fail-fast").filter(|flag| !arguments.iter().any(|word| word == flag)))
        .args(&arguments);
    command.envs([("CARGO_TERM_COLOR", "never"), ("CARGO_TERM_QUIET", "false")]);
    command.env("SELVEDGE_REPORTS", reports.path()).env_remove("SELVEDGE_REPLAY");
    let mut child = command
        .stdout(input.try_clone().map_err(cannot_run)?)
        .stderr(input)
        .spawn()
        .map_err(cannot_run)?;
    drop(command);

    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(output)
            .split(b'\n')
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let (mut transcript, mut progress) = (Transcript::default(), Progress::new(true));
    let mut next_notice = started + NOTICE_INTERVAL;
    loop {
        match lines.recv_timeout(Duration::from_millis(100)) {
            Ok(line) => transcript
                .read_line(String::from_utf8_lossy(&line).trim_end_matches('\r'), &targets),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        progress.show(|| describe_progress(transcript.tests_done, reports.path(), started));
        if Instant::now() >= next_notice {
            next_notice += NOTICE_INTERVAL;
            progress.leave(&describe_progress(transcript.tests_done, reports.path(), started));
        }
    }
    drop(progress);
    let has_cargo_failed = !child.wait().map_err(cannot_run)?.success();

    let processes = transcript.processes;
    let refused = |process: &&Process| {
        !process.has_started && process.output.contains("error: Unrecognized option")
    };
    if let Some(process) = processes.values().find(refused) {
        return Err(format!("the tests refused their arguments:\n{}", process.output));
    }
    let models = attribute(reports.path(), &targets, &processes)?;
    Ok(Run { models, processes, has_cargo_failed, seconds: started.elapsed().as_secs_f64() })
}

fn describe_progress(tests_done: u64, reports: &Path, started: Instant) -> String {
    let running = read_reports(reports)
        .unwrap_or_default()
        .into_iter()
        .filter(|report| report.state == State::Running);
    let longest = running.max_by_key(|report| report.schedules);
    let longest = longest
        .map(|report| format!("; {} schedules of {}", grouped(report.schedules), report.test));
    format!(
        "{} s: {} done{}",
        started.elapsed().as_secs(),
        counted(tests_done, "test"),
        longest.unwrap_or_default()
    )
}

/// Gives each report its test's verdict. Doctests have no stable identity, so
/// their checks are not models.
fn attribute(
    reports: &Path,
    targets: &BTreeMap<String, String>,
    processes: &BTreeMap<String, Process>,
) -> Result<Vec<Model>, String> {
    let judge = |report: super::model::Report| {
        let target = targets.get(report.executable.file_name()?.to_str()?)?.clone();
        let process = processes.get(&target);
        // Without the test harness's word, a failure was not expected.
        let is_excused = process
            .is_some_and(|process| process.has_finished && !process.failed.contains(&report.test));
        let has_test_failed = process.is_some_and(|process| process.failed.contains(&report.test));
        let verdict = match report.state {
            State::Running => Verdict::Died,
            State::Failed if !is_excused => Verdict::Fails,
            State::Passed if has_test_failed => Verdict::TestFails,
            _ => Verdict::Holds,
        };
        Some(Model { target, report, verdict })
    };
    let mut models: Vec<_> = read_reports(reports)?.into_iter().filter_map(judge).collect();
    models.sort_by_cached_key(|Model { target, report, .. }| {
        (
            target.clone(),
            report.test.clone(),
            report.ordinal,
            report.label.clone(),
            report.engine.clone(),
            report.schedules,
        )
    });
    // Threads that a test spawns may share a name, and so an ordinal.
    for index in 1..models.len() {
        let (previous, own) = (&models[index - 1], &models[index]);
        if (&previous.target, &previous.report.test) == (&own.target, &own.report.test) {
            models[index].report.ordinal = own.report.ordinal.max(previous.report.ordinal + 1);
        }
    }
    Ok(models)
}
