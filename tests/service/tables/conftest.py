import pytest

from service.tables.limits import get_limits


@pytest.fixture
def set_limits(monkeypatch):
    def apply_limits(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"TREEVOTE_{name.upper()}", str(value))
        get_limits.cache_clear()

    yield apply_limits
    get_limits.cache_clear()
