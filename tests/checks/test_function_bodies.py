"""Knock-out empties a function in each language so that it still compiles, and a real test notices."""

import subprocess

import pytest

from signoff._checks.mutations import emptied_bodies

PROGRAMS = {
    "a.mjs": (
        "const half = (a) => a / 2;\nclass Box { size() { return 4; } }\n"
        "function é() { return [1].map((n) => n); }\n"
        "console.log(half(4), new Box().size(), é());\n",
        "node a.mjs",
        ["half", "size", "é"],
    ),
    "a.go": (
        'package main\n\nimport "strings"\n\ntype box struct{}\n\n'
        'func (box) pair() (string, error) { return strings.ToUpper("a"), nil }\n\n'
        "func named() (n int) { return 2 }\n\nfunc main() { s, _ := box{}.pair(); println(s, named()) }\n",
        "go build -o a a.go && ./a 2>&1",
        ["pair", "named", "main"],
    ),
    "a.rs": (
        "fn half(a: i32) -> i32 { a / 2 }\nfn read() -> Result<String, ()> { Ok(1.to_string()) }\n"
        "fn order() -> impl std::fmt::Debug { 1.cmp(&2) }\n"
        'fn main() { println!("{} {:?} {:?}", half(4), read(), order()); }\n',
        "rustc a.rs && (./a || echo panicked)",
        ["half", "read", "order", "main"],
    ),
    "A.java": (
        'class A { static int two() { return 2; } static String name() { return "a"; }\n'
        "public static void main(String[] a) { System.out.println(two() + name()); } }\n",
        "java A.java",
        ["two", "name", "main"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_emptied_function_compiles_and_changes_the_result(name, tmp_path):
    source, command, functions = PROGRAMS[name]
    knockouts = list(emptied_bodies(name, source))
    assert [knockout.what for knockout in knockouts] == [f"the body of {one}" for one in functions]
    outputs = set()
    for text in (source, *(knockout.text for knockout in knockouts)):
        (tmp_path / name).write_text(text)
        outputs.add(subprocess.check_output(command, shell=True, cwd=tmp_path))
    assert len(outputs) == len(functions) + 1


def test_only_changed_functions_of_typescript_are_emptied():
    old = "export function a<T>(x: T): T { return x; }\n"
    new = old + "export const B = (): JSX.Element => { return <b>é</b>; };\n"
    (knockout,) = emptied_bodies("a.tsx", new, unchanged_from=old)
    assert (knockout.line, knockout.what) == (2, "the body of B")
    assert knockout.text.endswith("=> { if (true as boolean) return undefined as any;  return <b>é</b>; };\n")
