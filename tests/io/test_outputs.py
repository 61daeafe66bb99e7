import errno

import pytest

from aspect_jax.errors import InputError
from aspect_jax.io.outputs import atomic_write, lock_directory


def test_atomic_write_replaces_file_on_exit_and_preserves_mode(tmp_path):
    path = tmp_path / "output"
    path.write_text("old")
    path.chmod(0o600)
    with atomic_write(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_atomic_write_failure_leaves_only_original_file(tmp_path, error, expected_type):
    path = tmp_path / "output"
    path.write_text("old")
    with pytest.raises(expected_type), atomic_write(path) as temporary_path:
        temporary_path.write_text("partial")
        raise error
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_atomic_write_rejects_directory(tmp_path):
    with pytest.raises(InputError, match="is a directory"), atomic_write(tmp_path):
        pass


def test_atomic_write_removes_stale_temporary_files_but_not_active_ones(tmp_path):
    for name in (".partial-0123456789ab.csv", ".partial-0123456789ab.lock", ".partial-notes.txt"):
        (tmp_path / name).touch()
    with atomic_write(tmp_path / "a.csv") as first, atomic_write(tmp_path / "b.csv"):
        assert first.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-notes.txt", "a.csv", "b.csv"]


def test_atomic_write_copies_to_standard_output(capsysbinary):
    with atomic_write("-") as temporary_path:
        temporary_path.write_bytes(b"page")
    assert capsysbinary.readouterr().out == b"page"


def test_lock_directory_refuses_second_run_and_removes_unused_directory(tmp_path):
    with lock_directory(tmp_path / "model"):
        with pytest.raises(InputError, match="another run"), lock_directory(tmp_path / "model"):
            pass
        assert (tmp_path / "model").is_dir()
    assert not list(tmp_path.iterdir())
