"""The scripts in strategies/, and the examples in the README and docs, run as written."""

import inspect
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

import sp_strategy as sp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "docs/make_reference.py"))


@pytest.mark.parametrize("script", sorted(ROOT.glob("strategies/*.py")), ids=lambda path: path.name)
def test_script(script, tmp_path):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"wealth|best expert|adaptive", done.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", example := ModuleType("example"))
    text = page.read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(example))
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("sp-strategy"):
                    done = cli(*shlex.split(line, comments=True)[1:])
                    assert done.status == 0, f"{line}: {done.err}"
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_readme_shows_real_output(cli):
    (shown,) = re.findall(r"^```text\n\$ (.*?)^```", PAGES[0].read_text(encoding="utf-8"), re.S | re.M)
    for command, *lines in (part.splitlines() for part in shown.split("\n$ ")):
        printed = cli(*command.split()[1:]).out
        assert [line for line in lines if line not in printed] == []


def test_the_reference_is_current():
    expected = REFERENCE["render_page"]()
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == expected, "run docs/make_reference.py"


@pytest.mark.parametrize("name", sp.__all__)
def test_the_reference_documents_every_parameter(name):
    for api_object in (getattr(sp, name), *REFERENCE["list_members"](name).values()):
        docstring = inspect.getdoc(api_object)
        assert docstring and not docstring.startswith(f"{name}("), "a generated docstring does not count"
        public_bases = [base for base in getattr(api_object, "__mro__", ()) if base.__name__ in sp.__all__]
        prose = " ".join(text.partition(">>>")[0] for text in [docstring, *map(inspect.getdoc, public_bases)])
        signature = REFERENCE["get_signature"](api_object)
        parameters = getattr(api_object, "__optional_keys__", None) or (
            signature.parameters if signature else ()
        )
        if "RunOptions" in prose or "MarketOptions" in prose:
            prose += sp.MarketOptions.__doc__ + sp.RunOptions.__doc__
        assert [key for key in parameters if not re.search(rf"`{key}`|[ *]{key}: ", prose)] == [], api_object
