"""Finds the manual's code blocks, and turns each page's into programs."""

import dataclasses
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]

_STRINGS_AND_COMMENTS = re.compile(r'"(?:\\.|[^"\\])*"|//.*|/\*.*?\*/')
_PRINTS = re.compile(r"(?:print|fmt\.Print\w*|printf|puts)\(.*\);? +(?:#|//|/\*) (.*?)(?: \*/)?$")
_GO_PACKAGES = ("context", "errors", "fmt", "os", "time")


@dataclasses.dataclass
class Block:
    language: str
    first_line: int
    lines: list[str]

    def numbered(self):
        return list(enumerate(self.lines, self.first_line))


def find_blocks(text):
    """An indented block, like a fenced one that names none, has the language ""."""
    blocks, fence, indent, in_indented, previous = [], None, 0, False, ""
    for number, line in enumerate(text.splitlines(), 1):
        if fence and line.strip() == fence:
            fence = None
        elif fence:
            blocks[-1].lines.append(line[indent:])
        elif opening := re.fullmatch(r"( *)(`{3,}|~{3,}) *([^`]*)", line):
            indent, fence, in_indented = len(opening[1]), opening[2], False
            blocks.append(Block(opening[3], number + 1, []))
        elif line.startswith(("    ", "\t")) and (in_indented or not previous.strip()):
            if not in_indented:
                blocks.append(Block("", number, []))
            blocks[-1].lines.append(line.strip())
            in_indented = True
        else:
            in_indented = False
        previous = line
    assert fence is None, f"the block at line {blocks[-1].first_line} does not end"
    return blocks


def promised_output(blocks):
    """A comment after a call that prints, and a console's lines without a prompt, are output."""
    lines = []
    for block in blocks:
        if block.language == "console":
            lines += [line for line in block.lines if not line.startswith("$ ")]
        else:
            lines += [found[1] for line in block.lines if (found := _PRINTS.search(line))]
    return lines


def at_their_lines(numbered):
    """Pads with empty lines, so that an error's line number is the page's."""
    lines = dict(numbered)
    return "".join(f"{lines.get(number, '')}\n" for number in range(1, max(lines) + 1))


def commands(block):
    if block.language == "console":
        return [(number, line[2:]) for number, line in block.numbered() if line.startswith("$ ")]
    return block.numbered()


def _statements(block):
    """Yields each statement's line number, its text, and that without strings and comments."""
    text, code = [], ""
    for number, line in block.numbered():
        text.append(line)
        code += _STRINGS_AND_COMMENTS.sub("", line) + "\n"
        if code.strip() and sum(map(code.count, "([{")) == sum(map(code.count, ")]}")):
            yield number - len(text) + 1, "\n".join(text).rstrip(), code.strip()
            text, code = [], ""
    assert not code.strip(), f"the block at line {block.first_line} has an open bracket"


def go_program(page, blocks):
    """Checks each `err`. A block is a scope within the one before, so it may reuse names."""
    imports, body = {}, []
    for block in blocks:
        body.append("{")
        for number, text, code in _statements(block):
            if code.startswith("import"):
                imports[text.strip()] = None
                continue
            body += [f"//line {page}:{number}", text]
            if assigned := re.match(r"([\w, ]+?) :?= ", code):
                names = [name for name in assigned[1].split(", ") if name != "_"]
                check = "if err != nil { panic(err) }"
                body.append("; ".join(check if name == "err" else f"_ = {name}" for name in names))
    code = _STRINGS_AND_COMMENTS.sub("", "\n".join(body))
    imports |= {
        f'import "{name}"': None for name in _GO_PACKAGES if re.search(rf"\b{name}\.", code)
    }
    return "\n".join(["package main", *imports, "func main() {", *body, "}" * len(blocks), "}\n"])


def c_program(page, blocks):
    """Checks each `status`. Includes and static functions go before main, and the rest in it."""
    top, body = ["#include <stdio.h>"], []
    for block in blocks:
        for number, text, code in _statements(block):
            lines = [f'#line {number} "{page}"', text]
            if code.startswith(("#", "static ")):
                top += lines
                continue
            body += lines
            if re.search(r"\bstatus\b", code):
                report = f'fprintf(stderr, "line {number}: %s\\n", TF_Message(status))'
                body.append(f"if (TF_GetCode(status) != TF_OK) return {report}, 1;")
    return "\n".join([*top, "int main(void) {", *body, "return 0;\n}\n"])


def cpp_source(page, blocks):
    """The blocks as a file of the core would hold them."""
    includes, body = [], []
    for block in blocks:
        includes += [line for line in block.lines if line.startswith("#include")]
        body.append(f'#line {block.first_line} "{page}"')
        body += ["" if line.startswith("#include") else line for line in block.lines]
    return "\n".join([*includes, "namespace tenon::autodiff {", *body, "}\n"])
