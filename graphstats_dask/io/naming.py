"""Sample IDs, people, sessions and groups from the names of files and folders."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Final

import numpy as np
import pandas as pd

from graphstats_dask.errors import InputError, listing
from graphstats_dask.io import cells
from graphstats_dask.io.formats import READERS
from graphstats_dask.io.options import option
from graphstats_dask.schema import SUBJECT

FILE: Final = "file"
FOLDER: Final = "folder"
SAME_PERSON: Final = (
    f"If they are, mark the person's ID with (?P<subject>...) in {option('id_pattern')}"
)
APART: Final = f"Equal IDs in different groups were not taken for one person. {SAME_PERSON}"
VISIT: Final = "session|sess?|visit|wave|timepoint"

# Against the rules of BIDS, people write sub-pat_01, and mean the number as part of the label.
_ENTITY = re.compile(
    r"(?:^|(?<=[_/]))([a-z]+)-((?<=sub-)[a-zA-Z]+[-_]\d+|[a-zA-Z0-9+]+)(?=[_/.]|$)"
)
_OCCASION = rf"[\W_](?:(?:{VISIT}|run)[\W_]?\d+|pre|post|baseline|follow-?up)(?![a-z0-9])"
_DIGIT = re.compile(r"\d")
_SUFFIXES = re.compile(
    rf"(\.(pconn|dconn|ptseries|gz|bz2|xz)|{'|'.join(map(re.escape, READERS))})+$", re.IGNORECASE
)


def stem(name: str) -> str:
    """A path without the suffixes that tell its format.

    >>> stem("site.a/s1.2.pconn.nii.gz")
    'site.a/s1.2'
    """
    return _SUFFIXES.sub("", name)


def identify(
    names: Sequence[str], paths: Sequence[str], pattern: str | None, notes: list[str]
) -> tuple[list[str], dict[str, np.ndarray], bool]:
    """The IDs, the coordinates that the names tell, and whether the pattern finds people.

    ``names`` are paths without suffixes, and ``pattern`` is looked for in ``paths``.

    >>> ids, coords, _ = identify(["sub-1/sub-1_ses-a_fc", "sub-1/sub-1_ses-b_fc"], [], None, [])
    >>> ids, list(coords["subject"])
    (['sub-1_ses-a', 'sub-1_ses-b'], ['1', '1'])
    """
    columns: dict[str, Sequence[str | None]] = {}
    choices = [_without_shared_parts(names)]
    if folders := _group_folders(names):
        columns[FOLDER] = folders
    entities = [dict(_ENTITY.findall(name)) for name in names]
    if 2 * sum("sub" in found for found in entities) > len(names):
        keys = list(dict.fromkeys(["sub", *(key for found in entities for key in found)]))
        varying = [k for k in keys if k == "sub" or len({e.get(k) for e in entities}) > 1]
        for key in keys[1:]:
            if key in (*varying, "ses", "task", "run"):
                columns[key] = [found.get(key) for found in entities]
        pairs = list(zip(entities, names, strict=True))
        columns[SUBJECT] = [found.get("sub", name) for found, name in pairs]
        short = [
            "_".join(f"{k}-{found[k]}" for k in varying if k in found) if "sub" in found else name
            for found, name in pairs
        ]
        choices[:0] = [short, _within(folders, short)]
        places = _above_people(names, columns.get("ses", ()))
    else:
        places = folders
    declared: dict[str, Sequence[str | None]] = {}
    finds_people = False
    if pattern:
        captured, declared = _captured(paths, pattern)
        if finds_people := len(set(captured)) < len(captured):
            columns[SUBJECT] = captured
        choices[:0] = [captured, _within(folders, captured)]
    people = columns.get(SUBJECT, ())
    if SUBJECT not in declared and len({*zip(places, people, strict=False)}) > len({*people}):
        columns[SUBJECT] = _within(places, people)
        notes.append(APART)
    ids = next((ids for ids in choices if len(set(ids)) == len(names)), None)
    if ids is None:
        distinct, counts = np.unique(names, return_counts=True)
        raise InputError(
            f"More than one sample is named {listing(distinct[counts > 1])}. Rename them, "
            f"or if they are files in several formats, choose one with {option('match')}."
        )
    coords = {
        name: np.array([np.nan if value is None else value for value in values], dtype=object)
        for name, values in (columns | declared).items()
    }
    return ids, coords, finds_people


def person_columns(columns: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The columns that name the person of every sample."""
    return [
        values.astype(str).astype(object)
        for name, values in columns.items()
        if cells.PERSON_NAME.fullmatch(name) and not pd.isna(values).any()
    ]


