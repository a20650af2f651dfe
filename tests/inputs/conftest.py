import pytest


@pytest.fixture
def write_file(tmp_path):
    """Save text as a file. A slash with spaces around it ends a line."""

    def write_text(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes((text.replace(" / ", "\n") + "\n").encode(encoding))
        return path

    return write_text
