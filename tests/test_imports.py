"""No import runs in a circle, wherever in a file it stands."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports_in(package):
    """The modules that each module imports: at its top, in a function, for type checks or by name."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    return {
        module: {
            found
            for node in ast.walk(ast.parse(path.read_bytes()))
            for found in imported(
                node, module if path.stem == "__init__" else module.rpartition(".")[0], paths
            )
        }
        for module, path in paths.items()
    }


def imported(node, package, modules):
    if isinstance(node, ast.Import):
        return {alias.name for alias in node.names} & set(modules)
    if isinstance(node, ast.ImportFrom):
        above = [package.rsplit(".", node.level - 1)[0]] if node.level else []
        source = ".".join(filter(None, [*above, node.module]))
        names = (f"{source}.{alias.name}" for alias in node.names)
        return {name if name in modules else source for name in names} & set(modules)
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
        pieces = node.args[0].values if isinstance(node.args[0], ast.JoinedStr) else node.args[:1]
        pattern = "".join(re.escape(p.value) if isinstance(p, ast.Constant) else ".+" for p in pieces)
        return {module for module in modules if re.fullmatch(pattern, module)}
    return set()


@pytest.fixture(scope="module")
def imports():
    return imports_in(ROOT / "bptorch")


def test_there_is_no_circle(imports):
    assert "bptorch.export.to_c" in imports["bptorch.export.formats"]
    TopologicalSorter(imports).prepare()


@pytest.mark.parametrize(
    "back",
    [
        "import kit.a",
        "from kit import a",
        "from .a import name",
        "def late():\n    from kit.a import name",
        "if TYPE_CHECKING:\n    from kit.a import name",
        "def late(name):\n    import_module(f'kit.a{name}')",
    ],
)
def test_a_circle_would_be_found(tmp_path, back):
    (package := tmp_path / "kit").mkdir()
    for name, text in {"a": "from kit.ab import name", "ab": "from kit.c import name", "c": back}.items():
        (package / f"{name}.py").write_text(text)
    with pytest.raises(CycleError):
        TopologicalSorter(imports_in(package)).prepare()


def test_each_package_imports_only_from_those_above_it_in_the_manual(imports):
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## Packages")[1].split("\n## ")[0]
    order = re.findall(r"`(\w+)", " ".join(re.findall(r"^\| (`[\w.]+(?:\.py|/)`.*?) \|", page, re.M)))
    for module in imports.keys() - {"bptorch"}:
        for source in imports[module]:
            assert order.index(source.split(".")[1]) <= order.index(module.split(".")[1]), (module, source)
