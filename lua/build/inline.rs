//! Writes an algorithm's functions out in the place of their calls. `src/shortcut.lua` says why, and what that asks
//! of the functions.

use std::collections::{BTreeMap, BTreeSet};

use crate::{ALGORITHMS, read};

/// Where a function that is written out leaves what it returns.
const RESULTS: [&str; 3] = ["result_1", "result_2", "result_3"];

/// A Lua file, without its comments.
#[derive(Default)]
struct Module {
    /// The lines that declare its constants and variables.
    declarations: Vec<String>,
    /// By name: the parameters and the body.
    functions: BTreeMap<String, (String, Vec<String>)>,
    /// The codes of the algorithms that it uses, by the names that it gives them.
    imports: BTreeMap<String, String>,
}

impl Module {
    fn parse(lines: impl IntoIterator<Item = String>) -> Self {
        let (mut module, mut lines) = (Self::default(), lines.into_iter());
        while let Some(line) = lines.next() {
            let Some(declared) = line.strip_prefix("local ") else { continue };
            if let Some((name, parameters)) = declared.strip_prefix("function ").and_then(split_call) {
                let body = lines.by_ref().take_while(|line| line != "end").collect();
                module.functions.insert(name.into(), (parameters.into(), body));
            } else if let Some((name, code)) = declared.split_once(" = use('") {
                module.imports.extend(code.strip_suffix("')").map(|code| (name.into(), code.into())));
            } else if !declared.ends_with('{') {
                module.declarations.push(line);
            }
        }
        module
    }

    /// Its constants and variables get its code in front of their names, since `Hybrid` has two others' beside its own.
    fn of_algorithm(code: &str) -> Self {
        let (_, file) = ALGORITHMS.iter().find(|(known, _)| *known == code).expect("an algorithm with a shortcut");
        let declarations = Self::parse(lines_of(file)).declarations;
        let declared = declarations.iter().flat_map(|line| line["local ".len()..].split(" = ").take(1));
        let names: BTreeSet<_> = declared.flat_map(|names| names.split(", ")).collect();
        let rename = |word: &str| match word.split('.').next() {
            Some(name) if names.contains(name) => format!("{code}_{word}"),
            // The open log's fields become variables too.
            Some("log") => word.replacen('.', "_", 1),
            _ => word.to_owned(),
        };
        Self::parse(lines_of(file).iter().map(|line| words(line).map(rename).collect()))
    }
}

fn lines_of(file: &str) -> Vec<String> {
    let without_comment = |line: &str| line.split("--").next().unwrap_or_default().trim_end().to_owned();
    read(file).lines().map(without_comment).filter(|line| !line.is_empty()).collect()
}

/// Cuts a line into words, such as `plan.cost` or `'text'`, and what lies between them.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.'".contains(byte);
    line.as_bytes().chunk_by(move |a, b| is_in_word(a) == is_in_word(b)).flat_map(str::from_utf8)
}

/// The two parts of `name(arguments)`.
fn split_call(text: &str) -> Option<(&str, &str)> {
    text.strip_suffix(')')?.split_once('(')
}

#[derive(Default)]
struct Writer {
    lines: Vec<String>,
    /// Those of every algorithm that `lines` has a part of.
    declarations: BTreeSet<String>,
}

impl Writer {
    fn write(&mut self, line: &str, module: &Module) {
        let line = line.trim();
        if line.contains("use('") {
            let condition = line.strip_prefix("if ").and_then(|rest| rest.split_once(" then "));
            let condition = condition.map_or("true", |(condition, _)| condition);
            return self.lines.push(format!("if {condition} then break end"));
        }
        let (targets, call) = line.split_once(" = ").map_or((None, line), |(targets, call)| (Some(targets), call));
        if !split_call(call).is_some_and(|(name, arguments)| self.write_call(name, arguments, module)) {
            return self.lines.push(line.into());
        }
        if let Some(targets) = targets {
            self.lines.push(format!("{targets} = {}", RESULTS[..targets.split(',').count()].join(", ")));
        }
    }

    /// False if `name` is not a function that can be written out.
    fn write_call(&mut self, name: &str, arguments: &str, caller: &Module) -> bool {
        let (module, name) = match name.split_once('.') {
            Some((import, name)) if caller.imports.contains_key(import) => {
                (&Module::of_algorithm(&caller.imports[import]), name)
            }
            _ if caller.functions.contains_key(name) => (caller, name),
            _ => (&Module::parse(lines_of("shared.lua")), name),
        };
        let Some((parameters, body)) = module.functions.get(name) else { return false };

        self.declarations.extend(module.declarations.iter().cloned());
        self.lines.push(match (parameters.as_str(), arguments) {
            ("", _) => "do".into(),
            _ if parameters == arguments => "do".into(),
            (_, "") => format!("do local {parameters}"),
            _ => format!("do local {parameters} = {arguments}"),
        });
        for (index, line) in body.iter().enumerate() {
            let is_return = words(line).any(|word| word == "return");
            assert!(!is_return || index + 1 == body.len(), "`{name}` may return only on its last line");
            let results = RESULTS[..count_values(line)].join(", ");
            self.write(&line.replacen("return ", &format!("{results} = "), usize::from(is_return)), module);
        }
        self.lines.push("end".into());
        true
    }
}

/// How many values a `return` line has.
fn count_values(line: &str) -> usize {
    let (mut depth, mut count) = (0, 1);
    for character in line.chars() {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' if depth == 0 => count += 1,
            _ => {}
        }
    }
    RESULTS.len().min(count)
}

/// `shortcut.lua` for one algorithm, as a block that `break` leaves.
pub(crate) fn shortcut(code: &str) -> String {
    let template = Module { imports: [("algorithm".into(), code.into())].into(), ..Module::default() };
    let mut writer = Writer::default();
    lines_of("shortcut.lua").iter().for_each(|line| writer.write(line, &template));

    let body = writer.lines.join("\n");
    let mut variables: BTreeSet<_> = words(&body).filter(|word| word.starts_with("log_")).collect();
    variables = variables.iter().flat_map(|word| word.split('.').take(1)).chain(RESULTS).collect();
    let declarations = Vec::from_iter(writer.declarations).join("\n");
    format!("repeat\nlocal {}\n{declarations}\n{body}\nuntil true\n", Vec::from_iter(variables).join(", "))
}
