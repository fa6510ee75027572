"""Runs every code block of the manual.

A page's blocks in one language are one program, so each may continue those before it. The programs
run in a scratch folder that looks like a built clone, after the page's shell blocks.
"""

import os
import re
import subprocess
import sys

import pytest
import snippets
from snippets import PAGES, ROOT

BLOCKS = {page: snippets.find_blocks((ROOT / page).read_text()) for page in PAGES}

# Shell commands that no test can run, without their comments.
NOT_RUN = {
    "./dev demo": "the tests run inside ./dev; .ci/run runs this",
    "./dev test": "the tests run inside it",
    "./dev build": "it would replace the library under test",
    "./dev build --cuda": "it would replace the library under test; .ci/run runs this",
    "./dev gpu-kit": "it would replace the library under test; tests/gpu makes the kit",
    "python3 gpu-kit/run.py": "it needs a GPU",
    "bazel test //tests/c_api:c_api_test": "it would build; the native suite runs this program",
    "(export PKG_CONFIG_PATH=$PWD/dist/lib/pkgconfig; cd bindings/go && go generate ./op)": (
        "it writes to the sources; TestTheWrappersAreFresh runs the generator"
    ),
}
# Blocks of `text`, by their first words, and what they are.
NOT_CODE = {
    "Training lost shard 1;": "a warning",
}


def run(folder, *command):
    # As in a shell of the user's, where `python` and `tenon` are the clone's.
    path = [os.path.dirname(sys.executable), str(ROOT / "dist/bin"), os.environ["PATH"]]
    settings = {"PATH": os.pathsep.join(path), "PWD": str(folder), "GOFLAGS": "-buildvcs=false"}
    settings |= {"PKG_CONFIG_PATH": str(ROOT / "dist/lib/pkgconfig"), "GOPROXY": "off"}
    result = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def without_comment(command):
    return re.sub(r"\s+#.*", "", command)


def run_shell(folder, page, blocks):
    lines = [
        (number, line.replace("/path/to/clone", str(ROOT)))
        for block in blocks
        for number, line in snippets.commands(block)
        if without_comment(line) not in NOT_RUN
    ]
    if not lines:
        return ""
    # With -P, `cd` leaves the scratch folder's links, and Go finds what it has compiled before.
    return run(folder, "bash", "-euPo", "pipefail", "-c", snippets.at_their_lines(lines), page)


def run_python(folder, page, blocks):
    script = folder / "page.py"
    script.write_text(snippets.at_their_lines(line for each in blocks for line in each.numbered()))
    return run(folder, sys.executable, script)


def run_go(folder, page, blocks):
    if not (folder / "go.mod").exists():
        requirement = f"require tenon v0.0.0\nreplace tenon => {ROOT}/bindings/go\n"
        (folder / "go.mod").write_text(f"module page\ngo 1.19\n{requirement}")
    return run(folder, "go", "run", ".")


def run_c(folder, page, blocks):
    # Go would take a file named *.c for its own.
    (folder / "source").write_text(snippets.c_program(page, blocks))
    build = "cc -std=c99 -pedantic -Werror -xc source -o page $(pkg-config --cflags --libs tenon)"
    return run(folder, "sh", "-c", f"{build} && ./page")


def compile_cpp(folder, page, blocks):
    """These are entries of the core's tables, which only a new build of the library could run."""
    (folder / "source").write_text(snippets.cpp_source(page, blocks))
    return run(folder, "c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}", "-xc++", "source")


RUNNERS = {
    ("sh", "console"): run_shell,
    ("python",): run_python,
    ("go",): run_go,
    ("c",): run_c,
    ("cpp",): compile_cpp,
}


def run_page(folder, page, blocks):
    for name in ("bindings", "dist", "examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    (folder / ".venv").symlink_to(sys.prefix)
    if in_go := [block for block in blocks if block.language == "go"]:
        (folder / "main.go").write_text(snippets.go_program(page, in_go))  # The shell may build it.
    for block in blocks:
        is_known = any(block.language in languages for languages in RUNNERS)
        is_excused = block.language == "text" and block.lines[0].startswith(tuple(NOT_CODE))
        assert is_known or is_excused, f"{page}:{block.first_line}: nothing runs this block"
    for languages, runner in RUNNERS.items():
        if chosen := [block for block in blocks if block.language in languages]:
            printed = runner(folder, page, chosen)
            rest = iter(printed.splitlines())
            for line in snippets.promised_output(chosen):
                assert line in rest, f"{page} promises {line!r}, but printed:\n{printed}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCKS[page]])
def test_the_snippets_run(page, tmp_path):
    run_page(tmp_path, page, BLOCKS[page])


def test_each_excuse_is_still_needed():
    lines = [line for blocks in BLOCKS.values() for block in blocks for line in block.lines]
    assert set(NOT_RUN) <= set(map(without_comment, lines))
    assert all(any(line.startswith(words) for line in lines) for words in NOT_CODE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Text.\n\n    true\n", "page:3: nothing runs"),
        ("```\ntrue\n```\n", "page:2: nothing runs"),
        ("- An item.\n  ```text\n  New.\n  ```\n", "page:3: nothing runs"),
        ("```sh\ntrue\nabsent-command\ntrue\n```\n", "line 3: absent-command"),
        ("```console\n$ echo 1\n2\n```\n", "promises '2'"),
        ("```python\nprint(1)  # 2\n```\n", "promises '2'"),
        (
            '```c\n#include "tenon/tenon.h"\nTF_Status* status = TF_NewStatus();\n'
            'TN_ReadTagSets("absent", status);\n```\n',
            "line 4: .*absent",
        ),
    ],
)
def test_a_bad_block_fails(text, cause, tmp_path):
    with pytest.raises(AssertionError, match=cause):
        run_page(tmp_path, "page", snippets.find_blocks(text))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links_lead_somewhere_and_the_readme_links_every_page():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\(([\w./-]*)(?:#([\w-]+))?\)", (ROOT / page).read_text()
        ):
            path = (ROOT / page).parent / target if target else ROOT / page
            assert path.exists() and (not anchor or anchor in anchors(path)), (page, target, anchor)
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page})" not in readme] == []
