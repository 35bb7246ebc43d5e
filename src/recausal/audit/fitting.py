"""`audit fit`: what a black-box ranker favours."""

from collections.abc import Sequence

from recausal.audit.explanation.shape import MOST_ROWS
from recausal.audit.folder.shards import open_folder
from recausal.audit.folder.sums import fit_in_pieces
from recausal.audit.folder.survey import survey
from recausal.audit.ranker_fit import FolderFit, RankerFit
from recausal.audit.reading.panel import build_panel
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import read_sightings
from recausal.audit.result import check_number
from recausal.audit.surrogate.linear import fit_linear, one_sided
from recausal.data.folders import is_folder
from recausal.data.roles import option
from recausal.data.tables import TableLike
from recausal.errors import InputError
from recausal.parallel.local import workers
from recausal.parallel.pool import open_pool
from recausal.report.progress import progress


def fit(
    lists: TableLike,
    features: Sequence[str] | str | None = None,
    *,
    list_id: Sequence[str] | str | None = None,
    position: str | None = None,
    shown: str | None = None,
    cluster: str | None = None,
    time: str | None = None,
    item: str | None = None,
    catalogue: TableLike | None = None,
    where: str | None = None,
    unit: str | None = None,
    climb: Sequence[str] | str | None = None,
    ridge: float | None = None,
    ray: str | None = None,
) -> RankerFit:
    """Fit a surrogate to a ranker's lists: one row for each item of each list.

    Args:
        lists: A table. A folder of Parquet files is read in pieces, so it may be larger than memory.
        features: Column names or Polars SQL expressions, such as "ln(points - 1)". Text is a category.
            End one with `AS name` to name it in reports.
        list_id: The column, or columns, that identify a list.
        position: Each item's place, best first; empty for a candidate that was not shown.
        shown: 1 for shown items and 0 for other candidates.
        cluster: Lists that may depend on each other, such as an account's. By default, blocks are found.
        catalogue: The items that lists chose from, with their features, if `lists` has only shown ones.
        where: Keep only rows for which this expression is true.
        unit: The feature in which to state exchange rates.
        climb: Moves to report, as "FEATURE+AMOUNT", "FEATURE-AMOUNT" or, for a logarithm, "FEATURE*FACTOR".
        ridge: The paper's lambda, on standardised features. By default it only keeps the weights finite.
        ray: "local" or a cluster's address, whose workers then read the folder.
    """
    check_number("ridge", ridge, 0, 1e6)
    options = {
        "unit": unit,
        "climb": [climb] if isinstance(climb, str) else list(climb or []),
        "ridge": ridge,
    }
    roles = {
        "position": position,
        "shown": shown,
        "cluster": cluster,
        "time": time,
        "item": item,
        "where": where,
    }
    if ray is not None and not is_folder(lists):
        raise InputError(f"{option('ray')} needs the lists as a folder of Parquet files.")
    with workers(), open_pool(ray) as pool, progress(1) as work:
        work.stage("Fitting the surrogate")
        folder = open_folder(lists, pool) if is_folder(lists) else None
        request = Request.of(
            "fit", {"lists": folder or lists}, features, list_id, catalogue, options, **roles
        )
        if folder is None:
            sightings = read_sightings(request)
            panel = build_panel(request, sightings)
            linear = fit_linear(panel, ridge)
            return RankerFit(request, sightings, panel, linear, one_sided(panel, linear))
        log = survey(request, pool, MOST_ROWS)
        return FolderFit(request, log, *fit_in_pieces(log, ridge, pool))
