from tests.support.downloads import cache, hurried, server

__all__ = ["cache", "hurried", "server"]
