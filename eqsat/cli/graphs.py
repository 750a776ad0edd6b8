"""`eqsat opt --lines`: a graph on each line, and a line in answer to each."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

from eqsat.cli.lines import arrivals, attempt, echo_error, name_of
from eqsat.cli.messages import counted, say
from eqsat.ir.source import InputError, Place
from eqsat.lang.graph import parse_graph, show_graph
from eqsat.lang.graph_foreign import forgetting
from eqsat.lang.rows import row_id
from eqsat.lang.specialize import specialize
from eqsat.options import Options
from eqsat.pipeline import optimize_with
from eqsat.saturate.settings import Settings
from eqsat.system.collector import collector_paused


@dataclass(frozen=True)
class Server:
    path: Path
    options: Options
    settings: Settings
    form: str
    fixed: Mapping[str, int | float]

    def run(self, stream: TextIO, quiet: bool) -> int:
        """Returns how many lines were in error."""
        graphs = errors = 0
        for number, line in (each for batch in arrivals(self.path) for each in batch):
            with forgetting():
                answer = attempt(partial(self.answer, number), line)
            graphs += 1
            if isinstance(answer, InputError):
                errors += 1
                error = str(InputError(answer.cause, answer.place or Place(name_of(self.path), number)))
                echo_error(error, errors, self.path)
                request = row_id(line.encode(errors="replace").decode())
                answer = json.dumps({"id": request, "error": error.partition("\n")[0]}) + "\n"
            stream.write(answer)
            stream.flush()
        if not quiet:
            say(counted(graphs, "graph"), (f", {errors:,} with errors" if errors else "", "red"))
        return errors

    @collector_paused()
    def answer(self, number: int, line: str) -> str:
        kernel = parse_graph(line, name_of(self.path), number)
        result = optimize_with(specialize(kernel, self.fixed), self.options, self.settings)
        if self.form == "json":
            return show_graph(result.kernel, result.axioms, one_line=True)
        text = result.text() if self.form == "kernel" else getattr(result, self.form)()
        errors = {"wrong_bits": [each._asdict() for each in result.errors]} if result.errors else {}
        return json.dumps({"id": row_id(line), self.form: text} | errors) + "\n"
