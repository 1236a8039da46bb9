from tests.service.tables.conftest import set_limits

__all__ = ["set_limits"]
