import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

#: Imported only for objects that users bring, or only to name their types.
OPTIONAL = {"_typeshed", "odc", "pandas", "azure"}
#: What a declared package is built on, whose version that package decides.
UNDERLYING = {"botocore", "pydantic_core", "werkzeug", "xstatic"}
#: What xarray reads NetCDF with.
ENGINES = {"h5netcdf", "h5py"}


def names(requirements):
    return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}


def imported():
    """Each module that the package imports from elsewhere, and the distributions that have it."""
    modules = set()
    for file in (ROOT / "artex_scale").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    tops = {module.partition(".")[0] for module in modules} - {"artex_scale"}
    sources = packages_distributions()
    return {top: names(sources.get(top, [top])) for top in tops - sys.stdlib_module_names}


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    extras = PROJECT["optional-dependencies"]
    declared = names([*PROJECT["dependencies"], *extras["cloud"], *extras["label"]])
    used = imported()
    assert {module for module in used if not used[module] & declared} <= OPTIONAL | UNDERLYING
    assert declared - ENGINES <= set().union(*used.values())
