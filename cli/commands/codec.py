"""`voxtick codec`"""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ...common.errors import VoxtickError
from ...engine import codecs
from ...voices.audio_file import AUDIO_SUFFIXES, read_audio
from ..files.codes import CODE_SUFFIXES, read_codes, write_codes
from ..files.output import AUDIO_FORMATS, audio_file
from ..options.shared import DeviceOption, EagerOption, option

app = typer.Typer(help="Turn audio files into a codec's codes, and back.", no_args_is_help=True)

FRAMES_PER_WRITE = 64
CodecSourceOption = Annotated[str, option("model", "The codec: a Hub id, a folder or a file.")]
OutputOption = Annotated[
    Path, typer.Option("--output", "-o", help="The file to write, or a folder to write into.")
]
CodecDtypeOption = Annotated[
    str | None, option("dtype", "Default: float32, or bfloat16 for Fish's codec on a GPU.")
]
# Converts one file and returns its seconds of audio. It may report the share that is done.
Convert = Callable[[Path, Path, Callable[[float], None]], float]


@app.command()
def encode(
    inputs: Annotated[list[Path], typer.Argument(help="Audio files, or folders to search.")],
    output: OutputOption,
    model: CodecSourceOption,
    format: Annotated[str, typer.Option(help="For a folder: npy or json.")] = "npy",
    n_q: Annotated[int | None, option("n-q", "Keep only Mimi's first codebooks.", min=1)] = None,
    device: DeviceOption = None,
    dtype: CodecDtypeOption = None,
) -> None:
    """Write each clip's codes, with a row for each codebook."""
    jobs = _plan(inputs, AUDIO_SUFFIXES, output, CODE_SUFFIXES, format)
    codec = codecs.load(model, device, dtype=dtype, n_q=n_q, eager=True, keep_encoder=True)

    def convert(source: Path, target: Path, report: Callable[[float], None]) -> float:
        with source.open("rb") as file:
            pcm = read_audio(file, codec.sample_rate)
        write_codes(target, codec.encode(pcm).numpy())
        return len(pcm) / codec.sample_rate

    _run("Encoding", jobs, convert, output)


@app.command()
def decode(
    inputs: Annotated[list[Path], typer.Argument(help="Files of codes, or folders to search.")],
    output: OutputOption,
    model: CodecSourceOption,
    format: Annotated[str, typer.Option(help="For a folder: wav, flac, mp3, opus, ogg or aac.")] = "wav",
    id_offset: Annotated[
        int | None,
        typer.Option(
            min=0, help="The first of flat ids, if a file names none. NanoCodec's default: KaniTTS's."
        ),
    ] = None,
    device: DeviceOption = None,
    dtype: CodecDtypeOption = None,
    eager: EagerOption = False,
) -> None:
    """Write the audio of each .npy or .json file of codes."""
    jobs = _plan(inputs, CODE_SUFFIXES, output, AUDIO_FORMATS, format)
    codec = codecs.load(model, device, dtype=dtype, eager=eager)
    decoder = codec.streaming_decoder(1)

    def convert(source: Path, target: Path, report: Callable[[float], None]) -> float:
        given, its_offset = read_codes(source)
        codes = codec.check(given, id_offset=id_offset if its_offset is None else its_offset)
        if not (frames := codes.shape[1]):
            raise VoxtickError("it has no codes")
        decoder.reset(0)
        with audio_file(target, codec.sample_rate) as writer:
            for start in range(0, frames, FRAMES_PER_WRITE):
                report(start / frames)
                writer.write(decoder.step({0: codes[:, start : start + FRAMES_PER_WRITE]})[0].numpy())
        return frames * codec.frame_samples / codec.sample_rate

    _run("Decoding", jobs, convert, output)


def _plan(
    inputs: list[Path],
    input_suffixes: tuple[str, ...],
    output: Path,
    output_suffixes: Collection[str],
    format: str,
) -> dict[Path, Path]:
    """The source of each file to write. A folder's layout is kept."""
    if (suffix := f".{format.lower().lstrip('.')}") not in output_suffixes:
        raise VoxtickError(f"--format is one of {', '.join(each[1:] for each in output_suffixes)}")
    found: list[tuple[Path, Path]] = []  # each file, with its path below the output folder
    for path in inputs:
        if not path.exists():
            raise VoxtickError(f"{path} does not exist")
        files = _search(path, input_suffixes) if path.is_dir() else [path]
        if not files:
            raise VoxtickError(f"{path} has no files that end in {', '.join(input_suffixes)}")
        found += [(file, file.relative_to(path) if path.is_dir() else Path(file.name)) for file in files]

    is_one_file = len(inputs) == 1 and not inputs[0].is_dir()
    if output.suffix and not output.is_dir() and (is_one_file or output.suffix.lower() in output_suffixes):
        if not is_one_file:
            raise VoxtickError(f"for a folder or several files, the output is a folder, not {output.name}")
        if output.suffix.lower() not in output_suffixes:
            raise VoxtickError(f"the output's name must end in one of {', '.join(output_suffixes)}")
        return {output: inputs[0]}
    jobs: dict[Path, Path] = {}
    for file, place in found:
        if (other := jobs.setdefault(target := output / place.with_suffix(suffix), file)) != file:
            raise VoxtickError(f"{other} and {file} would both be written to {target}: rename one")
    return jobs


def _search(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Hidden files are left out, such as those that macOS puts beside others."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(files)


def _run(verb: str, jobs: dict[Path, Path], convert: Convert, output: Path) -> None:
    """A file that fails does not stop the rest."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    seconds, failures = 0.0, []
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
        task = progress.add_task(verb, total=len(jobs))
        for done, (target, source) in enumerate(jobs.items()):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                seconds += convert(
                    source, target, lambda share, done=done: progress.update(task, completed=done + share)
                )
            except (VoxtickError, OSError) as error:
                failures.append(f"{source}: {getattr(error, 'strerror', None) or error}")
                if len(jobs) > 1:
                    console.print(failures[-1].encode(errors="replace").decode())
            progress.update(task, completed=done + 1)
    if written := len(jobs) - len(failures):
        typer.echo(
            f"Wrote {written} file{'s' * (written > 1)} for {seconds:.1f} s of audio to {output}", err=True
        )
    if failures:
        raise VoxtickError(failures[0] if len(jobs) == 1 else f"{len(failures)} of {len(jobs)} files failed")
