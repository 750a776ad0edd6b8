"""What `explain` and `view` look at: one expression, a row of an expression file, or a kernel."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from eqsat.cli import flags
from eqsat.ir.source import InputError, Place

if TYPE_CHECKING:
    from eqsat.explain import Recording
    from eqsat.options import Options

Text = Annotated[
    str,
    Argument(metavar="EXPR|ROWS|KERNEL", help="One expression, a .jsonl file of them, or a .py, .json or .c kernel."),
]
RowId = Annotated[str | None, Option("--id", metavar="ID", help="Which row of the expression file.")]
Target = Annotated[Literal["portable", "c", "cuda"], Option(help="Whose costs and loop shapes to aim for.")]


@dataclass(frozen=True)
class Source:
    text: Text
    variables: flags.Variables = None
    assume: flags.Assume = None
    row: RowId = None
    kernel: flags.KernelName = None
    fixed: flags.Fixed = None
    target: Target = "portable"

    @property
    def files(self) -> list[Path]:
        return [Path(self.text)] if flags.names_a_file(self.text) else []

    def record(self, tuning: flags.Tuning, compiling: flags.Compiling) -> "Recording":
        from eqsat.explain import record
        from eqsat.lang.specialize import specialize

        options = tuning.options(target=self.target)
        if not self.files:
            self._allow("one expression", "--var", "--assume")
            return record(self.text, flags.declarations(self.variables), assume=self.assume, options=options)
        if self.text.lower().endswith(".jsonl") or (
            self.row is not None and not self.text.lower().endswith((".py", ".c", ".cu", ".cuh"))
        ):
            self._allow("a row of an expression file", "--id")
            return self._record_row(options)
        self._allow("a kernel", "--kernel", "--set")
        return record(
            specialize(compiling.load(self.text, self.kernel, tuning.rules), flags.numbers(self.fixed)), options=options
        )

    def _allow(self, what: str, *allowed: str) -> None:
        given = {"--var": self.variables, "--assume": self.assume, "--id": self.row}
        for flag, value in {**given, "--kernel": self.kernel, "--set": self.fixed}.items():
            if value and flag not in allowed:
                raise InputError(f"{flag} does not go with {what}, which takes {' and '.join(allowed)}")

    def _record_row(self, options: "Options") -> "Recording":
        from eqsat.explain.recording import record_problem
        from eqsat.lang.expression import suggestion
        from eqsat.lang.rows import RowFile, locate, parse_row, row_id

        lines = RowFile.read(Path(self.text))
        file = lines.name
        ids = [each if isinstance(each := row_id(line), str) else json.dumps(each) for _, line in lines]
        found = [numbered for numbered, its_id in zip(lines, ids) if self.row in (None, its_id)]
        if not found:
            cause = f"no row has the id {self.row}{suggestion(self.row, ids)}" if self.row else "there are no rows"
            raise InputError(cause, Place(file))
        if len(found) > 1 and self.row is None:
            raise InputError(f"there are {len(found):,} rows: pick one, as in --id {ids[0]}", Place(file))
        if len(found) > 1:
            raise InputError(f"the id {self.row} is also that of line {found[0][0]}", Place(file, found[1][0]))
        settings = options.settings()
        try:
            return record_problem(parse_row(found[0][1], settings.rules.declared), settings)
        except InputError as error:
            raise locate(error, file, *found[0]) from None
