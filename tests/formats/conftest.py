import pytest

from engine.errors import LoadError
from engine.formats import content, delimited, json_rows, read
from tests.formats.reading import local, read_folder


@pytest.fixture
def load(tmp_path):
    """`load(text)` reads one CSV file, and `load({name: content})` these files, in order of name."""

    def run(files, **settings):
        for old in tmp_path.iterdir():
            old.unlink()
        for name, each in (files if isinstance(files, dict) else {"a.csv": files}).items():
            (tmp_path / name).write_bytes(each.encode() if isinstance(each, str) else each)
        return read_folder(local(tmp_path), **settings)

    return run


@pytest.fixture
def refusal(load):
    def run(files, **settings):
        with pytest.raises(LoadError) as failure:
            load(files, **settings)
        assert not failure.value.transient
        return str(failure.value)

    return run


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Puts a boundary between blocks at every place where a large file could have one."""
    monkeypatch.setattr(content.Content.read, "__defaults__", (23,))
    for module in (delimited, json_rows):
        monkeypatch.setattr(module, "BLOCK_BYTES", 60)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 60)
    monkeypatch.setattr(read, "_FIRST_CHUNKS", 1)
