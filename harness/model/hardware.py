"""The machine and its cards."""

from harness.model.base import Data, Device


class Card(Data):
    device: Device
    index: int
    uuid: str
    model: str
    memory: int = 0  # bytes
    capability: int = 0  # 86 for sm_86
    driver: str = ""


class Machine(Data):
    system: str
    cpu: str
    cores: int
    memory: int  # bytes
    cards: tuple[Card, ...] = ()

    def hardware(self, device: Device) -> str:
        """In words. Speed compares only between runs where this is equal."""
        host = f"{self.cores} cores of {self.cpu}"
        models = sorted({card.model for card in self.cards})
        return host if device == "cpu" or not models else f"{' and '.join(models)}, {host}"
