import os

import pytest

from streamlint.atomic import write_atomically


@pytest.mark.parametrize(("disposable", "in_target"), [(False, b"new"), (True, b"old")])
def test_only_a_disposable_file_replaces_a_symlink(tmp_path, disposable, in_target):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    link.symlink_to(target)
    write_atomically(str(link), b"new", disposable=disposable)
    assert (link.read_bytes(), target.read_bytes()) == (b"new", in_target)
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]
