import os

import pytest

from streamlint.project import modules as project_module
from streamlint.project.files import Disk, still_holds
from streamlint.project.modules import Project
from streamlint.project.resolution import Resolver
from streamlint.source.text import SourceError


@pytest.fixture
def tree(tmp_path):
    def write(*names, text="x = 1\n"):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return str(tmp_path / names[0])

    return write


@pytest.mark.parametrize(
    ("files", "imported", "expected"),
    [
        ("p/s/a.py p/__init__.py p/s/__init__.py p/b.py", "p.b", "p/b.py"),
        ("p/s/a.py p/__init__.py p/s/__init__.py p/b.py", "..b", "p/b.py"),
        ("p/s/a.py p/__init__.py p/s/__init__.py", ".", "p/s/__init__.py"),
        ("p/a.py p/__init__.py p/b.py p/b/__init__.py", ".b", "p/b/__init__.py"),
        ("space/core/a.py space/core/__init__.py space/core/b.py", "space.core.b", "space/core/b.py"),
        ("p/gap/s/a.py p/__init__.py p/gap/t/b.py", "p.gap.t.b", "p/gap/t/b.py"),
        ("tests/a.py pyproject.toml src/p/__init__.py", "p", "src/p/__init__.py"),
        ("tools/deep/a.py .git/HEAD utils/b.py", "utils.b", "utils/b.py"),
        ("tests/a.py p/__init__.py", "p", "p/__init__.py"),
        ("a.py b.py", "b", "b.py"),
        ("a.py b.py __init__.py .git/HEAD", "b", "b.py"),
        ("a.py b.py __init__.py setup.py", "b", "b.py"),
        ("p/p/a.py p/p/__init__.py p/p/b.py p/b.py", "p.b", "p/p/b.py"),
        ("p/a.py p/__init__.py p/torch.py", "torch", None),
        ("p/torch/a.py p/__init__.py p/torch/__init__.py", "torch", None),
        ("p/gap/a.py p/__init__.py p/gap/torch.py", "torch", None),
        ("tools/a.py tools/b.py __init__.py .git/HEAD", "b", "tools/b.py"),
        ("torch.py", "torch", None),
        ("a.py queue.py", "queue", None),
        ("deep/a.py b.py", "b", None),
        ("repo/a.py repo/pyproject.toml p/__init__.py", "p", None),
        ("site-packages/p/a.py site-packages/p/__init__.py site-packages/q/__init__.py", "q", None),
        ("site-packages/p/a.py site-packages/p/__init__.py", "p", "site-packages/p/__init__.py"),
    ],
)
def test_imports_resolve_to_project_files(tree, tmp_path, files, imported, expected):
    importer = tree(*files.split())
    dotted = imported.lstrip(".")
    level = len(imported) - len(dotted)
    project = Project()
    found = project.find(project.load(importer, b""), dotted, level)
    expected = expected and str(tmp_path / expected)
    assert (found and found.source.path) == Resolver(Disk()).resolve(importer, dotted, level) == expected


def test_modules_know_their_names(tree):
    project = Project()
    module = project.load(tree("p/gap/s/a.py", "p/__init__.py", "p/gap/s/__init__.py"), b"")
    modules = [module, project.find(module, "", 1), project.find(module, "p.gap", 0)]
    assert [(each.name, each.is_package, each.is_namespace) for each in modules] == [
        ("p.gap.s.a", False, False),
        ("p.gap.s", True, False),
        ("p.gap", True, True),
    ]


def test_the_linted_bytes_stand_in_for_the_file_only_while_it_is_linted(tree):
    a, b = tree("a.py"), tree("b.py")
    project = Project()
    linted = project.load(a, b"unsaved = 1")
    assert project.find(project.find(linted, "b", 0), "a", 0) is linted
    assert project.find(project.load(b, b""), "a", 0).source.text == "x = 1\n"


def test_a_relative_path_gives_relative_paths(tree, tmp_path, monkeypatch):
    tree("p/__init__.py", "p/s/__init__.py", "p/b.py")
    monkeypatch.chdir(tmp_path / "p" / "s")
    project = Project()
    assert project.find(project.load("new.py", b""), "p.b", 0).source.path == os.path.join("..", "b.py")


def test_broken_modules_do_no_harm(tree, tmp_path):
    tree("binary.py", text="\0")
    tree("partly.py", text="good = 1\nbad = = 2\n")
    (tmp_path / "loop.py").symlink_to("loop.py")
    project = Project()
    module = project.load(tree("a.py"), b"")
    assert project.find(module, "binary", 0) is project.find(module, "loop", 0) is None
    partly = project.find(module, "partly", 0).body
    assert partly.binding("good")
    with pytest.raises(SourceError):
        partly.binding("bad")


def test_parsed_code_is_reused_until_it_changes_or_memory_is_short(tree, monkeypatch):
    a, project = tree("a.py", "b.py"), Project()

    def body():
        return project.find(project.load(a, b""), "b", 0).body

    assert body() is body()
    tree("b.py", text="y = 1\n")
    assert body().binding("y")
    monkeypatch.setattr(project_module, "_CACHE_BYTES", 0)
    assert body() is not body()


def unchanged(seen):
    return all(still_holds(path, state) for path, state in seen.items())


@pytest.mark.parametrize("changed", ["b.py", "missing.py", "b/__init__.py", "kernels/new.cu", "kernels/k.cu"])
def test_tracking_notices_every_change_that_matters(tree, tmp_path, changed):
    a, project = tree("a.py", "b.py", "kernels/k.cu"), Project()
    records = []
    for _ in range(2):
        with project.track() as seen:
            module = project.load(a, b"")
            project.find(module, "b", 0)
            project.find(module, "missing", 0)
            assert project.list_folder(str(tmp_path / "kernels")) == ["k.cu"]
            assert project.read(str(tmp_path / "kernels/k.cu")) == b"x = 1\n"
        records.append(seen)
    assert records[0] == records[1]
    tree("unrelated.py")
    assert unchanged(seen)
    tree(changed, text="y = 2\n")
    assert not unchanged(seen)


def test_tracking_sees_a_module_that_was_found_before(tree):
    project = Project()
    a = tree("a.py", "b.py")
    found = project.find(project.load(a, b""), "b", 0)
    with project.track() as seen:
        assert project.find(project.load(a, b""), "b", 0).body is found.body
    assert unchanged(seen)
    tree("b.py", text="")
    assert not unchanged(seen)
