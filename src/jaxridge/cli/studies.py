"""The commands that read a study file."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxridge
from jaxridge import files

_EXAMPLES = Path(__file__).parent.parent / "examples"

StudyName = Annotated[
    Path, typer.Argument(metavar="STUDY", help="A TOML study file, or the name of an example.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")]


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def sweep(
    name: StudyName,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The NetCDF result. [default: STUDY with .nc]"),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="The number of seeds, over the study's.")
    ] = None,
    csv: Annotated[bool, _flag("--csv", "Also write a table with a row for each cell.")] = False,
    figure: Annotated[bool, typer.Option(help="Write a PNG figure beside the result.")] = True,
    overwrite: Overwrite = False,
    memory: Annotated[str | None, typer.Option(help="A cap on memory, such as 2GB.")] = None,
    dry_run: Annotated[bool, _flag("--dry-run", "Print the device, plan and memory.")] = False,
    distributed: Annotated[
        bool, _flag("--distributed", "Share the seeds among the processes of a cluster job.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(help="HOST:PORT of process 0, where no scheduler gives it.")
    ] = None,
    processes: Annotated[int | None, typer.Option(help="Their number, with --coordinator.")] = None,
    process_id: Annotated[int | None, typer.Option(help="This one, with --coordinator.")] = None,
) -> None:
    """Simulate a study. Repeat the command to resume it, or with more seeds to extend it."""
    path, default_output = _located(name)
    distributed = distributed or coordinator is not None
    leads = _join(coordinator, processes, process_id) if distributed and not dry_run else True

    import numpy as np

    from jaxridge.cli import tabulate
    from jaxridge.cli.outputs import Outputs
    from jaxridge.cli.study_file import read_study

    study = read_study(path)
    options: dict[str, Any] = {"seeds": 100} | study.shared | {"memory": memory}
    options |= {} if seeds is None else {"seeds": seeds}
    plans = {
        title: jaxridge.plan(**_unlabelled(case), **options) for title, case in study.cases.items()
    }
    if dry_run:
        print("\n\n".join(f"{title}\n{plan}".strip() for title, plan in plans.items()))
        return
    outputs = Outputs.of(study, output or default_output, figure, csv)
    asked = (
        np.asarray(options["seeds"]) if np.ndim(options["seeds"]) else np.arange(options["seeds"])
    )
    outputs.check(asked, overwrite)
    with ExitStack() as stack:
        if leads:
            outputs.checkpoint.mkdir(exist_ok=True)
            stack.enter_context(
                files.exclusively(outputs.checkpoint / "command", str(outputs.result))
            )
            outputs.claim_checkpoint(overwrite)
        finished = outputs.check(asked, overwrite)  # again, now that no other run can change it
        options |= {"checkpoint": outputs.checkpoint, "distributed": distributed, "progress": True}
        if finished is not None and not distributed:
            result = finished
        elif study.is_family:
            result = jaxridge.sweep_many(study.cases, **options)
        else:
            result = jaxridge.sweep(**_unlabelled(*study.cases.values()), **options)
        if not leads:
            return
        written = outputs.write(result, only_missing=finished is not None)
    print(f"{result.sizes['seed']} seeds on {result.attrs['device']} in {result.attrs['dtype']}")
    tabulate.print_summary(jaxridge.summarize(result))
    if finished is not None:
        print(f"{outputs.result} already exists and holds this study; it was left as it is.")
    if written:
        print(f"Wrote {', '.join(map(str, written))}")


def bounds(
    name: StudyName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write every value, as .nc or .csv.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Say what the theory predicts for a study, without sampling."""
    path = _located(name)[0]

    import numpy as np

    from jaxridge.cli import tabulate
    from jaxridge.cli.study_file import read_study

    study = read_study(path)
    if output:
        files.check_writable(output, overwrite, "--overwrite")
        if study.is_family:
            raise ValueError("--output takes a study of one case. Use `jaxridge.bounds` for each.")
    b = study.shared.get("b", 1.0)
    for title, case in study.cases.items():
        problem = case["problem"]
        theory = jaxridge.bounds(problem, n=case["n"], lam=case["lam"], k=case.get("k", ()), b=b)
        sizes = np.atleast_1d(theory.n)
        for index in sorted({0, len(sizes) // 2, len(sizes) - 1}):
            print(f"{title}{': ' if title else ''}n = {sizes[index]}, p = {problem.p}")
            if "features" in case:
                print("This speaks of the model with every feature; `sweep` predicts the others.")
            print(jaxridge.advise(problem, n=sizes[index], b=b), end="\n\n")
            tabulate.print_predictions(theory.isel(n=index) if theory.n.ndim else theory)
            print()
        if output:
            jaxridge.save(theory, output, overwrite=overwrite)
            print(f"Wrote {output}")


def examples(
    name: Annotated[str | None, typer.Argument(help="Print this study, to start your own.")] = None,
) -> None:
    """List the example studies, which `sweep` and `bounds` take by name."""
    texts = {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(_EXAMPLES.glob("*.toml"))
    }
    if name is None:
        for stem, text in texts.items():
            print(f"{stem:18}{text.splitlines()[0].removeprefix('# ')}")
    elif name in texts:
        print(texts[name], end="")
    else:
        raise ValueError(f"There is no example {name!r}. Choose from {', '.join(texts)}.")


def _located(name: Path) -> tuple[Path, Path]:
    """The study file, and where its result goes by default."""
    example = _EXAMPLES / f"{name.name}.toml"
    if name.is_file():
        return name, name.with_suffix(".nc")
    if len(name.parts) == 1 and example.is_file():
        return example, Path(f"{name}.nc")
    raise FileNotFoundError(f"There is no study file {name}. `jaxridge examples` lists ready ones.")


def _unlabelled(case: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in case.items() if key != "labels"}


def _join(coordinator: str | None, processes: int | None, process_id: int | None) -> bool:
    """Join the other processes, and say whether this one writes the result."""
    import jax

    # That service would swallow the SIGTERM on which the checkpoint is saved.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(coordinator, processes, process_id)
    return jax.process_index() == 0
