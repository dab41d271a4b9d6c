import pytest

from tests.remote.fake_head import URL, FakeClient


@pytest.fixture
def head(tmp_path, monkeypatch):
    """The head at FARM_ADDRESS, for commands invoked in this process."""
    client = FakeClient(tmp_path / "on-the-head")
    monkeypatch.setattr("farm.remote.head.JobsClient", lambda address, patience: client)
    monkeypatch.setattr("farm.remote.stream._POLL_S", 0.001)
    monkeypatch.setenv("FARM_ADDRESS", URL)
    monkeypatch.chdir(tmp_path)
    return client
