"""gpu-check.md, which is written anew whenever there is something to add."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .processes import OutOfTime, PartFailed

SECTIONS = ("Machine", "Tests", "Sweep", "Server", "Profiles")


@dataclass
class Part:
    name: str
    outcome: str = "running"
    seconds: float = 0
    passed: bool = False
    began: float = field(default_factory=time.monotonic)


class CheckReport:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.parts: list[Part] = []
        self._sections: dict[str, str] = dict.fromkeys(SECTIONS, "")

    @contextmanager
    def part(self, name: str, extra: bool = False) -> Iterator[Part]:
        """Notes how the block ends. An error ends only the block. An `extra` one may find the time up."""
        self.parts.append(part := Part(name))
        self._write()
        try:
            yield part
            part.passed, part.outcome = True, "passed" if part.outcome == "running" else part.outcome
        except PartFailed as error:
            part.passed = extra and isinstance(error, OutOfTime)
            part.outcome = f"{'left out' if part.passed else 'FAILED'}: {error}"
        except Exception as error:  # A fault of the check's own should not cost the other parts either.
            part.outcome = f"FAILED: {error!r}"
        except BaseException:
            part.outcome = "interrupted"
            raise
        finally:
            part.seconds = time.monotonic() - part.began
            self._write()
            print(f"{name} ({part.seconds:.0f} s): {part.outcome}", flush=True)

    def show(self, section: str, text: str) -> None:
        if text != self._sections[section]:
            self._sections[section] = text
            self._write()

    def _write(self) -> None:
        rows = [(part.name, f"{part.seconds:.0f}", part.outcome) for part in self.parts]
        blocks = ["# gpu-check", table(["Part", "Seconds", "Outcome"], rows)]
        blocks += [f"## {name}\n\n{text.strip()}" for name, text in self._sections.items() if text]
        # Renamed when whole, since the run may be killed at any moment.
        partial = self.file.with_suffix(".part")
        partial.write_text("\n\n".join(blocks) + "\n", "utf-8")
        partial.replace(self.file)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )
