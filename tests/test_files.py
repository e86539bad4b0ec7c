import ast
import os
import re
import shutil
from pathlib import Path

import pytest

from codeformer_evidential.core import files
from codeformer_evidential.core.errors import OutputError
from codeformer_evidential.core.files import check_writable, new_file, remove_file, write_file


@pytest.fixture(params=["fine times", "whole seconds"])
def path(request, tmp_path, monkeypatch):
    if request.param == "whole seconds":
        utime = os.utime
        monkeypatch.setattr(os, "utime", lambda path, ns: utime(path, (ns[0] // 10**9, ns[1] // 10**9)))
    return tmp_path / "figures.json"


def test_our_own_file_is_replaced_and_removed(path):
    for data in b"first", b"second":
        check_writable(path, "figures")
        write_file(path, data, "figures")
        assert path.read_bytes() == data
    remove_file(path, "figures")
    assert {each.name for each in path.parent.iterdir()} <= {files.SEALS}


@pytest.mark.parametrize("whose", ["foreign", "edited", "edited in secret", "another purpose", "renamed"])
def test_any_other_file_stays(path, whose):
    if whose == "renamed":
        write_file(path.with_name("other.json"), b"mine", "figures")
        shutil.move(path.with_name("other.json"), path)
    elif whose == "another purpose":
        write_file(path, b"mine", "plot")
    else:
        write_file(path, b"ours", "figures") if whose != "foreign" else path.write_bytes(b"")
        before = path.stat()
        path.write_bytes(b"mine")
        if whose == "edited in secret":
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(OutputError, match="would be overwritten"):
        check_writable(path, "figures")
    with pytest.raises(OutputError, match="would be overwritten"):
        write_file(path, b"new", "figures")
    remove_file(path, "figures")
    assert path.read_bytes() == b"mine"
    write_file(path, b"new", "figures", aside=True)
    assert (path.read_bytes(), path.with_name("figures_kept-1.json").read_bytes()) == (b"new", b"mine")


def test_an_input_is_refused_though_it_is_ours(path):
    write_file(path, b"ours", "weights")
    with pytest.raises(OutputError, match="among the inputs"):
        check_writable(path, "weights", [path.parent / "." / path.name])


def test_a_failure_leaves_the_earlier_file(tmp_path):
    write_file(path := tmp_path / "a", b"whole", "a")
    with pytest.raises(KeyboardInterrupt), new_file(path, "a") as partial:
        partial.write_bytes(b"ha")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"whole"]


def test_a_locked_file_is_tried_again(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, Path.replace

    def locked(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    write_file(tmp_path / "a", b"new", "a")
    assert (tmp_path / "a").read_bytes() == b"new"


PACKAGE = Path(files.__file__).parents[1]
METHODS = {"write_bytes", "write_text", "unlink", "rmtree", "rename", "touch", "truncate", "hardlink_to"}
METHODS |= {"copyfile", "copy2", "copytree", "imwrite", "save_file", "tofile", "extractall", "symlink_to"}
SAVERS = {"save", "savez", "savez_compressed", "savefig"}
FUNCTIONS = {"os.replace", "os.remove", "os.open", "shutil.copy", "shutil.move"}
EXEMPT = {
    "core/files.py": "It is the one way",
    "core/console.py": "It opens the null device",
    "core/locks.py": "It makes an empty lock file",
    "batch/ownership.py": "It fills and removes staging folders",
    "demo/scratch.py": "It empties the demo's temporary folder",
    "training/kit/parts.py": "It runs alone on the rented machine, as run.py",
}


def writes(node):
    """The calls that change a file, outside any block of `new_file`, or of training's `run_file` round it."""
    if isinstance(node, ast.With) and re.search(
        r"\b(new|run)_file\(", " ".join(map(ast.unparse, node.items))
    ):
        return
    if isinstance(node, ast.Call):
        whole, given = ast.unparse(node.func), [*node.args, *(word.value for word in node.keywords)]
        name, modes = whole.rpartition(".")[2], [x.value for x in given if isinstance(x, ast.Constant)]
        in_memory = re.search(
            r"BytesIO|\b(file|buffer|tensors|whole)\b", " ".join(map(ast.unparse, given[:2]))
        )
        opens = name in ("open", "ZipFile", "TiffWriter", "FileIO")
        if (
            (name in METHODS or whole in FUNCTIONS)
            or (name in SAVERS and whole not in ("save", "course.save") and not in_memory)
            or (opens and not in_memory and any(re.fullmatch(r"[wax]\S{0,4}|rb?\+b?", str(x)) for x in modes))
            or (name == "replace" and "." in whole and len(given) == len(node.args) == 1)
        ):
            yield f"{node.lineno}: {whole}"
    for child in ast.iter_child_nodes(node):
        yield from writes(child)


@pytest.mark.parametrize(
    "code",
    ["p.write_text(x)", "open(p, 'wb')", "p.open(mode='a')", "image.save(p)", "a.replace(b)", "os.remove(p)"],
)
def test_the_search_finds_a_write(code):
    assert len(list(writes(ast.parse(code)))) == 1
    assert not list(writes(ast.parse(f"with new_file(q, 'x') as p: {code}")))


def test_no_write_goes_round_the_one_way():
    found = {
        path.relative_to(PACKAGE).as_posix(): list(writes(ast.parse(path.read_text(encoding="utf-8"))))
        for path in PACKAGE.rglob("*.py")
    }
    assert all(found[name] for name in EXEMPT)
    assert {name: calls for name, calls in found.items() if calls and name not in EXEMPT} == {}