def _above_people(names: Sequence[str], sessions: Sequence[str | None]) -> list[str]:
    """The folders above each sub-*, unless they only repeat the session."""
    above = (name.partition("sub-")[0].split("/")[:-1] for name in names)
    places = ["/".join(f for f in path if not re.match("(ses|task|run)-", f)) for path in above]
    n_pairs = len({*zip(places, sessions, strict=False)})
    return [] if n_pairs == len({*places}) == len({*sessions}) else places


def before_occasions(names: Iterable[str]) -> list[str]:
    """The people in names such as p7_visit2, if someone has several.

    >>> before_occasions(["p1_pre_fc", "p1_post_fc", "p2_pre_fc"])
    ['p1', 'p1', 'p2']
    """
    pieces = [re.split(_OCCASION, name, flags=re.IGNORECASE) for name in names]
    people = [first for first, *_ in pieces]
    # In site1_pre_07, the person comes after the occasion.
    ends = {"".join(rest) for _, *rest in pieces if rest}
    are_shared = len(ends) == 1 or (
        len(ends) < len(set(people)) and not any(map(_DIGIT.search, ends))
    )
    fits = are_shared and all(map(_DIGIT.search, people))
    return people if fits and len(set(people)) < len(people) else []


def without_occasions(name: str) -> str:
    """A name without its visits and runs.

    >>> without_occasions("pre/p7_run2_fc")
    '/p7_fc'
    """
    return re.sub(_OCCASION, "", f"_{name}", flags=re.IGNORECASE).removeprefix("_")


def _within(folders: Sequence[str], names: Sequence[str | None]) -> list[str]:
    return [f"{folder}/{name}" for folder, name in zip(folders, names, strict=False)]


def _without_shared_parts(names: Sequence[str]) -> list[str]:
    paths = [name.split("/") for name in names]
    if len(names) == 1 or len(set(map(len, paths))) > 1:
        return list(names)
    differ = [len(set(parts)) > 1 for parts in zip(*paths, strict=True)]
    return ["/".join(compress(path, differ)) for path in paths]


def _group_folders(names: Sequence[str]) -> list[str]:
    """The top folder of each sample, if the folders sort samples into groups."""
    folders = [name.split("/")[0] for name in names]
    if not all("/" in name for name in names) or not 1 < len(set(folders)) < len(names):
        return []
    is_bids = all(re.match("(sub|ses|task|run)-", folder) for folder in folders)
    return [] if is_bids else folders


def _captured(
    paths: Sequence[str], pattern: str
) -> tuple[list[str], dict[str, Sequence[str | None]]]:
    """The IDs that a pattern finds, and its named groups."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"{option('id_pattern')} is not a regular expression: {error}.") from None
    matches = [match for path in paths if (match := expression.search(path))]
    if len(matches) < len(paths):
        missed = listing(path for path in paths if not expression.search(path))
        raise InputError(f"The pattern {pattern!r} finds no ID in {missed}.")
    named = expression.groupindex
    unnamed = [k for k in range(1, expression.groups + 1) if k not in named.values()]
    groups = [named["id"]] if "id" in named else unnamed or [named.get(SUBJECT, 0)]
    ids = ["_".join(match[group] or "" for group in groups) for match in matches]
    return ids, {name: [match[name] for match in matches] for name in named if name != "id"}
