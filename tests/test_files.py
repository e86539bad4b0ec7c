import os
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
