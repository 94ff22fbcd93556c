"""What the benchmark measures, and the file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from scripts.servers.errors import ServerError

FORMAT = 2


class WrongOutput(ServerError):
    """A contender's output differs from its input, so its time means nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongOutput(problem)


@dataclass
class Sample:
    value: float
    peak_mb: float | None = None
    # The timed part, and the CPU time in it of the contender, MySQL and the broker.
    seconds: float | None = None
    cpu_seconds: list[float] | None = None


@dataclass
class Figure:
    """One line of the table. A unit that ends in /s is better when higher, any other when lower."""

    title: str
    unit: str
    size: int
    ours: list[Sample]
    peer: str = ""
    theirs: list[Sample] = field(default_factory=list)
    least_lead: float | None = None
    most: float | None = None
    most_mb: float | None = None
    machine: str = ""

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def lead(self) -> float | None:
        """How many times better than the peer, by medians."""
        if not self.theirs:
            return None
        ratio = middle(self.ours) / middle(self.theirs)
        return ratio if self.is_rate else 1 / ratio

    @property
    def met(self) -> bool | None:
        bounds = (
            (self.least_lead, self.lead),
            (middle(self.ours), self.most),
            (peak(self.ours), self.most_mb),
        )
        checks = [low <= high for low, high in bounds if low is not None and high is not None]
        return all(checks) if checks else None


def middle(samples: list[Sample]) -> float:
    return median(sample.value for sample in samples)


def peak(samples: list[Sample]) -> float | None:
    return max((sample.peak_mb for sample in samples if sample.peak_mb), default=None)


def cores_busy(samples: list[Sample]) -> list[float]:
    """The contender's, MySQL's and the broker's."""
    runs = [[cpu / one.seconds for cpu in one.cpu_seconds or ()] for one in samples if one.seconds]
    return [median(cores) for cores in zip(*runs, strict=True)]


Results = dict[str, list[Figure]]


def save(path: Path, results: Results) -> None:
    scenarios = {name: [asdict(figure) for figure in figures] for name, figures in results.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": FORMAT, "scenarios": scenarios}, indent=1) + "\n")


def load(path: Path) -> Results:
    if not path.exists():
        return {}
    saved = json.loads(path.read_text())
    if saved["format"] != FORMAT:
        raise ServerError(
            f"{path} is in format {saved['format']}, not {FORMAT}. Give --results another file."
        )
    return {
        name: [
            Figure(**figure | {side: [Sample(**one) for one in figure[side]] for side in ("ours", "theirs")})
            for figure in figures
        ]
        for name, figures in saved["scenarios"].items()
    }
