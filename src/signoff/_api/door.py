"""What `Project` and `Research` share: an open board, and closing it."""

from typing import Self

from signoff._api.home import Home


class Door:
    _home: Home

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._home.close()
