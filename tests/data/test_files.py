import gzip
import os
import stat
import threading

import pytest

from recausal.data.files import check_output, read_bytes, replacing
from recausal.errors import InputError


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, failure):
    path = tmp_path / "model"
    path.write_text("old")

    def write():
        with replacing(path) as draft:
            draft.write_text("half")
            raise failure

    with pytest.raises(failure):
        write()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_gets_its_folders_and_normal_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with replacing(tmp_path / "a" / "b") as draft:
        draft.write_text("new")
        draft.chmod(0o600)
    assert (tmp_path / "a" / "b").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_link_keeps_pointing_at_its_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_text() == "new"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with replacing(pipe) as draft:
        draft.write_text("rows")
    reader.join(5)
    assert received == ["rows"]
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_unusable_outputs_are_refused(tmp_path):
    log = tmp_path / "log.csv"
    log.touch()
    with pytest.raises(InputError, match="both an input and the output"):
        check_output(tmp_path / "." / "log.csv", None, str(log))
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path)
    with pytest.raises(InputError, match="Cannot write"):
        check_output(log / "below")
    with pytest.raises(InputError, match="Cannot write"), replacing(log / "below"):
        pass
    check_output(tmp_path / "new" / "out.csv", log)
    assert list(tmp_path.iterdir()) == [log]


def test_damaged_and_oversized_gzip_is_refused(tmp_path):
    path = tmp_path / "log.csv.gz"
    path.write_bytes(gzip.compress(b"user,item\n1,2\n")[:-9])
    with pytest.raises(InputError, match="cut short"):
        read_bytes(path)
    path.write_bytes(gzip.compress(bytes(1 << 20)) * 100)
    with pytest.raises(InputError, match="more than the limit"):
        read_bytes(path)
